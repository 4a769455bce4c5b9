"""attention, attention_varlen and their gradients against PyTorch and its autograd, in f64."""

import itertools
import math
import re

import pytest
import torch
import torch.nn.functional as F

from binding import Error, Status

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
# B, S, T, Hq, Hkv, D, Dv, the mask's kind and shape, causal, scale
DENSE = {
    "plain": (2, 33, 47, 4, 2, 64, 64, None, False, None),
    "causal": (1, 300, 300, 2, 1, 32, 32, None, True, None),
    "continued": (1, 3, 700, 2, 2, 20, 9, None, True, 0.4),
    "blind_rows": (1, 9, 4, 2, 1, 8, 8, None, True, None),
    "bool_mask": (2, 20, 5, 4, 2, 16, 24, ("bool", (2, 1, 20, 5)), False, None),
    "additive_mask": (2, 7, 19, 3, 1, 160, 136, ("additive", (3, 7, 19)), True, None),
}


@pytest.fixture(params=DTYPES.values(), ids=DTYPES)
def dtype(request):
    return request.param


def heads_first(*shape, dtype):
    """[..., tokens, heads, size] in the memory order that PyTorch's models have."""
    return torch.randn(*shape[:-3], shape[-2], shape[-3], shape[-1]).to(dtype).transpose(-3, -2)


def attend(q, k, v, mask=None, causal=False, scale=None):
    q, k, v = (x.transpose(-3, -2) for x in (q, k, v))
    bias = torch.zeros(q.shape[-2], k.shape[-2], dtype=q.dtype)
    if causal:
        bias = torch.full_like(bias, -math.inf).triu(k.shape[-2] - q.shape[-2] + 1)
    if mask is not None:
        bias = bias + (mask.double().log() if mask.dtype == torch.bool else mask)
    out = F.scaled_dot_product_attention(q, k, v, bias, scale=scale, enable_gqa=True)
    keys = k.repeat_interleave(q.shape[-3] // k.shape[-3], -3)
    logits = q @ keys.mT * (scale or q.shape[-1] ** -0.5) + bias
    return out.transpose(-3, -2), logits.logsumexp(-1)


def assert_near(name, actual, wanted, dtype):
    """The gradients start from a rounded out, so an element's error does not go by its own size."""
    share = torch.finfo(dtype).eps + 2**-19
    finite = wanted.isfinite()
    assert torch.equal(actual.double()[~finite], wanted[~finite]), name
    errors, wanted = (actual - wanted)[finite], wanted[finite]
    assert errors.norm() <= share * wanted.norm(), name
    assert errors.abs().max() <= 2 * share * wanted.abs().max(), name


def check_both_ways(stream, op, oracle, inputs, **options):
    """The gradient gets the operator's own out and lse, as it does in training."""
    dtype = inputs["q"].dtype
    wide = [x.double().requires_grad_() for x in inputs.values()]
    out, lse = oracle(*wide)
    dout = torch.randn(out.shape).to(dtype)
    gradients = torch.autograd.grad(out, wide, dout.double())
    wanted = dict(zip(("out", "lse", "dq", "dk", "dv"), (out, lse, *gradients), strict=True))
    results = stream.run(op, **inputs, **options)
    results |= stream.run(f"{op}_bwd", dout=dout, **inputs, **results, **options)
    assert results.keys() == wanted.keys()
    for name, actual in results.items():
        assert actual.dtype == (torch.float32 if name == "lse" else dtype)
        assert_near(name, actual, wanted[name].detach(), dtype)


@pytest.mark.parametrize("case", DENSE.values(), ids=DENSE)
def test_attention_and_attention_bwd(either_stream, dtype, case):
    batch, queries, keys, heads, key_heads, depth, width, masking, causal, scale = case
    inputs = {
        "q": heads_first(batch, queries, heads, depth, dtype=dtype),
        "k": heads_first(batch, keys, key_heads, depth, dtype=dtype),
        "v": torch.randn(batch, keys, key_heads, width).to(dtype),
    }
    options = {"mask": None, "causal": causal, "scale": scale}
    if masking:
        kind, shape = masking
        visible = torch.rand(shape) < 0.7
        visible[..., 2, :] = False
        additive = torch.randn(shape).masked_fill(~visible, -math.inf).to(dtype)
        options["mask"] = visible if kind == "bool" else additive
    check_both_ways(either_stream, "attention", lambda *x: attend(*x, **options), inputs, **options)


def sums(*lengths):
    return torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)


@pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
def test_attention_varlen_and_attention_varlen_bwd(either_stream, dtype, causal):
    """Among the sequences are one without queries and one without keys, and rows are left over."""
    queries, keys = [70, 0, 1, 6, 4], [70, 3, 150, 2, 0]
    spare_queries, spare_keys = 3, 2
    q = torch.randn(sum(queries) + spare_queries, 4, 32).to(dtype)
    k, v = torch.randn(sum(keys) + spare_keys, 2, 2, 32).to(dtype).unbind(1)

    def oracle(q, k, v):
        qs = q.split([*queries, spare_queries])
        ks, vs = (x[: sum(keys)].split([*keys, 0]) for x in (k, v))
        parts = [attend(*x, causal=causal) for x in zip(qs, ks, vs, strict=True)]
        return torch.cat([out for out, _ in parts]), torch.cat([lse for _, lse in parts], 1)

    options = {"cu_seqlens_q": sums(*queries), "cu_seqlens_k": sums(*keys), "causal": causal}
    check_both_ways(either_stream, "attention_varlen", oracle, {"q": q, "k": k, "v": v}, **options)


def sound_call(op):
    batch = () if "varlen" in op else (2,)
    shapes = {"q": (3, 4, 8), "k": (5, 2, 8), "v": (5, 2, 6)}
    if op.endswith("_bwd"):
        shapes |= {"dout": (3, 4, 6), "out": (3, 4, 6), "lse": (4, 3)}
    call = {name: torch.ones(*batch, *shape) for name, shape in shapes.items()}
    return call | ({} if batch else {"cu_seqlens_q": sums(1, 2), "cu_seqlens_k": sums(4, 1)})


@pytest.mark.parametrize(
    ("op", "change", "message"),
    [
        ("attention", {"q": torch.ones(3, 4, 8)}, "its rank must be 4"),
        ("attention", {"k": torch.ones(1, 5, 2, 8)}, "with the batch and head size of q"),
        ("attention", {"k": torch.ones(2, 5, 2, 8).half()}, "k has dtype f16"),
        ("attention", {"v": torch.ones(2, 4, 2, 6)}, "as k but for the last axis"),
        ("attention", {"q": torch.ones(2, 3, 3, 8)}, "3 heads, which is no multiple of k's 2"),
        ("attention", {"mask": torch.ones(2, 3, 5)}, "broadcast to [B, Hq, S, T] = [2, 4, 3, 5]"),
        ("attention", {"mask": torch.ones(5).half()}, "bool, f32 or"),
        ("attention", {"scale": math.inf}, "must be finite"),
        ("attention_bwd", {"lse": torch.ones(2, 3, 4)}, "one for each head and query"),
        ("attention_bwd", {"dout": torch.ones(2, 3, 4, 8)}, "dout has shape [2, 3, 4, 8]"),
        ("attention_varlen", {"cu_seqlens_k": sums(5)}, "cu_seqlens_k has shape [2]"),
        ("attention_varlen", {"cu_seqlens_q": sums()[:0]}, "cu_seqlens_q is empty"),
        ("attention_varlen_bwd", {"cu_seqlens_q": sums(1, 2).long()}, "has dtype i64"),
        ("attention_varlen", {"max_seqlen_k": -1}, "max_seqlen_k is -1, but must not be negative"),
    ],
)
def test_bad_calls_are_refused(library, op, change, message):
    library.infer(op, **sound_call(op))
    with pytest.raises(Error, match=re.escape(message)) as caught:
        library.infer(op, **sound_call(op) | change)
    assert caught.value.status == Status.INVALID_ARGUMENT
