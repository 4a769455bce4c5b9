"""No rank waits for ever, and no disagreement passes for a result."""

import subprocess

import pytest

import collectives_rank as rank
from binding_collectives import COMMUNICATION
from mpi_support import mpirun, require_mpi, started


@pytest.fixture(autouse=True)
def job(prefix, discrete):
    require_mpi(prefix)


def survivors(fate, moment, timeout):
    """mpirun would wait for a stopped rank, so the job is ended once all three have spoken."""
    commands = [rank.command(name, rank.loss, fate, moment) for name in ("cpu", "discrete", "cpu")]
    env = {"DEVPLUG_COMM_TIMEOUT": timeout}
    with started(*commands, options=["--enable-recovery"], env=env, timeout=100) as process:
        reports = rank.reports("".join(process.stdout.readline() for _ in commands))
    assert reports[2] == {"rank": 2}
    assert [reports[i]["status"] for i in (0, 1)] == [COMMUNICATION] * 2
    return reports[0], reports[1]


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
def test_the_others_get_an_error_that_names_the_rank(fate):
    for report in survivors(fate, "call", 1):
        assert ": all_reduce: rank 2 did not answer within 1 s" in report["error"]
        assert "after an earlier failure: rank 2 did not answer" in report["later"]
        assert report["copy"] == [0, 1, 2]


@pytest.mark.parametrize("moment, step", [("start", "MPI_Init"), ("create", "dp_comm_create")])
def test_a_rank_that_never_joins_is_an_error(moment, step):
    for report in survivors("SIGSTOP", moment, 1):
        assert f"not every rank came to {step} within 1 s" in report["error"]


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
def test_plain_mpirun_ends_with_a_failure(fate):
    commands = [rank.command(name, rank.loss, fate) for name in ("discrete", "cpu")]
    assert mpirun(*commands, env={"DEVPLUG_COMM_TIMEOUT": 0.5}, timeout=100).returncode != 0


def test_a_late_rank_gets_no_data_from_a_rank_that_has_given_up(tmp_path):
    commands = [rank.command("discrete", rank.latecomer, tmp_path)] * 2
    reports = rank.reports(mpirun(*commands, options=["--enable-recovery"], timeout=100).stdout)
    assert "rank 1 did not answer" in reports[0]["error"]
    assert "rank 0 did not answer" in reports[1]["error"]


def test_a_communicator_outlives_a_callback_that_is_under_way():
    commands = [rank.command("discrete", rank.hasty_end)] * 2
    env = {"DISCRETE_FAULT": "early-stream-synchronize"}
    with started(*commands, env=env, timeout=100) as process:
        assert rank.reports(process.stdout.readline())[0]["seconds"] >= 0.5


def test_a_rank_that_fails_by_itself_ends_the_job_at_once():
    commands = [rank.command("cpu", rank.early_exit)] * 2
    assert mpirun(*commands, env={"DEVPLUG_COMM_TIMEOUT": 3600}, timeout=100).returncode == 3


@pytest.mark.parametrize(
    "first, second, complaint",
    [
        (
            "comm.all_reduce(s, x[:9], x[:9])",
            "comm.all_gather(s, x[:18], x[9:18])",
            "rank 1 called all_gather where this rank called all_reduce",
        ),
        (
            "comm.all_reduce(s, x[:9], x[:9])",
            "comm.all_reduce(s, x[:9], x[:9], 'max')",
            "rank 1 called all_reduce with another count, dtype, reduction or root",
        ),
        (
            "comm.receive(s, x[:1000], 1)",
            "comm.send(s, x, 0)",
            "rank 1 called send_receive with another count",
        ),
        (
            "comm.all_to_all(s, x[:0], [0, 0], x[:0], [0, 0])",
            "comm.all_to_all(s, x[:0], [0, 0], x[:5], [5, 0])",
            "rank 1 called all_to_all with another count",
        ),
    ],
    ids=["kind", "reduction", "too long", "unexpected"],
)
def test_ranks_that_disagree_are_told_so(first, second, complaint):
    commands = [rank.command("cpu", rank.disagreement, own) for own in (first, second)]
    with started(*commands, options=["--enable-recovery"], timeout=100) as process:
        reports = {}
        while 0 not in reports:
            reports |= rank.reports(process.stdout.readline() or "no more output")
    assert complaint in reports[0]["error"]
    assert reports[0]["rest"] == [7]


@pytest.mark.parametrize(
    "variable, value, complaint",
    [
        ("DEVPLUG_COMM_TIMEOUT", "30s", "it takes a number of seconds above 0"),
        ("DEVPLUG_COMM_TIMEOUT", "0", "it takes a number of seconds above 0"),
        ("DEVPLUG_COMM_TRANSPORT", "nccl", "it takes auto, native or mpi"),
        ("TORCHELASTIC_RUN_ID", "none", "use mpirun, or dp_comm_create_from_id"),
        ("PMI_RANK", "1", "Open MPI's mpirun did not start this job"),
        ("OMPI_COMM_WORLD_SIZE", "2", 'OMPI_COMM_WORLD_RANK is ""'),
    ],
)
def test_bad_settings_are_named(variable, value, complaint):
    command = ["env", f"{variable}={value}", *rank.command("cpu", rank.describe)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert complaint in (result.stdout + result.stderr).replace('\\"', '"')


def test_a_call_that_a_driver_skips_is_not_answered_by_the_next():
    twice = "[comm.all_reduce(s, x[:9], x[:9]) for _ in 'ab']"
    command = rank.command("discrete", rank.disagreement, twice)
    commands = ["env", "DISCRETE_TRAITS=forgetful", *command], command
    with started(*commands, options=["--enable-recovery"], timeout=100) as process:
        reports = rank.reports(process.stdout.readline() + process.stdout.readline())
    assert "the device's stream did not run an earlier all_reduce" in reports[0]["error"]
    assert "rank 0 did not answer" in reports[1]["error"]
