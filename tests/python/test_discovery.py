"""Finding plugins, probing them and naming devices, seen through devctl."""

import contextlib
import ctypes
import json
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from discovery_support import assert_error, named

pytest_plugins = ["discovery_fixtures"]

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


# Opens the devices in one new process, which spares itself the import of PyTorch.
HOST = """
import ctypes, sys
devplug = ctypes.CDLL(sys.argv[1])
for name in sys.argv[2:]:
    device, value = ctypes.c_void_p(), (ctypes.c_char_p * 2)()
    assert devplug.dp_device_open(name.encode(), ctypes.byref(device)) == 0
    assert devplug.dp_device_property(device, b"name", value) == 0
    print(value[0].decode())
"""


@pytest.fixture
def host(prefix):
    """host(*devices, **settings) gives what the devices call themselves."""

    def run(*devices, **settings):
        command = [sys.executable, "-c", HOST, prefix / "lib/libdevplug.so.1", *devices]
        return subprocess.check_output(command, env=os.environ | settings, text=True).splitlines()

    return run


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


def test_a_plugin_reached_in_many_ways_starts_once(
    add_plugin, broken_library, listing, host, tmp_path
):
    manifest = add_plugin("acme")
    folder = manifest.parent
    (tmp_path / "link").symlink_to(folder)
    (folder / "again.json").symlink_to(manifest)
    (tmp_path / "liblink.so").symlink_to(broken_library("NONE"))
    add_plugin("other", library=f"{tmp_path}//liblink.so")
    places = [folder, f"{tmp_path}//plugins/", tmp_path / "link", folder, manifest]
    env = {"DEVPLUG_PATH": ":".join(map(str, places))}
    ours = [p for p in listing(env=env) if p["version"] == "2.3.4"]
    assert [(p["name"], p["status"]) for p in ours] == [("acme", "ready"), ("other", "ready")]

    mark = tmp_path / "mark"
    assert host("acme", "acme:1", "other", BROKEN_PLUGIN_MARK=str(mark), **env) == ["Acme N1"] * 3
    assert mark.read_text().split() == ["loaded", "entered"]


def test_globals_of_the_same_name_stay_apart(add_plugin, host):
    add_plugin("acme")
    add_plugin("twin", "TWIN")
    assert host("acme", "twin", "acme:1") == ["Acme N1", "Twin T2", "Acme N1"]


def test_what_cannot_be_read_costs_one_entry(add_plugin, broken_library, devctl, missing, tmp_path):
    locked = add_plugin("hidden", folder=tmp_path / "locked").parent
    blind = add_plugin("unreachable", folder=tmp_path / "blind").parent
    library = Path(shutil.copy(broken_library("NONE"), tmp_path))
    add_plugin("sealed", library=str(library))
    secret = add_plugin("secret")
    add_plugin("acme")
    command = [devctl.path, "list", "--json"]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            missing("setpriv is needed to make root obey permissions")
        rights = "-dac_override,-dac_read_search"
        command = ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}", *command]
    for path, mode in ((locked, 0), (blind, 0o400), (library, 0), (secret, 0)):
        path.chmod(mode)
    env = os.environ | {"DEVPLUG_PATH": f"{locked}:{blind}:{secret.parent}", "LC_ALL": "C"}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    for folder in (locked, blind):
        folder.chmod(0o700)
    assert f"cannot search {locked} for plugins: Permission denied" in result.stderr
    plugins = json.loads(result.stdout)["plugins"]
    for name in ("unreachable", "sealed", "secret"):
        assert_error(named(plugins, name), "Permission denied")
    assert named(plugins, "acme")["status"] == "ready"


def test_a_deleted_working_directory_costs_the_relative_entries(add_plugin, devctl, tmp_path):
    folder = add_plugin("acme").parent
    add_plugin("nearby", folder=tmp_path / "beside", library="libnearby.so")
    gone = tmp_path / "gone"
    gone.mkdir()
    env = {"DEVPLUG_PATH": f"below:.:../beside:{folder}"}
    result = devctl("list", "--json", env=env, cwd=gone, preexec_fn=gone.rmdir)
    assert "cannot search below for plugins: No such file" in result.stderr
    plugins = json.loads(result.stdout)["plugins"]
    assert_error(named(plugins, "nearby"), "working directory")
    assert named(plugins, "acme")["status"] == named(plugins, "cpu")["status"] == "ready"


def for_risc_v(path):
    with path.open("r+b") as file:
        file.seek(18)  # e_machine
        file.write(struct.pack("=H", 243))


def for_32_bits(path):
    with path.open("r+b") as file:
        file.seek(4)  # EI_CLASS
        file.write(b"\1")


def replace_by_fifo(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    ("spoil", "pattern"),
    [
        (for_risc_v, r"another architecture \(RISC-V, not "),
        (for_32_bits, "ELFCLASS32"),
        (replace_by_fifo, "not a regular file"),
        pytest.param(lambda path: os.truncate(path, 5000), "cut short", id="half a copy"),
        pytest.param(lambda path: path.write_text("text " * 99), "ELF header", id="text"),
        pytest.param(lambda path: path.chmod(0o757), "anyone may write.*chmod o-w", id="writable"),
    ],
)
def test_an_unfit_library_is_refused_before_it_runs(
    add_plugin, broken_library, listing, devctl, tmp_path, spoil, pattern
):
    spoil(Path(shutil.copy(broken_library("NONE"), tmp_path / "real.so")))
    (tmp_path / "libacme.so").symlink_to("real.so")
    add_plugin("acme", library="../libacme.so")
    env = {"BROKEN_PLUGIN_MARK": tmp_path / "mark"}
    plugins = listing(env=env)
    assert_error(named(plugins, "acme"), rf"libacme\.so.*{pattern}")
    assert named(plugins, "cpu")["status"] == "ready"
    result = devctl("info", "acme", env=env)
    assert result.returncode == 1 and re.search(pattern, result.stderr)
    assert not (tmp_path / "mark").exists()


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


def test_auto_survives_a_plugin_that_crashes_exits_or_hangs(add_plugin, devctl):
    faults = {"HANG": "hangs", "CRASH": "crashed", "CRASH_LOADING": "crashed", "EXIT": "exited"}
    for fault in faults:
        add_plugin(fault.lower(), fault, priority=9001)
    add_plugin("winner", priority=9000)
    result = devctl("info", "auto", "--json")
    assert json.loads(result.stdout)["id"] == "winner:0"
    for fault, fate in faults.items():
        assert f"auto: passing over {fault.lower()}: the plugin {fate}" in result.stderr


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
