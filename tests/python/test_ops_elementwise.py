"""The elementwise operators against PyTorch and NumPy, on `ref` and on the device under test."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from binding import Error

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 2.5, -3.0, 0.1, 7.0, 1e-3]
SPECIAL += [math.inf, -math.inf, math.nan]
REALS = [torch.float32, torch.float64]
HALVES = [torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]

WHOLE = ["neg", "abs", "sign", "floor", "ceil", "round", "trunc", "isnan", "isinf", "isfinite"]
FUNCTIONS = ["sqrt", "rsqrt", "reciprocal", "exp", "expm1", "log", "log1p", "sin", "cos", "tan"]
FUNCTIONS += ["asin", "acos", "atan", "tanh", "erf", "sigmoid"]
ARITHMETIC = ["add", "subtract", "multiply", "floor_divide", "remainder", "maximum", "minimum"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]


def numpy_result(name, *operands):
    function = getattr(np, {"neg": "negative", "pow": "power"}.get(name, name))
    with np.errstate(all="ignore"):
        return torch.from_numpy(function(*(operand.numpy() for operand in operands)))


def assert_same(actual, wanted, zeros_too=True):
    """Close, and equal in the signs of zeros, which the conformance suite leaves free."""
    tolerance = {torch.float32: 1e-6, torch.float64: 1e-14}.get(actual.dtype, 0)
    torch.testing.assert_close(actual, wanted, rtol=tolerance, atol=0, equal_nan=True)
    if zeros_too and actual.is_floating_point():
        assert torch.equal(actual[wanted == 0].signbit(), wanted[wanted == 0].signbit())


def limits(dtype):
    info = torch.iinfo(dtype)
    values = [info.min, info.min + 1, info.max, info.max - 1, 1, 2, 7, -1, -2, -7]
    return torch.tensor([v for v in values if v >= info.min and v != 0], dtype=dtype)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", WHOLE + FUNCTIONS)
def test_unary(either_stream, name, dtype):
    x = torch.tensor(SPECIAL, dtype=dtype)
    wanted = numpy_result(name, x) if name in WHOLE else getattr(torch, name)(x)
    assert_same(either_stream.run(name, x=x)["out"], wanted)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_16_bit_value(either_stream, name, dtype):
    """Each result is the rounding of a number within 2^-16 of the true one."""
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    out = either_stream.run(name, x=x)["out"]
    true = getattr(torch, name)(x.double())
    slack = true.abs().nan_to_num(posinf=0) * 2**-16 + 1e-37
    assert torch.equal(out.isnan(), true.isnan())
    assert not (out < (true - slack).float().to(dtype)).any()
    assert not (out > (true + slack).float().to(dtype)).any()
    zeros = (x == 0) & (true == 0)
    assert torch.equal(out[zeros].signbit(), true[zeros].signbit())


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", [*ARITHMETIC, *COMPARISONS, "divide"])
def test_binary(either_stream, name, dtype):
    y = torch.tensor(SPECIAL, dtype=dtype)
    out = either_stream.run(name, x=y[:, None], y=y)["out"]
    assert_same(out, numpy_result(name, y[:, None], y), zeros_too="imum" not in name)


def test_pow_of_tensors_and_numbers(either_stream):
    x = torch.tensor(SPECIAL, dtype=torch.float64)
    wanted = numpy_result("pow", *(t.contiguous() for t in torch.broadcast_tensors(x, x[:, None])))
    assert_same(either_stream.run("pow", x=x, y=x[:, None])["out"], wanted)
    for exponent, row in zip(SPECIAL, wanted, strict=True):
        assert_same(either_stream.run("pow", x=x, y=exponent)["out"], row)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(either_stream, dtype):
    y = limits(dtype)
    for name in WHOLE:
        assert_same(either_stream.run(name, x=y)["out"], getattr(torch, name)(y))
    for name in ARITHMETIC + COMPARISONS + BITWISE:
        assert_same(
            either_stream.run(name, x=y[:, None], y=y)["out"], numpy_result(name, y[:, None], y)
        )
    assert_same(either_stream.run("pow", x=y[:, None], y=y)["out"], y[:, None].pow(y))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16])
@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
def test_short_integers_divide_exactly(either_stream, name, dtype):
    """Devices divide these as floats. Every x is tried, and of bytes every y too."""
    x = torch.arange(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1).to(dtype)
    y = (limits(dtype) if dtype == torch.int16 else x[x != 0])[:, None]
    assert_same(either_stream.run(name, x=x, y=y)["out"], numpy_result(name, x, y))


@pytest.mark.parametrize("name", ["logical_and", "logical_or", "logical_xor", *BITWISE])
def test_truth_tables(either_stream, name):
    y = torch.tensor([False, True])
    assert_same(
        either_stream.run(name, x=y[:, None], y=y)["out"], numpy_result(name, y[:, None], y)
    )
    assert_same(either_stream.run("logical_not", x=y)["out"], ~y)


def test_a_number_keeps_f32_precision(either_stream):
    x = torch.randn(64).bfloat16()
    assert_same(either_stream.run("multiply", x=x, y=0.1)["out"], (x.float() * 0.1).bfloat16())


def test_where_and_clip(either_stream):
    x, low = torch.tensor(SPECIAL), torch.tensor(SPECIAL)[:, None]
    condition = torch.rand(3, 1, 16) < 0.5
    out = either_stream.run("where", condition=condition, x=low, y=-2.5)["out"]
    assert_same(out, torch.where(condition, low, -2.5))
    out = either_stream.run("clip", x=x, min=low, max=2)["out"]
    assert_same(out, x.clamp(low, torch.tensor(2.0)), zeros_too=False)
    assert_same(either_stream.run("clip", x=x, max=0.5)["out"], x.clamp(max=0.5))


@pytest.mark.parametrize(
    ("name", "gradient", "options"),
    [
        ("relu", "relu_bwd", {}),
        ("sigmoid", "sigmoid_bwd", {}),
        ("tanh", "tanh_bwd", {}),
        ("silu", "silu_bwd", {}),
        ("gelu", "gelu_bwd", {}),
        ("gelu", "gelu_bwd", {"approximate": "tanh"}),
    ],
)
def test_activation_and_gradient(either_stream, name, gradient, options):
    x = (torch.arange(-64, 64, dtype=torch.float64) / 8).requires_grad_()
    out, dout = getattr(F, name)(x, **options), torch.randn_like(x)
    out.backward(dout)
    saved = {"out": out.detach()} if name in ("sigmoid", "tanh") else {"x": x.detach()}
    forward = either_stream.run(name, x=x.detach(), **options)["out"]
    backward = either_stream.run(gradient, dout=dout, **saved, **options)["dx"]
    torch.testing.assert_close((forward, backward), (out.detach(), x.grad), rtol=1e-12, atol=1e-13)


ROW, WORDS = torch.ones(3), torch.ones(3, dtype=torch.int32)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("less", {"x": ROW, "y": WORDS}, "y has dtype i32, but x has f32"),
        ("where", {"condition": ROW, "x": ROW, "y": 1}, "condition has dtype f32"),
        ("where", {"condition": ROW > 0, "x": 1, "y": torch.ones(4)}, "do not broadcast"),
        ("clip", {"x": ROW, "max": torch.ones(2)}, r"x has shape \[3\] and max has \[2\]"),
        ("tanh_bwd", {"dout": ROW, "out": torch.ones(1)}, r"out has shape \[1\]"),
        ("remainder", {"x": WORDS, "y": WORDS - 1}, "zero"),
    ],
)
def test_refusals(either_stream, name, arguments, message):
    with pytest.raises(Error, match=message):
        either_stream.run(name, **arguments)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_gelu_of_infinity_is_infinity(either_stream, dtype):
    x = torch.full((40,), torch.inf, dtype=dtype)
    assert torch.equal(either_stream.run("gelu", x=x)["out"], x)


@pytest.mark.parametrize("dtype", [torch.float32, *HALVES])
@pytest.mark.parametrize("name", ["addcmul", "addcdiv"])
def test_scaled_updates(either_stream, name, dtype):
    x, y, z = (torch.randn(shape).to(dtype) for shape in [(3, 1), (50,), (3, 50)])
    wanted = getattr(torch, name)(x.double(), y.double(), z.double(), value=-0.75)
    out = either_stream.run(name, x=x, y=y, z=z, alpha=-0.75)["out"]
    torch.testing.assert_close(out, wanted.to(dtype))


@pytest.mark.parametrize("weight", [0.0, 0.25, 0.75, 1.0, -2.0, torch.linspace(-1, 2, 13)])
def test_lerp(either_stream, weight):
    x, y = torch.randn(4, 13), torch.randn(13)
    out = either_stream.run("lerp", x=x, y=y, weight=weight)["out"]
    torch.testing.assert_close(out, torch.lerp(x, y, weight))
