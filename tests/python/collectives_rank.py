"""One rank of a test's job: python collectives_rank.py DEVICE SCENE [ARGUMENT...]. It prints what
the scene returns, or the error that ends it, as a line of JSON."""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np

import binding_collectives as dp
from collectives_results import MIB, Checks, check_dtypes, check_every_half, check_sizes

CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
KEPT = []  # what queued work uses after its scene has ended


def command(device, scene, *arguments):
    return [sys.executable, __file__, device, scene.__name__, *arguments]


def reports(output):
    """By rank."""
    lines = [json.loads(line) for line in output.splitlines()]
    return {line["rank"]: line for line in lines}


def describe(device):
    comm = dp.Comm(device)
    info = comm.info
    result = {"device": dp.library().dp_device_id(device).decode(), "ranks": info.ranks}
    result |= {"library": info.library.decode(), "reason": info.reason.decode()}
    result |= {"transport": dp.TRANSPORTS[info.transport], "timeout": info.timeout_seconds}
    comm.destroy()
    return result


def results(device, largest=2 * MIB):
    comm = dp.Comm(device)
    checks = Checks(comm, dp.Stream(device))
    check_dtypes(checks)
    check_sizes(checks, int(largest))
    comm.destroy()
    return {"checks": checks.count, "network": os.readlink("/proc/self/ns/net")}


def halves(device):
    return {"checks": check_every_half(Checks(dp.Comm(device), dp.Stream(device)))}


def groups(device):
    """Two threads use a communicator each: the job backwards, and the odd or the even ranks."""
    job, counts = dp.job(), []
    backwards = dp.Comm(device, members=range(job.ranks)[::-1])
    half = dp.Comm(device, members=range(job.rank % 2, job.ranks, 2))

    def check(comm):
        counts.append(check_sizes(Checks(comm, dp.Stream(device)), 5000))

    threads = [threading.Thread(target=check, args=[comm]) for comm in (backwards, half)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return {"finished": len(counts), "places": [backwards.rank, half.rank, half.ranks]}


def ordering(device):
    """Rank 0 holds its first stream up, and all go on queueing, on that stream and on another."""
    comm, first, second = dp.Comm(device), dp.Stream(device), dp.Stream(device)
    memory = first.upload(np.full(MIB, comm.rank + 1, np.int32))
    released, held = threading.Event(), []
    hold = CALLBACK(lambda _: held.append(released.wait(60)))
    if comm.rank == 0:
        dp.call("dp_stream_callback", first, hold, None)
    for stream in (first, second, first, second):
        comm.all_reduce(stream, memory, memory)
    sums = second.download(memory)
    released.set()
    second.synchronize()
    return {"sums": np.unique(sums).tolist(), "held": held}


def error_of(action):
    try:
        action()
    except dp.Error as error:
        return str(error)


def loss(device, fate, moment="call", count=MIB):
    """The last rank gets a signal. The others say what they met, and what they meet afterwards."""
    job = dp.job()

    def meet_fate(now):
        if now == moment and job.rank == job.ranks - 1:
            print(json.dumps({"rank": job.rank}), flush=True)
            os.kill(os.getpid(), getattr(signal, fate))

    meet_fate("start")
    comm, stream = dp.Comm(device, timeout=0 if moment == "start" else 120), dp.Stream(device)
    meet_fate("create")
    comm = dp.Comm(device) if moment == "create" else comm
    memory = stream.upload(np.ones(int(count), np.float32))
    comm.all_reduce(stream, memory, memory)
    dp.call("dp_stream_synchronize", stream)
    comm.set_timeout(float(os.environ["DEVPLUG_COMM_TIMEOUT"]))
    meet_fate("call")
    try:
        comm.all_reduce(stream, memory, memory)
        dp.call("dp_stream_synchronize", stream)
    except dp.Error as error:
        error.more = {"later": error_of(lambda: comm.barrier(stream))}
        copy = stream.download(stream.upload(np.arange(3)))
        stream.synchronize()
        comm.destroy()
        error.more["copy"] = copy.tolist()
        raise


def disagreement(device, own):
    """`own` is this rank's call, in Python."""
    comm, stream = dp.Comm(device), dp.Stream(device)
    comm.set_timeout(3)
    memory = stream.upload(np.full(MIB, 7, np.int32))
    error = error_of(lambda: (eval(own, {"comm": comm, "s": stream, "x": memory}), wait(stream)))
    rest = stream.download(memory[MIB // 2 :])
    stream.synchronize()
    return {"error": error, "rest": np.unique(rest).tolist()}


def wait(stream):
    dp.call("dp_stream_synchronize", stream)


def early_exit(device):
    comm, stream = dp.Comm(device), dp.Stream(device)
    if comm.rank == 1:
        sys.exit(3)
    comm.barrier(stream)
    stream.synchronize()


def unawaited(device, answered):
    """Rank 0 exits while its send is queued."""
    comm, stream = dp.Comm(device), dp.Stream(device)
    memory = stream.upload(np.full(MIB, comm.rank, np.int32))
    wait(stream)
    comm.set_timeout(20 if answered == "yes" else 0.5)
    if comm.rank == 0:
        return comm.send(stream, memory, 1)
    if answered == "no":
        return None
    time.sleep(0.2)
    comm.receive(stream, memory, 0)
    values = stream.download(memory)
    stream.synchronize()
    return {"values": np.unique(values).tolist()}


def latecomer(device, folder):
    """Rank 1 comes to its receive when rank 0 has given up, and has used the memory again."""
    comm, stream = dp.Comm(device), dp.Stream(device)
    memory = stream.upload(np.ones(10_000, np.int32))
    comm.set_timeout(0.2)
    reused, done = Path(folder, "reused"), Path(folder, "done")
    if comm.rank == 0:
        comm.send(stream, memory, 1)
        comm.send(stream, stream.upload(np.full(memory.count, 2, np.int32)), 1)
        error = error_of(lambda: wait(stream))
        reused.touch()
    while not (reused if comm.rank else done).exists():
        time.sleep(0.01)
    if comm.rank == 1:
        comm.receive(stream, memory, 0)
        error = error_of(lambda: wait(stream))
        done.touch()
    return {"error": error}


def hasty_end(device):
    """For a device whose synchronisation does not wait, as when it is lost."""
    comm, stream = dp.Comm(device), dp.Stream(device)
    if comm.rank == 1:
        time.sleep(60)
    comm.set_timeout(0.5)
    started, start = threading.Event(), time.monotonic()
    KEPT.extend([stream, note := CALLBACK(lambda _: started.set())])
    memory = stream.upload(np.ones(1))
    dp.call("dp_stream_callback", stream, note, None)
    comm.receive(stream, memory, 1)
    started.wait(20)
    time.sleep(0.2)
    comm.destroy()
    return {"seconds": time.monotonic() - start}


def signals(device):
    """A signal that the program blocks, to take it later, must not find a thread of ours."""
    before = set(os.listdir("/proc/self/task"))
    dp.Comm(device)
    tasks = set(os.listdir("/proc/self/task")) - before
    states = [Path(f"/proc/self/task/{task}/status").read_text() for task in tasks]
    masks = [int(state.split("SigBlk:")[1].split()[0], 16) for state in states]
    return {"blocked": [bool(mask >> (signal.SIGUSR1 - 1) & 1) for mask in masks]}


def guest(device, level):
    """The host program starts and stops MPI, and uses it between our calls."""
    mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    world = ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))
    assert mpi.MPI_Init_thread(None, None, int(level), ctypes.byref(ctypes.c_int())) == 0
    byte = ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_byte"))
    peer, letter = 1 - dp.job().rank, ctypes.create_string_buffer(4)
    try:
        assert mpi.MPI_Send(b"own", 4, byte, peer, 0, world) == 0
        checks = Checks(dp.Comm(device), dp.Stream(device))
        assert mpi.MPI_Recv(letter, 4, byte, peer, 0, world, None) == 0
        assert letter.value == b"own"
        assert mpi.MPI_Barrier(world) == 0
        check_sizes(checks, 100)
    finally:
        assert mpi.MPI_Finalize() == 0
    late = error_of(lambda: checks.comm.barrier(checks.stream))
    checks.comm.destroy()
    return {"checks": checks.count, "late": late}


def child(device):
    comm, stream = dp.Comm(device), dp.Stream(device)
    if os.fork() == 0:
        errors = [error_of(lambda: comm.barrier(stream))]
        errors.append(error_of(lambda: dp.Comm(dp.open_device("cpu"))))
        comm.destroy()
        ctypes.CDLL(None).exit(sum("fork" not in str(error) for error in errors))
    status = os.wait()[1]
    return {"child": status, "checks": check_sizes(Checks(comm, stream), 100)}


def main(device, scene, *arguments):
    report = {"rank": dp.job().rank}
    try:
        report |= globals()[scene](dp.open_device(device), *arguments) or {}
    except dp.Error as error:
        report |= {"status": error.status, "error": str(error)} | getattr(error, "more", {})
    os.write(1, (json.dumps(report) + "\n").encode())
    if "status" in report:
        time.sleep(0.3)  # mpirun kills the others at the first failure, before they can report
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
