"""What hip and xpu must both do: with their real libraries, with none, and on the stand-ins."""

import ctypes.util
import json
import re
import subprocess
from pathlib import Path

import pytest

from llm_support import joined, llama_config, make_checkpoint, prompt_ids, report_of
from suite_support import best_route

pytest_plugins = ["stand_in_fixtures"]

ROOT = Path(__file__).parents[2]
BOTH = pytest.mark.parametrize("plugin", ["hip", "xpu"])
LIBRARIES = {"hip": "amdhip64", "xpu": "ze_loader"}
UNKNOWN_ERROR = {"hip": 999, "xpu": 0x7FFFFFFE}


@pytest.fixture
def row_of(devctl, missing):
    def find(plugin, **variables):
        rows = json.loads(devctl("list", "--json", env=variables).stdout)["plugins"]
        return next((row for row in rows if row["name"] == plugin), None) or missing(f"no {plugin}")

    return find


@pytest.mark.parametrize(("plugin", "node"), [("hip", "/dev/kfd"), ("xpu", "/dev/dri")])
def test_the_real_library_without_a_card_gives_the_reason(row_of, missing, plugin, node):
    if Path(node).exists():
        pytest.skip(f"this machine has {node}")
    if not ctypes.util.find_library(LIBRARIES[plugin]):
        missing(f"lib{LIBRARIES[plugin]} is not installed")
    row = row_of(plugin)
    assert row["status"] == "no-device" and re.search(f"finds no GPU: {node} ", row["reason"])


@pytest.mark.parametrize(("plugin", "package"), [("hip", "libamdhip64-5"), ("xpu", "libze1")])
def test_an_absent_library_names_its_package(row_of, tmp_path, plugin, package):
    source, audit = ROOT / "tests" / "stand-ins" / "hide.c", tmp_path / "hide.so"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", audit], check=True)
    row = row_of(plugin, LD_AUDIT=audit, STAND_IN_HIDE=LIBRARIES[plugin], ROCM_PATH=tmp_path)
    assert row["status"] == "no-device"
    assert re.search(f"lib{LIBRARIES[plugin]}.* not found; install .*{package}", row["reason"])


@BOTH
def test_a_driver_without_gpus_gives_no_device(under, plugin):
    done = under(plugin, "devctl", "info", plugin, STAND_IN_DEVICES=0)
    assert done.returncode == 1 and "finds no GPU" in done.stderr


@BOTH
def test_every_operator_is_native_or_meant_to_be_composed(under, devctl, plugin):
    report = json.loads(under(plugin, "devctl", "ops", plugin, "--json").stdout)
    assert (
        report["ops"]
        and {
            op["name"]: op["routes"]
            for op in report["ops"]
            if set(op["routes"].values()) != {best_route(op["name"], plugin)}
        }
        == {}
    )
    assert [
        op for op in report["ops"] if "f16" in op["routes"] and "bf16" not in op["routes"]
    ] == []


@pytest.mark.parametrize(
    ("plugin", "variables"),
    [("hip", {"STAND_IN_LANES": 32}), ("hip", {"STAND_IN_LANES": 64}), ("xpu", {})],
    ids=["hip32", "hip64", "xpu"],
)
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_llama_gives_the_tokens_of_cpu(under, devplug_llm, tmp_path, plugin, variables, dtype):
    model = make_checkpoint(tmp_path, llama_config())
    common = ["--model", model, "--prompt-ids", joined(prompt_ids(37)), "--dtype", dtype, "--json"]
    common += ["--max-tokens", 8, "--device"]
    strict = {"DEVPLUG_FALLBACK": "error", "DEVPLUG_VALIDATE": 1} | variables
    ours = report_of(under(plugin, "devplug-llm", *common, plugin, **strict))
    assert ours["tokens"] == report_of(devplug_llm(*common, "cpu"))["tokens"]
    assert ours["routes"]["host"] == ours["routes"]["composed"] == 0 < ours["routes"]["native"]


@BOTH
def test_all_that_is_taken_is_given_back(workload, plugin):
    done = workload(plugin)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@BOTH
def test_a_lost_device_says_so_and_can_be_released(workload, plugin):
    done = workload(plugin, STAND_IN_LOSE=1)
    assert done.returncode == 1 and "leaked" not in done.stderr
    assert {line.partition(":")[0] for line in done.stdout.splitlines()} == {"device lost"}


# These return no error, are answered by the loader, or need what the workload does not do.
UNREACHED = {"hipGetErrorName", "hipGetErrorString", "hipGetLastError", "hipGetStreamDeviceId"}
UNREACHED |= {
    "hipMemcpyPeerAsync",
    "hipStreamGetCaptureInfo",
    "zeInit",
    "zeModuleBuildLogGetString",
}
CALLS = [
    (plugin, function)
    for plugin in ("hip", "xpu")
    for function in re.findall(r"X\((\w+)\)", (ROOT / f"plugins/{plugin}/driver.h").read_text())
    if function not in UNREACHED
]


@pytest.mark.parametrize(("plugin", "function"), CALLS)
def test_no_error_of_the_driver_is_lost(workload, tmp_path, plugin, function):
    rocm = 7 if re.search("Graph|(Begin|End)Capture", function) else 5
    for turn in (1, 2, 3):
        failure = f"{function}:{turn}:{UNKNOWN_ERROR[plugin]}"
        cache = tmp_path / str(turn)
        done = workload(plugin, STAND_IN_FAIL=failure, STAND_IN_ROCM=rocm, DEVPLUG_CACHE=cache)
        if turn > 1 and f"{function} fails" not in done.stderr:
            break
        assert f"{function} fails" in done.stderr
        assert done.returncode in (0, 1), done.stderr
        assert re.search("hipErrorUnknown|ZE_RESULT_ERROR_UNKNOWN", done.stdout + done.stderr)
        if not re.search("Destroy|Free|Unload", function):
            assert "leaked" not in done.stderr
