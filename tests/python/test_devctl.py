"""devctl's command line and output, and its `info` and `ops`."""

import contextlib
import json
import os
import pty
import re
import subprocess

import pytest

from suite_support import best_route

COMMANDS = ["list", "info", "ops", "run", "test", "bench", "new"]
# What tests/plugins/broken.c calls its unruly device, as JSON keeps it and as a table shows it.
UNRULY_JSON = "a\x1b[31m\a\x7f\n\x9b" + "\ufffd" * 4 + "caf\u00e9"
UNRULY_SHOWN = r"a\x1b[31m\x07\x7f\x0a\xc2\x9b\xff\xed\xa0\x80caf" + "\u00e9"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def succeed(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def on_terminal(devctl, stream, *arguments, **env):
    """What devctl writes to `stream`, "stdout" or "stderr", when that is a terminal."""
    ours, theirs = pty.openpty()
    result = devctl(*arguments, env={"TERM": "xterm"} | env, **{stream: theirs})
    os.close(theirs)
    text = b""
    with contextlib.suppress(OSError):
        while piece := os.read(ours, 4096):
            text += piece
    os.close(ours)
    assert result.returncode == 0
    return text.decode()


def test_help_names_every_command(devctl):
    assert re.findall(r"^  (\w+) ", succeed(devctl("--help")), re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_of_a_command(devctl, command):
    text = succeed(devctl(command, "--help"))
    assert text.startswith(f"usage: devctl {command} ")
    assert "--json" in text
    assert max(map(len, text.splitlines())) <= 100
    assert succeed(devctl("help", command)) == text


def test_version_is_the_library_s(devctl, library):
    assert library.c.dp_version().decode() in succeed(devctl("--version"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "a command is missing"),
        ("lsit", "unknown command 'lsit'"),
        ("--json list", "a command must come before '--json'"),
        ("list cpu", "unexpected argument 'cpu'"),
        ("list --fast", "unknown option '--fast'"),
        ("list -x", "unknown option '-x'"),
        ("list --json=1", "--json takes no value"),
        ("list --timeout", "--timeout needs a value"),
        *((f"list --timeout={bad}", "--timeout takes") for bad in ("", "0", "-1", "nan", "1x")),
        ("info", "DEVICE is missing"),
        ("info cpu ref", "unexpected argument 'ref'"),
        ("ops --why", "DEVICE is missing"),
        ("run -d cpu -i a -o b", "OP is missing"),
        ("run add -i a -o b", "--device DEVICE is missing"),
        ("run add -d cpu -o b", "--input IN is missing"),
        ("run add -d cpu -i a", "--output OUT is missing"),
        ("run add -d cpu -d ref -i a -o b", "--device is given twice"),
        ("run add -d cpu -i a -o /dev/stdout", "OUT cannot be /dev/stdout"),
    ],
)
def test_wrong_usage(devctl, tmp_path, line, message):
    result = devctl(*line.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"devctl: {message}")
    assert "--help" in result.stderr


@pytest.mark.parametrize("line", ["--help", "list --no-probe", "ops ref --json --why"])
def test_failed_write_is_an_error(devctl, line):
    with open("/dev/full", "w") as full:
        result = devctl(*line.split(), stdout=full)
    assert result.returncode == 1
    assert "standard output: No space left" in result.stderr


def test_closed_streams(devctl):
    def run(redirection):
        script = f'"$0" info ref --json {redirection}'
        return subprocess.run(["sh", "-c", script, devctl.path], capture_output=True, text=True)

    assert run(">&-").returncode == 1
    assert json.loads(succeed(run("2>&-")))["id"] == "ref:0"


def test_colour_on_a_terminal_only(devctl):
    assert "\x1b[32mnative\x1b[0m" in on_terminal(devctl, "stdout", "ops", "ref")
    assert "\x1b" not in on_terminal(devctl, "stdout", "ops", "ref", NO_COLOR="1")
    assert "\x1b" not in on_terminal(devctl, "stdout", "ops", "ref", TERM="dumb")
    assert "\x1b" not in on_terminal(devctl, "stdout", "info", "ref", "--json")
    assert "\x1b" not in succeed(devctl("ops", "ref"))


def test_progress_on_a_terminal_only_and_erased(devctl):
    text = on_terminal(devctl, "stderr", "list")
    assert "probing" in text
    assert text.endswith("\r\x1b[K")
    assert devctl("list").stderr == ""


@pytest.mark.parametrize("line", ["list", "info acme", "ops acme"])
@pytest.mark.parametrize("form", [[], ["--json"]], ids=["table", "json"])
def test_unruly_plugin_spoils_no_output(devctl, add_plugin, line, form):
    add_plugin("acme", "UNRULY", version="\x1b[2J", vendor="\x9b")
    result = devctl(*line.split(), *form)
    assert "banner" not in succeed(result)
    assert not CONTROL.search(result.stdout + result.stderr)
    if form:
        assert json.loads(result.stdout)


def test_unruly_strings_are_escaped_not_lost(devctl, add_plugin):
    add_plugin("acme", "UNRULY")
    properties = json.loads(succeed(devctl("info", "acme", "--json")))["properties"]
    assert properties["name"] == UNRULY_JSON
    assert (properties[UNRULY_JSON], properties["clock_ghz"]) == (True, None)
    assert UNRULY_SHOWN in succeed(devctl("info", "acme"))


def test_unruly_error_is_one_line_of_text(devctl, add_plugin):
    add_plugin("acme", "OPEN_FAILS")
    result = devctl("info", "acme")
    assert result.returncode == 1
    assert "card 0 is on fire" in result.stderr
    assert not CONTROL.search(result.stderr)
    assert result.stderr.count("\n") == 1


def test_info_of_a_plugin(devctl, add_plugin, library):
    manifest = add_plugin("acme", vendor="Acme Ltd")
    info = json.loads(succeed(devctl("info", "acme:1", "--json")))
    assert (info["id"], info["devplug"]) == ("acme:1", library.c.dp_version().decode())
    assert info["plugin"] == {
        "name": "acme",
        "version": "2.3.4",
        "abi": "1.0",
        "vendor": "Acme Ltd",
        "manifest": str(manifest),
    }
    assert info["memory"] == {"total_bytes": 6 << 30, "available_bytes": None}
    assert (info["properties"]["clock_ghz"], info["properties"]["host_addressable"]) == (1.5, False)
    assert info["extensions"] == []
    ops = json.loads(succeed(devctl("ops", "ref", "--json")))["ops"]
    takers = sum("f8e5m2" in op["routes"] for op in ops)
    assert info["dtypes"]["f8e5m2"] == {"native": 0, "composed": 0, "host": takers}

    text = succeed(devctl("info", "acme"))
    for row in (
        "version +2.3.4",
        "total +6.0 GiB",
        "driver_version +7.8.9",
        f"f8e5m2 +{takers} host",
    ):
        assert re.search(f"^  {row}$", text, re.MULTILINE), text


def test_info_shows_the_library_s_properties(devctl, device, device_name):
    info = json.loads(succeed(devctl("info", device_name, "--json")))
    assert (info["id"], info["properties"]) == (device.id, device.properties())


def test_info_shows_extensions(devctl, device_name):
    info = json.loads(succeed(devctl("info", device_name, "--json")))
    expected = ["dp.module.1"] * ("module_formats" in info["properties"])
    expected += ["dp.graph.1", "dp.collectives.1"] * ("compute_capability" in info["properties"])
    assert info["extensions"] == expected
    shown = re.search("^  extensions +(.*)", succeed(devctl("info", device_name)), re.MULTILINE)
    assert shown[1].replace(",", "").split() == (expected or ["none"])


def test_ops_has_each_operator_with_its_dtypes(devctl, library):
    ops = json.loads(succeed(devctl("ops", "ref", "--json")))["ops"]
    assert [op["name"] for op in ops] == library.operator_names()
    for op in ops:
        assert op.keys() == {"name", "routes"}
        assert list(op["routes"].values()) == ["native"] * len(library.operator(op["name"]).dtypes)


def test_ops_of_the_device_are_native_in_floats(devctl, device_name):
    for op in json.loads(succeed(devctl("ops", device_name, "--json")))["ops"]:
        dtypes = ["f32", "f16", "bf16"] if "f32" in op["routes"] else op["routes"]
        assert {op["routes"][dtype] for dtype in dtypes} == {best_route(op["name"], device_name)}, (
            op
        )


def test_ops_table_fits_and_accounts_for_every_dtype(devctl, add_plugin):
    add_plugin("acme")
    rows = succeed(devctl("ops", "acme")).splitlines()
    assert max(map(len, rows)) <= 100
    cells = {row.split()[0]: " ".join(row.split()[1:]) for row in rows}
    assert cells["OPERATOR"] == "f16 bf16 f32 OTHER DTYPES"
    assert cells["rms_norm"] == "host host host"
    assert cells["cast"] == "host host host host: bool u8 i8 i16 i32 i64 f64 f8e4m3 f8e5m2"
    assert cells["speculate_pre_process"] == "- - - host: i64"


def test_ops_says_why(devctl, add_plugin):
    add_plugin("acme")
    ops = json.loads(succeed(devctl("ops", "acme", "--op", "*rms_norm", "--why", "--json")))["ops"]
    assert [op["name"] for op in ops] == ["rms_norm", "add_rms_norm"]
    reason = ops[0]["reasons"]["bf16"]
    assert "kernel" in reason
    assert reason in succeed(devctl("ops", "acme", "--why"))


def test_ops_pattern_that_matches_nothing(devctl):
    result = devctl("ops", "ref", "--op", "fourier*")
    assert (result.returncode, result.stdout) == (1, "")
    assert "fourier*" in result.stderr
