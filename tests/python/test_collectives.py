"""Collectives over MPI give what one process would."""

import shutil
import subprocess
from pathlib import Path

import pytest

import collectives_rank as rank
from mpi_support import mpirun, require_mpi

GROUPS = {"cpu": ["cpu"] * 4, "discrete": ["discrete"] * 4, "mixed": ["discrete", "cpu"] * 2}


@pytest.fixture(autouse=True)
def job(prefix, discrete):
    require_mpi(prefix)


def run(devices, scene, *arguments, **options):
    result = mpirun(*(rank.command(name, scene, *arguments) for name in devices), **options)
    assert result.returncode == 0, result.stdout + result.stderr
    reports = rank.reports(result.stdout)
    return [reports[index] for index in range(len(devices))]


@pytest.mark.parametrize("ranks", [2, 3, 4])
@pytest.mark.parametrize("group", GROUPS)
def test_results_equal_one_process(group, ranks):
    assert all(report["checks"] > 400 for report in run(GROUPS[group][:ranks], rank.results))


@pytest.mark.parametrize("device", ["cpu", "discrete"])
def test_a_job_of_one_needs_no_mpirun(device):
    result = subprocess.run(rank.command(device, rank.results), capture_output=True, text=True)
    assert rank.reports(result.stdout)[0]["checks"] > 400, result.stderr


def test_a_plugin_needs_no_streams_events_callbacks_or_pinned_memory():
    traits = ["no-streams,no-pinned", "no-events", "no-callbacks"]
    command = rank.command("discrete", rank.results, 1 << 20)
    result = mpirun(*(["env", f"DISCRETE_TRAITS={trait}", *command] for trait in traits))
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(report["checks"] > 400 for report in rank.reports(result.stdout).values())


def test_every_16_bit_number_is_rounded_once():
    assert [report["checks"] for report in run(["cpu"] * 3, rank.halves)] == [108] * 3


def test_ranks_take_devices_in_turn_and_rank_0_tells_of_the_staging():
    names = ["discrete", "discrete", "auto", "discrete:0"]
    commands = [rank.command(name, rank.describe) for name in names]
    result = mpirun(*commands, env={"DEVPLUG_DISABLE": "cpu,cuda,hip,xpu"})
    reports = rank.reports(result.stdout)
    assert [reports[i]["device"][-1] for i in range(4)] == ["0", "1", "0", "0"]
    for report in reports.values():
        assert (report["ranks"], report["transport"], report["timeout"]) == (4, "mpi", 120)
        assert report["library"].startswith("Open MPI")
        assert report["reason"] == "on rank 0, discrete:0 has no collectives of its own"
    assert result.stderr.count("collectives go through the host") == 1


def test_staging_that_was_asked_for_is_quiet_and_staging_that_was_forbidden_is_refused():
    commands = [rank.command("discrete", rank.describe)] * 2
    result = mpirun(*commands, env={"DEVPLUG_COMM_TRANSPORT": "mpi"})
    assert (result.returncode, result.stderr) == (0, "")
    result = mpirun(commands[0], ["env", "DEVPLUG_COMM_TRANSPORT=native", *commands[1]])
    assert result.returncode == 1
    assert "the native transport was asked for, but on rank 0" in result.stdout


def test_groups_within_a_job_work_side_by_side():
    reports = run(GROUPS["mixed"][:3], rank.groups)
    assert [report["places"] for report in reports] == [[2, 0, 2], [1, 0, 1], [0, 1, 2]]
    assert [report["finished"] for report in reports] == [2] * 3


def test_calls_do_not_wait_and_follow_each_other_across_streams():
    reports = run(["discrete"] * 2, rank.ordering, env={"DEVPLUG_VALIDATE": 1})
    assert [report["sums"] for report in reports] == [[(1 + 2) * 2**3]] * 2
    assert reports[0]["held"] == [True]


def test_the_host_program_may_own_mpi():
    for report in run(["cpu", "discrete"], rank.guest, 3):
        assert report["checks"] > 0
        assert report["late"].endswith("the host program has called MPI_Finalize")
    result = mpirun(*[rank.command("cpu", rank.guest, 0)] * 2)
    assert "MPI runs without MPI_THREAD_MULTIPLE" in rank.reports(result.stdout)[0]["error"]


def test_an_exit_waits_for_queued_calls():
    assert run(["discrete"] * 2, rank.unawaited, "yes")[1]["values"] == [0]
    result = mpirun(*[rank.command("discrete", rank.unawaited, "no")] * 2, timeout=100)
    assert result.returncode == 1
    assert "devplug: rank 1 did not answer" in result.stderr


def test_the_threads_take_none_of_the_host_programs_signals():
    for report in run(["discrete", "cpu"], rank.signals):
        assert set(report["blocked"]) == {True}


def test_a_forked_child_is_refused_and_leaves_the_job_alone():
    for report in run(["cpu"] * 2, rank.child):
        assert (report["child"], report["checks"] > 0) == (0, True)


def test_a_job_crosses_two_network_namespaces(missing, tmp_path):
    if not shutil.which("ip"):
        missing("needs ip, of iproute2")
    probe = ["unshare", "-rn", "ip", "link", "add", "type", "veth"]
    refusal = subprocess.run(probe, capture_output=True, text=True)
    if refusal.returncode:
        missing(f"cannot make a network namespace with a link: {refusal.stderr}")
    wrapper = ["unshare", "-rn", Path(__file__).with_name("two_hosts.sh"), tmp_path]
    options = ["--host", "192.0.2.1:1,192.0.2.2:2", "--mca", "plm_rsh_agent", tmp_path / "enter"]
    options += ["--mca", "btl", "self,vader,tcp", "--mca", "oob_tcp_if_include", "192.0.2.0/24"]
    reports = run(GROUPS["mixed"][:3], rank.results, 1 << 20, wrapper=wrapper, options=options)
    assert all(report["checks"] > 400 for report in reports)
    assert reports[0]["network"] != reports[1]["network"] == reports[2]["network"]


def test_only_the_module_needs_mpi(prefix, tmp_path, monkeypatch):
    library = next(prefix.glob("lib*/**/libdevplug.so.1"))
    assert "mpi" not in subprocess.check_output(["ldd", library], text=True)
    (tmp_path / "lib").mkdir()
    shutil.copy(library, tmp_path / "lib")
    monkeypatch.setenv("DEVPLUG_TEST_PREFIX", str(tmp_path))
    command = rank.command("ref", rank.describe)
    assert rank.reports(subprocess.check_output(command, text=True))[0]["library"] == "none"
    assert "this devplug has no MPI module" in mpirun(command, command).stdout
