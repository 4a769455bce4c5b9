"""Every operator against PyTorch in f64, on `ref` and on the device under test."""

import itertools
import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ops_support import (
    ACTIVATIONS,
    F32,
    F64,
    I32,
    I64,
    Trial,
    padded,
    stepped,
    swiglu,
    transposed,
    wide,
)

LAYOUTS = {"contiguous": torch.empty_like} | {f.__name__: f for f in (padded, transposed, stepped)}


@pytest.fixture(params=LAYOUTS.values(), ids=LAYOUTS)
def layout(request):
    return request.param


@pytest.fixture(params=[F32, torch.float16, torch.bfloat16], ids=["f32", "f16", "bf16"])
def trial(request, either_device, either_stream, layout):
    return Trial(either_stream, either_device.id == "ref:0", request.param, layout)


def test_every_operator_has_a_comparison(library):
    names = [name for name in library.operator_names() if "." not in name]
    families = "".join(path.read_text() for path in Path(__file__).parent.glob("test_ops_*.py"))
    named = set(re.findall(r"\w+", families))
    assert len(names) >= 110
    assert [name for name in names if f"test_{name}" not in globals() and name not in named] == []


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 37), (2, 1, 2, 1, 2, 1, 2, 3)], ids=str)
def test_copy(trial, shape):
    x = trial.random(*shape)
    trial.check("copy", x, x=x)


def test_copy_broadcasts(trial):
    x = trial.random(5, 1).expand(5, 9)
    trial.check("copy", x, x=x)


@pytest.mark.parametrize("dtype", [F32, torch.float16, torch.bfloat16, I32], ids=str)
def test_cast(trial, dtype):
    x = trial.random(5, 37, spread=50)
    trial.check("cast", x.to(dtype), x=x, dtype=dtype)


@pytest.mark.parametrize(
    "shapes", [((5, 37), (5, 37)), ((3, 1, 7), (4, 1)), ((), (9,)), ((2, 0), (1,))], ids=str
)
def test_add(trial, shapes):
    x, y = (trial.random(*shape) for shape in shapes)
    trial.check("add", wide(x) + wide(y), x=x, y=y)


@pytest.mark.parametrize("approximate", [None, "none", "tanh"])
def test_gelu(trial, approximate):
    x = trial.random(7, 67, spread=3)
    x[0, 0] = math.nan
    trial.check(
        "gelu", F.gelu(wide(x), approximate=approximate or "none"), x=x, approximate=approximate
    )


@pytest.mark.parametrize("with_bias", [False, True], ids=["plain", "bias"])
@pytest.mark.parametrize("with_y", [False, True], ids=["halves", "y"])
def test_swiglu(trial, with_y, with_bias):
    x = trial.random(2, 3, 70)
    y = trial.random(2, 3, 70) if with_y else None
    bias = trial.random(70) if with_bias else None
    biased = wide(x) + wide(bias) if with_bias else wide(x)
    expected = F.silu(biased) * wide(y) if with_y else swiglu(biased)
    trial.check("swiglu", expected, x=x, y=y, bias=bias)


def test_fused_swiglu_bwd(trial):
    x, dout = trial.random(2, 3, 70), trial.random(2, 3, 35)
    leaf = wide(x).requires_grad_()
    swiglu(leaf).backward(wide(dout))
    trial.check("fused_swiglu_bwd", {"dx": leaf.grad}, dout=dout, x=x)


SCALES = pytest.mark.parametrize(
    ("shape", "dtype"), list(itertools.product([(5,), (5, 1)], [None, F32])), ids=str
)


@SCALES
def test_fused_swiglu_scale(trial, shape, dtype):
    x, scale = trial.random(5, 134), trial.random(*shape, dtype=dtype)
    trial.check("fused_swiglu_scale", swiglu(wide(x)) * wide(scale).view(5, 1), x=x, scale=scale)


@SCALES
def test_fused_swiglu_scale_bwd(trial, shape, dtype):
    x, scale, dout = trial.random(5, 134), trial.random(*shape, dtype=dtype), trial.random(5, 67)
    leaves = wide(x).requires_grad_(), wide(scale).requires_grad_()
    (swiglu(leaves[0]) * leaves[1].view(5, 1)).backward(wide(dout))
    expected = {"dx": leaves[0].grad, "dscale": leaves[1].grad}
    dtypes = {"dscale": scale.dtype}
    trial.check("fused_swiglu_scale_bwd", expected, dtypes, x=x, scale=scale, dout=dout)


@pytest.mark.parametrize(
    ("parameters", "dtype", "attributes", "statistics"),
    [
        ((), None, {}, ()),
        (("weight",), None, {"eps": 0.25}, ("mean",)),
        (("bias",), F32, {"axis": 0}, ("variance",)),
        (("weight", "bias"), None, {}, ("mean", "variance")),
        (("weight", "bias"), F32, {"axis": -2, "eps": 0.0}, ("mean", "variance")),
    ],
    ids=str,
)
def test_layer_norm(trial, parameters, dtype, attributes, statistics):
    # The spread is small enough for the default eps to matter.
    x = trial.random(3, 4, 67, spread=0.02) + 0.01
    shape = x.shape[attributes.get("axis", -1) :]
    tensors = {name: trial.random(*shape, dtype=dtype) for name in parameters}
    widened = {name: wide(tensor) for name, tensor in tensors.items()}
    out = F.layer_norm(wide(x), shape, **widened, eps=attributes.get("eps", 1e-5))
    variance, mean = torch.var_mean(wide(x), list(range(-len(shape), 0)), correction=0)
    expected = {"out": out, "mean": mean, "variance": variance}
    expected = {name: expected[name] for name in ("out", *statistics)}
    trial.check(
        "layer_norm", expected, dict.fromkeys(statistics, F32), x=x, **tensors, **attributes
    )


NORMS = pytest.mark.parametrize(("with_weight", "eps"), [(False, None), (True, None), (True, 0.25)])


@NORMS
def test_rms_norm(trial, with_weight, eps):
    x, weight = trial.random(2, 3, 67, spread=0.01), trial.random(67) if with_weight else None
    expected = F.rms_norm(wide(x), [67], wide(weight), eps or 1e-6)
    trial.check("rms_norm", expected, x=x, weight=weight, eps=eps)


@NORMS
def test_add_rms_norm(trial, with_weight, eps):
    x, residual = trial.random(2, 3, 67, spread=0.01), trial.random(2, 3, 67, spread=0.01)
    weight, total = trial.random(67) if with_weight else None, wide(x) + wide(residual)
    expected = {"out": F.rms_norm(total, [67], wide(weight), eps or 1e-6), "sum": total}
    trial.check("add_rms_norm", expected, x=x, residual=residual, weight=weight, eps=eps)


@pytest.mark.parametrize("axis", [None, 0, 1, -3])
def test_softmax(trial, axis):
    x = trial.random(4, 5, 67) + 100
    x[0, 0, 0], x[1, 1], x[2, 2, 2], x[3, 3, 3] = -math.inf, -math.inf, math.nan, math.inf
    trial.check("softmax", wide(x).softmax(-1 if axis is None else axis), x=x, axis=axis)


@pytest.mark.parametrize(("index_dtype", "table_dtype"), [(I32, F32), (I64, None)], ids=str)
@pytest.mark.parametrize("style", [None, "half", "interleaved"])
def test_rope(trial, style, index_dtype, table_dtype):
    x, positions = trial.random(5, 3, 18), torch.tensor([4, 0, 10, 4, 7], dtype=index_dtype)
    angles = torch.rand(11, 9) * 2 * math.pi
    cos, sin = (table.to(table_dtype or trial.dtype) for table in (angles.cos(), angles.sin()))
    turn = torch.complex(wide(cos), wide(sin))[positions, None]
    if style == "interleaved":
        expected = torch.view_as_real(torch.view_as_complex(wide(x).view(5, 3, 9, 2)) * turn)
    else:
        turned = torch.complex(*wide(x).chunk(2, -1)) * turn
        expected = torch.cat([turned.real, turned.imag], -1)
    trial.check(
        "rope", expected.view(x.shape), x=x, positions=positions, cos=cos, sin=sin, style=style
    )


@pytest.mark.parametrize("transpose_b", [False, True], ids=["b", "bT"])
@pytest.mark.parametrize("transpose_a", [False, True], ids=["a", "aT"])
@pytest.mark.parametrize(
    "shapes",
    [((1, 67), (67, 35)), ((70, 33), (33, 19)), ((2, 1, 5, 9), (3, 9, 4)), ((3, 0), (0, 2))],
    ids=str,
)
def test_matmul(trial, shapes, transpose_a, transpose_b):
    a, b = (trial.random(*shape) for shape in shapes)
    expected = wide(a) @ wide(b)
    a, b = (x.mT.contiguous() if flag else x for x, flag in ((a, transpose_a), (b, transpose_b)))
    trial.check("matmul", expected, a=a, b=b, transpose_a=transpose_a, transpose_b=transpose_b)


def test_every_activation_has_a_comparison(library):
    assert library.operator("matmul").parameters["activation"].choices == tuple(ACTIVATIONS)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_matmul_bias_and_activation(trial, activation):
    a, b, bias = (
        trial.random(9, 16, spread=1),
        trial.random(16, 35, spread=0.5),
        trial.random(35, spread=3),
    )
    expected = ACTIVATIONS[activation](wide(a) @ wide(b) + wide(bias))
    trial.check("matmul", expected, a=a, b=b, bias=bias, activation=activation)


@pytest.mark.parametrize(("shape", "dtype"), [((), I64), ((7,), I32), ((2, 3), I64)], ids=str)
def test_embedding(trial, shape, dtype):
    x, weight = torch.randint(11, shape, dtype=dtype), trial.random(11, 37)
    trial.check("embedding", F.embedding(x, weight), x=x, weight=weight)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("with_nan", [False, True], ids=["ties", "nan"])
def test_argmax(trial, with_nan, axis, keepdims):
    x = torch.randint(-9, 0, (3, 5, 67)).to(trial.dtype)
    x[0, 0] = -math.inf
    if with_nan:
        x[1:, 2:, 40::9] = math.nan
    expected = torch.tensor(np.argmax(wide(x).numpy(), axis, keepdims=keepdims))
    trial.check("argmax", expected, x=x, axis=axis, keepdims=keepdims)


@pytest.mark.parametrize("dtype", [I32, I64], ids=str)
def test_kv_cache_write(trial, dtype):
    slots = torch.tensor([19, -1, 0, 5, 6], dtype=dtype)
    tokens = {name: trial.random(5, 2, 9) for name in ("k", "v")}
    caches = {f"{name}_cache": trial.random(4, 2, 5, 9) for name in tokens}
    expected = {name: cache.clone() for name, cache in caches.items()}
    used = slots >= 0
    for name, values in tokens.items():
        expected[f"{name}_cache"][slots[used] // 5, :, slots[used] % 5] = values[used]
    trial.check("kv_cache_write", expected, slots=slots, **tokens, **caches)


def attend(q, k, v, scale):
    """Of [tokens, heads, D]. The last query is aligned with the last key."""
    mask = torch.ones(len(q), len(k), dtype=torch.bool).tril(len(k) - len(q))
    q, k, v = (wide(x).transpose(0, 1) for x in (q, k, v))
    out = F.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)
    return out.transpose(0, 1)


@pytest.mark.parametrize(
    ("heads", "width", "page", "scale"), [(2, 64, 16, None), (6, 10, 5, 0.4)], ids=str
)
def test_paged_attention(trial, heads, width, page, scale):
    """A prefill, a decode, an idle row, drafts and a row of padding. Unused places hold NaN."""
    fresh, lengths = [7, 1, 0, 3], [7, 37, 4, 20]
    starts = [0, *itertools.accumulate(fresh)]
    q = trial.random(starts[-1] + 1, heads, width, spread=1)
    caches = torch.full((2, 32, 2, page, width), math.nan, dtype=trial.dtype)
    tables = torch.randperm(32, dtype=I32).view(4, 8)
    expected, magnitudes = torch.zeros(2, *q.shape, dtype=F64)
    for row, length in enumerate(lengths):
        k, v = trial.random(2, length, 2, width, spread=1)
        keys, new = torch.arange(length), slice(starts[row], starts[row + 1])
        for cache, values in zip(caches, (k, v), strict=True):
            cache[tables[row, keys // page], :, keys % page] = values
        tables[row, math.ceil(length / page) :] = -7
        if fresh[row]:
            expected[new], magnitudes[new] = (attend(q[new], k, x, scale) for x in (v, v.abs()))
    trial.check(
        "paged_attention",
        expected,
        # A kernel may round its probabilities to the dtype.
        slack=magnitudes * torch.finfo(trial.dtype).eps / 2,
        q=q,
        k_cache=caches[0],
        v_cache=caches[1],
        block_tables=tables,
        cu_seqlens_q=torch.tensor(starts, dtype=I32),
        kv_lens=torch.tensor(lengths, dtype=I32),
        scale=scale,
    )


@pytest.mark.parametrize(
    ("lengths", "encoder", "draft_width"),
    [
        ([3, 2], [0, 5], 4),
        ([0, 1, 5, 4, 1, 8], [0, 0, 3, 0, 2, 0], 8),
        ([0, 0, 0], [0, 1, 0], 8),
        ([4, 16, 2], [0, 0, 3], 0),
        ([3, 2], [-1, 0], 3),
    ],
    ids=str,
)
def test_speculate_pre_process(either_stream, layout, lengths, encoder, draft_width):
    lengths, encoder = torch.tensor(lengths, dtype=I32), torch.tensor(encoder, dtype=I32)
    inputs, drafts = (torch.randint(1 << 40, (len(lengths), n)) for n in (16, draft_width))
    drafted = (encoder <= 0) & (draft_width > 0)
    sources = torch.where(drafted[:, None], F.pad(drafts, (0, 16 - draft_width)), inputs)
    output_lengths = torch.where(encoder != 0, lengths.clamp_max(1), lengths)
    total, output_total = int(lengths.sum()), int(output_lengths.sum())
    rows = torch.arange(len(lengths), dtype=I32)
    expected = {
        "ids_remove_padding": sources[torch.arange(16) < lengths[:, None]],
        "batch_id_per_token": rows.repeat_interleave(lengths),
        "cu_seqlens_q": F.pad(lengths.cumsum(0, dtype=I32), (1, 0)),
        "cu_seqlens_k": F.pad(lengths.cumsum(0, dtype=I32), (1, 0)),
        "cu_seq_lens_q_output": F.pad(output_lengths.cumsum(0, dtype=I32), (1, 0)),
        "batch_id_per_token_output": F.pad(
            rows.repeat_interleave(output_lengths), (0, total - output_total), value=-1
        ),
        "real_output_token_num": torch.tensor([output_total], dtype=I32),
    }
    Trial(either_stream, True, I64, layout).check(
        "speculate_pre_process",
        expected,
        input_ids=inputs,
        seq_lens=lengths,
        draft_tokens=drafts,
        seq_lens_encoder=encoder,
        token_num=total,
    )
