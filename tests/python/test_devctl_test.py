"""`devctl test`: its reports, its usage, and what it makes of a vendor's operator."""

import json
from xml.etree import ElementTree

import pytest
import torch
from safetensors.torch import save_file

from suite_support import cases_of, reproduce, run_suite


@pytest.fixture
def acme(add_plugin, vendor_library):
    add_plugin("acme", library=str(vendor_library))


def test_json_counts_the_runtime_and_the_operators_apart(devctl, acme):
    report = run_suite(devctl, "acme", "--quick")
    assert report["failed"] == 0
    for status in ("passed", "failed", "skipped"):
        names = [case["name"] for case in cases_of(report, status)]
        runtime = sum(name.startswith("runtime/") for name in names)
        assert report[status] == len(names)
        assert report["runtime"][status] == runtime
        assert report["operators"][status] == len(names) - runtime
    assert len({case["name"] for case in report["cases"]}) == len(report["cases"])
    assert all(case["reason"] for case in cases_of(report, "skipped"))
    assert {case["status"] for case in report["cases"] if case.get("route") == "host"} == {
        "skipped"
    }
    passed = {case["name"].split("/")[0] for case in cases_of(report, "passed")}
    assert {"runtime", "acme.noise"} <= passed
    assert "matmul" not in passed


def test_the_summary_says_why_cases_were_skipped(devctl, acme):
    result = devctl("test", "acme", "--op", "gelu/small/f32/plain")
    assert (result.returncode, result.stderr) == (0, "")
    assert "takes the host route" in result.stdout
    assert result.stdout.splitlines()[-3:] == [
        "runtime    0 passed, 0 failed, 0 skipped",
        "operators  0 passed, 0 failed, 1 skipped",
        "0 passed, 0 failed, 1 skipped",
    ]


def test_junit_agrees_with_json(devctl, acme, tmp_path):
    report = run_suite(devctl, "acme", "--quick", "--junit", tmp_path / "x", ACME_FLAW="short")
    root = ElementTree.parse(tmp_path / "x").getroot()
    assert [suite.get("name") for suite in root] == ["runtime", "operators"]
    assert int(root.attrib["failures"]) == report["failed"] > 0
    assert int(root.attrib["skipped"]) == report["skipped"] > 0
    tags = {"passed": [], "failed": ["failure"], "skipped": ["skipped"]}
    for element, case in zip(root.iter("testcase"), report["cases"], strict=True):
        assert element.get("name") == case["name"]
        assert [child.tag for child in element] == tags[case["status"]]
        for child in element:
            assert (child.get("message"), child.text) == (case["reason"], case.get("reproduce"))


def test_the_line_quotes_an_odd_name(devctl, acme):
    case = run_suite(devctl, "acme", "--op", "acme.*", ACME_FLAW="short")["cases"][0]
    again = reproduce(case, ACME_FLAW="short")
    assert again.returncode == 1
    assert case["reason"] in again.stdout


def test_quick_takes_cases_away_and_large_adds_some(devctl, acme):
    def names(*options):
        report = run_suite(devctl, "acme", "--op", "fused_swiglu_scale/*", *options)
        return {case["name"] for case in report["cases"]}

    assert names("--quick") < names() < names("--large", "--jobs", 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "DEVICE"),
        (["cpu", "--seed", "-1"], "--seed takes a whole number"),
        (["cpu", "--timeout", "0"], "--timeout"),
        (["cpu", "--jobs", "0"], "--jobs takes a number from 1 to 64"),
        (["cpu", "--jobs", "65"], "--jobs takes a number from 1 to 64"),
        (["cpu", "--op", "x" * 600], "--op takes at most"),
        (["cpu", "--fast"], "--fast"),
    ],
)
def test_wrong_usage(devctl, arguments, words):
    result = devctl("test", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["test", "nothing"], "nothing"),
        (["test", "cpu", "--op", "gelo", "--junit", "report"], "no case matches 'gelo'"),
        (["test", "cpu", "--junit", "absent/report"], "absent/report"),
        (["run", "gelu", "-d", "cpu", "--case", "small"], "OP/CASE/DTYPE/VARIANT"),
        (["run", "gelu", "-d", "cpu", "--case", "tiny/f32/plain"], "no case named 'tiny'"),
        (["run", "gelu", "-d", "cpu", "--case", "small/f33/plain"], "no dtype named 'f33'"),
        (["run", "gelu", "-d", "cpu", "--case", "small/f32/bent"], "no variant named 'bent'"),
    ],
)
def test_work_that_cannot_start_gets_one_message(devctl, tmp_path, arguments, words):
    result = devctl(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    (message,) = result.stderr.splitlines()
    assert words in message
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("fault", "words"),
    [("CRASH", "SIGSEGV"), ("EXIT", "exited with status 42"), ("HANG", "timed out after 1 s")],
)
def test_a_plugin_that_cannot_open_is_one_failure(devctl, add_plugin, fault, words):
    add_plugin("acme", fault)
    (case,) = run_suite(devctl, "acme", "--timeout", 1 if fault == "HANG" else 30)["cases"]
    assert (case["name"], case["status"]) == ("runtime/open", "failed")
    assert words in case["reason"]


def test_a_crash_on_closing_fails_the_run(devctl, acme):
    (case,) = cases_of(run_suite(devctl, "acme", "--op", "acme.*", ACME_FLAW="close"), "failed")
    assert case["name"] == "runtime/close"
    assert "SIGABRT" in case["reason"]


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({"ACME_FLAW": "other-bits"}, "failed", "in the reference"),
        ({"ACME_FLAW": "other-bits", "ACME_OWN_BITS": 1}, "skipped", "declares own-random-bits"),
        ({"ACME_FLAW": "short", "ACME_OWN_BITS": 1}, "failed", "repeated over other poison"),
        ({"ACME_FLAW": "garbled-case"}, "failed", "sead"),
    ],
)
def test_verdicts_on_a_random_operator(devctl, acme, settings, status, words):
    for case in run_suite(devctl, "acme", "--op", "acme.noise", **settings)["cases"]:
        assert case["status"] == status
        assert words in case["reason"]


def test_a_dtype_with_a_default_may_be_that_of_the_call(devctl, acme, tmp_path):
    save_file({"x": torch.zeros(3)}, tmp_path / "in")
    call = ["run", "acme.noise", "-d", "acme", "-i", tmp_path / "in", "-o", tmp_path / "out"]
    settings = {"ACME_BY_DTYPE": 1}
    by_default = devctl(*call, "-aseed=7", "--json", env=settings)
    assert json.loads(by_default.stdout)["route"] == "native"
    other = devctl(*call, "-aseed=7", "-adtype=f16", env=settings)
    assert other.returncode == 1 and "f16" in other.stderr
    report = run_suite(devctl, "acme", "--op", "acme.noise", **settings)
    assert report["passed"] == len(report["cases"]) > 0


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ACME_NAME": "other.noise"}, 'its name must start with "acme."'),
        ({"ACME_NAME": "acmes.noise"}, 'its name must start with "acme."'),
        ({"ACME_NAME": "gelu"}, "its name must be PLUGIN.NAME"),
        ({"ACME_FLAW": "no-infer"}, "it needs infer, reference and dtypes"),
        ({"ACME_FLAW": "no-reference"}, "it needs infer, reference and dtypes"),
        ({"ACME_FLAW": "no-cases"}, "it needs a case"),
        ({"ACME_FLAW": "no-output"}, "it has no output"),
        ({"ACME_FLAW": "no-default", "ACME_BY_DTYPE": 1}, "is required or has a default"),
        ({"ACME_FLAW": "duplicate"}, "acme.noise is defined already"),
    ],
)
def test_a_malformed_operator_is_refused(devctl, acme, settings, words):
    for command in ("ops", "test"):
        result = devctl(command, "acme", env=settings)
        assert (result.returncode, result.stdout) == (1, "")
        assert words in result.stderr
    plugins = json.loads(devctl("list", "--json", env=settings).stdout)["plugins"]
    (plugin,) = [plugin for plugin in plugins if plugin["name"] == "acme"]
    assert plugin["status"] == "error"
    assert words in plugin["reason"]
