"""Runs one function on Paddle's CPU and on a device, and compares its results and gradients."""

import contextlib
import dataclasses
from collections.abc import Callable

import numpy as np
import paddle
from paddle_runtime_support import host_calls

# A few roundings of each dtype, relative to the largest element.
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
_RANDOM = np.random.default_rng(0)


@dataclasses.dataclass(frozen=True)
class Case:
    """`inputs` are arrays. Those of float32 get gradients, and are also tried in 16 bits."""

    function: Callable
    inputs: tuple
    gradients: bool = True
    narrow: bool = True
    reference: Callable | None = None  # for the CPU, where that lacks `function`


def case(function, *inputs, **options):
    return Case(function, inputs, **options)


def normal(*shape):
    """Exact in every float dtype, and different for each shape and each call."""
    return np.asarray(np.round(_RANDOM.standard_normal(shape) * 32) / 32 + 1 / 64, "float32").clip(
        -3.5, 3.5
    )


def distinct(*shape):
    count = int(np.prod(shape))
    return ((_RANDOM.permutation(count) - count // 2) / 16).astype("float32").reshape(shape)


def positive(*shape):
    return np.asarray(_RANDOM.integers(8, 128, shape) / 32, "float32")


def fraction(*shape):
    return np.asarray(_RANDOM.integers(4, 60, shape) / 64, "float32")


def integers(low, high, *shape, dtype="int64"):
    return np.asarray(_RANDOM.integers(low, high, shape), dtype)


def flags(*shape):
    return integers(0, 2, *shape, dtype="bool")


def floats(values):
    return np.array(values, "float32")


@contextlib.contextmanager
def flags_set(**values):
    names = {f"FLAGS_{name}": value for name, value in values.items()}
    before = paddle.get_flags(list(names))
    paddle.set_flags(names)
    try:
        yield
    finally:
        paddle.set_flags(before)


@contextlib.contextmanager
def only_on(device):
    """Makes the device current, and fails if any call leaves it for the host."""
    before = host_calls(device)
    paddle.set_device(device)
    try:
        with flags_set(enable_api_kernel_fallback=False):
            yield
    finally:
        paddle.set_device("cpu")
    assert host_calls(device) == before, "a call took the host route"


def name_of(dtype):
    return str(dtype).removeprefix("paddle.")


def to_numpy(tensor):
    """bfloat16 comes as float32."""
    array = tensor.numpy()
    if tensor.dtype == paddle.bfloat16:
        return (array.astype("uint32") << 16).view("float32")
    return array


def assert_close(actual, expected, tolerance, what=""):
    assert actual.shape == expected.shape, what
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=what)
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=what)


def evaluate(function, arrays, gradients, dtype="float32"):
    """The function's results, and then its inputs' gradients for a fixed weighting of those."""
    inputs = [paddle.to_tensor(array) for array in arrays]
    inputs = [x.astype(dtype) if x.dtype == paddle.float32 else x for x in inputs]
    leaves = [x for x in inputs if gradients and x.is_floating_point()]
    for leaf in leaves:
        leaf.stop_gradient = False
    results = function(*inputs)
    results = list(results) if isinstance(results, list | tuple) else [results]
    ends = [y for y in results if leaves and y.is_floating_point() and not y.stop_gradient]
    if not ends:
        return results
    random = np.random.default_rng(1)
    weights = [np.asarray(random.integers(1, 16, list(y.shape)) / 8) for y in ends]
    weights = [
        paddle.to_tensor(w, "float32").astype(y.dtype) for w, y in zip(weights, ends, strict=True)
    ]
    paddle.autograd.backward(ends, weights)
    return results + [leaf.grad for leaf in leaves if leaf.grad is not None]


def compare(case, device, dtype="float32", guard=only_on):
    paddle.set_device("cpu")
    expected = evaluate(case.reference or case.function, case.inputs, case.gradients)
    with guard(device):
        actual = evaluate(case.function, case.inputs, case.gradients, dtype)
    assert len(actual) == len(expected)
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        what = f"result {index} of {len(actual)} in {dtype}"
        wanted = name_of(theirs.dtype)
        assert name_of(ours.dtype) == (dtype if wanted == "float32" else wanted), what
        assert ours.place.is_custom_place(), what
        assert_close(to_numpy(ours), to_numpy(theirs), TOLERANCES.get(name_of(ours.dtype)), what)
