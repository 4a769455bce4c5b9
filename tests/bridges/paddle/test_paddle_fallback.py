"""What the bridge has no kernel for goes to Paddle's CPU, as a `host` route."""

import os

import devplug
import numpy as np
import paddle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from paddle_runtime_support import delay, host_calls, index_of, run_python

MATRIX = np.array([[4, 1, 2], [1, 5, 3], [2, 3, 6]], "float32")


@pytest.fixture
def ours(device):
    """devplug's view of the device, which is made current."""
    paddle.set_device(device)
    found = devplug.Device(index_of(device))
    found.set_fallback("allow")
    yield found
    found.set_fallback("warn")
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": True})


def log_gamma(x):
    return paddle.lgamma(x)


@pytest.fixture(params=["eager", "to_static"])
def compile_(request):
    if request.param == "eager":
        return lambda function: function
    return lambda function: paddle.jit.to_static(function, full_graph=True)


def summary_of(ours, name):
    losses = [loss for loss in ours.route_summary() if loss.name == name]
    return sum(loss.calls for loss in losses), sum(loss.copied_bytes for loss in losses)


def test_it_is_counted_and_ranked(device, ours, compile_):
    x = paddle.to_tensor(MATRIX)
    before, (calls, copied) = host_calls(device), summary_of(ours, "paddle::lgamma")
    result = compile_(log_gamma)(x)
    assert host_calls(device) == before + 1
    later_calls, later_copied = summary_of(ours, "paddle::lgamma")
    assert later_calls == calls + 1
    assert later_copied >= copied + 2 * MATRIX.nbytes
    assert result.place._equals(x.place)
    assert_array_equal(result.numpy(), paddle.lgamma(x.cpu()).numpy())


def test_devplug_refuses_it(device, ours, compile_):
    x, before = paddle.to_tensor(MATRIX), host_calls(device)
    ours.set_fallback("error")
    with pytest.raises(Exception, match="cannot run paddle::lgamma in f32.*DEVPLUG_FALLBACK"):
        compile_(log_gamma)(x)
    assert host_calls(device) == before


def test_paddles_flag_refuses_it(ours, compile_):
    x = paddle.to_tensor(MATRIX)
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": False})
    with pytest.raises(RuntimeError, match="lgamma in float32.*FLAGS_enable_api_kernel_fallback"):
        compile_(log_gamma)(x)


def test_it_warns_once(ours, capfd):
    ours.set_fallback("warn")
    x = paddle.to_tensor(MATRIX)
    paddle.i1e(paddle.i1e(x))
    assert capfd.readouterr().err.count("paddle::i1e in f32 runs on the host") == 1


def test_it_waits_for_the_stream(device, ours):
    x = paddle.to_tensor(np.ones_like(MATRIX))
    delay(device)
    x.copy_(paddle.to_tensor(MATRIX, place="cpu"), False)
    assert_allclose(paddle.linalg.det(x).numpy(), np.linalg.det(MATRIX), rtol=1e-6)


def test_an_update_in_place_keeps_the_memory_and_reaches_aliases(ours):
    x = paddle.to_tensor(MATRIX)
    alias, address = x.detach(), x.data_ptr()
    x[1].lgamma_()
    expected = MATRIX.copy()
    expected[1] = np.log([1, 24, 2])
    assert x.data_ptr() == address
    assert_allclose(alias.numpy(), expected, rtol=1e-6)


def test_an_error_of_the_cpu_kernel_leaves_the_tensors_on_the_device(ours):
    x = paddle.to_tensor(-MATRIX)
    with pytest.raises(Exception, match="[Cc]holesky"):
        paddle.linalg.cholesky(x)
    assert x.place.is_custom_place()
    assert_array_equal(x.numpy(), -MATRIX)


def sparse_rows(x):
    table = paddle.assign(x.detach())
    table.stop_gradient = False
    ids = paddle.to_tensor([2, 0, 2])
    paddle.nn.functional.embedding(ids, table, sparse=True).sum().backward()
    return paddle._C_ops.sgd_(x.detach().clone(), paddle.to_tensor([0.5]), table.grad, None, False)[
        0
    ]


def gradients_of_a_chain(x):
    factors = [paddle.to_tensor(x + step, stop_gradient=False) for step in range(3)]
    return paddle.grad(paddle.linalg.multi_dot(factors), factors)


# Between them they pass every kind of argument.
CALLS = {
    "bool": lambda x: paddle.linalg.cholesky(x, upper=True),
    "several outputs": lambda x: paddle.linalg.qr(x, mode="complete"),
    "list of inputs": lambda x: paddle.linalg.multi_dot([x, x, x]),
    "list of outputs": gradients_of_a_chain,
    "optional input": lambda x: paddle.histogram(x, 4, 0.5, 7.5, weight=x),
    "absent input": lambda x: paddle.histogram(x, 4, 0.5, 7.5),
    "floats": lambda x: paddle.stanh(x, 0.3, 1.7),
    "shape from the data": lambda x: paddle.unique_consecutive(x, return_counts=True),
    "lists and strings": lambda x: paddle.fft.fft2(x, norm="ortho"),
    "many attributes": lambda x: paddle.vision.ops.prior_box(
        x[None, None], x[None, None], [1.0], [2.0], [0.5], flip=True, steps=[0.5, 1.5], offset=0.25
    ),
    "optional list": lambda x: paddle.nn.functional.interpolate(
        x[None, None], [paddle.to_tensor([2], "int32"), 2], mode="bilinear", antialias=True
    ),
    "no input": lambda x: paddle.tril_indices(4, 5, 1, "int32"),
    "scalar": lambda x: paddle.mode(x, 0) + (paddle.logspace(0, 2, 3),),
    "strided input": lambda x: paddle.lgamma(x.T[1:, ::2]),
    "no elements": lambda x: paddle.lgamma(x[:0]),
    "sparse": lambda x: paddle.sparse.sin(x.to_sparse_coo(2).to_sparse_csr()).to_dense(),
    "selected rows": sparse_rows,
}


@pytest.mark.parametrize("name", CALLS)
def test_results_are_the_cpus(device, ours, name):
    def results():
        found = CALLS[name](paddle.to_tensor(MATRIX))
        return list(found) if isinstance(found, tuple | list) else [found]

    before = host_calls(device)
    found = results()
    assert host_calls(device) > before
    paddle.set_device("cpu")
    for tensor, expected in zip(found, results(), strict=True):
        assert tensor.place.is_custom_place()
        assert_array_equal(tensor.numpy(), expected.numpy(), strict=True)


def magnitudes_of_parts(x):
    return [paddle.abs(part) for part in paddle.split(x, [1, 2], axis=-1)]


def test_a_kernel_hands_over_a_call_that_it_cannot_do(device, ours, compile_):
    x = paddle.to_tensor(-MATRIX.reshape([1] * 7 + [3, 3]))
    paddle.set_flags({"FLAGS_use_stride_kernel": False})  # Else the parts are views.
    try:
        before = host_calls(device)
        parts = compile_(magnitudes_of_parts)(x)
        assert host_calls(device) == before + 3
        assert_array_equal(np.concatenate([part.numpy() for part in parts], -1), -x.numpy())
        ours.set_fallback("error")
        with pytest.raises(NotImplementedError, match="paddle::split in f32.*8"):
            compile_(magnitudes_of_parts)(x)
    finally:
        paddle.set_flags({"FLAGS_use_stride_kernel": True})


def log_determinant(x):
    return paddle.lgamma(paddle.linalg.det(x))


def test_gradients_are_the_cpus(device, ours, compile_):
    gradients = []
    for place in (device, "cpu"):
        paddle.set_device(place)
        x = paddle.to_tensor(MATRIX, stop_gradient=False)
        compile_(log_determinant)(x).backward()
        assert x.grad.place._equals(x.place)
        gradients.append(x.grad.numpy())
    assert_array_equal(*gradients)
    assert summary_of(ours, "paddle::lgamma_grad")[0]


def iterate(x, count):
    steps = []
    for _ in range(count):
        x = paddle.lgamma(x + 2)
        steps.append(x)
    return paddle.stack(steps)


def test_a_loop_of_a_program_keeps_its_arrays(ours):
    program = paddle.jit.to_static(iterate, full_graph=True)
    found = program(paddle.to_tensor(MATRIX), paddle.to_tensor(3))
    paddle.set_device("cpu")
    assert_array_equal(found.numpy(), iterate(paddle.to_tensor(MATRIX), 3).numpy())


def test_the_executors_streams_pass_validation():
    code = """
        import paddle
        from test_paddle_fallback import MATRIX, iterate
        program = paddle.jit.to_static(iterate, full_graph=True)
        assert program(paddle.to_tensor(MATRIX), paddle.to_tensor(3)).numpy().shape == (3, 3, 3)
        """
    path = os.pathsep.join([os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")])
    run_python(code, DEVPLUG_VALIDATE=1, PYTHONPATH=path)


def test_the_static_executor(device, ours):
    before = host_calls(device)
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            result = paddle.linalg.det(paddle.static.data("x", [3, 3]))
        executor = paddle.static.Executor(paddle.CustomPlace("devplug", index_of(device)))
        for scale in (1, 2):
            (found,) = executor.run(program, {"x": MATRIX * scale}, [result])
            assert_allclose(found, np.linalg.det(MATRIX * scale), rtol=1e-6)
    finally:
        paddle.disable_static()
    assert host_calls(device) == before + 2
