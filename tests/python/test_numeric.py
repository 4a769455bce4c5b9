"""The rounding of `cast`, which on `ref` is numeric.h's, against PyTorch at every boundary."""

import math

import pytest
import torch

from binding_abi import DTYPES

E4M3 = torch.float8_e4m3fn
SMALL_FLOATS = [torch.float16, torch.bfloat16, E4M3, torch.float8_e5m2]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]

each_small_float = pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)


@pytest.fixture
def cast(either_stream):
    return lambda x, dtype: either_stream.run("cast", x=x, dtype=dtype)["out"]


def every_value(dtype):
    bits = torch.arange(256**dtype.itemsize)
    return bits.to(torch.uint8 if dtype.itemsize == 1 else torch.int16).view(dtype)


def rounded(x, dtype):
    """PyTorch's rounding of f32, except that e4m3 saturates."""
    return (x.float().clamp(-448, 448) if dtype == E4M3 else x.float()).to(dtype)


def ties(dtype):
    """In f32, halfway between all neighbours, and half a step past the largest value."""
    values = every_value(dtype).double()
    values = values[values.isfinite()].abs().unique()
    values = torch.cat([values, 2 * values[-1:] - values[-2:-1]])
    halves = ((values[1:] + values[:-1]) / 2).float()
    return torch.cat([halves, -halves])


def neighbours(x):
    return torch.cat([x.nextafter(x * 0), x, x.nextafter(x * math.inf)])


def assert_same(actual, expected):
    """Bit for bit, the sign of zero included, except that any NaN equals any other."""
    assert actual.dtype == expected.dtype
    actual, expected = actual.double(), expected.double()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.signbit()[expected == 0], expected.signbit()[expected == 0])


@each_small_float
@pytest.mark.parametrize("wider", [torch.float32, torch.float64], ids=str)
def test_every_value_widens_exactly(cast, dtype, wider):
    assert_same(cast(every_value(dtype), wider), every_value(dtype).to(wider))


@each_small_float
@pytest.mark.parametrize("source", SMALL_FLOATS, ids=str)
def test_every_value_rounds_to_every_small_float(cast, source, dtype):
    assert_same(cast(every_value(source), dtype), rounded(every_value(source), dtype))


@each_small_float
def test_f32_rounds_to_nearest_even(cast, dtype):
    random_bits = torch.randint(-(2**31), 2**31, (100_000,)).int().view(torch.float32)
    x = torch.cat([every_value(dtype).float(), neighbours(ties(dtype)), random_bits])
    assert_same(cast(x, dtype), rounded(x, dtype))


@each_small_float
def test_f64_rounds_once(cast, dtype):
    """PyTorch goes through f32, so it is asked about the f32 on the same side of each tie."""
    expected = rounded(neighbours(ties(dtype)), dtype)
    assert_same(cast(neighbours(ties(dtype).double()), dtype), expected)


@each_small_float
def test_f64_beyond_the_range_of_f32(cast, dtype):
    x = torch.tensor([1e300, -1e300, 1e-300, -1e-300, 5e-324], dtype=torch.float64)
    assert_same(cast(x, dtype), rounded(x, dtype))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("source", [*SMALL_FLOATS, torch.float32, torch.float64], ids=str)
def test_float_to_integer_truncates_and_saturates(cast, source, dtype):
    if source in SMALL_FLOATS:
        x = every_value(source)
    else:
        powers = neighbours(2 ** torch.arange(-1, 66, dtype=source))
        x = torch.cat([powers, -powers, torch.tensor([math.nan, math.inf, -math.inf])])
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    expected = [0 if math.isnan(v) else int(min(max(v, low), high)) for v in x.double().tolist()]
    assert cast(x, dtype).tolist() == expected


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("source", INTEGERS, ids=str)
def test_integer_to_every_dtype(cast, source, dtype):
    near_powers = {sign * 2**p + d for sign in (1, -1) for p in range(64) for d in (-1, 0, 1)}
    limits = torch.iinfo(source)
    values = sorted(value for value in near_powers if limits.min <= value <= limits.max)
    x = torch.tensor(values, dtype=source)
    if dtype in INTEGERS:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        assert cast(x, dtype).tolist() == [min(max(value, low), high) for value in values]
    else:
        assert_same(cast(x, dtype), rounded(x, dtype) if dtype in SMALL_FLOATS else x.to(dtype))


def test_i64_rounds_once(cast):
    """Just past a tie of bf16, by less than f32 or f64 can hold."""
    assert cast(torch.tensor([2**60 + 2**52 + 1]), torch.bfloat16).item() == 2**60 + 2**53


@each_small_float
def test_bool(cast, dtype):
    assert torch.equal(cast(every_value(dtype), torch.bool), every_value(dtype).float() != 0)
    assert cast(torch.tensor([False, True]), dtype).float().tolist() == [0, 1]


@each_small_float
def test_copy_keeps_every_bit(either_stream, dtype):
    x = every_value(dtype).view(16, -1).t()
    out = either_stream.run("copy", x=x)["out"]
    assert torch.equal(out.view(torch.uint8), x.contiguous().view(torch.uint8))
