"""Finding plugins, probing them and naming devices, seen through devctl."""

import contextlib
import ctypes
import json
import os
import re
import shutil
from pathlib import Path

import pytest

# Long enough for a sound plugin on a busy machine.
TIMEOUT = 4

FAULTS = {
    "CRASH": "SIGSEGV|Segmentation fault",
    "CRASH_LOADING": "SIGSEGV|Segmentation fault",
    "EXIT": "exit.* 42",
    "NO_ENTRY": "dp_plugin_entry",
    "UNRESOLVED": "function_that_nobody_defines",
    "NO_COPY": r"\bcopy\b",
    "NEWER_ABI": r"ABI 2\.0",
    "OPEN_FAILS": "on fire",
}


@pytest.fixture
def listing(devctl):
    def run(*arguments, **options):
        result = devctl("list", "--json", *arguments, **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["plugins"]

    return run


@pytest.fixture
def opened(devctl):
    """What `devctl info` says of the device that a name opens."""

    def run(name, **options):
        result = devctl("info", name, "--json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


def named(plugins, name):
    (plugin,) = (plugin for plugin in plugins if plugin["name"] == name)
    return plugin


def assert_error(plugin, pattern):
    assert (plugin["status"], plugin["devices"]) == ("error", [])
    assert re.search(pattern, plugin["reason"]), plugin["reason"]


def test_each_faulty_plugin_has_its_own_reason_beside_cpu(add_plugin, listing):
    for number, fault in enumerate(FAULTS):
        add_plugin(f"faulty{number}", fault)
    add_plugin("stuck", "HANG")
    add_plugin("future", abi="3.1")
    add_plugin("absent", library="libnowhere.so")
    add_plugin("garbled").write_text('{"format": 1,\n "name" "garbled"}')
    add_plugin("driverless", "NO_DRIVER")

    plugins = listing("--timeout", TIMEOUT)
    for number, pattern in enumerate(FAULTS.values()):
        assert_error(named(plugins, f"faulty{number}"), pattern)
    assert_error(named(plugins, "stuck"), rf"\b{TIMEOUT} ?s")
    assert_error(named(plugins, "future"), r"ABI 3\.1")
    assert_error(named(plugins, "absent"), r"libnowhere\.so")
    assert_error(named(plugins, "garbled"), r"line 2\b|:2:")
    assert named(plugins, "driverless")["status"] == "no-device"
    assert "install the Acme driver" in named(plugins, "driverless")["reason"]
    assert named(plugins, "cpu")["status"] == "ready"
    assert named(plugins, "cpu")["devices"][0]["id"] == "cpu:0"


def test_table_has_a_row_for_each_device_or_reason(add_plugin, devctl):
    add_plugin("acme")
    add_plugin("bare", "NO_ENTRY")
    result = devctl("list")
    assert (result.returncode, result.stderr) == (0, "")
    for row in (
        r"PLUGIN +VERSION +STATUS +DEVICE +MEMORY +DETAILS$",
        r"acme +2\.3\.4 +ready +acme:0 +6\.0 GiB +Acme N1$",
        r"acme +2\.3\.4 +ready +acme:1 +6\.0 GiB +Acme N1$",
        r"bare +2\.3\.4 +error .*dp_plugin_entry",
        r"cpu +\S+ +ready +cpu:0 ",
    ):
        assert re.search("^" + row, result.stdout, re.MULTILINE), result.stdout


def test_json_of_a_sound_plugin(add_plugin, listing):
    manifest = add_plugin("acme", abi="1.7", key_of_a_later_release=[1])
    devices = [{"id": f"acme:{i}", "name": "Acme N1", "memory_bytes": 6 << 30} for i in range(2)]
    assert named(listing(), "acme") == {
        "name": "acme",
        "status": "ready",
        "reason": "",
        "version": "2.3.4",
        "abi": "1.7",
        "manifest": str(manifest),
        "devices": devices,
    }


def test_cuda_without_a_driver_says_what_to_install(listing, devctl):
    plugins = [plugin for plugin in listing() if plugin["name"] == "cuda"]
    if not plugins:
        pytest.skip("the cuda plugin was not built")
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("an NVIDIA driver is installed")
    assert (plugins[0]["status"], plugins[0]["devices"]) == ("no-device", [])
    assert re.search("libcuda.so.1.*install the NVIDIA driver", plugins[0]["reason"])
    for name in ("cuda", "GPU"):
        result = devctl("info", name)
        assert result.returncode == 1
        assert "install the NVIDIA driver" in result.stderr


@pytest.mark.parametrize(
    ("keys", "pattern"),
    [
        ({"format": None}, "format"),
        ({"name": None}, "name"),
        ({"abi": None}, "abi"),
        ({"library": None}, "library"),
        ({"format": 2}, "format"),
        ({"abi": "one"}, "abi"),
        ({"name": "two:words"}, "name"),
        ({"aliases": [1]}, "alias"),
        ({"priority": "high"}, "priority"),
        ({"library": 5}, "library"),
    ],
    ids=str,
)
def test_bad_key_is_named(add_plugin, listing, keys, pattern):
    manifest = add_plugin("acme", **keys)
    assert_error(named(listing("--no-probe"), "acme"), f"{re.escape(str(manifest))}.*{pattern}")


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\x00\x01", b'{"format": 1'], ids=repr)
def test_manifest_that_is_no_object(add_plugin, listing, content):
    manifest = add_plugin("acme")
    manifest.write_bytes(content)
    plugin = named(listing("--no-probe"), "acme")
    assert_error(plugin, "JSON|UTF-")
    assert plugin["manifest"] == str(manifest)


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: "\ufeff" + text, id="byte-order mark"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: text.replace('"1.0"', "1.0"), id="abi as a number"),
    ],
)
def test_manifest_as_people_save_it(add_plugin, listing, save):
    manifest = add_plugin("acme")
    before = named(listing(), "acme")
    manifest.write_bytes(save(manifest.read_text()).encode())
    assert named(listing(), "acme") == before


def test_relative_library_is_beside_the_real_manifest(
    add_plugin, broken_library, listing, tmp_path
):
    real = add_plugin("acme", folder=tmp_path / "caf\u00e9 and spaces", library="libacme.so")
    shutil.copy(broken_library("NONE"), real.parent / "libacme.so")
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "acme.json").symlink_to(real)
    assert named(listing(), "acme")["status"] == "ready"


def test_no_probe_runs_no_plugin_code(add_plugin, listing, tmp_path):
    add_plugin("acme")
    mark = tmp_path / "loaded"
    plugin = named(listing("--no-probe", env={"BROKEN_PLUGIN_MARK": mark}), "acme")
    assert (plugin["status"], plugin["devices"], mark.exists()) == ("not-probed", [], False)
    listing(env={"BROKEN_PLUGIN_MARK": mark})
    assert mark.exists()


def test_opening_by_name_loads_no_other_plugin(add_plugin, opened, tmp_path):
    add_plugin("acme")
    assert opened("cpu", env={"BROKEN_PLUGIN_MARK": tmp_path / "loaded"})["id"] == "cpu:0"
    assert not (tmp_path / "loaded").exists()


def test_disabled_plugin_is_listed_but_never_loaded(add_plugin, listing, devctl, tmp_path):
    add_plugin("acme")
    env = {"DEVPLUG_DISABLE": "other,acme", "BROKEN_PLUGIN_MARK": tmp_path / "loaded"}
    plugins = listing(env=env)
    assert named(plugins, "acme")["status"] == "disabled"
    assert named(plugins, "cpu")["status"] == "ready"
    result = devctl("info", "acme", env=env)
    assert result.returncode == 1
    assert "DEVPLUG_DISABLE" in result.stderr
    assert not (tmp_path / "loaded").exists()


def test_search_order_and_shadowing(add_plugin, listing, opened, tmp_path, prefix):
    folders = ["one file", "folder", "data/devplug"]
    manifests = [add_plugin("cpu", folder=tmp_path / folder) for folder in folders]
    env = {"DEVPLUG_PATH": f"{manifests[0]}::{tmp_path / 'absent'}:{manifests[1].parent}"}
    plugins = [plugin for plugin in listing(env=env) if plugin["name"] == "cpu"]
    assert [plugin["status"] for plugin in plugins] == ["ready"] + ["shadowed"] * 3
    assert [Path(plugin["manifest"]) for plugin in plugins[:3]] == manifests
    assert Path(plugins[3]["manifest"]).resolve().is_relative_to(prefix)
    assert str(manifests[0]) in plugins[1]["reason"]
    device = opened("cpu", env=env)
    assert device["properties"]["name"] == "Acme N1"
    assert device["plugin"]["manifest"] == str(manifests[0])


@pytest.mark.parametrize("path", ["", ":"])
def test_working_directory_is_not_searched(add_plugin, listing, path):
    plugins = listing("--no-probe", env={"DEVPLUG_PATH": path}, cwd=add_plugin("acme").parent)
    assert "acme" not in [plugin["name"] for plugin in plugins]


def test_what_is_not_a_file_costs_one_entry(add_plugin, listing):
    folder = add_plugin("acme").parent
    os.mkfifo(folder / "fifo.json")
    (folder / "folder.json").mkdir()
    (folder / "link.json").symlink_to("nowhere")
    plugins = listing()
    assert named(plugins, "acme")["status"] == "ready"
    for name in ("fifo", "folder", "link"):
        assert_error(named(plugins, name), "not a regular file|No such file")


@pytest.mark.parametrize(
    ("name", "device"),
    [("acme", "acme:0"), ("ACME:1", "acme:1"), ("npu", "acme:0"), ("Npu:1", "acme:1")],
)
def test_names_aliases_and_letter_case(add_plugin, opened, name, device):
    add_plugin("acme", aliases=["npu"])
    assert opened(name)["id"] == device


def test_auto_is_the_working_device_of_the_highest_priority(add_plugin, opened):
    add_plugin("crashing", "CRASH", priority=9003)
    add_plugin("driverless", "NO_DRIVER", priority=9002)
    add_plugin("lesser", priority=9000)
    add_plugin("winner", priority=9001)
    assert opened("AUTO")["id"] == "winner:0"
    assert opened("auto", env={"DEVPLUG_DISABLE": "winner"})["id"] == "lesser:0"


def test_unknown_name_is_answered_with_those_that_exist(add_plugin, devctl):
    add_plugin("acme")
    result = devctl("info", "tpu")
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in ("tpu", "acme", "cpu"))


@pytest.mark.parametrize("name", ["acme:2", "acme:-1", "acme:", "acme:x", "acme:4294967296", ""])
def test_bad_index_is_refused(add_plugin, devctl, name):
    add_plugin("acme")
    result = devctl("info", name)
    assert (result.returncode, result.stdout) == (1, "")
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("fault", ["NO_ENTRY", "UNRESOLVED", "NO_COPY", "NEWER_ABI", "OPEN_FAILS"])
def test_opening_a_faulty_plugin_gives_its_reason(add_plugin, devctl, fault):
    add_plugin("acme", fault)
    result = devctl("info", "acme")
    assert result.returncode == 1
    assert re.fullmatch(f"devctl: .*acme.*({FAULTS[fault]}).*\n", result.stderr), result.stderr
