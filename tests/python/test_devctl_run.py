"""`devctl run`: results against PyTorch, and a clear failure that leaves the output alone."""

import json
import os
import resource

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load, load_file, save_file
from torch.testing import assert_close

EARLIER = b"an earlier result"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def launch(devctl, device_name, folder):
    def start(op, tensors, *more, device=device_name, output="out", **options):
        if tensors is not None:
            save_file(tensors, folder / "in")
        return devctl(
            "run", op, "-d", device, "-i", "in", "-o", output, *more, cwd=folder, **options
        )

    return start


@pytest.fixture
def run(launch, folder):
    """Runs with these attributes, and returns the tensors that were written."""

    def succeed(op, tensors, *attributes):
        result = launch(op, tensors, *(f"-a{attribute}" for attribute in attributes))
        assert (result.returncode, result.stderr) == (0, "")
        return load_file(folder / "out")

    return succeed


@pytest.fixture
def fail(launch, folder):
    """Returns the message, having checked the status and that no file has changed."""

    def expect(status, *arguments, **options):
        (folder / "out").write_bytes(EARLIER)
        result = launch(*arguments, **options)
        assert (result.returncode, result.stdout) == (status, "")
        assert (folder / "out").read_bytes() == EARLIER
        assert {path.name for path in folder.iterdir()} <= {"in", "out"}
        assert len(result.stderr.splitlines()) == (2 if status == 2 else 1), result.stderr
        return result.stderr

    return expect


def test_known_answer(run):
    tensors = {"x": torch.tensor([[1.0, 2.0]]), "scale": torch.tensor([0.5])}
    assert_close(run("fused_swiglu_scale", tensors), {"out": torch.tensor([[0.731059]])})


def test_numbers_and_optional_outputs(run):
    x, bias = torch.randn(2, 3, 5), torch.randn(3, 5)
    variance, mean = torch.var_mean(x, (1, 2), correction=0)
    out = F.layer_norm(x, (3, 5), None, bias, 0.5)
    written = run("layer_norm", {"x": x, "bias": bias}, "eps=5e-1", "axis=-2")
    assert_close(written, {"out": out, "mean": mean, "variance": variance})


@pytest.mark.parametrize(("yes", "no"), [("true", "false"), ("True", "False"), ("1", "0")])
def test_bools_and_choices(run, yes, no):
    a, b = torch.randn(3, 4), torch.randn(5, 4)
    attributes = f"transpose_a={no}", f"transpose_b={yes}", "activation=relu"
    assert_close(run("matmul", {"a": a, "b": b}, *attributes)["out"], F.relu(a @ b.T))


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)], ids=str)
def test_dtype_attribute(run, shape):
    x = torch.randn(shape)
    assert_close(run("cast", {"x": x}, "dtype=bf16")["out"], x.bfloat16(), rtol=0, atol=0)


def test_in_place_tensors_are_written(run):
    tokens = {name: torch.randn(1, 2, 4) for name in ("k", "v")}
    caches = {f"{name}_cache": torch.randn(2, 2, 3, 4) for name in tokens}
    written = run("kv_cache_write", tokens | caches | {"slots": torch.tensor([4])})
    for name, token in tokens.items():
        caches[f"{name}_cache"][1, :, 1] = token[0]
    assert_close(written, caches, rtol=0, atol=0)


def test_summary(launch, device):
    tensors = {"x": torch.ones(2, 3, dtype=torch.float16)}
    assert json.loads(launch("argmax", tensors, "-a", "axis=0", "--json").stdout) == {
        "op": "argmax",
        "device": device.id,
        "route": "native",
        "outputs": [{"name": "out", "dtype": "i64", "shape": [3]}],
    }
    text = f"softmax on {device.id} (native) wrote out\n  out  f16  [2, 3]\n"
    assert launch("softmax", tensors).stdout == text


def test_output_may_replace_the_input(launch, folder):
    x = torch.randn(7)
    assert launch("gelu", {"x": x}, output="in").returncode == 0
    assert_close(load_file(folder / "in"), {"out": F.gelu(x)})


def test_an_output_that_is_no_regular_file_is_never_replaced(launch, folder):
    x = torch.randn(7)
    os.mkfifo(folder / "out")
    with open(os.open(folder / "out", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert launch("add", {"x": x, "y": x[:3].clone()}).returncode == 1
        assert launch("gelu", {"x": x}).returncode == 0
        assert_close(load(pipe.read()), {"out": F.gelu(x)})
    assert (folder / "out").is_fifo()


def test_fallback_is_never_silent(launch, fail, add_plugin, folder):
    add_plugin("acme")
    x = torch.randn(7)
    result = launch("gelu", {"x": x}, "--json", device="acme")
    assert json.loads(result.stdout)["route"] == "host"
    assert "gelu" in result.stderr
    assert_close(load_file(folder / "out")["out"], F.gelu(x))
    message = fail(1, "gelu", {"x": x}, device="acme", env={"DEVPLUG_FALLBACK": "error"})
    assert all(word in message for word in ("gelu", "f32", "acme"))


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("rms_norm", ["epsilon=1"], "no attribute 'epsilon'; its attributes: eps (optional)"),
        ("neg", ["x=1"], "no attribute 'x'; its attributes: none"),
        ("rms_norm", ["eps"], "KEY=VALUE, not 'eps'"),
        ("rms_norm", ["eps="], "eps takes a number, not ''"),
        ("rms_norm", ["eps=0,1"], "eps takes a number, not '0,1'"),
        ("rms_norm", ["eps=1e999"], "eps takes a number"),
        ("rms_norm", ["eps=1", "eps=2"], "eps is given twice"),
        ("softmax", ["axis=1.5"], "axis takes an integer"),
        ("softmax", [f"axis={2**63}"], "axis takes an integer"),
        ("argmax", ["keepdims=2"], "keepdims takes true or false"),
        ("rope", ["style=neox"], "style takes one of half, interleaved, not 'neox'"),
        ("cast", ["dtype=float"], "dtype takes one of bool, u8,"),
        ("cast", [], "cast needs -a dtype=VALUE, where VALUE is one of bool,"),
    ],
)
def test_bad_attribute(fail, op, attributes, message):
    assert message in fail(2, op, {"x": torch.ones(2)}, *(f"-a{a}" for a in attributes))


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        ("rms_norm", {"weight": 2}, "missing tensor 'x'; the inputs of rms_norm: x, weight (opt"),
        ("rms_norm", {"x": 2, "weigth": 2}, "unexpected tensor 'weigth'; the inputs of rms_norm"),
        ("rms_norm", {"x": 2, "out": 2}, "unexpected tensor 'out'"),
        ("rms_norm", {"x": 2, "weight": 3}, "weight has shape [3]"),
        ("embedding", {"x": 2, "weight": (2, 2)}, "x has dtype f32"),
        ("rmsnorm", {"x": 2}, "rmsnorm"),
    ],
)
def test_bad_tensor_or_operator(fail, op, shapes, message):
    assert message in fail(1, op, {name: torch.ones(shape) for name, shape in shapes.items()})


def test_unknown_device(fail):
    assert "tpu" in fail(1, "gelu", {"x": torch.ones(2)}, device="tpu")


def test_fault_on_the_stream(fail):
    message = fail(1, "embedding", {"x": torch.tensor([0, 3]), "weight": torch.ones(3, 4)})
    assert "embedding" in message
    assert "index" in message


def test_output_too_large_for_memory(fail):
    tensors = {"a": torch.ones(2**24, 0), "b": torch.ones(0, 2**24)}
    assert "memory" in fail(1, "matmul", tensors)


@pytest.mark.parametrize("kept", [0, 7, 20, -1])
def test_truncated_input(fail, folder, kept):
    save_file({"x": torch.ones(9)}, folder / "in")
    (folder / "in").write_bytes((folder / "in").read_bytes()[:kept])
    assert fail(1, "gelu", None).startswith("devctl: in")


def test_absent_input(fail):
    assert "in: No such file" in fail(1, "gelu", None)


def test_output_that_cannot_be_written(fail):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    tensors = {"x": torch.ones(9000)}
    assert "absent/out: No such file" in fail(1, "gelu", tensors, output="absent/out")
    assert "out: File too large" in fail(1, "gelu", tensors, preexec_fn=limit_files)


def test_a_number_stands_for_a_tensor(run, launch):
    x = torch.tensor([1, 2**60], dtype=torch.int64)
    assert torch.equal(run("subtract", {"y": x}, f"x={2**60 + 1}")["out"], 2**60 + 1 - x)
    assert_close(run("pow", {"x": x.float()}, "y=0.5")["out"], x.float().sqrt())
    twice = launch("add", {"x": x, "y": x.clone()}, "-ay=1")
    assert twice.returncode == 1 and "y is a tensor here, and also given with -a" in twice.stderr


def test_an_operator_without_inputs_needs_no_file(devctl, device_name, folder):
    options = ["-avalue=7", "-ashape=2,3", "-adtype=i16", "-o", folder / "out"]
    result = devctl("run", "full", "-d", device_name, *options)
    assert (result.returncode, result.stderr) == (0, "")
    assert torch.equal(load_file(folder / "out")["out"], torch.full((2, 3), 7, dtype=torch.int16))
