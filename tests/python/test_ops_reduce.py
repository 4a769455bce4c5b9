"""Reductions, cumsum, sort and topk against PyTorch, on `ref` and on the device under test."""

import math

import pytest
import torch

from binding import Error

F32, F64, BF16 = torch.float32, torch.float64, torch.bfloat16
DTYPES = [F32, BF16, F64, torch.int8, torch.int64, torch.bool]
AXES = [None, (0,), (-1,), (2, 0)]


def whole_numbers(*shape, dtype=F32):
    """Their sums are exact in f32, in any order, and many are equal."""
    return torch.randint(-9, 9, shape).to(dtype)


def with_nans(x):
    if x.is_floating_point():
        x[1:, 2:, 40::9] = math.nan
        x[0, 0, :2] = torch.tensor([-0.0, math.inf])
    return x


def assert_equal(actual, wanted):
    torch.testing.assert_close(actual, wanted, rtol=0, atol=0, equal_nan=True)


def assert_sorted_as(results, wanted):
    assert_equal(results["out"], wanted[0])
    assert_equal(results["indices"], wanted[1])


def running_sums(x, axis):
    return x.double().cumsum(axis).to(x.dtype) if x.is_floating_point() else x.cumsum(axis)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("op", "peer"),
    [("sum", "sum"), ("max", "amax"), ("min", "amin"), ("any", "any"), ("all", "all")],
)
def test_exact_reductions(either_stream, op, peer, dtype):
    x = with_nans(whole_numbers(3, 5, 67, dtype=dtype))
    for axes in AXES:
        out = either_stream.run(op, x=x, axes=axes, keepdims=True)["out"]
        assert_equal(out, getattr(torch, peer)(x, axes or (0, 1, 2), keepdim=True))


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("op", ["mean", "logsumexp"])
def test_real_reductions(either_stream, op, dtype):
    x = torch.randn(3, 5, 67, dtype=dtype) + 3
    for axes in AXES:
        wanted = getattr(torch, op)(x.double(), axes or (0, 1, 2)).to(dtype)
        out = either_stream.run(op, x=x, axes=axes)["out"]
        torch.testing.assert_close(out, wanted, rtol=8 * torch.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_prod(either_stream, dtype):
    x = whole_numbers(7, 5, dtype=dtype)
    for axis in (0, 1):
        wanted = x.double().prod(axis).to(dtype) if x.is_floating_point() else x.prod(axis)
        assert_equal(either_stream.run("prod", x=x, axes=(axis,))["out"], wanted)


def test_an_empty_list_reduces_nothing(either_stream):
    x = torch.randn(3, 4)
    assert_equal(either_stream.run("sum", x=x, axes=())["out"], x)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("op", ["argmax", "argmin"])
def test_places(either_stream, op, dtype):
    x = with_nans(whole_numbers(3, 5, 67, dtype=dtype))
    for axis in (None, 0, -1):
        wanted = getattr(torch, op)(x.double(), axis)
        assert_equal(either_stream.run(op, x=x, axis=axis)["out"], wanted)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_cumsum(either_stream, dtype):
    x = with_nans(whole_numbers(3, 5, 67, dtype=dtype))
    for axis in (0, 1, -1):
        assert_equal(either_stream.run("cumsum", x=x, axis=axis)["out"], running_sums(x, axis))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("descending", [False, True])
def test_sort_and_topk(either_stream, descending, dtype):
    x = with_nans(whole_numbers(3, 5, 67, dtype=dtype))
    for axis in (1, -1):
        wanted = torch.sort(x, dim=axis, descending=descending, stable=True)
        assert_sorted_as(either_stream.run("sort", x=x, axis=axis, descending=descending), wanted)
        best = either_stream.run("topk", x=x, k=2, axis=axis, largest=descending)
        assert_sorted_as(best, [part.narrow(axis, 0, 2) for part in wanted])


@pytest.mark.parametrize("dtype", [F32, BF16, torch.int32], ids=str)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300_003,), 0),
        ((3, 70_001), 1),
        ((5000, 72), 0),
        ((40_000, 3), 0),
        ((2, 700, 16), 1),
        ((40, 8, 256), 1),
        ((70, 4104), 0),
    ],
    ids=str,
)
def test_lines_that_are_shared_out(stream, shape, axis, dtype):
    x = whole_numbers(*shape, dtype=dtype)
    sums = running_sums(x, axis)
    assert_equal(stream.run("cumsum", x=x, axis=axis)["out"], sums)
    assert_equal(stream.run("sum", x=x, axes=(axis,))["out"], sums.select(axis, -1))
    x = (100 * torch.randn(shape)).to(dtype)
    assert_equal(stream.run("argmin", x=x, axis=axis)["out"], x.argmin(axis))
    assert_equal(stream.run("max", x=x, axes=(axis,))["out"], x.amax(axis))


@pytest.mark.parametrize("dtype", [BF16, torch.int32], ids=str)
def test_terms_in_separate_runs(stream, dtype):
    x = whole_numbers(5, 3, 7, 2, 20_001, dtype=dtype)
    assert_equal(stream.run("sum", x=x, axes=(0, 2, 4))["out"], x.sum((0, 2, 4)))
    assert_equal(stream.run("argmax", x=x[:, :, :2, :1])["out"], x[:, :, :2, :1].argmax())


@pytest.mark.parametrize("dtype", [F32, torch.float16, torch.int64], ids=str)
@pytest.mark.parametrize(
    ("shape", "k"),
    [((130, 65), 65), ((5, 1024), 100), ((2, 4096), 4096), ((9000,), 2048), ((70_001,), 70_001)],
    ids=str,
)
def test_long_rows_are_ordered_stably(stream, shape, k, dtype):
    x = (1000 * torch.randn(shape)).round().to(dtype)
    wanted = torch.sort(x, descending=True, stable=True)
    assert_sorted_as(stream.run("topk", x=x, k=k), [part[..., :k] for part in wanted])


@pytest.mark.parametrize(
    ("op", "shape", "attributes", "message"),
    [
        ("sum", (3, 4), {"axes": (2,)}, "axis 2 is out of range"),
        ("mean", (3, 4), {"axes": (1, -1)}, "axis 1 twice"),
        ("max", (3, 0), {"axes": (1,)}, "an empty axis has no maximum"),
        ("argmin", (0, 3), {}, "an empty axis has no maximum or minimum"),
        ("cumsum", (), {}, "axis -1 is out of range"),
        ("sort", (3,), {"axis": 1}, "axis 1 is out of range"),
        ("topk", (3, 4), {"k": 5}, "k is 5"),
        ("topk", (3, 4), {"k": -1}, "k is -1"),
    ],
)
def test_refusals(library, op, shape, attributes, message):
    with pytest.raises(Error, match=message):
        library.infer(op, x=torch.zeros(shape), **attributes)
