"""Scenes for a rank on a vendor's library, besides those of collectives_rank.py. With NATIVE_ID set
to FILE:RANK:RANKS, the process needs no mpirun: it joins with the id that rank 0 writes there."""

import ctypes
import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

import binding_collectives as dp
from collectives_results import FLOATS, INTEGERS, Checks, check_dtypes, check_sizes

CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
REDUCED = [dtype for dtype in FLOATS + INTEGERS if dtype != "int16"]


def command(device, scene, *arguments):
    return [sys.executable, __file__, device, scene.__name__, *map(str, arguments)]


def own_rank():
    return (
        int(os.environ["NATIVE_ID"].split(":")[1]) if "NATIVE_ID" in os.environ else dp.job().rank
    )


def join(device, timeout=120):
    if "NATIVE_ID" not in os.environ:
        return dp.Comm(device, timeout=timeout)
    file, rank, ranks = os.environ["NATIVE_ID"].split(":")
    if rank == "0":
        Path(file + "~").write_bytes(dp.make_id(device))
        os.rename(file + "~", file)
    while not os.path.exists(file):
        time.sleep(0.01)
    return dp.Comm(
        device, timeout=timeout, from_id=(Path(file).read_bytes(), int(rank), int(ranks))
    )


def failure_of(*actions):
    try:
        for action in actions:
            action()
    except dp.Error as error:
        return [error.status, str(error)]


def describe(comm):
    info = comm.info
    transport, library = dp.TRANSPORTS[info.transport], info.library.decode()
    return {"transport": transport, "library": library, "reason": info.reason.decode()}


def results(device, largest=300_000):
    comm = join(device)
    checks = Checks(comm, dp.Stream(device), exact=True)
    check_dtypes(checks, REDUCED)
    check_sizes(checks, int(largest))
    report = describe(comm) | {"checks": checks.count}
    comm.destroy()
    return report


def one_sum(device):
    comm = join(device)
    checks = Checks(comm, dp.Stream(device), exact=True)
    checks.reductions(checks.everyones(99, np.float32), "sum")
    report = describe(comm) | {"checks": checks.finish()}
    comm.destroy()
    return report


def shorts(device):
    """i16 is moved and reduced between other calls, all on one stream."""
    comm = join(device)
    checks = Checks(comm, dp.Stream(device), exact=True)
    checks.moves(37, np.int16)
    refusal = failure_of(lambda: checks.reductions(checks.everyones(99, np.int16), "sum"))
    checks.reductions(checks.everyones(99, np.int32), "sum")
    return describe(comm) | {"checks": checks.finish(), "refusal": refusal}


def aftermath(comm, stream, queue):
    """The failure of a call, what a later call meets, and whether the stream still works."""
    start = time.monotonic()
    report = {"failure": failure_of(queue, lambda: dp.call("dp_stream_synchronize", stream))}
    report["seconds"] = time.monotonic() - start
    report["later"] = failure_of(lambda: comm.barrier(stream))
    copy = stream.download(stream.upload(np.arange(3)))
    stream.synchronize()
    comm.destroy()
    return report | {"copy": copy.tolist()}


def loss(device, fate, timeout):
    """The last rank gets a signal after one call."""
    comm, stream = join(device), dp.Stream(device)
    memory = stream.upload(np.ones(1000, np.float32))
    comm.all_reduce(stream, memory, memory)
    dp.call("dp_stream_synchronize", stream)
    if comm.rank == comm.ranks - 1:
        os.kill(os.getpid(), getattr(signal, fate))
    comm.set_timeout(float(timeout))
    return aftermath(comm, stream, lambda: comm.all_reduce(stream, memory, memory))


def refusal(device):
    """For STAND_IN_FAIL. The second communicator shows that the thread is in no group."""
    comm, stream = join(device), dp.Stream(device)
    memory = stream.upload(np.arange(8, dtype=np.int32))
    report = aftermath(
        comm, stream, lambda: comm.send_receive(stream, memory[:4], 0, memory[4:], 0)
    )
    checks = Checks(join(device), stream)
    checks.moves(5, np.int32)
    report["checks"] = checks.finish()
    checks.comm.destroy()
    return report


def late_stream(device, timeout):
    """Each call waits on the stream behind work that takes longer than the timeout."""
    comm, stream = join(device), dp.Stream(device)
    comm.set_timeout(float(timeout))
    memory = stream.upload(np.full(5, 3, np.int32))
    work = CALLBACK(lambda _: time.sleep(1.3 * float(timeout)))
    for _ in range(2):
        dp.call("dp_stream_callback", stream, work, None)
        comm.all_reduce(stream, memory, memory)
    sums = stream.download(memory)
    stream.synchronize()
    return {"sums": sums.tolist()}


def ids(device, timeout):
    made = dp.make_id(device)

    def attempt(given, ranks):
        return failure_of(
            lambda: dp.Comm(device, timeout=float(timeout), from_id=(given, 0, ranks))
        )

    start = time.monotonic()
    report = {"alone": attempt(made, 2), "seconds": time.monotonic() - start}
    return report | {"blank": attempt(bytes(len(made)), 1), "foreign": attempt(b"X" + made[1:], 1)}


def main(device, scene, *arguments):
    report = {"rank": own_rank()}
    try:
        report |= globals()[scene](dp.open_device(device), *arguments)
    except dp.Error as error:
        report |= {"status": error.status, "error": str(error)}
    os.write(1, (json.dumps(report) + "\n").encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
