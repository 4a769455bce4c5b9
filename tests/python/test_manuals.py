"""The installed man pages and bash completion."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@pytest.fixture(scope="module")
def commands(devctl):
    """Each command's help, by its name."""
    names = re.findall(r"^  ([a-z]+) ", devctl("--help").stdout, re.M)
    assert {"list", "new"} <= set(names)
    return {name: devctl(name, "--help").stdout for name in names}


@pytest.fixture(scope="module")
def render(prefix, missing):
    if not shutil.which("groff"):
        missing("groff is needed to render the man pages")

    def run(page):
        path = prefix / "share/man" / f"man{page[-1]}" / page
        command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", path]
        process = subprocess.run(command, capture_output=True, text=True)
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout

    return run


def test_each_command_has_a_page_with_all_of_its_help(commands, render):
    for name, text in commands.items():
        page = " ".join(render(f"devctl-{name}.1").split())
        for line in text.removeprefix("usage: ").replace("options:\n", "").splitlines():
            assert " ".join(line.split()) in page
        assert f"devctl-{name}(1)" in render("devctl.1")


@pytest.mark.parametrize("name", ["devctl", "devplug-classify", "devplug-llm", "devplug-moe"])
def test_a_program_has_a_page_with_its_options(program, render, name):
    assert options_in(render(f"{name}.1")) == options_in(program(name)("--help").stdout)


def test_devplug_7_names_every_setting(render):
    sources = [path for part in ("sdk", "plugins") for path in (ROOT / part).rglob("*.c")]
    read = {n for path in sources for n in re.findall(r'"(DEVPLUG_[A-Z_]+)"', path.read_text())}
    assert set(re.findall(r"DEVPLUG_[A-Z_]+", render("devplug.7"))) == read


def test_the_page_of_an_unknown_command_is_refused(devctl):
    process = devctl("--manual", "lost")
    assert (process.returncode, process.stdout) == (2, "")
    assert "unknown command 'lost'" in process.stderr


@pytest.fixture
def complete(prefix, tmp_path):
    """complete("info c") gives the candidates for the last word, split as bash splits them."""

    def run(line, name="devctl"):
        words = [name, *re.findall(r"[=:]|[^ =:]+", line), *[""] * (line[-1:] in ("", " "))]
        script = (
            'set -u; source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
            '[[ $(complete -p "$1") =~ -F.([a-z_]+) ]]; "${BASH_REMATCH[1]}";'
            'printf "%s\\n" "${COMPREPLY[@]}"'
        )
        process = subprocess.run(
            ["bash", "-c", script, prefix / "share/bash-completion/completions" / name, *words],
            env=os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert (process.returncode, process.stderr) == (0, "")
        return set(process.stdout.splitlines()) - {""}

    return run


def test_commands_and_their_options_are_completed(complete, commands):
    assert complete("") == complete("help ") == set(commands)
    assert complete("li") == {"list"}
    assert complete("--v") == {"--version"}
    for name, text in commands.items():
        listed = re.findall(r"^  (?:-\w,| {3}) (--[a-z-]+)", text.split("options:")[-1], re.M)
        assert complete(f"{name} --") == set(listed)


def test_devices_are_completed_without_running_a_plugin(complete, add_plugin):
    add_plugin("zeta", "CRASH", version=None)
    add_plugin("zebra", abi="9.0")
    assert {"cpu", "auto", "ref", "zeta"} <= complete("info ")
    for line in ("info z", "ops --op add z", "run add -d z", "run add --device=z"):
        assert complete(line) == {"zeta"}
    assert complete("run add --device=") == complete("info ")


def test_operators_are_completed(complete, devctl):
    names = {op["name"] for op in json.loads(devctl("ops", "ref", "--json").stdout)["ops"]}
    assert complete("run ") == complete("run -d cpu:0 -a eps=1 ") == names
    assert complete("ops cpu --op rms") == complete("ops absent --op=rms")
    assert complete("ops cpu --op rms") == {"rms_norm", "rms_norm_bwd"}


def test_files_are_completed_only_where_they_fit(complete, tmp_path):
    (tmp_path / "in put").touch()
    (tmp_path / "inner").mkdir()
    assert complete("run add -i in") == {"in put", "inner"}
    assert complete("new acme in") == {"inner"}
    for line in ("new in", "list --timeout ", "info cpu in", "lost "):
        assert complete(line) == set()


@pytest.mark.parametrize("name", ["devplug-classify", "devplug-llm", "devplug-moe"])
def test_a_sample_has_its_options_and_devices_completed(complete, program, name):
    assert complete("--json --", name) == options_in(program(name)("--help").stdout)
    assert complete("--device ", name) == complete("--device=", name) == complete("info ")


def test_a_sample_has_files_completed_only_where_they_fit(complete, tmp_path):
    (tmp_path / "in put").touch()
    (tmp_path / "inner").mkdir()
    for line in ("in", "--json in", "--top 3 in", "--graph in", "--logits=in"):
        assert complete(line, "devplug-classify") == {"in put", "inner"}
    assert complete("--model in", "devplug-classify") == {"inner"}
    assert complete("--dtype f", "devplug-llm") == {"f32", "f16"}
    assert complete("--top in", "devplug-classify") == complete("in", "devplug-llm") == set()
