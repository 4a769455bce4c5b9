"""The suite catches and names each fault of the discrete test plugin, and passes it without."""

import json
import re
import signal
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from suite_support import cases_of, reproduce, run_suite

# fault: (--op, what a failure must say, as "CASE: REASON")
FAULTS = {
    "no-wait": ("runtime/events", "stream_wait did not wait for the event"),
    "lying-query": ("runtime/events", "event_query said done too early"),
    "early-event-synchronize": ("runtime/events", "event_synchronize returned early"),
    "milliseconds": ("runtime/events", "event_elapsed gave .* its unit is seconds"),
    "early-stream-synchronize": ("runtime/streams", "stream_synchronize returned early"),
    "out-of-order": ("runtime/streams", "ran its work out of order"),
    "eager-callback": ("runtime/streams", "callback 0 did not see the copy"),
    "short-copy": ("runtime/copies/pageable*", "is 1 byte short"),
    "long-copy": ("runtime/copies/pageable*", "wrote 1 byte too many"),
    "odd-offset": ("runtime/copies/pageable*", "it is right between aligned addresses"),
    "overlap": ("runtime/memory", "allocations overlap"),
    "wrong-status": ("runtime/memory", "alloc must fail with DP_ERROR_OUT_OF_MEMORY"),
    "leak": ("runtime/leaks", "a leak: free does not give memory back"),
    "past-the-end": ("gelu", "wrote past the end of out"),
    "unwritten-tail": ("gelu", r"/plain: out\[4, 60\] is .* it was not written"),
    "ignored-strides": ("gelu", r"/strided: out\[.* but the reference is"),
    "dropped-nan": ("gelu", r"/nan: out\[.* but the reference is -?nan; "),
    "truncation": ("cast", r"bf16_ties_to_even/.*\(0x3f81\), but in the reference .*\(0x3f82\)"),
    "flushed-denormals": ("cast", r"out\[.*\] is -?0 .* but in the reference .* is \S+e-\d\d"),
    "narrow-sum": ("matmul", r"/b?f16/plain: out\[.* but the reference is"),
    "one-pass-variance": ("layer_norm", r"large_mean/.*: out\[.* but the reference is"),
    "changed-input": ("softmax", "wrote into the input x"),
    "unreported-index": ("embedding", "the bad index was not reported"),
    "crash": ("rms_norm", "crashed with SIGSEGV"),
}
HANG = ("--op", "rms_norm/*/f32/plain", "--timeout", 3)

pytestmark = pytest.mark.usefixtures("discrete")


def test_every_fault_of_the_plugin_is_tried():
    source = Path(__file__).parents[1] / "plugins" / "discrete" / "faults.c"
    assert set(re.findall(r'\] = "(.+)"', source.read_text())) == {*FAULTS, "hang"}


def test_the_plugin_passes_without_a_fault(devctl):
    report = run_suite(devctl, "discrete", "--quick", "--native", "--jobs", 2)
    assert cases_of(report, "failed") == cases_of(report, "skipped") == []
    assert report["runtime"]["passed"] > 30
    assert report["operators"]["passed"] > 1000


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_its_line_reproduces_it(devctl, fault):
    glob, words = FAULTS[fault]
    options = ["--quick", "--op", glob, "--seed", 5]
    failed = cases_of(run_suite(devctl, "discrete", *options, DISCRETE_FAULT=fault), "failed")
    named = [case for case in failed if re.search(words, f"{case['name']}: {case['reason']}")]
    assert named, failed[:5]

    case = named[0]
    again = reproduce(case, DISCRETE_FAULT=fault)
    if fault == "crash":
        assert again.returncode in (-signal.SIGSEGV, 128 + signal.SIGSEGV)
    elif glob.startswith("runtime"):
        assert again.returncode == 1
        assert re.search(words, again.stdout)
    else:
        assert "devctl run " in case["reproduce"]
        assert again.returncode == 1
        assert case["reason"] in again.stdout
    assert reproduce(case).returncode == 0


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_hang_fails_one_case_only(devctl, jobs):
    report = run_suite(devctl, "discrete", *HANG, "--jobs", jobs, DISCRETE_FAULT="hang")
    failed = [(case["name"], case["reason"]) for case in cases_of(report, "failed")]
    assert failed == [("rms_norm/many_rows/f32/plain", "hung: timed out after 3 s")]
    assert report["passed"] == len(report["cases"]) - 1 > 5


def test_a_crash_fails_the_same_cases_with_any_number_of_workers(devctl):
    def verdicts(jobs):
        options = ["--quick", "--op", "rms_norm", "--jobs", jobs]
        report = run_suite(devctl, "discrete", *options, DISCRETE_FAULT="crash")
        return [(case["name"], case["status"]) for case in report["cases"]]

    alone = verdicts(1)
    statuses = [status for _, status in alone]
    assert "passed" in statuses[statuses.index("failed") :]
    assert verdicts(4) == alone


def test_the_seed_chooses_the_data(devctl):
    def reason(seed):
        options = ["--op", "matmul/small/f16/plain", "--seed", seed]
        return run_suite(devctl, "discrete", *options, DISCRETE_FAULT="narrow-sum")["cases"][0]

    assert reason(1)["reason"] == reason(1)["reason"] != reason(2)["reason"]


def test_the_report_for_people_has_the_element_and_the_line(devctl):
    name = "gelu/small/f32/nan"
    result = devctl("test", "discrete", "--op", name, env={"DISCRETE_FAULT": "dropped-nan"})
    heading, element, line = result.stdout.splitlines()[:3]
    assert heading == f"FAIL {name}"
    assert re.match(r" +out\[\d+, \d+\] is ", element)
    assert reproduce({"reproduce": line}, DISCRETE_FAULT="dropped-nan").returncode == 1


def test_the_report_for_people_has_every_failure(devctl):
    arguments, fault = ("discrete", "--op", "gelu/small/*"), {"DISCRETE_FAULT": "unwritten-tail"}
    failed = cases_of(run_suite(devctl, *arguments, **fault), "failed")
    text = devctl("test", *arguments, env=fault).stdout
    assert len(failed) > 10
    for case in failed:
        assert f"FAIL {case['name']}\n     {case['reason']}\n     {case['reproduce']}\n" in text
    assert f"Failed:\n    gelu ({len(failed)})\n" in text


@pytest.mark.parametrize(
    ("fault", "deviation", "op", "skips"),
    [
        ("flushed-denormals", "flushed-denormals", "cast", False),
        ("unreported-index", "unchecked-indices", "embedding", True),
    ],
)
def test_a_declared_deviation_is_allowed_and_shown_apart(devctl, fault, deviation, op, skips):
    settings = {"DISCRETE_FAULT": fault, "DISCRETE_DEVIATIONS": deviation}
    report = run_suite(devctl, "discrete", "--quick", "--op", op, **settings)
    assert report["failed"] == 0
    assert report["deviations"] == {deviation: [op]}
    assert (report["skipped"] > 0) == skips
    assert all(deviation in case["reason"] for case in cases_of(report, "skipped"))
    text = devctl("test", "discrete", "--quick", "--op", op, env=settings).stdout
    assert f"Declared deviations:\n  {deviation}\n    {op} (" in text


def test_deviations_excuse_nothing_else(devctl):
    every = "flushed-denormals,unchecked-indices,own-random-bits"
    settings = {"DISCRETE_FAULT": "truncation", "DISCRETE_DEVIATIONS": every}
    assert run_suite(devctl, "discrete", "--quick", "--op", "cast", **settings)["failed"] > 0


def test_native_fails_the_composed_route(devctl):
    options = ["--op", "gelu/small/bf16/plain"]
    (case,) = run_suite(devctl, "discrete", *options, DISCRETE_TRAITS="f32-only")["cases"]
    assert (case["status"], case["route"]) == ("passed", "composed")
    (case,) = run_suite(devctl, "discrete", *options, "--native", DISCRETE_TRAITS="f32-only")[
        "cases"
    ]
    assert case["reason"].startswith("is not native")
    assert reproduce(case, DISCRETE_TRAITS="f32-only").returncode == 1


@pytest.mark.parametrize(
    ("settings", "route", "status"),
    [({"DISCRETE_TRAITS": "primitives"}, "composed", 0), ({"DISCRETE_OPS": "add"}, "host", 1)],
)
def test_native_lets_a_composite_be_composed(devctl, settings, route, status):
    options = ["--op", "fused_moe/small/f32/plain", "--native"]
    (case,) = run_suite(devctl, "discrete", *options, **settings)["cases"]
    assert (case["status"], case["route"]) == (["passed", "failed"][status], route)
    options = ["--case", "small/f32/plain", "--check", "--native"]
    assert devctl("run", "fused_moe", "-d", "discrete", *options, env=settings).returncode == status


@pytest.mark.parametrize(("kernels", "route"), [("discrete.polynomial", "native"), ("add", "host")])
def test_the_vendors_operator_works_in_ops_run_and_test(devctl, tmp_path, kernels, route):
    op, settings = "discrete.polynomial", {"DISCRETE_OPS": kernels}
    listed = json.loads(devctl("ops", "discrete", "--op", op, "--json", env=settings).stdout)
    assert listed["ops"] == [{"name": op, "routes": dict.fromkeys(["f32", "f16", "bf16"], route)}]

    x = torch.randn(3, 5)
    save_file({"x": x}, tmp_path / "in")
    files = ["-i", tmp_path / "in", "-o", tmp_path / "out"]
    result = devctl("run", op, "-d", "discrete", *files, "-acoefficients=2,-3,1", env=settings)
    assert result.returncode == 0, result.stderr
    torch.testing.assert_close(load_file(tmp_path / "out")["out"], 2 * x * x - 3 * x + 1)

    report = run_suite(devctl, "discrete", "--op", "discrete.*", **settings)
    assert report["passed" if route == "native" else "skipped"] == len(report["cases"]) > 30


@pytest.mark.parametrize(("fault", "status"), [("", 0), ("dropped-nan", 1)])
def test_run_checks_a_file_against_the_reference(devctl, tmp_path, fault, status):
    save_file({"x": torch.tensor([1.0, torch.nan, -2.0])}, tmp_path / "in")
    arguments = ["gelu", "-d", "discrete", "-i", tmp_path / "in", "--check"]
    result = devctl("run", *arguments, env={"DISCRETE_FAULT": fault})
    assert result.returncode == status
    assert ("out[1] is" in result.stderr) if fault else ("agrees" in result.stdout)
