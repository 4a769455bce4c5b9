"""devplug.ops on the host arrays of NumPy and PyTorch."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import devplug
import ml_dtypes
import numpy as np
import pytest
import torch
from devplug import ops
from torch.fx.experimental.proxy_tensor import make_fx


def swiglu_scale(x, scale):
    gate, up = x.double().chunk(2, -1)
    return torch.nn.functional.silu(gate) * up * scale.double()[:, None]


@pytest.fixture
def inputs():
    generator = torch.Generator().manual_seed(0)
    return torch.randn(64, 5, generator=generator).T, torch.randn(5, generator=generator)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_pytorch_in_pytorch_out(inputs, dtype):
    x, scale = inputs[0].to(dtype), inputs[1]
    torch.testing.assert_close(ops.fused_swiglu_scale(x, scale), swiglu_scale(x, scale).to(dtype))


def test_numpy_in_numpy_out(inputs):
    x, scale = inputs[0].bfloat16(), inputs[1]
    result = ops.fused_swiglu_scale(x.float().numpy().astype(ml_dtypes.bfloat16), scale.numpy())
    assert type(result) is np.ndarray and result.dtype == ml_dtypes.bfloat16
    actual = torch.from_numpy(result.astype(np.float32)).bfloat16()
    torch.testing.assert_close(actual, swiglu_scale(x, scale).bfloat16())


def test_the_first_array_decides_the_kind():
    arrays = [np.ones(2, "f4"), torch.ones(2), devplug.tensor([1.0, 1.0], device="cpu")]
    for first in arrays:
        for second in arrays:
            result = ops.add(first, second)
            assert type(result) is type(first) and result.tolist() == [2, 2]
        assert type(ops.subtract(1, first)) is type(first)


def test_empty_arrays_and_those_of_rank_0():
    for library in (np, torch):
        assert ops.exp(library.zeros((0, 3))).shape == (0, 3)
        assert ops.sum(library.ones((2, 3))).tolist() == 6


def test_a_graph_is_never_cut_silently():
    x = torch.ones(2, requires_grad=True)
    for call in (lambda: ops.exp(x), lambda: ops.exp(x.detach(), out=x), lambda: devplug.tensor(x)):
        with pytest.raises(devplug.UnsupportedError, match="needs a gradient"):
            call()
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(devplug.UnsupportedError, match="needs a gradient"):
        ops.exp(forward.make_dual(torch.ones(2), torch.ones(2)))


def test_it_serves_inside_a_custom_function(inputs):
    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(context, x, scale):
            context.save_for_backward(x, scale)
            return ops.fused_swiglu_scale(x, scale)

        @staticmethod
        def backward(context, dout):
            return ops.fused_swiglu_scale_bwd(*context.saved_tensors, dout)

    leaves = [tensor.requires_grad_() for tensor in inputs]
    actual = torch.autograd.grad(Scaled.apply(*leaves).sum(), leaves)
    torch.testing.assert_close(actual, torch.autograd.grad(swiglu_scale(*leaves).sum(), leaves))


def test_autograd_notices_a_write():
    saved = torch.ones(2)
    loss = (torch.ones(2, requires_grad=True) * saved).sum()
    ops.neg(saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        x = torch.ones(2)
        assert ops.neg(x, out=x).tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(2, device="meta"), "device meta"),
        (lambda: torch.ones(2).to_sparse(), "plain strided"),
        (lambda: torch.tensor([1j]).conj().imag, "plain strided"),
    ],
)
def test_a_tensor_whose_memory_is_not_its_values_is_refused(make, message):
    with pytest.raises(devplug.UnsupportedError, match=message):
        ops.exp(make())


def test_vmaps_wrappers_are_refused():
    with pytest.raises(devplug.UnsupportedError, match="plain strided"):
        torch.vmap(lambda row: ops.exp(row))(torch.ones(2, 2))


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("trace", [torch.jit.trace, lambda function, x: make_fx(function)(x)])
def test_a_trace_never_misses_a_call(trace):
    def negated(x: torch.Tensor) -> torch.Tensor:
        return ops.neg(x)

    with pytest.raises(devplug.UnsupportedError, match="custom_op"):
        trace(negated, torch.ones(2))
    wrapped = torch.library.custom_op("devplug_test::negated", negated, mutates_args=())
    assert trace(lambda x: wrapped(x), torch.ones(2))(torch.tensor([2.0, 3])).tolist() == [-2, -3]


def test_another_thread_cannot_collect_the_error_of_a_call(monkeypatch):
    def call_and_let_another_thread_wait(*arguments):
        call(*arguments)
        with ThreadPoolExecutor() as pool:
            assert pool.submit(devplug.Device("cpu").synchronize).exception() is None

    call = devplug._core.op_call
    monkeypatch.setattr(devplug._core, "op_call", call_and_let_another_thread_wait)
    with pytest.raises(devplug.BadDataError, match="embedding"):
        ops.embedding(np.array([5]), np.ones((1, 1), "f4"))


def test_the_examples_of_the_manual_run():
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.S)), names)
    a = names["x"].bfloat16().float()
    actual = torch.tensor(names["b"].tolist()).bfloat16()
    torch.testing.assert_close(actual, (a @ a.T).relu().bfloat16())
