"""Elementwise functions, factories, casts and reductions."""

from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from paddle_cases import EDGES, KINKS, add, each, exact, filled
from paddle_compare import distinct, flags, floats, fraction, integers, normal, positive

# Elementwise
for name, f in each(
    paddle, "abs sign floor ceil trunc round exp expm1 sin cos atan tanh erf square sinh cosh"
):
    add(name, f, normal(3, 5))
    add(f"{name}-scalar-empty", lambda x, y, f=f: (f(x), f(y)), normal(), normal(0, 3))
    exact(f"{name}-edges", f, EDGES)
for name, f in each(paddle, "sqrt rsqrt reciprocal log log1p log2 log10"):
    add(name, f, positive(3, 5))
for name, f in each(paddle, "tan asin acos"):
    add(name, f, fraction(3, 5))
for name, f in each(paddle, "isnan isinf isfinite"):
    add(name, f, EDGES)
for name, f in each(paddle, "abs sign square exp log"):
    exact(f"{name}-integers", f, integers(-4, 9, 7, dtype="int32"))
for name, f in each(
    F,
    "relu sigmoid silu swish gelu relu6 hardtanh leaky_relu hardsigmoid hardswish elu softplus "
    "log_sigmoid mish",
):
    add(name, f, normal(4, 5))
    add(f"{name}-kinks", f, KINKS, narrow=False)
add("gelu-tanh", partial(F.gelu, approximate=True), normal(9))
add("elu-negative", partial(F.elu, alpha=-0.5), normal(9))
add("softplus-beta", partial(F.softplus, beta=2, threshold=1.01), normal(9))
add("round-decimals", lambda x: (x.round(1), (x * 100).round(-1)), normal(9), narrow=False)
add("pow", lambda x: (x**2, x**0.5, x**-1.5, x**0), positive(7))
exact("pow-integers", lambda x: x**3, integers(-5, 5, 7))
add(
    "float64",
    lambda x: (x.sin() * x / 3).exp().sum(0),
    normal(3, 4).astype("float64"),
    narrow=False,
)

for name, f in each(paddle, "add subtract multiply divide remainder pow maximum minimum"):
    add(f"{name}-broadcast", f, positive(2, 1, 5), positive(3, 1))
    add(f"{name}-scalar", f, positive(), positive(4))
    add(f"{name}-same", lambda x, f=f: f(x, x + 1), positive(4))
for name, f in each(paddle, "add subtract multiply"):
    add(f"{name}-empty", f, normal(0, 3), normal(1, 3))
for name, f in each(paddle, "maximum minimum"):
    add(f"{name}-ties", f, floats([1, 2, 3]), floats([1, 3, 2]))
for name, f in each(paddle, "add subtract multiply floor_divide remainder maximum minimum divide"):
    exact(f"{name}-integers", f, integers(-99, 99, 3, 4), np.array([7, -7, 3, -1]))
add("pow-zeros", paddle.pow, floats([0, 0, 2]), floats([0, 2, 0]))
add("floor_divide", paddle.floor_divide, normal(9), positive(9), gradients=False)
exact("arithmetic-bools", lambda x, y: (x + y, x * y), flags(9), flags(9))
exact("promotion", lambda x, y: (x + y, x * 2.5, x / 2), integers(0, 9, 4), normal())
for name, f in each(paddle, "equal not_equal less_than less_equal greater_than greater_equal"):
    add(name, f, EDGES[:, None], EDGES)
    exact(f"{name}-integers", f, integers(0, 3, 9), integers(0, 3, 9))
for name, f in each(paddle, "logical_and logical_or logical_xor"):
    exact(name, lambda x, y, z, f=f: (f(x, y), f(z, z.flip(0))), flags(3, 4), flags(4), EDGES)
for name, f in each(paddle, "bitwise_and bitwise_or bitwise_xor"):
    exact(name, f, integers(-99, 99, 3, 4, dtype="int8"), integers(-99, 99, 4, dtype="int8"))
exact(
    "not",
    lambda *xs: [~x for x in xs] + [xs[0].logical_not()],
    flags(5),
    integers(0, 255, 5, dtype="uint8"),
    integers(-9, 9, 5),
)
exact("equal_all", lambda x: (x.equal_all(x), x.equal_all(x + 1), x.equal_all(x[1:])), normal(4))
exact(
    "isclose",
    lambda x, y: (x.isclose(y, 0.6, 0.1), x.isclose(y, equal_nan=True)),
    EDGES[:, None].repeat(7, 1),
    np.delete(EDGES, [6, 7])[None].repeat(9, 0),
)
# Paddle's CPU finds every number close to infinity.
add(
    "isclose-infinities",
    paddle.isclose,
    floats([np.inf, np.inf, 1]),
    floats([np.inf, -np.inf, np.inf]),
    reference=paddle.equal,
)
exact("allclose", lambda x: (x.allclose(x + 1e-3), x.allclose(x + 1e-3, atol=0.1)), normal(4))
add("where", paddle.where, flags(3, 4), normal(3, 4), normal(4))
add("masked_fill", lambda x, mask: x.masked_fill(mask, -2.0), normal(3, 4), flags(4))
add("masked_fill-tensor", paddle.masked_fill, normal(3, 4), flags(3, 4), normal(), reference=filled)
add("scale", lambda x: (x * 3, x + 1, 2 - x, paddle.scale(x, 2, 3, False)), normal(5))
exact("scale-integers", lambda x: (x * 3, 2 - x, paddle.increment(x.sum(), 2)), integers(0, 9, 5))
add("clip", lambda x: (x.clip(-1, 1), x.clip(min=0.5), x.clip(max=0.5)), KINKS)
exact("clip-integers", lambda x: (x.clip(-1, 1), x.clip(min=0)), integers(-4, 4, 9))
add(
    "lerp",
    lambda x, y, w: (x.lerp(y, 0.25), x.lerp(y, w.detach())),
    normal(3, 4),
    normal(4),
    normal(3, 1),
)
add(
    "prelu",
    lambda x, a, b: (F.prelu(x, a), F.prelu(x, a, "NHWC"), F.prelu(x, b)),
    normal(2, 3, 2, 3),
    normal(3),
    normal(1),
)
add(
    "prelu-elements",
    lambda x, a: _C_ops.prelu(x, a, "NCHW", "element"),
    normal(2, 3, 2),
    normal(1, 3, 2),
)
add("add_n", lambda *xs: paddle.add_n(list(xs)), normal(5), normal(5), normal(5))


def in_place(x, y):
    z = x * 1
    z.add_(y).multiply_(y).scale_(2.0, 1.0).clip_(-9, 9)
    return z.tanh_()


def in_place_on_views(x):
    x.T.add_(x * 1)
    x[1:].subtract_(x[:-1] * 1)
    x[:, ::2].fill_(7)
    x[0].zero_()
    return x


def dtype_in_place(x, y):
    return x.clone().cast_("int32"), x.clone().equal_(y), x.clone().logical_and_(y)


add("in-place", in_place, fraction(3, 4) / 4, fraction(4), narrow=False)
add("in-place-views", in_place_on_views, normal(4, 4), gradients=False)
exact("in-place-dtype", dtype_in_place, floats([0, 1.5, 2]), floats([1, 1.5, 0]))
add("fill_", lambda x: (x * 1).fill_(3) + x, normal(4))

# Making and casting
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64"]
DTYPES += ["float16", "bfloat16", "float32", "float64"]
for dtype in DTYPES:
    exact(
        f"cast-to-{dtype}",
        lambda *xs, t=dtype: [x.astype(t) for x in xs],
        np.array([0, 1, -1, 127, -128, 200, -300, 2048]),
        floats([0, 0.5, -1.5, 100.5, -100]),
        flags(4),
        np.array([0, 200], "uint8"),
    )
    exact(
        f"full-{dtype}",
        lambda x, t=dtype: (
            paddle.full([2, 3], 3, t),
            paddle.ones_like(x, t),
            paddle.zeros([], t),
            paddle.ones([0], t),
        ),
        normal(2),
    )
exact(
    "cast-wraps", lambda x: (x.astype("int32"), x.astype("int16")), np.array([2**31, -(2**40) - 5])
)
add("cast", lambda x: x.astype("float64"), normal(5))
exact("full-large", lambda: paddle.full([2], 2**53 + 1, "int64"))
exact("full-tensor", lambda x: _C_ops.full_with_tensor(x, [2, 3], paddle.float32), normal(1))
exact(
    "assign",
    lambda x: (paddle.assign(x), paddle.assign(np.arange(6).reshape(2, 3)), paddle.assign(EDGES)),
    normal(3),
)
exact(
    "arange",
    lambda: (
        paddle.arange(5),
        paddle.arange(9, -3, -2, "int32"),
        paddle.arange(0, 1, 0.3, "float32"),
        paddle.arange(0, 0.3, 0.1),
        paddle.arange(1.0, 1.0),
        paddle.arange(0),
    ),
)
exact("arange-tensors", lambda a, b: paddle.arange(a, b, a), np.array(2), np.array(9))
exact("linspace", lambda: (paddle.linspace(-1, 2, 7), paddle.linspace(3, 4, 1)))
exact("eye", lambda: (paddle.eye(3), paddle.eye(2, 4, "int64")))
exact("one_hot", partial(F.one_hot, num_classes=5), integers(0, 5, 2, 3))

# Reductions
for name, f in each(paddle, "sum mean max min amax amin prod logsumexp var std"):
    add(
        name,
        lambda x, f=f: (f(x), f(x, 1), f(x, [0, -1], keepdim=True)),
        distinct(2, 3, 2) + 1 / 32 + (name == "prod"),
    )
for name, f in each(paddle, "sum mean max prod logsumexp cumsum argmax"):
    add(f"{name}-scalar", f, normal())
for name, f in each(paddle, "max min amax amin"):
    add(f"{name}-ties", partial(f, axis=1), floats([[1, 1, 3, 3], [2, 2, 2, 2]]))
add("sum-empty", lambda x: (x.sum(0), x.sum(1), x.sum()), normal(0, 3))
add("sum-dtype", lambda x: x.sum(0, "float64"), normal(3, 2))
exact(
    "sum-integers",
    lambda x, y: (x.sum(), y.sum(0), x.prod(0), x.max(1), x.cumsum(0)),
    integers(-9, 9, 3, 2, dtype="int32"),
    flags(3, 2),
)
add("var-biased", lambda x: (x.var(0, unbiased=False), x.std(1, unbiased=False)), normal(3, 4))
add("mean_all", _C_ops.mean_all, normal(3, 4))
exact("any-all", lambda x: (x.any(), x.all(), x.any(0), x.all([1], True)), flags(3, 2))
for p in [1, 2, 3, 0, np.inf, -np.inf]:
    add(
        f"norm-{p}",
        lambda x, p=p: (paddle.linalg.vector_norm(x, p, 1), paddle.linalg.vector_norm(x, p)),
        distinct(3, 4) + 1 / 64,
    )
exact("norm-empty", lambda x: paddle.linalg.vector_norm(x, np.inf, 0), normal(0, 2))
add("squared_l2_norm", _C_ops.squared_l2_norm, normal(3, 4))
add("normalize", F.normalize, normal(3, 4))
for name, f in each(paddle, "argmax argmin"):
    add(
        name,
        lambda x, f=f: (f(x), f(x, 0, True), f(x, -1, dtype="int32"), f(x * 0, 1)),
        distinct(3, 5),
    )
add("cumsum", lambda x: (x.cumsum(), x.cumsum(0), x.cumsum(-1)), normal(3, 4))
add(
    "cumsum-exclusive",
    lambda x: [_C_ops.cumsum(x, 1, False, e, r) for e in (False, True) for r in (False, True)],
    normal(3, 4),
)
add("sort", lambda x: (x.sort(0), x.sort(-1, True), x.argsort(1)), distinct(3, 5))
exact(
    "sort-stable",
    lambda x: (x.argsort(stable=True), x.argsort(descending=True, stable=True)),
    integers(0, 3, 20),
)
add("topk", lambda x: (*x.topk(2), *x.topk(1, 0, largest=False)), distinct(3, 5))
