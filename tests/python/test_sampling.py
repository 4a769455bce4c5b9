"""top_p_sampling against its exact distribution, and the launches of speculative decoding."""

import math

import numpy as np
import pytest
import torch

from binding import Error, Status

pytest_plugins = ["stand_in_fixtures"]

LARGE = 256_000
CELLS = 16
# A right sampler fails one seed in so many, and the seed is fixed.
SIGNIFICANCE = 1e-4


def softmax(length, spread, seed=1):
    weights = np.exp(np.random.default_rng(seed).normal(0, spread, length))
    return (weights / weights.sum()).astype(np.float32)


def levels(length, *weights):
    """The weights in turn, so that most tokens tie."""
    row = np.resize(np.array(weights, dtype=np.float64), length)
    return (row / row.sum()).astype(np.float32)


def falling(probs):
    return np.argsort(-probs, kind="stable")


def distribution(probs, p, top_k):
    """The chance of each token."""
    order = falling(probs)
    sums = np.cumsum(probs[order], dtype=np.float64)
    kept = order[: np.searchsorted(sums, np.float32(p)) + 1][: top_k or None]
    chances = np.zeros(len(probs))
    chances[kept] = probs[kept]
    return chances / chances.sum()


def draw(stream, probs, p, top_k):
    """Every row is the same memory. A p of 0 leaves nothing to chance."""
    count = 16 if p == 0 else 1000 if len(probs) == LARGE else 50_000
    u = torch.from_numpy(np.random.default_rng(7).random(count, dtype=np.float32))
    rows, p = torch.from_numpy(probs).expand(count, -1), torch.tensor([float(p)]).expand(count)
    return stream.run("top_p_sampling", probs=rows, p=p, u=u, top_k=top_k)["ids"].numpy()


def p_value(ids, chances):
    """Of Pearson's test. Tokens are pooled, by falling chance, into cells of about equal chance."""
    if not np.all(chances[ids] > 0):
        return 0.0
    order = falling(chances)[: np.count_nonzero(chances)]
    middles = np.cumsum(chances[order]) - chances[order] / 2
    _, cells = np.unique(np.minimum(middles * CELLS, CELLS - 1).astype(int), return_inverse=True)
    expected = np.bincount(cells, chances[order]) * len(ids)
    seen = np.bincount(cells, np.bincount(ids, minlength=len(chances))[order])
    assert expected.min() >= 5, "too few draws for the chi-squared approximation"
    if len(expected) == 1:
        return 1.0
    halves = torch.tensor([len(expected) - 1, ((seen - expected) ** 2 / expected).sum()]) / 2
    return float(torch.special.gammaincc(*halves))


ROWS = {
    "one token": np.ones(1, dtype=np.float32),
    "tied pair": np.array([0.4, 0.3, 0.3, 0], dtype=np.float32),
    "small": softmax(40, 1),
    "small ties": levels(30, 1, 3, 0, 3, 2),
    "large peaked": softmax(LARGE, 4),
    "large flat": softmax(LARGE, 1),
    "large equal": levels(LARGE, 1),
    "large ties": levels(LARGE, 1, 3, 0, 3, 2),
}


@pytest.mark.parametrize(
    ("row", "p", "top_k"),
    [
        *[("one token", p, 0) for p in (0, 0.5, 1)],
        *[("tied pair", p, 0) for p in (0, 0.6, 1)],
        *[("small", p, top_k) for p in (0, 0.8, 1) for top_k in (0, 7)],
        ("small ties", 0.5, 0),
        ("small ties", 1, 15),
        ("large peaked", 0.9, 0),
        ("large peaked", 0.95, 50),
        ("large flat", 1, 0),
        ("large equal", 0, 0),
        ("large equal", 0.3, 0),
        ("large ties", 0.8, 0),
        ("large ties", 1, 1000),
    ],
)
def test_draws_follow_the_exact_distribution(stream, row, p, top_k):
    ids = draw(stream, ROWS[row], p, top_k)
    assert p_value(ids, distribution(ROWS[row], p, top_k)) > SIGNIFICANCE


def heated(probs, temperature):
    weights = probs.astype(np.float64) ** (1 / temperature)
    return (weights / weights.sum()).astype(np.float32)


@pytest.mark.parametrize(
    ("row", "temperature", "p", "top_k"),
    [
        ("small", 1.05, 1, 0),
        ("small", 1, 0.99, 0),
        ("small", 1, 1, 34),
        ("large flat", 1.3, 1, 0),
        ("large flat", 1, 0.95, 0),
    ],
)
def test_a_slightly_wrong_sampler_fails(stream, row, temperature, p, top_k):
    """Its tokens are all allowed, so only the statistic can tell."""
    ids = draw(stream, heated(ROWS[row], temperature), p, top_k)
    assert 0 < p_value(ids, distribution(ROWS[row], 1, 0)) < SIGNIFICANCE


def defined_ids(probs, ps, us, top_k):
    """By the operator's definition in integers."""
    unit = 2.0 ** (62 - (len(probs) - 1).bit_length())
    order = falling(probs)
    sums = np.cumsum(np.ceil(probs[order].astype(np.float64) * unit).astype(np.int64))
    for p, u in zip(ps, us, strict=True):
        kept = sums[: np.searchsorted(sums, math.ceil(p * unit)) + 1][: top_k or None]
        total = int(kept[-1])
        passed = min(total * int(u * 2**31) >> 31, total - 1)
        yield int(order[np.searchsorted(sums, passed, side="right")])


def only(probs, places):
    row = np.zeros_like(probs)
    row[places] = probs[places]
    return row


def unlike_its_sample(length):
    """The GPU kernels fit their bins to these places, so their shortlists overflow."""
    row = levels(length, 2, 3, 3)
    row[np.arange(1024) * length // 1024] = 0
    return row


SHAPES = {
    "peaked": lambda length: softmax(length, 5),
    "flat": lambda length: softmax(length, 1),
    "nearly equal": lambda length: softmax(length, 1e-6),
    "sorted": lambda length: np.sort(softmax(length, 2)),
    "equal": lambda length: levels(length, 1),
    "few values": lambda length: levels(length, 1, 5, 5, 0, 2),
    "half masked": lambda length: only(levels(length, 1), slice(length // 2, None)),
    "unlike its sample": unlike_its_sample,
    "two allowed": lambda length: only(softmax(length, 1), [1, length - 1]),
}


@pytest.mark.parametrize("top_k", [0, 3000])
@pytest.mark.parametrize(
    ("length", "dtype"),
    [(4097, torch.float16), (32_000, torch.bfloat16), (50_257, torch.float32)],
    ids=str,
)
@pytest.mark.parametrize("shape", SHAPES)
def test_long_rows_give_the_defined_ids(stream, shape, length, dtype, top_k):
    row = torch.from_numpy(SHAPES[shape](length)).to(dtype)
    p = torch.tensor([0, 0.1, 0.5, 0.9, 0.9, 0.999, 1, 1, 1, 2])
    u = torch.cat([torch.rand(7), torch.tensor([0, 1, 1])])
    ids = stream.run("top_p_sampling", probs=row.expand(len(p), -1), p=p, u=u, top_k=top_k)["ids"]
    assert ids.tolist() == list(defined_ids(row.float().numpy(), p.tolist(), u.tolist(), top_k))


@pytest.mark.parametrize("length", [1000, 20_000])
@pytest.mark.parametrize(
    ("places", "value"), [(777, -1e-9), (777, math.nan), (-1, 1.5), (slice(None), 0)], ids=str
)
def test_a_bad_probability_in_a_long_row_is_a_fault(stream, length, places, value):
    probs = torch.from_numpy(softmax(length, 1)).repeat(2, 1)
    probs[1, places] = value
    with pytest.raises(Error) as raised:
        stream.run("top_p_sampling", probs=probs, p=torch.full((2,), 0.5), u=torch.rand(2))
    assert raised.value.status == Status.BAD_DATA


CALL_UNTIL_A_LAUNCH_FAILS = """
import torch
from binding import Error, Library

def filled(value, *shape, dtype=torch.int64):
    return torch.full(shape, value, dtype=dtype)

rows, drafts = 300, 4
arguments = dict(
    speculate_pre_process=dict(
        input_ids=filled(1, rows, 16),
        seq_lens=filled(drafts, rows, dtype=torch.int32),
        seq_lens_encoder=torch.arange(rows, dtype=torch.int32) % 2,
        token_num=rows * drafts,
    ),
    speculate_verify=dict(
        target_tokens=filled(2, rows * drafts),
        cu_seqlens=torch.arange(rows + 1, dtype=torch.int32) * drafts,
        end_tokens=filled(3, 2),
        max_tokens=filled(3, rows, dtype=torch.int32),
    ),
)[op]
with Library().open("hip") as device, device.stream() as stream:
    for call in range(1, 10):
        try:
            stream.run(op, draft_tokens=filled(2, rows, drafts), **arguments)
        except Error as error:
            print(call, error)
            break
"""


@pytest.mark.parametrize("op", ["speculate_pre_process", "speculate_verify"])
def test_speculation_takes_one_launch(python_under, op):
    """The driver refuses the third launch, which must then be that of the third call."""
    code = f"op = {op!r}\n{CALL_UNTIL_A_LAUNCH_FAILS}"
    done = python_under("hip", code, STAND_IN_FAIL="hipModuleLaunchKernel:3:999")
    assert done.returncode == 0, done.stderr
    call, _, message = done.stdout.partition(" ")
    assert call == "3" and "hipErrorUnknown" in message
