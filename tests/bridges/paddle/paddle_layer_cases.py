"""Products, attention and norms."""

from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from paddle_cases import add, each
from paddle_compare import floats, integers, normal


# Products
def plain_matmul(x, y, flips):
    """The gradient on Paddle's CPU fails on some transposed vectors and broadcast batches."""
    x, y = (z.mT if flip and z.ndim > 1 else z for z, flip in zip((x, y), flips, strict=True))
    if x.ndim == 4:
        return (x.unsqueeze(-1) * y.unsqueeze(-3)).sum(-2)
    return x @ y


SHAPES = [
    ((4,), (4,)),
    ((3, 4), (4,)),
    ((4,), (2, 4, 3)),
    ((2, 3, 4), (4, 5)),
    ((3, 4), (2, 4, 5)),
    ((2, 1, 3, 4), (3, 4, 2)),
    ((0, 4), (4, 2)),
]
for a, b in SHAPES:
    for ta in (False, True):
        for tb in (False, True):
            x, y = normal(*a), normal(*b)
            x, y = (
                z.swapaxes(-1, -2).copy() if t and z.ndim > 1 else z for z, t in [(x, ta), (y, tb)]
            )
            plain = partial(plain_matmul, flips=(ta, tb))
            add(
                f"matmul-{a}-{b}-{ta:d}{tb:d}".replace(" ", ""),
                partial(paddle.matmul, transpose_x=ta, transpose_y=tb),
                x,
                y,
                reference=plain,
            )
add("bmm", paddle.bmm, normal(2, 3, 4), normal(2, 4, 2))
add("linear", F.linear, normal(2, 3, 4), normal(4, 5), normal(5))
add(
    "linear_v2",
    lambda x, w, b: (_C_ops.linear_v2(x, w, b, False), _C_ops.linear_v2(x, w, b, True)),
    normal(2, 3, 4),
    normal(4, 4),
    normal(4),
    reference=lambda x, w, b: (x @ w + b, x @ w.T + b),
)
add("addmm", partial(paddle.addmm, beta=0.5, alpha=2), normal(1, 5), normal(3, 4), normal(4, 5))
add(
    "baddbmm",
    partial(paddle.baddbmm, beta=0.5, alpha=2),
    normal(2, 3, 5),
    normal(2, 3, 4),
    normal(2, 4, 5),
)
add("mv", paddle.mv, normal(3, 4), normal(4))
LENGTHS = {"b": 2, "h": 3, "i": 4, "j": 5, "k": 2}
for equation in [
    "bihk,bjhk->bhij",
    "ij,jk->ki",
    "i,j->ij",
    "ij,ij->",
    "bij,k->bk",
    "ij->ji",
    "bij->i",
    "ii->i",
    "ii,ij->j",
]:
    shapes = [[LENGTHS[label] for label in term] for term in equation.split("->")[0].split(",")]
    add(f"einsum-{equation}", partial(paddle.einsum, equation), *(normal(*s) for s in shapes))
add(
    "einsum-broadcast",
    partial(paddle.einsum, "...ij,...jk"),
    normal(2, 1, 3, 4),
    normal(3, 4, 2),
    reference=partial(plain_matmul, flips=(False, False)),
)
add("einsum-three", partial(paddle.einsum, "ij,jk,kl"), normal(2, 3), normal(3, 4), normal(4, 2))
add("dot", lambda x, y: (x.dot(y), x[0].dot(y[0])), normal(2, 4), normal(2, 4))


def plain_attention(q, k, v, mask=None, causal=False):
    k, v = (x.repeat_interleave(q.shape[2] // k.shape[2], 2) for x in (k, v))
    q, k, v = (x.transpose([0, 2, 1, 3]) for x in (q, k, v))
    logits = q.matmul(k, transpose_y=True) * q.shape[-1] ** -0.5
    if mask is not None:
        logits = logits + mask.detach()
    if causal:
        logits = logits + paddle.full(logits.shape[-2:], -np.inf).triu(1 + k.shape[2] - q.shape[2])
    return (F.softmax(logits) @ v).transpose([0, 2, 1, 3])


def flash_attention(q, k, v, mask=None, causal=False, dropout=0.0, weights=False):
    mask = None if mask is None else mask.detach()
    return _C_ops.flash_attn(q, k, v, None, mask, dropout, causal, weights, False, "")[0]


QKV = normal(2, 3, 4, 8), normal(2, 5, 2, 8), normal(2, 5, 2, 8)
for causal in [False, True]:
    plain = partial(plain_attention, causal=causal)
    add(f"flash_attn-{causal}", partial(flash_attention, causal=causal), *QKV, reference=plain)
    # Too rare to drop anything, but it takes the way of those that do.
    add(
        f"flash_attn-dropout-{causal}",
        partial(flash_attention, causal=causal, dropout=1e-12),
        *QKV,
        normal(2, 1, 3, 5),
        reference=plain,
    )
add("flash_attn-mask", flash_attention, *QKV, normal(2, 1, 3, 5), reference=plain_attention)
add("flash_attn-weights", partial(flash_attention, weights=True), *QKV, reference=plain_attention)
add(
    "attention",
    partial(F.scaled_dot_product_attention, is_causal=True),
    *(normal(1, 32, 2, 8) for _ in "qkv"),
)


def plain_rotary(x, sin, cos, adjacent):
    """As Paddle's documentation defines it; its CPU has no such kernel."""
    if adjacent:
        turned = paddle.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    else:
        turned = paddle.concat([-x[..., 4:], x[..., :4]], -1)
    return x * cos.detach().unsqueeze(-2) + turned * sin.detach().unsqueeze(-2)


rotary = paddle.incubate.nn.functional.fused_rotary_position_embedding
ANGLES = floats(np.arange(5)[:, None] / 100 ** (np.arange(8) // 2 / 4))
for adjacent in [False, True]:
    add(
        f"rotary-{adjacent}",
        lambda k, v, s, c, a=adjacent: rotary(k, v, None, s.detach(), c.detach(), None, a)[:2],
        *QKV[1:],
        normal(5, 8),
        normal(5, 8),
        reference=lambda k, v, s, c, a=adjacent: [plain_rotary(x, s, c, a) for x in (k, v)],
    )
add(
    "rotary-positions",
    lambda q, s, c, i: rotary(q, None, None, s.detach(), c.detach(), i, time_major=True)[0],
    QKV[0],
    normal(5, 8),
    normal(5, 8),
    integers(0, 5, 3, 2),
    reference=lambda q, s, c, i: plain_rotary(q, s[i.T], c[i.T], True),
)
add(
    "rotary-own-angles",
    lambda x: rotary(x, x * 2, x * 3, rotary_emb_base=100.0),
    QKV[1],
    reference=lambda x: [
        plain_rotary(x * n, *(paddle.to_tensor(f(ANGLES)) for f in (np.sin, np.cos)), True)
        for n in (1, 2, 3)
    ],
)


# Norms
def batch_norm(x, weight, bias, **options):
    mean, variance = (paddle.to_tensor(floats(v)) for v in ([0.5, 0, -1], [1, 2, 0.5]))
    out = F.batch_norm(
        x,
        mean,
        variance,
        weight.astype("float32"),
        bias.astype("float32"),
        momentum=0.75,
        **options,
    )
    return out, mean.astype(x.dtype), variance.astype(x.dtype)


def plain_rms_norm(x, weight=1.0):
    return x * (x.square().mean([-2, -1], keepdim=True) + 1e-3).rsqrt() * weight


add(
    "layer_norm",
    lambda x, w, b: F.layer_norm(x, [3, 4], w, b, 1e-3),
    normal(2, 3, 4) / 16,
    normal(12),
    normal(12),
)
add(
    "layer_norm-bare",
    lambda x, b: (F.layer_norm(x, 4), F.layer_norm(x, 4, b), F.layer_norm(x, 4, None, b)),
    normal(2, 3, 4),
    normal(4),
)
for training in [False, True]:
    for form, shape in [
        ("NCHW", (2, 3, 4, 2)),
        ("NHWC", (2, 4, 2, 3)),
        ("NC", (5, 3)),
        ("NLC", (2, 4, 3)),
    ]:
        add(
            f"batch_norm-{training}-{form}",
            partial(batch_norm, training=training, data_format=form),
            normal(*shape),
            normal(3),
            normal(3),
        )
for form in ["NCHW", "NHWC"]:
    add(
        f"group_norm-{form}",
        lambda x, w, b, form=form: F.group_norm(x, 2, 0.1, w, b, form),
        normal(2, 4, 3, 4),
        normal(4),
        normal(4),
    )
# Without a weight, the gradient on Paddle's CPU is wrong.
add(
    "group_norm-bare",
    lambda x: F.group_norm(x, 2),
    normal(2, 4, 3),
    reference=lambda x: F.layer_norm(x.reshape([2, 2, 6]), 6).reshape(x.shape),
)
add(
    "rms_norm",
    lambda x, w: F.rms_norm(x, [3, 4], w, 1e-3)[0],
    normal(2, 3, 4) / 16,
    normal(3, 4),
    reference=plain_rms_norm,
)
add(
    "rms_norm-bare",
    lambda x: F.rms_norm(x, [3, 4], None, 1e-3)[0],
    normal(2, 3, 4),
    reference=plain_rms_norm,
)
add(
    "fused_rms_norm_ext",
    lambda x, w: paddle.incubate.nn.functional.fused_rms_norm_ext(x, w, 1e-3)[0],
    normal(3, 1, 4),
    normal(4),
    reference=plain_rms_norm,
)
add(
    "instance_norm",
    lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
    normal(2, 3, 4, 2),
    normal(3),
    normal(3),
)
for name, f in each(F, "softmax log_softmax"):
    add(name, lambda x, y, f=f: (f(x), f(x, 0), f(y)), normal(3, 4), normal())
add(
    "softmax-causal",
    paddle.incubate.softmax_mask_fuse_upper_triangle,
    normal(1, 2, 4, 4),
    reference=lambda x: F.softmax(x + paddle.full([4, 4], -np.inf).triu(1)),
)
add("swiglu", lambda x, y: (F.swiglu(x), F.swiglu(x, y)), normal(2, 3, 4), normal(2, 3, 4))
for mode in ["upscale_in_train", "downscale_in_infer"]:
    add(
        f"dropout-{mode}",
        lambda x, mode=mode: (
            F.dropout(x, 0.25, training=False, mode=mode),
            F.dropout(x, 1.0, mode=mode),
        ),
        normal(3, 3),
    )
