"""distributed_rank.py FOLDER LAUNCHER ENDING: one rank of a job, or with `spawn` the parent of two.
It runs every check, and leaves what it saw in FOLDER/RANK.json."""

import json
import os
import signal
import sys
import time
import warnings
from datetime import timedelta
from pathlib import Path

import distributed_collectives
import distributed_training
import pytest
import torch
import torch.distributed as dist
import torch_devplug
from distributed_collectives import data, equal, packed

CHECKS = {
    name: check
    for module in (distributed_collectives, distributed_training)
    for name, check in vars(module).items()
    if name.startswith("check_")
}
PATIENCE = timedelta(seconds=120)


def overlap(rank, ranks):
    """Rank 0 computes, and frees an input, while its collective waits for the others."""
    store = dist.distributed_c10d._get_default_store()
    source, gathered = packed(data(rank, 1000)), packed(torch.zeros(ranks * 1000))
    if rank > 0:
        store.wait(["computed"])
    first = dist.barrier(async_op=True)
    work = dist.all_gather_into_tensor(gathered, source, async_op=True)
    del source
    if rank == 0:
        sevens = [torch.full((1000,), 7.0, device="devplug") for _ in range(8)]
        assert sum(sevens).sum().item() == 56_000 and not work.is_completed()
        with pytest.raises(dist.DistBackendError, match="has not ended within 50 ms"):
            work.wait(timedelta(milliseconds=50))
        store.set("computed", "")
    work.wait()
    equal(gathered, torch.cat([data(peer, 1000) for peer in range(ranks)]))
    first.wait()


def break_meetings(rank):
    """Through gloo. MPI's messages are tested with the core."""
    group = dist.new_group([0, 1], timeout=timedelta(seconds=1))
    if rank == 0:
        dist.send(packed(torch.ones(2)), 1)
        with pytest.raises(dist.DistBackendError, match="not every rank came"):
            dist.all_reduce(packed(torch.ones(2)), group=group)
    elif rank == 1:
        with pytest.raises(dist.DistBackendError, match="sends 8 bytes, where rank 1 expects 24"):
            dist.recv(packed(torch.ones(6)), 0)


def lose_a_rank(rank, ranks, ending):
    """Gives the survivors' errors, and how long they took."""
    group, tensor = dist.new_group(timeout=timedelta(seconds=4)), packed(torch.ones(4))
    dist.barrier()
    dist.barrier(group)
    if polls := rank == 0 and torch_devplug.distributed.library().startswith("Open MPI"):
        tensor[packed(torch.tensor([9]))]
    dist.all_reduce(tensor, group=group)
    if polls:  # a fault that the group's stream has inherited must not hide the loss
        with pytest.raises(RuntimeError, match="index"):
            tensor.cpu()
    dist.barrier(group)
    store = dist.distributed_c10d._get_default_store()
    store.set(f"passed {rank}", "")
    store.wait([f"passed {peer}" for peer in range(ranks)])
    if rank == ranks - 1 and ending == "death":
        os.kill(os.getpid(), signal.SIGKILL)
    elif rank == ranks - 1:
        os._exit(0)  # torchrun would end the others for anything else
    start, errors = time.monotonic(), []
    for _ in range(2):
        with pytest.raises(dist.DistBackendError) as caught:
            work = dist.all_reduce(tensor, group=group, async_op=True)
            if polls:
                while not work.is_completed():
                    time.sleep(0.01)
            else:
                work.wait()
                tensor.cpu()
        errors.append(str(caught.value))
    return {"errors": errors, "seconds": time.monotonic() - start}


def join_by_file(folder):
    """The job's first call is a subgroup's, while the other ranks wait elsewhere."""
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    store = dist.FileStore(f"{folder}/store", ranks)
    dist.init_process_group("devplug", None, PATIENCE, ranks, rank, store)
    group = dist.new_group([0], timeout=timedelta(seconds=10))
    if rank == 0:
        dist.barrier(group)
        store.set("passed", "")
    store.wait(["passed"], timedelta(seconds=30))


def join(folder, launcher, spawned, ending):
    if launcher == "mpirun":
        with pytest.raises(ValueError, match=r"mpirun calls this process rank \d of"):
            dist.init_process_group("devplug", store=dist.HashStore(), rank=0, world_size=9)
        if ending == "exit":
            join_by_file(folder)
        else:
            dist.init_process_group("devplug", "mpirun://", PATIENCE)
    else:
        rank, ranks = spawned or (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
        backend = "cpu:gloo,devplug:devplug" if spawned else None
        dist.init_process_group(backend, f"file://{folder}/store", PATIENCE, ranks, rank)
    torch.devplug.set_device(spawned[0] if spawned else torch_devplug.distributed.local_device())


def main(spawned_rank, folder, launcher, ending):
    warnings.filterwarnings("always", "devplug: ")
    join(folder, launcher, spawned_rank is not None and (spawned_rank, 2), ending)
    rank, ranks = dist.get_rank(), dist.get_world_size()
    for check in CHECKS.values():
        check(rank, ranks)
    library = torch_devplug.distributed.library()
    seen = {"library": library, "device": torch.devplug.get_device_properties().id}
    has_streams = [seen["device"] != "cpu:0"]
    dist.broadcast_object_list(has_streams, 0)
    if library != "gloo" and has_streams[0]:
        overlap(rank, ranks)
    if library == "gloo":
        break_meetings(rank)
    report = Path(folder, f"{rank}.json")
    report.write_text(json.dumps(seen))
    if ending == "destroy":
        dist.destroy_process_group()
    elif ending != "exit":
        report.write_text(json.dumps(seen | lose_a_rank(rank, ranks, ending)))


if __name__ == "__main__":
    if sys.argv[2] == "spawn":
        torch.multiprocessing.spawn(main, tuple(sys.argv[1:]), nprocs=2)
    else:
        main(None, *sys.argv[1:])
