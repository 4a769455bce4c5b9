"""Collectives on a vendor's library: the hip plugin, on the stand-ins for ROCm and RCCL."""

import contextlib
import json
import os
import subprocess

import pytest

import collectives_native_rank as rank
from binding_collectives import COMMUNICATION, INVALID_ARGUMENT, UNSUPPORTED
from collectives_rank import reports
from mpi_support import SETTINGS, mpirun, require_mpi

pytest_plugins = ["stand_in_fixtures"]

NATIVE = {"transport": "native", "library": "RCCL 2.26.6", "reason": ""}


@pytest.fixture(scope="module")
def stand_in(under, tmp_path_factory):
    """The ranks' variables. Where NumPy has no bytecode, compiling it is most of a rank's time."""
    done = under("hip", "printenv", "LD_LIBRARY_PATH")
    assert done.returncode == 0, done.stderr
    return {
        "LD_LIBRARY_PATH": done.stdout.strip(),
        "STAND_IN_DEVICES": "3",
        "STAND_IN_LEAKS": "1",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(tmp_path_factory.mktemp("bytecode")),
    }


@pytest.fixture
def job(prefix, stand_in):
    """job(devices, scene, ...) gives the reports in rank order, and the standard error."""
    require_mpi(prefix)

    def run(devices, scene, *arguments, **variables):
        commands = [rank.command(device, scene, *arguments) for device in devices]
        done = mpirun(*commands, env=stand_in | variables, timeout=100)
        assert done.returncode == 0, done.stdout + done.stderr
        return [reports(done.stdout)[index] for index in range(len(devices))], done.stderr

    return run


@pytest.fixture
def by_id(stand_in, tmp_path):
    """The same without mpirun. The last `lost` ranks are not waited for."""

    def run(devices, scene, *arguments, lost=0, **variables):
        with contextlib.ExitStack() as stack:
            processes = []
            for index, device in enumerate(devices):
                place = {"NATIVE_ID": f"{tmp_path / 'id'}:{index}:{len(devices)}"}
                process = subprocess.Popen(
                    rank.command(device, scene, *arguments),
                    env=os.environ | SETTINGS | stand_in | variables | place,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
                processes.append(stack.enter_context(process))
                stack.callback(process.kill)
            outputs = [each.communicate(timeout=100) for each in processes[: len(devices) - lost]]
            errors = "".join(error for _, error in outputs)
            assert not any(each.returncode for each in processes[: len(outputs)]), errors
        return [json.loads(output) for output, _ in outputs], errors

    return run


def gpus(count):
    return [f"hip:{index}" for index in range(count)]


def assert_all_native(outcome):
    everyone, errors = outcome
    for report in everyone:
        assert report.items() >= NATIVE.items()
        assert report["checks"] > 400
    assert "leaked: communicator" not in errors and "devplug" not in errors


@pytest.mark.parametrize("ranks", [2, 3])
def test_results_equal_one_process(job, ranks):
    assert_all_native(job(["hip"] * ranks, rank.results))


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_id_needs_no_mpirun(by_id, ranks):
    assert_all_native(by_id(gpus(ranks)[::-1], rank.results))


@pytest.mark.parametrize(
    "devices, variables, reason",
    [
        (["hip:1"] * 2, {}, "on rank 1, hip:1 is the device of rank 0 too, which RCCL 2.26.6 does"),
        (["hip", "cpu"], {}, "on rank 1, cpu:0 has no collectives of its own"),
        (
            gpus(2),
            {"STAND_IN_FAIL": "ncclCommInitRankConfig:1:2"},
            "RCCL: an error of the stand-in",
        ),
    ],
    ids=["shared", "mixed", "failing"],
)
def test_mpi_takes_over_and_says_why(job, devices, variables, reason):
    everyone, errors = job(devices, rank.one_sum, **variables)
    for report in everyone:
        assert (report["transport"], report["checks"]) == ("mpi", 6)
        assert reason in report["reason"]
    assert errors.count("collectives go through the host") == 1
    assert "leaked: communicator" not in errors


def test_a_demand_for_the_library_is_refused_with_the_reason(job):
    for report in job(["hip:0"] * 2, rank.one_sum, DEVPLUG_COMM_TRANSPORT="native")[0]:
        assert report["status"] == UNSUPPORTED
        assert "native transport was asked for, but on rank 1, hip:0 is the dev" in report["error"]


def test_the_library_itself_refuses_a_shared_device(by_id):
    for report in by_id(["hip:1"] * 2, rank.one_sum)[0]:
        assert report["status"] == COMMUNICATION
        assert "RCCL: invalid usage; its last warning: ranks 0 and 1 share a GPU" in report["error"]


def test_a_missing_or_old_library_says_what_to_install(by_id, stand_in, job):
    (report,), _ = by_id(["hip"], rank.one_sum, STAND_IN_RCCL="21806")
    assert report["status"] == UNSUPPORTED
    assert "RCCL 2.18.6 is too old: calls that do not block need 2.19; install" in report["error"]
    without = stand_in["LD_LIBRARY_PATH"].replace("rocm7", "rocm6")
    for report in job(gpus(2), rank.one_sum, LD_LIBRARY_PATH=without)[0]:
        assert (report["transport"], report["checks"]) == ("mpi", 6)
        assert "librccl.so.1 not found; install rccl of ROCm 6.2 or later" in report["reason"]


def test_info_does_not_load_the_library(under):
    """A chip without kernels spares the stand-in from loading them."""
    command = ["env", "LD_DEBUG=files", "devctl", "info", "hip", "--json"]
    done = under("hip", *command, STAND_IN_TARGET="gfx803")
    assert done.returncode == 0, done.stderr
    assert "dp.collectives.1" in json.loads(done.stdout)["extensions"]
    assert "libamdhip64" in done.stderr and "librccl" not in done.stderr


def test_i16_is_reduced_over_mpi_with_one_warning(job):
    everyone, errors = job(gpus(2), rank.shorts)
    assert [(report["transport"], report["refusal"]) for report in everyone] == [
        ("native", None)
    ] * 2
    assert errors.count("RCCL cannot reduce i16; such calls go through the host") == 1


def test_without_mpi_i16_is_refused_and_the_communicator_lives_on(by_id):
    for report in by_id(gpus(2), rank.shorts)[0]:
        assert report["refusal"][0] == UNSUPPORTED
        assert report["refusal"][1].endswith("RCCL cannot reduce i16")
        assert report["checks"] > 6


def assert_failed(report, words):
    assert report["failure"][0] == report["later"][0] == COMMUNICATION
    assert words in report["failure"][1] and words in report["later"][1]
    assert "after an earlier failure" in report["later"][1]
    assert report["copy"] == [0, 1, 2]


@pytest.mark.parametrize("fate", ["SIGKILL", "SIGSTOP"])
def test_a_silent_rank_is_an_error_after_the_timeout(by_id, fate):
    everyone, errors = by_id(gpus(3), rank.loss, fate, 0.5, lost=1, STAND_IN_SILENT="1")
    for report in everyone:
        assert_failed(report, "not every rank came to all_reduce within 0.5 s")
        assert 0.5 <= report["seconds"] < 20
    assert "leaked: communicator" not in errors


def test_a_death_that_the_library_sees_needs_no_timeout(by_id):
    (report,), _ = by_id(gpus(2), rank.loss, "SIGKILL", 3600, lost=1)
    assert_failed(report, "RCCL: remote error; its last warning: rank 1 has closed its socket")


def test_a_failure_within_a_group_ends_the_group(by_id):
    (report,), errors = by_id(["hip:1"], rank.refusal, STAND_IN_FAIL="ncclRecv:1:2")
    assert_failed(report, "RCCL: an error of the stand-in")
    assert report["checks"] > 0 and "leaked: communicator" not in errors


def test_earlier_work_on_the_stream_does_not_count_as_waiting(by_id):
    assert by_id(["hip"], rank.late_stream, 0.5)[0] == [{"rank": 0, "sums": [3] * 5}]


def test_a_rank_that_never_joins_and_a_wrong_id_are_errors(by_id):
    (report,), errors = by_id(["hip"], rank.ids, 0.3)
    assert report["alone"][0] == COMMUNICATION and 0.3 <= report["seconds"] < 20
    assert "not every rank came to the making of a communicator within 0.3 s" in report["alone"][1]
    complaint = "hip:0: the id was not made by dp_comm_id_create with RCCL 2.26.6"
    assert report["blank"] == report["foreign"] == [INVALID_ARGUMENT, complaint]
    assert "leaked: communicator" not in errors
