"""What is particular to the xpu plugin, on the stand-in."""

import json
import os

import pytest

from suite_support import best_route

pytest_plugins = ["stand_in_fixtures"]

MIB = 2**20


def test_the_validation_layer_is_on(python_under):
    code = """
import ctypes
loader = ctypes.CDLL("libze_loader.so.1")
print(loader.zeInit(1), hex(loader.zeDriverGet(None, None)), hex(loader.zeEventDestroy(None)))
"""
    assert python_under("xpu", code).stdout == "0 0x78000007 0x78000005\n"


def test_without_f64_only_f64_leaves_the_device(under):
    done = under("xpu", "devctl", "ops", "xpu", "--json", STAND_IN_NO_F64=1)
    routes = {op["name"]: op["routes"] for op in json.loads(done.stdout)["ops"]}
    for name, row in routes.items():
        assert {route for dtype, route in row.items() if dtype != "f64"} == {
            best_route(name, "xpu")
        }, name
    assert (routes["add"]["f64"], routes["cast"]["f64"]) == ("host", "native")


@pytest.mark.parametrize("cases", ["add/small/*/plain", "cast/*/f64/plain"])
def test_without_f64_results_are_right(under, cases):
    done = under("xpu", "devctl", "test", "xpu", "--op", cases, "--json", STAND_IN_NO_F64=1)
    report = json.loads(done.stdout)
    assert report["failed"] == 0 < report["passed"]


@pytest.mark.parametrize("relaxed", [0, 1])
def test_the_limit_on_one_allocation(python_under, relaxed):
    code = f"""
import binding
with binding.Library().open("xpu") as device, device.stream() as stream:
    blocks = [stream.alloc(size) for size in [{63 * MIB}] * 3 + [{MIB}] * 100]
    try:
        blocks.append(stream.alloc({64 * MIB}))
    except binding.Error as error:
        print(error)
    print(len(blocks))
"""
    done = python_under("xpu", code, STAND_IN_MAX_ALLOCATION=64 * MIB, STAND_IN_RELAXED=relaxed)
    *errors, count = done.stdout.splitlines()
    assert int(count) == 103 + relaxed
    assert [error for error in errors if "allocation" in error] == errors
    assert len(errors) == 1 - relaxed


def test_a_gpu_that_lacks_what_kernels_need_has_none(under):
    done = under("xpu", "devctl", "ops", "xpu", "--json", STAND_IN_SUB_GROUP=32)
    assert "they need sub-groups of 16" in done.stderr and "native" not in done.stdout


def test_a_driver_whose_appends_wait_works(workload):
    done = workload("xpu", STAND_IN_BLOCKING=1)
    assert (done.returncode, done.stderr) == (0, "")


def test_an_old_driver_is_refused(under):
    done = under("xpu", "devctl", "info", "xpu", STAND_IN_API_MINOR=1)
    assert done.returncode == 1 and "1.1; install one for 1.2" in done.stderr


def test_a_clock_that_wraps_gives_the_whole_time(python_under):
    code = """
import binding, time
with binding.Library().open("xpu") as device, device.stream() as stream:
    start, end, times = device.event(), device.event(), []
    for event in (start, end):
        times.append(time.monotonic())
        event.record(stream)
        event.synchronize()
        times.append(time.monotonic())
        time.sleep(2.5 if event is start else 0)
    print(times[2] - times[1], start.seconds_until(end), times[3] - times[0])
    print(end.seconds_until(start))
"""
    # The clock wraps every 1.75 s.
    done = python_under("xpu", code, STAND_IN_CLOCK_BITS=25)
    least, measured, most, backwards = map(float, done.stdout.split())
    assert least <= measured <= most and backwards == -measured


def test_a_forked_child_opens_the_device_anew(python_under):
    code = """
import binding, os
library = binding.Library()
library.open("xpu").close()
if os.fork() == 0:
    with library.open("xpu") as device, device.stream() as stream:
        stream.synchronize()
    os._exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python_under("xpu", code).stdout == "7\n"


# The cache of compiled binaries


@pytest.fixture
def compilations(workload, tmp_path):
    """Runs the workload, which has two modules, and counts those that it compiles."""

    def run(**variables):
        done = workload("xpu", **({"DEVPLUG_LOG": "info", "DEVPLUG_CACHE": tmp_path} | variables))
        assert done.returncode == 0 and "leaked" not in done.stderr, done.stdout + done.stderr
        run.stderr = done.stderr
        return done.stderr.count("xpu: compiling")

    return run


def test_a_module_is_compiled_once_for_each_driver(compilations, tmp_path):
    assert [compilations(), compilations()] == [2, 0]
    assert [compilations(STAND_IN_VERSION=2), compilations()] == [2, 0]
    assert len(list((tmp_path / "xpu").iterdir())) == 4


DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[:-1],
    "longer": lambda data: data + b"\0",
    "flipped": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "later_format": lambda data: data[:7] + b"\2" + data[8:],
    "huge_length": lambda data: data[:8] + b"\xff" * 8 + data[16:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_made_again(compilations, tmp_path, damage):
    compilations()
    entries = {path: path.read_bytes() for path in (tmp_path / "xpu").iterdir()}
    for path, data in entries.items():
        path.write_bytes(DAMAGE[damage](data))
    assert compilations() == 2
    assert {path: path.read_bytes() for path in (tmp_path / "xpu").iterdir()} == entries


def test_an_entry_under_the_wrong_name_or_a_fifo_is_made_again(compilations, tmp_path):
    compilations()
    first, second = (tmp_path / "xpu").iterdir()
    first.replace(second)
    os.mkfifo(first)
    assert [compilations(), compilations()] == [2, 0]


def test_a_binary_that_the_driver_refuses_is_made_again(compilations):
    compilations()
    assert compilations(STAND_IN_FAIL="zeModuleCreate:1:0x7800000f") == 1


def test_a_cache_that_cannot_be_written_gives_one_warning(compilations, tmp_path):
    (tmp_path / "file").touch()
    assert compilations(DEVPLUG_CACHE=tmp_path / "file") == 2
    assert compilations.stderr.count("Not a directory; set DEVPLUG_CACHE") == 1


def test_the_cache_can_be_off(compilations, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [compilations(DEVPLUG_CACHE="off"), compilations(DEVPLUG_CACHE="off")] == [2, 2]
    assert list(tmp_path.iterdir()) == [] and "cannot write" not in compilations.stderr


@pytest.mark.parametrize(("chosen", "folder"), [("{}/é x", "é x"), ("", ".cache"), ("a", ".cache")])
def test_the_caches_default_folder(under, tmp_path, chosen, folder):
    settings = ["DEVPLUG_CACHE=", f"XDG_CACHE_HOME={chosen.format(tmp_path)}", f"HOME={tmp_path}"]
    assert under("xpu", "env", *settings, "devplug-custom-kernel").returncode == 0
    assert len(list((tmp_path / folder / "devplug" / "xpu").iterdir())) == 1
