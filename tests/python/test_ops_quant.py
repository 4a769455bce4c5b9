"""Quantised weights against PyTorch, and ONNX's quantisation against onnx's evaluator."""

import math

import pytest
import torch
import torch.nn.functional as F

import ops_support
from ops_support import ACTIVATIONS, F32

trial = ops_support.trial

FORMATS = [(8, 128), (4, 128), (4, 32), (8, 7), (4, 5), (4, 1000)]


def quantise(w, bits, group):
    """The integers, one to an element, and the scales."""
    largest, depth = 2 ** (bits - 1) - 1, w.shape[1]
    groups = F.pad(w.float(), (0, -depth % group)).unflatten(1, (-1, group))
    amax = groups.abs().amax(2, keepdim=True)
    scale = (amax / torch.full_like(amax, largest)).where(amax != 0, 1)
    return (groups / scale).round().flatten(1)[:, :depth].to(torch.int8), scale[..., 0]


def stored(q, bits):
    if bits == 8:
        return q
    halves = F.pad(q, (0, q.shape[1] % 2)).view(torch.uint8) & 15
    return halves[:, 0::2] | halves[:, 1::2] << 4


def uneven(rows, depth):
    """Neighbouring rows and groups differ in size, so that a wrong scale shows."""
    return torch.randn(rows, depth) * torch.rand(rows, 1) * torch.linspace(0.1, 1, depth)


@pytest.mark.parametrize(("bits", "group"), FORMATS)
@pytest.mark.parametrize("depth", [333, 512])
def test_weight_quant(trial, bits, group, depth):
    w = uneven(9, depth).to(trial.dtype)
    w[1, :256] = 0
    q, scale = quantise(w, bits, group)
    trial.check("weight_quant", {"q": stored(q, bits), "scale": scale}, w=w, bits=bits, group=group)


def test_weights_that_are_not_finite_show_in_the_product(either_stream):
    w = torch.ones(3, 256)
    w[0, 200], w[1, 3] = math.nan, -math.inf
    packed = either_stream.run("weight_quant", w=w, bits=4)
    out = either_stream.run("weight_only_linear", x=torch.ones(256), bits=4, **packed)["out"]
    torch.testing.assert_close(out, torch.tensor([math.nan, math.nan, 256]), equal_nan=True)


@pytest.mark.parametrize(("bits", "group"), FORMATS)
@pytest.mark.parametrize("shape", [(512,), (2, 3, 333), (70, 576)])
def test_weight_only_linear(trial, bits, group, shape):
    q, scale = quantise(uneven(50, shape[-1]), bits, group)
    q[:, 1] = -(2 ** (bits - 1))
    w = q.double() * scale.repeat_interleave(group, 1)[:, : shape[-1]]
    x, bias = trial.random(*shape), trial.random(50)
    given = {"x": x, "q": stored(q, bits), "scale": scale, "bits": bits, "group": group}
    trial.check("weight_only_linear", F.linear(x.double(), w), **given)
    trial.check("weight_only_linear", F.linear(x.double(), w, bias.double()), **given, bias=bias)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_weight_only_linear_activates(trial, activation):
    q, scale = quantise(uneven(24, 128), 8, 128)
    x, bias = trial.random(3, 128, spread=1), trial.random(24)
    wanted = ACTIVATIONS[activation](F.linear(x.double(), q.double() * scale, bias.double()))
    given = {"x": x, "q": q, "scale": scale, "bias": bias, "activation": activation}
    trial.check("weight_only_linear", wanted, **given, bits=8)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((), {}),
        ((7,), {}),
        ((48,), {"axis": -1}),
        ((3, 3, 48), {"block_size": 3}),
        ((3, 7, 2), {"axis": 2, "block_size": 32}),
    ],
)
def test_linear_quantisation(trial, missing, dtype, shape, options):
    try:
        from onnx.reference.ops.op_dequantize_linear import DequantizeLinear_21
        from onnx.reference.ops.op_quantize_linear import QuantizeLinear_21
    except ImportError:
        missing("the onnx of tests/requirements.txt is needed")

    def theirs(operator, *tensors):
        return torch.from_numpy(operator.eval(*(t.numpy() for t in tensors), **options))

    x, scale = trial.random(3, 7, 48), torch.rand(shape) / 20 + 0.01
    zero = torch.randint(100, shape).to(dtype)
    given = {"scale": scale, "zero_point": zero, **options}
    q = theirs(QuantizeLinear_21, x.to(F32), scale, zero)
    trial.check("quantize_linear", q, x=x, **given)
    wanted = theirs(DequantizeLinear_21, q, scale, zero).to(trial.dtype)
    trial.check("dequantize_linear", wanted, x=q, **given, dtype=trial.dtype)
