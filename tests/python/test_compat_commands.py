"""The keys of every --json, the flags and the variables, against tests/compat/frozen."""

import json
import re

import pytest
import torch
from safetensors.torch import save_file

import llm_support
import vision_support
from compat_pins import breaks, keep
from mpi_support import mpirun, require_mpi

SAMPLES = ["devplug-llm", "devplug-classify", "devplug-moe"]
TYPES = {bool: "bool", int: "number", float: "number", str: "string"}


def keys(value, path=""):
    """Each path to a value, with its type. A null may stand for any, so it has none."""
    if isinstance(value, dict):
        below = [keys(item, f"{path}.{key}") for key, item in value.items()]
    elif isinstance(value, list):
        below = [keys(item, f"{path}[]") for item in value]
    else:
        return {path} | ({f"{path}={TYPES[type(value)]}"} if value is not None else set())
    return {path}.union(*below) - {""}


def pins(documents):
    found = {}
    for command, document in documents.items():
        for path, _, kind in sorted(key.partition("=") for key in keys(document)):
            found.setdefault(f"{command} {path}", []).extend([kind] * bool(kind))
    return found


def parsed(process, status=0):
    assert process.returncode == status, process.stderr
    return json.loads(process.stdout)


@pytest.mark.usefixtures("discrete")
def test_keys_of_devctl(devctl, tmp_path):
    def run(*arguments, status=0, **env):
        quiet = {"DEVPLUG_DISABLE": "cuda,hip,xpu", "DEVPLUG_FALLBACK": "allow"}
        return parsed(devctl(*arguments, "--json", env=quiet | env), status)

    case = ("test", "discrete", "--quick", "--op", "neg/*/f32/*")
    passed = run(*case, DISCRETE_DEVIATIONS="flushed-denormals")
    name = passed["cases"][0]["name"]
    source, target = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
    save_file({"x": torch.ones(3)}, source)
    documents = {
        "list": run("list"),
        "info": run("info", "discrete", DISCRETE_TRAITS="graphs", DISCRETE_OPS="neg"),
        "ops": run("ops", "discrete", "--op", "neg", "--why"),
        "run": run("run", "neg", "-d", "discrete", "-i", source, "-o", target, "--check"),
        "run --case": run("run", "neg", "-d", "discrete", "--case", name.partition("/")[2]),
        "test": passed,
        "test, failing": run(*case, "--native", status=1, DISCRETE_OPS="abs"),
        "bench": run("bench", "cpu", "--op", "neg", "--dtype", "f32", "--time", 0.001),
        "new": run("new", "acme", tmp_path / "acme"),
    }
    keep("json-devctl", pins(documents))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    return llm_support.add_tokenizer(
        llm_support.make_checkpoint(folder, llm_support.llama_config())
    )


def test_keys_of_the_samples(program, llama, tmp_path):
    def run(name, *arguments, status=0):
        return parsed(program(name)(*arguments, "--device", "cpu", "--json"), status)

    def llm(*arguments):
        return run("devplug-llm", "--model", llama, *arguments)

    text = tmp_path / "text"
    text.write_text("one\ntwo\n")
    resnet = vision_support.make_checkpoint(tmp_path / "resnet", vision_support.resnet_config())
    images = [*vision_support.save_pictures(tmp_path, [(40, 40)]), text]
    brief = ("--max-tokens", 3, "--prompt", "abc")
    sizes = ("--tokens", 8, "--experts", 2, "--top-k", 1, "--width", 128, "--inner", 128)
    documents = {
        "llm": llm(*brief, "--temperature", 1, "--weights", "int8"),
        "llm --draft": llm(*brief, "--draft", llama),
        "llm --prompts": llm("--max-tokens", 3, "--prompts", text),
        "llm --perplexity": llm("--perplexity", text),
        "llm --tokenize": llm("--prompt", "abc", "--tokenize"),
        "classify": run("devplug-classify", "--model", resnet, "--repeat", 1, *images, status=1),
        "moe": run("devplug-moe", *sizes, "--repeats", 1),
    }
    keep("json-samples", pins(documents))


def test_keys_under_mpirun(prefix, devctl, devplug_llm, llama):
    def run(*command):
        return parsed(mpirun(*[[*command, "--json"]] * 2))

    require_mpi(prefix)
    one_case = ("cpu", "--collectives", "--op")
    model = ("--model", llama, "--device", "cpu", "--prompt", "abc", "--max-tokens", 2)
    documents = {
        "test": run(devctl.path, "test", *one_case, "all_reduce/sum/f32/odd"),
        "bench": run(devctl.path, "bench", *one_case, "broadcast", "--time", 0.0001),
        "llm": run(devplug_llm.path, *model, "--tensor-parallel"),
    }
    keep("json-mpirun", pins(documents))


def flags(help_text):
    """Those that start a line of the help, not those that it only mentions."""
    lines = re.findall(r"^ +((?:-\w, )?--[\w-]+)", help_text, re.M)
    return [flag for line in lines for flag in line.split(", ")]


def test_flags(program, devctl):
    commands = re.findall(r"^  (\w+)  ", devctl("--help").stdout, re.M)
    helps = {f"devctl {command}": devctl(command, "--help") for command in commands}
    helps |= {name: program(name)("--help") for name in SAMPLES}
    keep("flags", {name: flags(process.stdout) for name, process in helps.items()})


def variables(binary):
    return sorted({name.decode() for name in re.findall(rb"(DEVPLUG_[A-Z_]+)\0", binary)})


def test_variables(prefix):
    files = ["libdevplug.so.1", "devplug/libdevplug-cpu.so"]
    keep("variables", {name: variables((prefix / "lib" / name).read_bytes()) for name in files})


REPORT = {"plugins": [{"name": "cpu", "devices": [{"id": "cpu:0"}], "reason": None}]}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"more": 1, "reason": "none"}, None),
        ({"devices": [{"name": "cpu:0"}]}, "list .plugins[].devices[].id is gone"),
        ({"name": 7}, "list .plugins[].name had string, and now has number"),
    ],
)
def test_a_key_may_come_but_not_go_or_change_its_type(change, problem):
    changed = {"plugins": [REPORT["plugins"][0] | change]}
    assert breaks(pins({"list": REPORT}), pins({"list": changed})) == [problem] * bool(problem)


def test_a_renamed_flag_or_variable_fails(devctl, prefix):
    text = devctl("run", "--help").stdout
    renamed = text.replace("-d, --device", "-D, --device")
    assert breaks({"run": flags(text)}, {"run": flags(renamed)})
    binary = (prefix / "lib/libdevplug.so.1").read_bytes()
    renamed = binary.replace(b"DEVPLUG_PATH\0", b"DEVPLUG_ROAD\0")
    assert breaks({"core": variables(binary)}, {"core": variables(renamed)})
