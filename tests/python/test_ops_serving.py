"""Sampling and draft checking against their definitions, and what the serving operators refuse."""

import itertools
import math
from fractions import Fraction

import pytest
import torch
import torch.nn.functional as F

import ops_support
from binding import Status
from ops_support import I32, I64, Trial, assert_fails, each, f16, f32, i32, i64

trial = ops_support.trial


def sample_exactly(probs, p, u, top_k):
    ordered, ids = probs.double().sort(descending=True, stable=True)
    sums = list(itertools.accumulate(map(Fraction, ordered.tolist())))[: top_k or None]
    total = next((running for running in sums if running >= p), sums[-1])
    return ids[next(i for i, running in enumerate(sums) if running > Fraction(u) * total)]


@pytest.mark.parametrize("top_k", [0, 1, 20])
@pytest.mark.parametrize("spread", [0, 1, 8])
def test_top_p_sampling(trial, top_k, spread):
    probs = (torch.randn(24, 700) * spread).round().softmax(1).to(trial.dtype)
    p, u = torch.rand(24), torch.rand(24)
    p[:3], u[3] = torch.tensor([0, 1, 2]), 0
    rows = zip(probs, p.tolist(), u.tolist(), strict=True)
    ids = torch.stack([sample_exactly(*row, top_k) for row in rows])
    trial.check("top_p_sampling", {"ids": ids}, probs=probs, p=p, u=u, top_k=top_k)


@pytest.mark.parametrize("width", [0, 1, 5])
@pytest.mark.parametrize("stopping", [False, True])
def test_speculate_verify(either_stream, width, stopping):
    rows, places = 200, torch.arange(max(width, 1))
    lengths = torch.randint(len(places) + 1, (rows, 1))
    targets, drafts = torch.randint(4, (rows, len(places))), torch.randint(4, (rows, width))
    drafts[:, 1:] = drafts[:, 1:].where(torch.rand(rows, len(places) - 1) < 0.3, targets[:, :-1])
    ends, limits = i64(9, 3), torch.randint(7, (rows,), dtype=I32)
    options = {"end_tokens": ends, "max_tokens": limits} if stopping else {}

    ending = torch.isin(targets, ends) & stopping
    passed = (targets[:, :-1] == drafts[:, 1:]) & ~ending[:, :-1]
    emitted = F.pad(passed, (1, 0), value=True).cumprod(1).bool() & (places < lengths)
    emitted &= places < (limits[:, None] if stopping else math.inf)
    counts = emitted.sum(1, dtype=I32)
    expected = {
        "accept_tokens": targets.where(emitted, -1),
        "accept_num": counts,
        "stop_flags": (emitted & ending).any(1) | (counts == limits) & stopping,
    }
    assert set(counts.tolist()) == set(range(len(places) + 1))
    Trial(either_stream, True, I64, torch.empty_like).check(
        "speculate_verify",
        expected,
        target_tokens=targets[places < lengths],
        cu_seqlens=F.pad(lengths[:, 0].cumsum(0, dtype=I32), (1, 0)),
        draft_tokens=drafts,
        **options,
    )


def i8(*shape):
    return torch.ones(shape, dtype=torch.int8)


def sound_call(op):
    drafts = {"cu_seqlens": i32(0, 2, 3), "draft_tokens": i64([1, 2], [3, 4])}
    return {
        "speculate_verify": {"target_tokens": i64(2, 5, 6), **drafts},
        "top_p_sampling": {"probs": f32(2, 4) / 4, "p": f32(2), "u": f32(2) / 2},
        "weight_quant": {"w": f32(3, 200), "bits": 4},
        "weight_only_linear": {"x": f32(2, 200), "q": i8(3, 200), "scale": f32(3, 2), "bits": 8},
        "quantize_linear": {"x": f32(2, 5), "scale": f32(5)},
        "dequantize_linear": {"x": i8(2, 5), "scale": f32(5)},
    }[op]


# The operator, what is changed in its sound call, and words that the message holds, in order.
REFUSALS = [
    ("speculate_verify", {"cu_seqlens": i32(0, 3)}, "cu_seqlens [2] [3]"),
    ("speculate_verify", {"draft_tokens": i32([1, 2], [3, 4])}, "draft_tokens i32 i64"),
    ("speculate_verify", {"end_tokens": i64([1])}, "end_tokens [1, 1]"),
    ("speculate_verify", {"max_tokens": i32(1)}, "max_tokens [1] [2]"),
    ("top_p_sampling", {"probs": f32(2, 0)}, "probs 0 1 16777216"),
    ("top_p_sampling", {"probs": f32(4)}, "probs [4]"),
    ("top_p_sampling", {"p": f16(2)}, "p f16 f32"),
    ("top_p_sampling", {"u": f32(3)}, "u [3] [2]"),
    ("top_p_sampling", {"top_k": -1}, "top_k -1"),
    ("weight_quant", {"bits": 3}, "bits 3 4 8"),
    ("weight_quant", {"group": 0}, "group 0 1"),
    ("weight_quant", {"w": f32(200)}, "w [200]"),
    ("weight_only_linear", {"bits": 4}, "q 4 bits i8 u8"),
    ("weight_only_linear", {"bits": 4, "q": i8(3, 200).byte()}, "q [3, 200] [3, 100]"),
    ("weight_only_linear", {"group": 64}, "scale [3, 2] [3, 4]"),
    ("weight_only_linear", {"scale": f16(3, 2)}, "scale f16 f32"),
    ("weight_only_linear", {"bias": f32(2)}, "bias [2] [3]"),
    ("quantize_linear", {"axis": 0}, "scale [5] [2]"),
    ("quantize_linear", {"axis": 2}, "axis 2"),
    ("quantize_linear", {"block_size": 2}, "scale [5] [2, 3]"),
    ("quantize_linear", {"block_size": -1}, "block_size -1"),
    ("quantize_linear", {"dtype": torch.int32}, "i32 u8 i8"),
    ("quantize_linear", {"dtype": torch.uint8, "zero_point": i8(5)}, "zero_point i8 u8"),
    ("quantize_linear", {"zero_point": i8(1)}, "zero_point [1] [5]"),
    ("quantize_linear", {"scale": i8(5)}, "scale i8 f32"),
    ("dequantize_linear", {"x": f32(2, 5)}, "x f32 u8"),
    ("dequantize_linear", {"dtype": torch.int8}, "dtype i8 f32"),
]

FAULTS = [
    ("speculate_verify", {"cu_seqlens": i32(0, 3, 3)}, "length"),
    ("speculate_verify", {"max_tokens": i32(1, -1)}, "length"),
    ("top_p_sampling", {"probs": f32(2, 4) * math.nan}, "probability NaN"),
    ("top_p_sampling", {"u": f32(2) * 2}, "probability range"),
]


@each(REFUSALS)
def test_refusal_names_the_cause(either_stream, op, change, words):
    assert_fails(either_stream, op, sound_call(op), change, words, [Status.INVALID_ARGUMENT])


@each(FAULTS)
def test_bad_data_is_an_error_on_the_stream(either_stream, op, change, words):
    assert_fails(either_stream, op, sound_call(op), change, words, [Status.BAD_DATA])
