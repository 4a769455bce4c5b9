"""ONNX's operators in terms of ours.

An adapter takes `run`, the node's inputs and its attributes, and gives its outputs, with None for
one that we do not compute. It may rearrange tensors, but all arithmetic is the operator's.
"""

import functools

import numpy as np
import onnx
import torch

ADAPTERS = {}


class NoCounterpart(Exception):
    """The case uses a dtype or an option that our operator does not have."""


def require(condition, feature):
    if not condition:
        raise NoCounterpart(feature)


def torch_dtype(numpy_dtype):
    name = np.dtype(numpy_dtype).name
    ours = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
    require(name in [*ours.split(), "float8_e4m3fn", "float8_e5m2"], f"the dtype {name}")
    return getattr(torch, name)


def to_torch(value):
    require(not isinstance(value, list) and value is not None, "sequences and optionals")
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    array = np.asarray(value)
    tensor = torch.empty(array.shape, dtype=torch_dtype(array.dtype))
    tensor.view(-1).view(torch.uint8).numpy()[:] = np.frombuffer(array.tobytes(), np.uint8)
    return tensor


def named_dtype(number):
    return torch_dtype(onnx.helper.tensor_dtype_to_np_dtype(number))


def adapter(*names):
    def register(function):
        ADAPTERS.update(dict.fromkeys(names, function))
        return function

    return register


def unary(op, run, x):
    return run(op, x=x)


def folded(op, run, *operands):
    require(len({operand.dtype for operand in operands}) == 1, "operands of several dtypes")
    require(len(operands) > 1, "a single operand")
    return functools.reduce(lambda x, y: run(op, x=x, y=y), operands)


def reduction(op, run, x, axes=None, keepdims=1, noop_with_empty_axes=0):
    axes = [] if axes is None else axes.tolist()
    return run(op, x=x, axes=axes if axes or noop_with_empty_axes else None, keepdims=keepdims)


def search(op, run, x, axis=0, keepdims=1, select_last_index=0):
    require(not select_last_index, "the last of equal values")
    return run(op, x=x, axis=axis, keepdims=keepdims)


def along_axis(op, run, x, axis=-1):
    return run(op, x=x, axis=axis)


def alike(function, names, **renamed):
    for theirs, ours in ({name: name.lower() for name in names.split()} | renamed).items():
        ADAPTERS[theirs] = functools.partial(function, ours)


alike(
    unary,
    "Abs Acos Asin Atan Ceil Cos Erf Exp Expm1 Floor IsNaN Log Log1p Neg Reciprocal Relu Round "
    "Sigmoid Sign Sin Sqrt Tan Tanh",
    Not="logical_not",
    Identity="copy",
)
alike(folded, "Add Equal Greater Less Pow", Sub="subtract", Mul="multiply", Sum="add")
alike(folded, "", Max="maximum", Min="minimum")
alike(folded, "", GreaterOrEqual="greater_equal", LessOrEqual="less_equal")
alike(folded, "", And="logical_and", Or="logical_or", Xor="logical_xor")
alike(folded, "", BitwiseAnd="bitwise_and", BitwiseOr="bitwise_or", BitwiseXor="bitwise_xor")
alike(reduction, "", ReduceSum="sum", ReduceMean="mean", ReduceProd="prod")
alike(reduction, "", ReduceMax="max", ReduceMin="min", ReduceLogSumExp="logsumexp")
alike(search, "ArgMax ArgMin")
alike(along_axis, "Softmax", LogSoftmax="log_softmax")


@adapter("Div")
def divide(run, x, y):
    return folded("divide" if x.is_floating_point() else "floor_divide", run, x, y)


@adapter("Mod")
def remainder(run, x, y, fmod=0):
    require(not fmod, "C's fmod")
    return run("remainder", x=x, y=y)


@adapter("IsInf")
def isinf(run, x, detect_negative=1, detect_positive=1):
    require(detect_negative and detect_positive, "infinities of one sign")
    return run("isinf", x=x)


@adapter("Gelu")
def gelu(run, x, approximate="none"):
    return run("gelu", x=x, approximate=approximate)


@adapter("Swish", "SwiGLU")
def swish(run, x, y=None, alpha=1.0):
    require(alpha == 1, "a scaled sigmoid")
    return run("silu", x=x) if y is None else run("swiglu", x=x, y=y)


@adapter("Where")
def where(run, condition, x, y):
    return run("where", condition=condition, x=x, y=y)


@adapter("Clip")
def clip(run, x, low=None, high=None):
    return run("clip", x=x, min=low, max=high)


@adapter("Cast", "CastLike")
def cast(run, x, like=None, to=None, saturate=1, round_mode=None):
    dtype = named_dtype(to) if like is None else like.dtype
    return run("cast", x=x, dtype=dtype)


@adapter("Transpose")
def transpose(run, x, perm=None):
    return run("copy", x=x.permute(perm or list(reversed(range(x.dim())))))


@adapter("Expand")
def expand(run, x, shape):
    return run("copy", x=x.expand(torch.broadcast_shapes(x.shape, shape.tolist())))


@adapter("Concat")
def concat(run, x, y, axis):
    return run("concat", x=x, y=y, axis=axis)


@adapter("ConstantOfShape")
def full(run, shape, value):
    value = to_torch(value)
    return run("full", value=value.item(), shape=shape.tolist(), dtype=value.dtype)


@adapter("Range")
def arange(run, start, stop, step):
    return run("arange", start=start.item(), stop=stop.item(), step=step.item(), dtype=start.dtype)


@adapter("EyeLike")
def eye(run, x, k=0, dtype=None):
    dtype = named_dtype(dtype) if dtype else x.dtype
    return run("eye", n_rows=x.shape[0], n_cols=x.shape[1], k=k, dtype=dtype)


@adapter("Trilu")
def triangle(run, x, k=None, upper=1):
    return run("triu" if upper else "tril", x=x, k=0 if k is None else k.item())


@adapter("Dropout")
def dropout(run, x, p=None, training=None, seed=0, ratio=None):
    require(not training or p == 0, "NumPy's random bits")
    return run("dropout", x=x, p=0.0, seed=seed)


@adapter("CumSum")
def cumsum(run, x, axis, exclusive=0, reverse=0):
    require(not exclusive, "exclusive sums")
    turned = [axis.item()] * reverse
    return run("cumsum", x=x.flip(turned), axis=axis.item()).flip(turned).to(x.dtype)


@adapter("TopK")
def topk(run, x, k, axis=-1, largest=1, sorted=1):
    return run("topk", x=x, k=k.item(), axis=axis, largest=largest)


@adapter("Gather")
def gather(run, x, indices, axis=0):
    return run("index_select", x=x, indices=indices, axis=axis)


@adapter("GatherElements")
def gather_elements(run, x, indices, axis=0):
    return run("take_along_axis", x=x, indices=indices, axis=axis)


def accumulates(reduction):
    require(reduction in ("none", "add"), f"scattering by {reduction}")
    return reduction == "add"


@adapter("Scatter", "ScatterElements")
def scatter_elements(run, x, indices, values, axis=0, reduction="none"):
    adds = accumulates(reduction)
    return run("put_along_axis", x=x, indices=indices, values=values, axis=axis, accumulate=adds)


@adapter("ScatterND")
def scatter(run, x, indices, values, reduction="none"):
    return run("index_put", x=x, indices=indices, values=values, accumulate=accumulates(reduction))


@adapter("NonZero")
def nonzero(run, x):
    indices, count = run("nonzero", x=x)
    return indices[:count].T


@adapter("Compress")
def compress(run, x, condition, axis=None):
    x, axis = (x.flatten(), 0) if axis is None else (x, axis)
    x = x.movedim(axis, 0)[: len(condition)]
    chosen, count = run("masked_select", x=x, mask=condition.view(-1, *[1] * (x.dim() - 1)))
    return chosen[:count].view(-1, *x.shape[1:]).movedim(0, axis)


def linear_quantisation(op, run, x, scale, zero_point=None, output_dtype=0, **options):
    dtype = named_dtype(output_dtype) if output_dtype else None
    return run(op, x=x, scale=scale, zero_point=zero_point, dtype=dtype, **options)


alike(linear_quantisation, "", QuantizeLinear="quantize_linear")
alike(linear_quantisation, "", DequantizeLinear="dequantize_linear")


@adapter("MatMul")
def matmul(run, a, b):
    out = run("matmul", a=torch.atleast_2d(a), b=b if b.dim() > 1 else b[:, None])
    return (
        out.squeeze([-2] * (a.dim() == 1) + [-1] * (b.dim() == 1))
        if 1 in (a.dim(), b.dim())
        else out
    )


@adapter("Gemm")
def gemm(run, a, b, c=None, alpha=1.0, beta=1.0, transA=0, transB=0):
    if a.dim() == 1:
        return gemm(run, a[None], b, c, alpha, beta, transB=transB)[0]
    arguments = {"a": a, "b": b, "transpose_a": transA, "transpose_b": transB}
    if c is not None and alpha == beta == 1 and c.shape[-2:-1] in ((), (1,)):
        return run("matmul", **arguments, bias=c.flatten().expand(b.shape[1 - transB]))
    out = run("multiply", x=run("matmul", **arguments), y=alpha)
    return out if c is None else run("add", x=out, y=run("multiply", x=c, y=beta))


@adapter("LayerNormalization")
def layer_norm(run, x, weight, bias, axis=-1, epsilon=1e-5):
    out, mean, variance = run("layer_norm", x=x, weight=weight, bias=bias, axis=axis, eps=epsilon)
    kept = mean.shape + (1,) * (x.dim() - mean.dim())
    return out, mean.view(kept), run("rsqrt", x=run("add", x=variance, y=epsilon)).view(kept)


@adapter("RMSNormalization")
def rms_norm(run, x, weight, axis=-1, epsilon=1e-5):
    return run("rms_norm", x=x.flatten(axis), weight=weight.flatten(), eps=epsilon).view(x.shape)


@adapter("RotaryEmbedding")
def rope(run, x, cos, sin, positions=None, interleaved=0, num_heads=0, rotary_embedding_dim=None):
    out = x.clone()
    heads = out.unflatten(2, (num_heads, -1)) if x.dim() == 3 else out.transpose(1, 2)
    turned = heads[..., :rotary_embedding_dim]
    if positions is None:
        cos, sin = cos.flatten(0, 1), sin.flatten(0, 1)
        positions = torch.arange(len(cos))
    pairs = turned.shape[-1] // 2
    tables = {"cos": cos[:, :pairs], "sin": sin[:, :pairs], "positions": positions.flatten()}
    turned[:] = run("rope", x=turned.flatten(0, 1), **tables, style=interleaved).view(turned.shape)
    return out


@adapter("SoftmaxCrossEntropyLoss")
def cross_entropy(run, x, target, weight=None, reduction="mean", ignore_index=-100):
    rows = {"x": x.movedim(1, -1).flatten(0, -2), "target": target.flatten(), "weight": weight}
    loss, _ = run("cross_entropy", **rows, reduction=reduction, ignore_index=ignore_index)
    return loss.view(target.shape if reduction == "none" else ()), run("log_softmax", x=x, axis=1)


@adapter("Attention")
def attention(run, q, k, v, mask=None, past_k=None, past_v=None, lengths=None, **options):
    require(not options.get("softcap"), "capped logits")
    require(
        max(options.get(f"{side}_window_size", -1) for side in ("left", "right")) < 0, "windows"
    )
    require(lengths is None, "a cache with lengths")
    flat = q.dim() == 3
    if flat:
        q = q.unflatten(2, (options["q_num_heads"], -1)).transpose(1, 2)
        k, v = (t.unflatten(2, (options["kv_num_heads"], -1)).transpose(1, 2) for t in (k, v))
    past = 0 if past_k is None else past_k.shape[2]
    if past_k is not None:
        k, v = run("concat", x=past_k, y=k, axis=2), run("concat", x=past_v, y=v, axis=2)
    # ONNX aligns the first query with the first new key, so later keys are hidden from all.
    causal = options.get("is_causal", 0)
    seen = past + q.shape[2] if causal else k.shape[2]
    require(seen <= k.shape[2], "causal attention with more queries than new keys")
    out, _ = run(
        "attention",
        q=q.transpose(1, 2),
        k=k.transpose(1, 2)[:, :seen],
        v=v.transpose(1, 2)[:, :seen],
        mask=None if mask is None else mask[..., :seen],
        causal=causal,
        scale=options.get("scale"),
    )
    return out.flatten(2) if flat else out.transpose(1, 2), k, v, None
