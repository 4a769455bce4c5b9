"""The random operators against their documentation, rebuilt in NumPy, and against statistics.

Seeds are fixed, so no result depends on luck. Each statistic may stray by 4.5 standard deviations.
"""

import bisect
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch

from binding import Error

F32, F64 = torch.float32, torch.float64
REALS = [F32, torch.float16, torch.bfloat16, F64]
SEED, OFFSET = -0x123456789ABCDEF, 2**32 - 5
STRAY = 4.5


def philox(counter, key):
    """Philox4x32-10 of four arrays of words, each held in a uint64."""
    a, b, c, d = (np.asarray(word, np.uint64) for word in counter)
    low = 0xFFFFFFFF
    for turn in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        keys = (key[0] + turn * 0x9E3779B9) & low, (key[1] + turn * 0xBB67AE85) & low
        a, c = second >> 32 ^ b ^ keys[0], first >> 32 ^ d ^ keys[1]
        b, d = second & low, first & low
    return np.stack([a, b, c, d], -1)


def words(count, seed=SEED, offset=OFFSET):
    counter = np.arange((count + 3) // 4, dtype=np.uint64) + np.uint64(offset % 2**64)
    zero = np.zeros_like(counter)
    key = seed % 2**32, seed % 2**64 >> 32
    return philox([counter & 0xFFFFFFFF, counter >> 32, zero, zero], key).ravel()[:count]


def long_words(count):
    halves = words(2 * count)
    return halves[0::2] | halves[1::2] << 32


def draw(stream, op, **arguments):
    return stream.run(op, **({"seed": SEED, "offset": OFFSET} | arguments))["out"]


def assert_counts(counts, probabilities):
    """Pearson's chi-squared, made normal by Wilson and Hilferty's cube root."""
    expected = np.asarray(probabilities) * counts.sum()
    freedom = len(counts) - 1
    ratio = ((counts - expected) ** 2 / expected).sum() / freedom
    variance = 2 / (9 * freedom)
    assert abs(ratio ** (1 / 3) - (1 - variance)) < STRAY * math.sqrt(variance)


@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_this_files_philox_gives_the_answers_of_random123(counter, key, answer):
    assert philox(counter, key).tolist() == answer


@pytest.mark.parametrize("offset", [0, OFFSET, -3])
def test_uniform_is_philox(either_stream, offset):
    out = draw(either_stream, "uniform", shape=[7, 331], dtype=F32, offset=offset)
    assert np.array_equal(out.ravel(), (words(7 * 331, offset=offset) >> 8) * 2.0**-24)


def test_uniform_in_f64_has_53_bits(either_stream):
    out = draw(either_stream, "uniform", shape=[1031], dtype=F64)
    assert np.array_equal(out, (long_words(1031) >> 11) * 2.0**-53)


@pytest.mark.parametrize("dtype", REALS, ids=str)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-3, -0.3), (-1e-3, 0), (0.1, 0.7)])
def test_uniform_keeps_its_range(either_stream, dtype, low, high):
    out = draw(either_stream, "uniform", shape=[20000], dtype=dtype, low=low, high=high).double()
    fractions = long_words(20000) / 2.0**64 if dtype == F64 else words(20000) / 2.0**32
    error = 2 * max(torch.finfo(dtype).eps, 2**-24) * max(abs(low), abs(high))
    assert np.abs(out.numpy() - (low + (high - low) * fractions)).max() <= error
    assert out.max() < high
    assert out.min() >= torch.tensor(low).to(dtype).item()


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_uniform_never_rounds_up_to_high(either_stream, dtype):
    high = 1 + 2 * max(torch.finfo(dtype).eps, 2**-23 if dtype != F64 else 0)
    out = draw(either_stream, "uniform", shape=[500], dtype=dtype, low=1, high=high)
    assert set(out.tolist()) == {1, (1 + high) / 2}


@pytest.mark.parametrize(
    ("op", "dtype", "per_block"), [("uniform", F32, 4), ("uniform", F64, 2), ("normal", F64, 4)]
)
def test_an_advanced_offset_continues_the_numbers(either_stream, op, dtype, per_block):
    whole = draw(either_stream, op, shape=[100], dtype=dtype)
    rest = draw(either_stream, op, shape=[60], dtype=dtype, offset=OFFSET + 40 // per_block)
    assert torch.equal(whole[40:], rest)


@pytest.fixture
def normals(either_stream):
    return draw(either_stream, "normal", shape=[2**19], dtype=F32).double().numpy()


def test_normal_is_box_muller(normals):
    first, second = words(len(normals)).reshape(-1, 2).T
    u = (first >> 1 | 1).astype(np.float32).astype(np.float64) * 2.0**-31
    radius = np.sqrt(-2 * np.log(u)) * np.where(first & 1, -1, 1)
    angle = second.astype(np.uint32).view(np.int32) * 2.0**-32 * np.pi
    expected = np.stack([radius * np.cos(angle), radius * np.sin(angle)], -1)
    assert (np.abs(normals.reshape(-1, 2) - expected) <= 2**-21 * np.abs(radius)[:, None]).all()


def test_normal_has_the_right_moments_and_tails(normals):
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs((normals**power).mean() - mean) < STRAY * math.sqrt(variance / len(normals))
    assert abs((normals[1:] * normals[:-1]).mean()) < STRAY / math.sqrt(len(normals))
    edges = np.array([-np.inf, *np.linspace(-4, 4, 33), np.inf])
    shares = np.diff([math.erf(edge / math.sqrt(2)) / 2 for edge in edges])
    assert_counts(np.histogram(normals, edges)[0], shares)


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_normal_scales_and_shifts(either_stream, dtype):
    z = draw(either_stream, "normal", shape=[999], dtype=F32).double()
    out = draw(either_stream, "normal", shape=[999], dtype=dtype, mean=3, std=0.25)
    assert torch.equal(out, (z / 4 + 3).to(F64 if dtype == F64 else F32).to(dtype))


@pytest.mark.parametrize("dtype", REALS, ids=str)
@pytest.mark.parametrize("p", [0, 0.1, 0.5, 1])
def test_dropout_is_composed_of_uniform(either_stream, dtype, p):
    x = torch.randn(40, 56).to(dtype).T.requires_grad_()
    dout = torch.randn(56, 40).to(dtype)
    kept = torch.from_numpy((words(x.numel()) >> 8) * 2.0**-24 >= np.float32(p)).reshape(x.shape)
    scale = float(np.float32(1 / (1 - p))) if p < 1 else 0
    expected = torch.where(kept, x.to(F64 if dtype == F64 else F32) * scale, 0).to(dtype)
    results = either_stream.run("dropout", x=x.detach(), seed=SEED, offset=OFFSET, p=p)
    assert torch.equal(results["mask"], kept)
    assert torch.equal(results["out"], expected)
    (dx,) = torch.autograd.grad(expected, x, dout)
    assert torch.equal(draw(either_stream, "dropout", x=dout, p=p, mask=None), dx)


def documented_draws(weights, randoms, replacement):
    bits, total, picks = 63 - len(weights).bit_length(), 0, []
    for random in randoms:
        if total < 2 ** (bits - 8):
            scale = Fraction(2) ** (bits - math.frexp(max(weights))[1])
            wholes = [max(int(Fraction(weight) * scale), weight > 0) for weight in weights]
        sums = list(itertools.accumulate(wholes))
        pick = bisect.bisect_right(sums, sums[-1] * random >> 64)
        if not replacement:
            weights[pick] = wholes[pick] = 0
        total = sum(wholes)
        picks.append(pick)
    return picks


@pytest.mark.parametrize("dtype", REALS, ids=str)
@pytest.mark.parametrize("replacement", [False, True])
def test_multinomial_draws_as_documented(either_stream, dtype, replacement):
    x = (torch.randn(3, 300) * 3).exp().clamp_max(60000).to(dtype) * (torch.rand(3, 300) > 0.1)
    out = draw(either_stream, "multinomial", x=x, num_samples=201, replacement=replacement)
    randoms = long_words(3 * 201).reshape(3, 201).tolist()
    rows = zip(x.tolist(), randoms, strict=True)
    assert out.tolist() == [documented_draws(*row, replacement) for row in rows]


def test_multinomial_follows_the_weights(either_stream):
    x = torch.rand(50) + 0.02
    out = draw(either_stream, "multinomial", x=x, num_samples=50000, replacement=True)
    assert_counts(np.bincount(out, minlength=50), x.double() / x.double().sum())


def test_multinomial_without_replacement_follows_the_weights_that_are_left(either_stream):
    small = np.array([1, 2, 3, 4, 6]) / 16
    x = torch.tensor([*small * 1e-30, 1e30], dtype=F32).expand(2000, 6)
    first, second, third = draw(either_stream, "multinomial", x=x, num_samples=3).numpy().T
    assert (first == 5).all()
    pairs = list(itertools.permutations(range(5), 2))
    counts = np.array([((second == i) & (third == j)).sum() for i, j in pairs])
    assert counts.sum() == 2000
    assert_counts(counts, [small[i] * small[j] / (1 - small[i]) for i, j in pairs])


def test_multinomial_names_bad_weights(either_stream):
    with pytest.raises(Error, match=r"multinomial.*a weight .* is out of range"):
        draw(either_stream, "multinomial", x=torch.tensor([1.0, -1.0]))


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("uniform", {"shape": [2], "dtype": torch.int32}, "dtype is i32"),
        ("normal", {"shape": [2, -1], "dtype": F32}, "negative length"),
        ("dropout", {"x": torch.ones(2), "p": 1.5}, "p is 1.5"),
        ("dropout", {"x": torch.ones(2), "p": math.nan}, "p is nan"),
        ("multinomial", {"x": torch.ones(())}, "rank must be at least 1"),
        ("multinomial", {"x": torch.ones(2, 0)}, "rows of 0 weights"),
        ("multinomial", {"x": torch.ones(2), "num_samples": 3}, "only 2 to give"),
        ("multinomial", {"x": torch.ones(2), "num_samples": -1}, "num_samples is negative"),
    ],
)
def test_refusals(library, op, arguments, message):
    with pytest.raises(Error, match=message):
        library.infer(op, seed=0, **arguments)
