"""`devctl test --collectives` and `devctl bench --collectives`."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mpi_support import SETTINGS, mpirun, require_mpi

pytest_plugins = ["stand_in_fixtures"]

CALLS = [
    "all_reduce",
    "reduce_scatter",
    "all_gather",
    "broadcast",
    "all_to_all",
    "send_receive",
    "barrier",
]
ONE_CASE = ("--op", "all_reduce/sum/f32/odd")


@pytest.fixture
def job(prefix, discrete, devctl):
    """job("test", ["cpu", "cpu"], ...) runs a rank on each device, which may be a pair of a device
    and that rank's own variables."""
    require_mpi(prefix)

    def run(command, devices, *arguments, **options):
        ranks = [(item, {}) if isinstance(item, str) else item for item in devices]
        lines = [
            ["env", *(f"{key}={value}" for key, value in own.items()), devctl.path, command, name]
            for name, own in ranks
        ]
        return mpirun(*[[*line, "--collectives", *arguments] for line in lines], **options)

    return run


@pytest.fixture(scope="module")
def faulty(prefix, tmp_path_factory):
    """faulty("hang") gives the variables that plant that fault."""
    source = Path(__file__).parents[1] / "plugins" / "faulty_collectives.c"
    library = tmp_path_factory.mktemp("faulty") / "faulty.so"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{prefix / 'include'}"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return lambda fault: {"LD_PRELOAD": library, "COLLECTIVE_FAULT": fault}


def failures(done):
    assert done.returncode == 1, done.stderr
    return [case for case in json.loads(done.stdout)["cases"] if case["status"] == "failed"]


@pytest.mark.parametrize(
    ("devices", "options"),
    [
        (["cpu", "discrete", "cpu"], []),
        (["cpu"] * 2, ["--quick"]),
        (["discrete"] * 2, ["--quick", "--seed", 7]),
        (["cpu", "cpu", "discrete", "discrete"], ["--quick"]),
    ],
)
def test_sound_devices_pass(job, devices, options):
    done = job("test", devices, "--json", *options)
    assert done.returncode == 0, done.stderr + done.stdout[-2000:]
    report = json.loads(done.stdout)
    assert report["passed"] == len(report["cases"]) > (200 if options else 1000)
    assert list(dict.fromkeys(case["name"].split("/")[0] for case in report["cases"])) == CALLS
    assert [name.split(":")[0] for name in report["job"]["devices"]] == devices
    assert report["job"]["transport"] == "mpi" and "MPI" in report["job"]["library"]


def test_one_rank_needs_no_mpirun_and_reports_like_the_ordinary_run(devctl, tmp_path):
    options = ("--collectives", "--quick", "--op", "send*")
    report = json.loads(devctl("test", "cpu", *options, "--json", "--junit", tmp_path / "x").stdout)
    ordinary = json.loads(devctl("test", "cpu", "--op", "gelu/small/f32/plain", "--json").stdout)
    assert set(report) == set(ordinary) | {"job", "collectives"}
    assert set(report["cases"][0]) == set(ordinary["cases"][0])
    skipped = [case for case in report["cases"] if case["status"] == "skipped"]
    assert report["passed"] and skipped and not report["failed"]
    assert all("/pairs/" in case["name"] and "two ranks" in case["reason"] for case in skipped)
    (suite,) = ElementTree.parse(tmp_path / "x").getroot()
    assert (suite.get("name"), len(suite)) == ("collectives", len(report["cases"]))


def test_only_rank_0_prints_and_it_names_the_transport(job):
    done = job("test", ["cpu", "discrete"], *ONE_CASE)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[:2] == ["ranks 2, on cpu:0 discrete:1", "transport mpi"]
    assert lines[2].startswith("library Open MPI") and lines[3].startswith("not native on rank 0")
    assert lines[4:] == ["", "1 passed, 0 failed, 0 skipped"]


@pytest.mark.parametrize(
    ("fault", "device", "case", "complaint"),
    [
        ("unsigned", "cpu", "all_reduce/max/i8/odd", "but should be 0x"),
        ("sum-for-mean", "cpu", "all_reduce/mean/bf16/odd", "elements are wrong"),
        ("whole-pairs", "cpu", "all_reduce/sum/f16/odd", "after the target was changed"),
        ("source-as-scratch", "cpu", "all_reduce/sum/i32/odd", "byte 0 of the source was changed"),
        ("own-stream", "discrete", "all_reduce/sum/f32/held", "elements are wrong"),
        ("no-barrier", "cpu", "barrier/late", "went on before that of rank"),
    ],
)
def test_a_planted_fault_is_found(job, faulty, fault, device, case, complaint):
    (failed,) = failures(job("test", [(device, faulty(fault))] * 2, "--op", case, "--json"))
    assert complaint in failed["reason"]


def test_ranks_must_get_the_same_bits_even_within_the_bound(job, faulty):
    devices = ["cpu", ("cpu", faulty("last-bit"))]
    (failed,) = failures(job("test", devices, "--op", "all_reduce/mean/f64/one", "--json"))
    assert failed["reason"] == "rank 1: the result has other bits than on rank 0"


def test_a_fault_on_one_rank_names_it_and_the_printed_command_repeats_it(job, tmp_path):
    fault = {"DISCRETE_FAULT": "short-copy"}
    options = ("--op", "broadcast/*/u8/odd", "--seed", 5, "--json", "--junit", tmp_path / "x")
    (failed,) = failures(job("test", ["cpu", "cpu", "discrete"], *options, env=fault))
    assert failed["reason"].startswith("rank ") and "target[250]" in failed["reason"]
    assert ElementTree.parse(tmp_path / "x").find(".//failure").text == failed["reproduce"]
    crowded = {"OMPI_MCA_rmaps_base_oversubscribe": "1"}
    again = subprocess.run(
        ["env", *shlex.split(failed["reproduce"])],
        env=os.environ | SETTINGS | crowded | fault,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert again.returncode == 1 and failed["reason"] in again.stdout


@pytest.mark.parametrize(("options", "declined"), [([], "skipped"), (["--native"], "failed")])
def test_a_call_that_the_vendor_declines_does_not_pass_on_mpi(job, under, options, declined):
    libraries = under("hip", "printenv", "LD_LIBRARY_PATH").stdout.strip()
    env = {"LD_LIBRARY_PATH": libraries, "STAND_IN_DEVICES": 2}
    done = job(
        "test", ["hip"] * 2, "--op", "all_reduce/sum/i[13]?/odd", "--json", *options, env=env
    )
    report = json.loads(done.stdout)
    assert report["job"]["transport"] == "native" and "RCCL" in report["job"]["library"]
    outcomes = [(case["status"], case["route"]) for case in report["cases"]]
    assert outcomes == [(declined, "host"), ("passed", "native")]


def test_a_stalled_rank_ends_the_run_with_a_report(job, faulty):
    devices = ["cpu", ("cpu", faulty("hang"))]
    done = job("test", devices, "--op", "all_reduce", "--timeout", 1, "--json")
    (failed,) = failures(done)
    assert "rank 1" in failed["reason"] and "1 s" in failed["reason"]
    assert json.loads(done.stdout)["cases"][-1]["reason"].startswith("not run")


@pytest.mark.parametrize(("fault", "fate"), [("hang", "hung for 3 s"), ("crash", "crashed")])
def test_a_rank_that_cannot_go_on_names_its_case(devctl, faulty, fault, fate):
    done = devctl("test", "cpu", "--collectives", *ONE_CASE, "--timeout", 0.1, env=faulty(fault))
    assert done.returncode != 0
    assert f"rank 0: {ONE_CASE[1]}: {fate}; repeat it with" in done.stderr


def test_a_device_that_one_rank_cannot_open_fails_the_job(job):
    done = job("test", ["cpu", "absent"])
    assert (done.returncode, done.stdout) == (1, "")
    assert "devctl: rank 1: " in done.stderr and "absent" in done.stderr


def test_ranks_must_be_given_the_same_work(job, devctl):
    line = [devctl.path, "test", "cpu", "--collectives"]
    done = mpirun(line, [*line, "--quick"])
    assert done.returncode == 2 and "only the device may differ" in done.stderr


@pytest.mark.parametrize("command", ["test", "bench"])
def test_mpirun_without_collectives_is_wrong_usage(job, devctl, command):
    done = mpirun(*[[devctl.path, command, "cpu"]] * 2)
    assert (done.returncode, done.stdout) == (2, "")
    assert "add --collectives" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ("test cpu --large", 2, "--large is for operators"),
        ("test cpu -j 2", 2, "--jobs is for operators"),
        ("test cpu --op matmul", 1, "no case matches 'matmul'"),
        ("test cpu --native", 1, "the native transport was asked for"),
        ("test cpu --junit /nonexistent/report", 1, "/nonexistent/report"),
        ("bench cpu --op all_reduce --dtype bool", 1, "no collective that takes bool matches"),
    ],
)
def test_refusals(devctl, arguments, status, complaint):
    done = devctl(*arguments.split(), "--collectives")
    assert (done.returncode, done.stdout) == (status, "")
    assert complaint in done.stderr


def test_bench_gives_both_bandwidths_of_every_call(job):
    done = job("bench", ["cpu", "discrete", "cpu"], "--time", 0.001, "--json")
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)["cases"]
    factors = dict(zip(CALLS, [4 / 3, 2 / 3, 2 / 3, 1, 2 / 3, 1, 1], strict=True))
    assert list(dict.fromkeys(row["op"] for row in rows)) == CALLS
    assert [row["bytes"] for row in rows[:5]] == [256, 4 << 10, 64 << 10, 1 << 20, 16 << 20]
    for row in rows:
        rate = row["bytes"] / row["seconds"]
        assert row["algorithm_bandwidth"] == pytest.approx(rate)
        assert row["bus_bandwidth"] == pytest.approx(rate * factors[row["op"]])


def test_bench_prints_one_table(job):
    done = job("bench", ["cpu"] * 2, "--op", "broadcast", "--dtype", "bf16", "--time", 0.001)
    heading, *rows = done.stdout.split("\n\n")[1].splitlines()
    assert heading.split() == ["COLLECTIVE", "DTYPE", "SIZE", "TIME", "ALGORITHM", "BUS"]
    assert len(rows) == 5 and rows[-1].split()[:4] == ["broadcast", "bf16", "16.0", "MiB"]


def test_bench_ends_when_a_rank_stalls(job, faulty):
    done = job("bench", ["cpu", ("cpu", faulty("hang"))], env={"DEVPLUG_COMM_TIMEOUT": 3})
    assert done.returncode == 1 and "devctl: rank 0: cpu:0: all_reduce" in done.stderr
