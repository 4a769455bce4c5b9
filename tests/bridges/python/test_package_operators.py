"""devplug.ops: arguments, results and stubs."""

import ast
import inspect
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import devplug
import numpy as np
import pytest
from devplug import ops

X = np.random.default_rng(0).standard_normal((3, 8)).astype(np.float32)


def close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-5, atol=1e-6)


def stub_signatures():
    tree = ast.parse(Path(ops.__file__).with_suffix(".pyi").read_text())
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            for function in node.body:
                yield node.name[1:], function.args


def test_every_operator_is_there_with_the_signature_of_its_stub():
    listed = subprocess.check_output([devplug.prefix() / "bin/devctl", "ops", "cpu", "--json"])
    names = {entry["name"] for entry in json.loads(listed)["ops"]}
    assert names == set(dir(ops)) == {name for name, _ in stub_signatures()}
    for name, stub in stub_signatures():
        for argument in (*stub.args, *stub.kwonlyargs):
            argument.annotation = None
        namespace = {}
        exec(f"def call({ast.unparse(stub).removeprefix('self, /, ')}): ...", namespace)
        assert inspect.signature(getattr(ops, name)) == inspect.signature(namespace["call"])


def test_the_types_follow_the_arrays_and_catch_mistakes(tmp_path, pytestconfig):
    program = tmp_path / "program.py"
    program.write_text("""
from typing import Any, assert_type
import devplug
from devplug import Tensor, ops

class Mine:
    def __dlpack__(self, stream: None = None) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: return 1, 0

x = devplug.tensor([1.0])
assert_type(ops.add(x, 2.0), Tensor)
assert_type(ops.fused_swiglu_scale(Mine(), Mine()), Mine)
assert_type(ops.full(value=1, shape=(2,), dtype="f32"), Tensor)
assert_type(ops.layer_norm(x), Tensor)
assert_type(ops.layer_norm(x, mean=True), tuple[Tensor, ...])
assert_type(ops.add_rms_norm(x, x), tuple[Tensor, Tensor])
assert_type(ops.add.route(x, x).name, str)
ops.gelu(x, approximate="roughly")  # type: ignore[arg-type]
ops.topk(x)  # type: ignore[call-overload]
ops.nothing(x)  # type: ignore[attr-defined]
""")
    cache = pytestconfig.cache.mkdir("mypy")
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", cache, program]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


def test_attributes_of_every_kind(device):
    x = devplug.tensor(X, device=device)
    close(ops.sum(x, axes=1, keepdims=True), X.sum(1, keepdims=True))
    close(ops.max(x, axes=np.array([0, 1])), X.max())
    close(ops.matmul(x, x, transpose_b=True, activation="relu"), np.maximum(X @ X.T, 0))
    close(ops.rms_norm(x, eps=1), X / np.sqrt((X * X).mean(1, keepdims=True) + 1))
    close(ops.subtract(np.float32(2), y=x), 2 - X)
    close(ops.clip(x, None, 0), X.clip(None, 0))
    assert ops.cast(x, dtype=np.int32).tolist() == X.astype(np.int32).tolist()
    assert ops.arange(stop=3, dtype="i64", device=device).tolist() == [0, 1, 2]


def test_a_seed_may_use_all_64_bits(device):
    draws = [
        ops.uniform(shape=4, dtype="f32", seed=seed, device=device).tolist()
        for seed in (2**64 - 1, -1, 1)
    ]
    assert draws[0] == draws[1] != draws[2]


def test_outputs_are_allocated_given_or_asked_for(device):
    x = devplug.tensor(X, device=device)
    normal = (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5)
    close(ops.layer_norm(x, mean=False), normal)
    given = devplug.empty((8, 3), device=device).permute((1, 0))
    out, variance = ops.layer_norm(x, out=given, variance=True)
    assert out is given
    close(out, normal)
    close(variance.reshape(3), X.var(1))
    assert ops.topk.infer(x, k=2) == {"out": ("f32", (3, 2)), "indices": ("i64", (3, 2))}


def test_an_operator_with_only_optional_outputs_gives_those_asked_for_or_all(device):
    x, weight = np.ones((1, 2, 3, 3), "f4"), np.ones((2, 2, 1, 1), "f4")
    arrays = [devplug.tensor(array, device=device) for array in (x, x, weight)]
    assert [t.shape for t in ops.conv2d_bwd(*arrays)] == [x.shape, weight.shape, (2,)]
    assert [t.shape for t in ops.conv2d_bwd(*arrays, dx=False)] == [weight.shape, (2,)]
    assert [t.tolist() for t in ops.conv2d_bwd(*arrays, dbias=True)] == [[9, 9]]


def test_an_operator_in_place_gives_none():
    param, grad, mean, square = (np.full(2, value, "f4") for value in (1, 3, 0, 0))
    assert ops.adamw(param, grad, mean, square, step=1, lr=0.5, weight_decay=0) is None
    close(param, [0.5, 0.5])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.add(X), TypeError, r"y is required by add\(x, y, \*"),
        (lambda: ops.add(X, X, X), TypeError, "too many positional"),
        (lambda: ops.add(X, X, x=X), TypeError, "x is given twice"),
        (lambda: ops.add(X, X, alpha=2), TypeError, "alpha is unknown"),
        (lambda: ops.add(X, [1.0]), TypeError, "add: y must be an array, not list"),
        (lambda: ops.exp(1.0), TypeError, "x must be an array"),
        (lambda: ops.add(X, X.astype("f8")), devplug.InvalidArgumentError, "f64"),
        (lambda: ops.add(X, X.T), devplug.InvalidArgumentError, "add"),
        (lambda: ops.add(X.astype("i8"), 2**63), OverflowError, "y does not fit"),
        (lambda: ops.normal(shape=1, dtype="f32", seed=2**64), OverflowError, "seed does not fit"),
        (lambda: ops.sum(X, axes=2**64), OverflowError, "entry of axes does not fit"),
        (lambda: ops.sum(X, axes=True), TypeError, "sum: axes: .* not a bool"),
        (lambda: ops.exp(X, out=X[:2].copy()), devplug.InvalidArgumentError, "out has"),
        (lambda: ops.exp(X, out=np.broadcast_to(X, X.shape)), ValueError, "read-only"),
        (lambda: ops.softmax(X, axis=1.5), devplug.InvalidArgumentError, "must be an int"),
        (lambda: ops.softmax(X, axis="1"), TypeError, "softmax: axis: .*str"),
        (lambda: ops.sum(X, axes=[0.5]), TypeError, "sum: axes"),
        (lambda: ops.sum(X, axes=range(99)), ValueError, "axes has 99"),
        (lambda: ops.gelu(X, approximate="erf"), ValueError, "none, tanh"),
        (lambda: ops.cast(X, dtype="f128"), TypeError, "cast: dtype: .*f128"),
        (lambda: ops.add(devplug.tensor(X, device=2), X), ValueError, "y is on the host"),
        (lambda: ops.exp(devplug.tensor(X, device=2), device="cpu"), ValueError, "discrete:1"),
        (lambda: ops.nothing, AttributeError, "nothing"),
        (lambda: devplug.Operator("cpu.nothing"), devplug.NotFoundError, "nothing"),
    ],
)
def test_a_bad_call_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_host_arrays_run_on_any_device_that_reaches_them():
    reference = devplug.Device("ref")
    before = reference.route_counts()["native"]
    close(ops.exp(X, device="ref"), np.exp(X))
    with devplug.Stream(reference):
        close(ops.exp(X), np.exp(X))
    assert reference.route_counts()["native"] == before + 2


def test_threads_get_their_own_results_and_errors():
    def look_up(row):
        try:
            return ops.embedding(np.array([row]), X).tolist()
        except devplug.BadDataError:
            return None

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(look_up, [0, 1, 2, 3] * 50))
    assert results == [*X[:, None].tolist(), None] * 50


def test_an_operator_can_be_sent_to_another_process():
    close(pickle.loads(pickle.dumps(ops.exp))(X), np.exp(X))


def test_a_vendors_operator_is_made_from_its_definition(python, tmp_path):
    source = Path(__file__).parents[2] / "plugins/vendor.c"
    include = f"-I{devplug.prefix() / 'include'}"
    library = tmp_path / "acme.so"
    subprocess.run(["cc", "-shared", "-fPIC", include, source, "-lm", "-o", library], check=True)
    os.chmod(library, 0o755)
    manifest = {"format": 1, "name": "acme", "abi": "1.0", "library": "acme.so"}
    (tmp_path / "acme.json").write_text(json.dumps(manifest))
    python(f"""
        import inspect
        devplug.add_plugin_path({str(tmp_path)!r})
        assert "acme.noise" not in devplug.operators()
        noise = devplug.Operator("acme.noise")
        assert "acme.noise" in devplug.operators()
        assert str(inspect.signature(noise)) == "(x, *, seed, dtype='f32', out=None, device=None)"
        x, on_ref = (devplug.tensor([1.0, 2.0], device=name) for name in ("acme", "ref"))
        assert noise.route(x, seed=1).name == "native"
        assert noise(x, seed=1).tolist() == noise(on_ref, seed=1).tolist() != x.tolist()
    """)
