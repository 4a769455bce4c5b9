"""Shapes and sizes for which kernels have paths of their own, against PyTorch."""

import math

import pytest
import torch

FLOATS = [torch.float32, torch.bfloat16, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


def numbers(*shape, dtype):
    return torch.randint(0 if dtype == torch.uint8 else -99, 99, shape).to(dtype)


def assert_equal(results, wanted):
    torch.testing.assert_close(results["out"], wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((301, 3), 1),
        ((301, 8), 1),
        ((131, 70), 1),
        ((3, 5003), 1),
        ((40003, 3), 0),
        ((999, 100), 0),
    ],
    ids=str,
)
def test_reductions_of_short_rows_and_few_columns(stream, shape, axis, dtype):
    x = numbers(*shape, dtype=dtype)
    if dtype.is_floating_point:
        x[-2, 1] = math.nan
    for view in (x, x[:, :-1]):
        total = view.double().sum(axis).to(dtype if dtype.is_floating_point else torch.int64)
        assert_equal(stream.run("sum", x=view, axes=(axis,)), total)
        assert_equal(stream.run("max", x=view, axes=(axis,)), view.amax(axis))
        assert_equal(stream.run("min", x=view, axes=(axis,)), view.amin(axis))
        assert_equal(stream.run("all", x=view, axes=(axis,)), view.bool().all(axis))
        assert_equal(stream.run("argmax", x=view, axis=axis), view.argmax(axis))
        assert_equal(stream.run("argmin", x=view, axis=axis), view.argmin(axis))


def test_logsumexp_of_few_columns(stream):
    x = torch.randn(20003, 3, dtype=torch.float64) * 50
    out = stream.run("logsumexp", x=x, axes=(0,))["out"]
    torch.testing.assert_close(out, x.logsumexp(0), rtol=1e-15, atol=0)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int8], ids=str)
@pytest.mark.parametrize("width", [3, 32, 100, 256, 1001, 2047])
def test_broadcasts_over_many_rows(stream, width, dtype):
    x = numbers(2, 100003 // width, width, dtype=dtype)
    gapped = numbers(*x.shape[:2], width + 1, dtype=dtype)[..., 1:]
    column, row = x[..., :1].contiguous(), x[:, :1].contiguous()
    for a, b in ((x, column), (row, x), (column, row), (gapped, column), (row, gapped)):
        assert_equal(stream.run("subtract", x=a, y=b), a - b)
        assert_equal(stream.run("less", x=a, y=b), a < b)
    wanted = gapped - row
    stream.run("subtract", x=gapped, y=row, out=gapped)
    assert torch.equal(gapped, wanted)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_powers_and_quotients(stream, dtype):
    limits = torch.iinfo(dtype)
    x = torch.randint(limits.min + 1, limits.max, (4099,), dtype=dtype)
    y = x.flip(0) >> torch.randint(limits.bits - 1, x.shape, dtype=dtype)
    exponents, divisors = y.abs(), y.masked_fill(y == 0, 1)
    assert_equal(stream.run("pow", x=x, y=exponents), x**exponents)
    assert_equal(stream.run("floor_divide", x=x, y=divisors), x // divisors)
    assert_equal(stream.run("remainder", x=x, y=divisors), x % divisors)


@pytest.mark.parametrize("widths", [(8, 8), (1, 17, 40)], ids=str)
def test_concat_of_short_runs(stream, widths):
    parts = [torch.randn(5003, width) for width in widths]
    named = dict(zip(("x", "y", "x2"), parts, strict=False))
    assert_equal(stream.run("concat", **named, axis=1), torch.cat(parts, 1))


def test_large_copy_of_heads(stream):
    x = torch.randn(3, 7, 101, 33, 64).permute(0, 3, 1, 2, 4)
    assert_equal(stream.run("copy", x=x), x)


def test_gather_with_a_late_negative_index(stream):
    x, indices = torch.randn(5, 300), torch.randint(300, (211,))
    indices[100] = -7
    assert_equal(stream.run("index_select", x=x, indices=indices, axis=1), x[:, indices])
