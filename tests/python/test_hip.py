"""What is particular to the hip plugin, on the stand-in."""

import json

import pytest

pytest_plugins = ["stand_in_fixtures"]


@pytest.mark.parametrize("rocm", [5, 6, 7])
def test_each_release_of_rocm_works(under, rocm):
    done = under("hip", "devctl", "info", "rocm", "--json", STAND_IN_ROCM=rocm)
    properties = json.loads(done.stdout)["properties"]
    assert properties["target"] == "gfx90a:sramecc+:xnack-"
    assert (properties["name"], properties["driver_version"]) == (
        "stand-in on the CPU",
        f"{rocm}.2",
    )
    done = under("hip", "devctl", "test", "dcu:1", "--op", "runtime", "--json", STAND_IN_ROCM=rocm)
    report = json.loads(done.stdout)
    assert report["failed"] == report["skipped"] == 0 < report["passed"]


def test_rocm_is_found_in_its_own_folder(under, prefix, tmp_path):
    (tmp_path / "lib").symlink_to(prefix.parent / "tests" / "stand-ins" / "rocm6" / ".libs")
    command = ["env", "-u", "LD_LIBRARY_PATH", f"ROCM_PATH={tmp_path}"]
    done = under("hip", *command, "devctl", "info", "hip", "--json")
    assert json.loads(done.stdout)["properties"]["driver_version"] == "6.2"


def test_the_host_programs_rocm_is_used(python_under, prefix):
    older = prefix.parent / "tests" / "stand-ins" / "rocm5" / ".libs" / "libamdhip64.so.5"
    code = f"""
import ctypes, binding
ctypes.CDLL({str(older)!r})
print(binding.Library().open("hip").properties()["driver_version"])
"""
    assert python_under("hip", code).stdout == "5.2\n"


@pytest.mark.parametrize("target", ["gfx942:sramecc+:xnack+", "gfx90a", "gfx90a:xnack-"])
def test_every_chip_that_it_is_built_for_runs(workload, target):
    done = workload("hip", STAND_IN_TARGET=target)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("chip", ["gfx1030", "gfx110", "gfx90"])
def test_an_unknown_chip_has_the_runtime_and_no_kernels(under, chip):
    target = {"STAND_IN_TARGET": f"{chip}:xnack-"}
    done = under("hip", "devctl", "ops", "hip", "--json", **target)
    assert f"no kernels for {chip}," in done.stderr and f"HIP_ARCHITECTURES={chip}" in done.stderr
    assert "native" not in done.stdout
    assert (
        under("hip", "devctl", "test", "hip", "--op", "runtime/copies/*", **target).returncode == 0
    )


def test_an_old_rocm_is_given_no_compressed_bundle(python_under):
    code = """
import binding, binding_modules, struct
image = b"CCOB" + struct.pack("HHI", 2, 0, 64) + bytes(52)
binding_modules.Module.load(binding.Library().open("hip"), image)
"""
    assert "a compressed bundle needs ROCm 6.2" in python_under("hip", code, STAND_IN_ROCM=5).stderr


def test_the_thread_is_left_as_it_was(python_under):
    code = """
import ctypes, binding, pytest
hip, current, mode = ctypes.CDLL("libamdhip64.so.7"), ctypes.c_int(-1), ctypes.c_int(0)
with binding.Library().open("hip:1") as device, device.stream() as stream:
    with pytest.raises(binding.Error, match="memory"):
        stream.alloc(2**40)
    with binding.Library().open("hip:0") as other, pytest.raises(binding.Error, match="this GPU"):
        other.wrap(stream.native())
    with device.wrap(0) as default:
        default.synchronize()
hip.hipGetDevice(ctypes.byref(current))
hip.hipThreadExchangeStreamCaptureMode(ctypes.byref(mode))
print(current.value, mode.value, hip.hipGetLastError())
"""
    done = python_under("hip", code)
    assert done.stdout == "0 0 0\n", done.stderr


@pytest.mark.parametrize("rocm", [5, 6])
def test_the_drivers_graphs_are_used_from_rocm_6_on(under, rocm):
    done = under("hip", "devctl", "info", "hip", "--json", STAND_IN_ROCM=rocm)
    assert ("dp.graph.1" in json.loads(done.stdout)["extensions"]) == (rocm >= 6)
