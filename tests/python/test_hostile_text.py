"""Names and messages stay text in everything that is written, whatever bytes they hold."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import llm_support
import vision_support

# Each piece as a plugin gives it, and as it is shown.
PIECES = [
    (b"\"'\\N $(touch x)`touch y` <a&amp;]]> %s%n {|}",) * 2,
    (b"\x1b[2J\r\x7f", rb"\x1b[2J\x0d\x7f"),
    ("\x9b\u202e\u200f\uffff".encode(), rb"\xc2\x9b\xe2\x80\xae\xe2\x80\x8f\xef\xbf\xbf"),
    (b"\xff\xed\xa0\x80\xe2\x82", rb"\xff\xed\xa0\x80\xe2\x82"),
    ("caf\u00e9\\".encode(),) * 2,
]
SHOWN = b"".join(shown for _, shown in PIECES).decode()
RAW = os.fsdecode(b"".join(raw for raw, _ in PIECES)) + "\nsecond line\n"
UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\uffff]")


def text_of(process, status=0):
    """Both streams, which the `program` fixture has decoded as strict UTF-8."""
    assert process.returncode == status, process.stderr
    text = process.stdout + process.stderr
    assert not UNPRINTABLE.search(text), text
    return text


@pytest.fixture
def unruly(add_plugin, monkeypatch, tmp_path):
    """The plugin acme, with RAW in every string and in its folder's name, beside a broken one."""
    folder = tmp_path / RAW
    valid = os.fsencode(RAW).decode(errors="ignore")
    add_plugin("acme", "UNRULY_KERNELS", folder=folder, version=valid, vendor=valid)
    add_plugin("burning", "OPEN_FAILS", folder=folder, description=valid)
    (folder / f"{RAW}.json").write_text(json.dumps({"format": valid}))
    monkeypatch.setenv("DEVPLUG_PATH", str(folder))
    monkeypatch.setenv("BROKEN_PLUGIN_TEXT", RAW)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("list", 0),
        ("list --no-probe", 0),
        ("info acme", 0),
        ("ops acme --why --op softmax", 0),
        ("run gelu -d acme --case small/f32/plain", 1),
        ("test acme --op gelu/small/f32/plain", 1),
    ],
)
def test_tables_and_json(devctl, unruly, line, status):
    table = devctl(*line.split())
    text_of(table, status)
    assert SHOWN in table.stdout and "\nsecond line" not in table.stdout
    document = devctl(*line.split(), "--json")
    text_of(document, status)
    assert document.stdout.isascii() and "second line" in str(json.loads(document.stdout))


def test_junit(devctl, unruly, tmp_path):
    process = devctl("test", "acme", "--op", "gelu/small/f32/plain", "--junit", tmp_path / "xml")
    text_of(process, 1)
    (failure,) = ElementTree.parse(tmp_path / "xml").iter("failure")
    assert SHOWN in failure.get("message")
    assert failure.text in process.stdout


def test_the_printed_line_runs_as_it_is_shown(devctl, add_plugin, vendor_library, tmp_path):
    folder = add_plugin("acme", folder=tmp_path / RAW, library=str(vendor_library)).parent
    flaws = {"ACME_FLAW": "short", "ACME_CASE": f"-{RAW}/*"}
    process = devctl("test", "acme", "--op", "acme.*", env=flaws | {"DEVPLUG_PATH": folder})
    text_of(process, 1)
    _, reason, line = process.stdout.splitlines()[:3]
    empty = tmp_path / "empty"
    empty.mkdir()
    again = subprocess.run(
        ["bash", "-c", line], env=os.environ | flaws, cwd=empty, capture_output=True, text=True
    )
    assert reason.strip() in text_of(again, 1)
    assert not list(empty.iterdir())


@pytest.mark.parametrize("setting", ["ACME_NAME", "ACME_ARGUMENT"])
def test_operators_and_arguments_need_plain_names(devctl, add_plugin, vendor_library, setting):
    add_plugin("acme", library=str(vendor_library))
    assert "lower" in text_of(devctl("ops", "acme", env={setting: f"acme.{RAW}"}), 1)


def test_new_keeps_the_folder_out_of_its_files(devctl, tmp_path):
    def files(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    assert SHOWN in text_of(devctl("new", "acme", tmp_path / RAW))
    text_of(devctl("new", "acme", tmp_path / "plain"))
    assert files(tmp_path / RAW) == files(tmp_path / "plain") != {}
    assert SHOWN in text_of(devctl("new", "acme", tmp_path / RAW), 1)
    assert SHOWN in text_of(devctl("new", RAW, cwd=tmp_path), 2)


@pytest.mark.parametrize("padding", ["", "x"])
def test_a_message_is_cut_between_characters(devctl, add_plugin, padding):
    add_plugin("acme", "OPEN_FAILS")
    process = devctl("info", "acme", env={"BROKEN_PLUGIN_TEXT": padding + "\u00e9" * 3000})
    assert text_of(process, 1).endswith("\u00e9\n")


# A host program that sets no log handler, and shows the last error as it comes.
HOST = """
import sys, torch, binding, binding_graph
library = binding.Library()
stream = library.open("acme").stream()
x, out = (binding.view(torch.ones(4), stream.alloc(16)) for _ in range(2))
def work():
    between = binding.view(torch.ones(4), stream.alloc(16))
    stream.call("relu", x=x, out=between)
    stream.call("relu", x=between, out=out)
    stream.free(between.data)
with binding_graph.Graph.capture(stream, work) as graph:
    open(sys.argv[1], "w").write(graph.describe(graphviz=True))
stream.call("softmax", x=x, out=out)
try:
    stream.call("gelu", x=x, out=out)
except binding.Error:
    sys.stdout.buffer.write(library.c.dp_last_error())
stream.close()
"""


def test_a_hosts_log_errors_trace_and_graphviz(unruly, missing, tmp_path):
    if not shutil.which("dot"):
        missing("Graphviz is not installed")
    trace, graph = tmp_path / "trace.json", tmp_path / "graph.dot"
    process = subprocess.run(
        [sys.executable, "-c", HOST, graph],
        cwd=Path(__file__).parent,
        env=os.environ | {"DEVPLUG_TRACE": str(trace), "DEVPLUG_LOG": "debug"},
        capture_output=True,
        encoding="utf-8",
    )
    text_of(process)
    assert SHOWN in process.stdout
    assert f"devplug: warn: {SHOWN} second line" in process.stderr
    assert all(line.startswith("devplug: ") for line in process.stderr.splitlines())

    labels = [event["args"].get("name", "") for event in json.loads(trace.read_bytes())]
    assert any(SHOWN in label for label in labels)

    drawn = subprocess.run(["dot", "-Tsvg", graph], capture_output=True, check=True)
    assert drawn.stderr == b""
    shown = ElementTree.fromstring(drawn.stdout).itertext()
    assert any(SHOWN.replace("\u00e9", r"\xc3\xa9") in label for label in shown)


def llm_arguments(folder):
    llm_support.make_checkpoint(folder, llm_support.gpt2_config(n_layer=1))
    return ["--model", folder, "--prompt-ids", "5,9", "--max-tokens", 1]


def classify_arguments(folder):
    vision_support.make_checkpoint(folder, vision_support.vit_config())
    return ["--model", folder, *vision_support.save_pictures(folder, [(32, 32)])]


def moe_arguments(_):
    return ["--tokens=9", "--experts=3", "--top-k=2", "--width=16", "--inner=8", "--repeats=1"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("llm", llm_arguments), ("classify", classify_arguments), ("moe", moe_arguments)],
)
def test_a_samples_json_is_safe_from_a_plugins_banner(
    program, add_plugin, tmp_path, name, arguments
):
    add_plugin("acme", "UNRULY")
    add_plugin("burning", "OPEN_FAILS")
    sample, words = program(f"devplug-{name}"), arguments(tmp_path / "model")
    process = sample(*words, "--device", "acme", "--json", env={"BROKEN_PLUGIN_TEXT": RAW})
    text_of(process)
    assert json.loads(process.stdout)["device"] == "acme:0"
    assert process.stderr.count("a banner") == 2
    failed = sample(*words, "--device", "burning", env={"BROKEN_PLUGIN_TEXT": RAW})
    assert SHOWN in text_of(failed, 1)


def test_a_samples_complaint_about_a_path(devplug_llm):
    assert "caf\u00e9" in text_of(devplug_llm("--model", RAW, "--prompt-ids", 1), 1)


def test_the_sample_that_lists_plugins(program, unruly):
    assert SHOWN in text_of(program("devplug-custom-kernel")())
