"""torch.distributed. A rank costs seconds, so each job runs all checks of distributed_rank.py, and
what one rank can show is shown in this process."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch_devplug
from torch.distributed import ReduceOp

HERE = Path(__file__).parent
sys.path.append(str(HERE.parents[1] / "python"))

import mpi_support  # noqa: E402

RANK = HERE / "distributed_rank.py"
SETTINGS = mpi_support.SETTINGS | {
    "GLOO_SOCKET_IFNAME": "lo",
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
}
STAGING = "devplug: collectives go through the host and PyTorch's gloo"
full = pytest.mark.full


def reports(folder, job, ranks):
    paths = [folder / f"{rank}.json" for rank in range(ranks)]
    assert "Traceback" not in job.stderr and all(map(Path.exists, paths)), job.stderr
    return [json.loads(path.read_text()) for path in paths]


def mpirun(folder, devices, ending, *options, **settings):
    mpi_support.require_mpi(Path(os.environ["DEVPLUG_TEST_PREFIX"]))
    rank = [sys.executable, RANK, folder, "mpirun", ending]
    commands = [["env", f"DEVPLUG_DEVICES={names}", *rank] for names in devices]
    return mpi_support.mpirun(*commands, options=options, env=SETTINGS | settings)


def run(command, devices, **settings):
    environment = os.environ | SETTINGS | {"DEVPLUG_DEVICES": devices} | settings
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def torchrun(folder, ranks, ending):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    return [*command, f"--rdzv-endpoint={folder}/agent", RANK, folder, "torchrun", ending]


def check_survivors(seen, cause):
    for survivor in seen[:-1]:
        assert cause in survivor.get("errors", [""])[0] and survivor["seconds"] < 30, survivor


def test_a_mix_of_devices_under_mpirun_and_then_a_dead_rank(tmp_path):
    devices = ["discrete:0", "cpu", "discrete:1"]
    job = mpirun(tmp_path, devices, "death", "--enable-recovery")
    seen = reports(tmp_path, job, 3)
    assert all(rank["library"].startswith("Open MPI") for rank in seen)
    check_survivors(seen, "within 4 s")


@full
@pytest.mark.parametrize(
    ("devices", "expected", "ending"),
    [
        ("discrete:0,discrete:1,cpu", ["discrete:0", "discrete:1"], "destroy"),
        ("discrete:0,discrete:1,cpu", ["discrete:0", "discrete:1", "discrete:0"], "exit"),
        ("cpu", ["cpu:0"] * 3, "destroy"),
    ],
)
def test_ranks_take_devices_in_turn_and_end_well(tmp_path, devices, expected, ending):
    job = mpirun(tmp_path, [devices] * len(expected), ending, DEVPLUG_VALIDATE=1)
    assert [rank["device"] for rank in reports(tmp_path, job, len(expected))] == expected
    assert job.returncode == 0 and STAGING not in job.stderr, job.stderr
    assert not re.findall("validation: (?!leak).*", job.stderr)


@pytest.mark.parametrize(
    ("devices", "ranks", "ending"),
    [("discrete:0,discrete:1", 2, "destroy"), pytest.param("cpu", 3, "desertion", marks=full)],
)
def test_torchrun_without_a_library_stages_through_gloo(tmp_path, devices, ranks, ending):
    job = run(torchrun(tmp_path, ranks, ending), devices)
    seen = reports(tmp_path, job, ranks)
    assert job.returncode == 0 and {rank["library"] for rank in seen} == {"gloo"}, job.stderr
    assert job.stderr.count(STAGING) == 1 and "has no collectives of its own" in job.stderr
    if ending == "desertion":
        check_survivors(seen, "through gloo")


@full
def test_spawned_processes_are_not_taken_for_jobs_of_one(tmp_path):
    job = run([sys.executable, RANK, tmp_path, "spawn", "exit"], "discrete:0,cpu")
    assert [rank["library"] for rank in reports(tmp_path, job, 2)] == ["gloo"] * 2
    assert job.returncode == 0, job.stderr


def on_rccl(command, devices):
    build = Path(os.environ["STAND_IN_BUILD"])
    if not (build / "tests/stand-ins/rocm7/.libs/librccl.so.1").exists():
        pytest.skip("the build has no stand-in for hip")
    return run([HERE.parents[2] / "scripts/with-stand-in", "hip", *command], devices)


@full
def test_torchrun_hands_the_id_of_a_vendors_library_round(tmp_path):
    job = on_rccl(torchrun(tmp_path, 2, "desertion"), "hip:0,hip:1")
    seen = reports(tmp_path, job, 2)
    assert [(rank["device"], rank["library"][:4]) for rank in seen] == [
        ("hip:0", "RCCL"),
        ("hip:1", "RCCL"),
    ]
    assert job.returncode == 0 and STAGING not in job.stderr, job.stderr
    check_survivors(seen, "hip:0")


@full
@pytest.mark.parametrize("devices", ["hip:0,hip:0", "hip:0,cpu"])
def test_ranks_that_cannot_all_use_the_library_agree_on_gloo(tmp_path, devices):
    job = on_rccl([sys.executable, RANK, tmp_path, "spawn", "destroy"], devices)
    assert [rank["library"] for rank in reports(tmp_path, job, 2)] == ["gloo"] * 2
    assert job.returncode == 0 and job.stderr.count(STAGING) == 1, job.stderr


@pytest.fixture
def alone():
    dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
    yield torch.arange(4.0, device="devplug:0")
    dist.destroy_process_group()


def test_it_is_the_default_back_end_and_connects_in_its_first_call(alone):
    assert dist.get_backend_config() == "devplug:devplug"
    assert torch_devplug.distributed.library() is None
    gathered = torch.zeros_like(alone)
    dist.all_gather([gathered], alone)
    assert gathered.tolist() == [0, 1, 2, 3] and torch_devplug.distributed.library() is not None


def test_wrong_calls_name_their_fault_and_leave_the_group_working(alone):
    x = alone
    dist.all_reduce(x)
    for message, call in {
        "with devplug:0, .* on devplug:1": lambda: dist.all_reduce(x.to("devplug:1")),
        "AVG is for floats": lambda: dist.all_reduce(x.int(), ReduceOp.AVG),
        "reduces bool by": lambda: dist.all_reduce(x.bool(), ReduceOp.AVG),
        "reduces numbers by": lambda: dist.all_reduce(x.int(), ReduceOp.BXOR),
        "cannot reduce Float8": lambda: dist.all_reduce(x.to(torch.float8_e5m2)),
        "no rank 3": lambda: dist.broadcast(x, group_src=3),
        "tensor of 4 elements": lambda: dist.all_gather([x[:3]], x),
        "each of 1 ranks": lambda: dist.reduce_scatter(x, [x, x]),
        "one dtype": lambda: dist.all_gather_into_tensor(x.int(), x),
        r"4 rows .* as \[5\]": lambda: dist.all_to_all_single(x, x, [5], [4]),
        "the same batch": lambda: dist.isend(x, 0),
    }.items():
        with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
            call()
    dist.all_reduce(x)
    assert x.tolist() == [0, 1, 2, 3]


def test_a_batch_that_raised_does_not_swallow_later_messages(alone):
    with pytest.raises(RuntimeError, match="cpu"):
        dist.batch_isend_irecv([dist.P2POp(dist.isend, x, 0) for x in (alone, alone.cpu())])
    with pytest.raises(dist.DistBackendError, match="in a batch that has not ended"):
        dist.irecv(alone, 0).wait()


def test_a_fault_that_was_raised_is_not_raised_again_by_a_barrier(alone):
    alone[torch.tensor([9], device=alone.device)]
    with pytest.raises(RuntimeError, match="index"):
        dist.all_reduce(alone)
        alone.cpu()
    dist.barrier()
    assert alone.tolist() == [0, 1, 2, 3]
    with pytest.raises(RuntimeError, match="in work that the stream waited for"):
        torch.devplug.synchronize(alone.device)  # the group's stream has inherited it, as any does
