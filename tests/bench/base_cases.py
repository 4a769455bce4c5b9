"""Each operator of the base set as a call of ours and one of eager PyTorch."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

aten = torch.ops.aten

WIDTH = 4096

# Operators that PyTorch has under the same name.
EXACT = "neg abs sign relu"
ROUNDING = "floor ceil round trunc isnan isinf isfinite"
SMOOTH = "exp expm1 sin cos atan tanh erf sigmoid"
OF_FRACTIONS = "sqrt rsqrt reciprocal log log1p tan asin acos"
ARITHMETIC = "add subtract multiply floor_divide remainder maximum minimum"
COMPARISONS = "not_equal less less_equal greater greater_equal"
BITWISE = "bitwise_and bitwise_or bitwise_xor"


@dataclass(frozen=True)
class Row:
    """`peer` gives our first output, unless `agrees` is false."""

    op: str
    label: str
    arguments: dict[str, Any]
    peer: Callable[[], Any]
    share: float = 0  # of a copy's bandwidth, that is wanted on a GPU
    ratio: float = 0.8  # the peer's time over ours, that is wanted
    agrees: bool = True
    waits: bool = False  # the peer waits for the GPU
    outputs: dict[str, Tensor] | None = None  # by default all, contiguous


@dataclass(frozen=True)
class Maker:
    """Tensors of `rows` by WIDTH, unless told otherwise."""

    device: str
    dtype: torch.dtype
    rows: int

    def values(self, *shape: int, low: float = -3, high: float = 3) -> Tensor:
        values = torch.empty(shape or (self.rows, WIDTH), device=self.device).uniform_(low, high)
        return (values if self.dtype.is_floating_point else values.abs() * 20 + 1).to(self.dtype)

    def truths(self) -> Tensor:
        return torch.rand(self.rows, WIDTH, device=self.device) < 0.5

    def indices(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, device=self.device)


def direct(op: str, peer: Callable[..., Any], share: float, label: str = "", **given: Any) -> Row:
    """For a peer that takes our arguments, in their order."""
    return Row(op, label, given, functools.partial(peer, *given.values()), share)


def elementwise(make: Maker) -> Iterator[Row]:
    x, y, unit = make.values(), make.values(low=0.5), make.values(low=0.01, high=1)
    real = make.dtype.is_floating_point
    for op in (EXACT + real * f" {ROUNDING} {SMOOTH}").split():
        yield direct(op, getattr(torch, op), 0.9, x=x)
    for op in (real * OF_FRACTIONS).split():
        yield direct(op, getattr(torch, op), 0.9, x=unit)
    for op in f"{ARITHMETIC} {COMPARISONS} {'divide' if real else BITWISE}".split():
        # PyTorch rounds a 16-bit quotient before it takes the floor.
        yield Row(
            op,
            "",
            {"x": x, "y": y},
            functools.partial(getattr(torch, op), x, y),
            0.9,
            agrees=op != "floor_divide",
        )
    yield direct("equal", torch.eq, 0.9, x=x, y=y)
    yield direct("pow", torch.pow, 0.9, x=y, y=x if real else x % 4)
    yield direct("pow", torch.pow, 0.9, "square", x=x, y=2)
    for label, other in {"row": y[0], "column": y[:, :1].contiguous(), "number": 3}.items():
        yield direct("multiply", torch.mul, 0.9, label, x=x, y=other)
    yield direct("where", torch.where, 0.9, condition=make.truths(), x=x, y=y)
    yield direct("clip", torch.clip, 0.9, x=x, min=1, max=2)


def activations(make: Maker) -> Iterator[Row]:
    x, dout, unit = make.values(), make.values(), make.values(low=0, high=1)
    yield direct("silu", F.silu, 0.9, x=x)
    for form in ("none", "tanh"):
        forward = functools.partial(F.gelu, x, approximate=form)
        backward = functools.partial(aten.gelu_backward, dout, x, approximate=form)
        yield Row("gelu", form, {"x": x, "approximate": form}, forward, 0.9)
        yield Row("gelu_bwd", form, {"dout": dout, "x": x, "approximate": form}, backward, 0.9)
    yield direct(
        "relu_bwd", lambda dout, x: aten.threshold_backward(dout, x, 0), 0.9, dout=dout, x=x
    )
    yield direct("silu_bwd", aten.silu_backward, 0.9, dout=dout, x=x)
    yield direct("sigmoid_bwd", aten.sigmoid_backward, 0.9, dout=dout, out=unit)
    yield direct("tanh_bwd", aten.tanh_backward, 0.9, dout=dout, out=unit)


def logic(make: Maker) -> Iterator[Row]:
    x, y = make.truths(), make.truths()
    yield direct("logical_not", torch.logical_not, 0.9, x=x)
    for op in ("logical_and", "logical_or", "logical_xor"):
        yield direct(op, getattr(torch, op), 0.9, x=x, y=y)
    for op, truth in (("any", False), ("all", True)):
        yield direct(op, getattr(torch, op), 0.9, "rows", x=torch.full_like(x, truth), axes=[1])


def moving(make: Maker) -> Iterator[Row]:
    x, y = make.values(), make.values()
    like: dict[str, Any] = {"dtype": make.dtype, "device": make.device}
    dense = functools.partial(torch.clone, memory_format=torch.contiguous_format)
    yield direct("copy", dense, 0.9, x=x)
    yield direct("copy", dense, 0.7, "transposed", x=x.T)
    yield direct("copy", dense, 0.7, "to channels last", x=x.view(-1, 64, 1024).transpose(1, 2))
    yield direct("copy", dense, 0.7, "heads first", x=x.view(-1, 512, 32, 128).transpose(1, 2))
    for dtype in (torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.float8_e4m3fn):
        if dtype != make.dtype:
            yield direct("cast", Tensor.to, 0.9, f"to {str(dtype)[6:]}", x=x, dtype=dtype)
    yield Row(
        "full",
        "",
        {"value": 3, "shape": x.shape, "dtype": make.dtype},
        lambda: torch.full(x.shape, 3, **like),
    )
    if make.dtype.itemsize >= 4:
        yield Row(
            "arange",
            "",
            {"stop": x.numel(), "dtype": make.dtype},
            lambda: torch.arange(x.numel(), **like),
        )
    yield Row(
        "eye",
        "",
        {"n_rows": make.rows, "n_cols": WIDTH, "dtype": make.dtype},
        lambda: torch.eye(*x.shape, **like),
    )
    yield direct("concat", lambda x, y, axis: torch.cat([x, y], axis), 0, x=x, y=y, axis=1)
    yield direct("tril", torch.tril, 0, x=x)
    yield direct("triu", torch.triu, 0, x=x)
    yield direct("repeat_interleave", torch.repeat_interleave, 0, x=x, repeats=2, axis=0)


def drawing(make: Maker) -> Iterator[Row]:
    x = make.values(low=0)
    shaped = {"shape": x.shape, "dtype": make.dtype, "seed": 1}
    yield Row("uniform", "", shaped, lambda: torch.rand_like(x), agrees=False)
    yield Row("normal", "", shaped, lambda: torch.randn_like(x), agrees=False)
    yield Row("dropout", "", {"x": x, "seed": 1}, lambda: F.dropout(x), agrees=False)
    yield Row(
        "multinomial",
        "",
        {"x": x, "seed": 1},
        lambda: torch.multinomial(x, 1),
        agrees=False,
        waits=True,
    )


def reducing(make: Maker) -> Iterator[Row]:
    x = make.values(low=0)
    real = make.dtype.is_floating_point
    views = {
        "rows": (x, 1, 0.9),
        "short rows": (x.view(-1, 128), 1, 0.9),
        "whole": (x.view(-1), 0, 0.9),
        "columns": (x, 0, 0.7),
    }
    for label, (view, axis, share) in views.items():
        peers: dict[str, Callable[..., Tensor]] = {"sum": torch.sum, "max": torch.amax}
        if label in ("rows", "columns"):
            peers |= {"min": torch.amin} | (
                {"mean": torch.mean, "logsumexp": torch.logsumexp} if real else {}
            )
        for op, peer in peers.items():
            yield Row(
                op,
                label,
                {"x": view, "axes": [axis]},
                functools.partial(peer, view, axis),
                share,
                agrees=op != "sum" or make.dtype != torch.float16,
            )
        yield direct("argmax", torch.argmax, share, label, x=view, axis=axis)
        # PyTorch keeps running sums of 16-bit floats in 16 bits on a GPU.
        yield Row(
            "cumsum",
            label,
            {"x": view, "axis": axis},
            functools.partial(torch.cumsum, view, axis),
            0.7,
            agrees=make.dtype.itemsize != 2,
        )
    yield direct("argmin", torch.argmin, 0.9, "rows", x=x, axis=1)
    near_1 = make.values(low=0.999, high=1.001)
    yield Row(
        "prod",
        "rows",
        {"x": near_1, "axes": [1]},
        lambda: near_1.prod(1),
        0.9,
        agrees=make.dtype.itemsize != 2,
    )


def sorting(make: Maker) -> Iterator[Row]:
    x = make.values()
    for label, length in {
        "short rows": 128,
        "rows": WIDTH,
        "long rows": 131072,
        "whole": x.numel(),
    }.items():
        view = x.view(-1, length)
        yield direct("sort", lambda x: x.sort(stable=True)[0], 0, label, x=view)
        yield direct(
            "topk", lambda x, k: x.topk(k)[0], 0, label, x=view, k=8 if length == 128 else 50
        )


def indexing(make: Maker) -> Iterator[Row]:
    x, y, mask = make.values(), make.values(), make.truths()
    rows, columns = make.indices(make.rows, make.rows), make.indices(WIDTH, make.rows, WIDTH)
    order = torch.randperm(make.rows, device=make.device)
    shuffle = torch.randperm(WIDTH, device=make.device).expand(x.shape).contiguous()
    yield direct("embedding", F.embedding, 0, x=rows, weight=x)
    yield Row(
        "embedding_bwd",
        "",
        {"dout": y, "x": rows, "num_embeddings": make.rows},
        lambda: aten.embedding_dense_backward(y, rows, make.rows, -1, False),
        waits=True,
    )
    for axis, indices in enumerate((rows, columns[0])):
        yield direct(
            "index_select",
            lambda x, indices, axis: x.index_select(axis, indices),
            0,
            f"axis {axis}",
            x=x,
            indices=indices,
            axis=axis,
        )
    yield direct(
        "index_add",
        lambda x, indices, source: x.index_add(0, indices, source),
        0,
        x=x,
        indices=rows,
        source=y,
    )
    yield direct(
        "index_put",
        lambda x, indices, values: x.index_put((indices[:, 0],), values),
        0,
        x=x,
        indices=order[:, None],
        values=y,
    )
    yield direct(
        "take_along_axis", lambda x, indices: x.gather(1, indices), 0, x=x, indices=columns
    )
    yield direct(
        "put_along_axis",
        lambda x, indices, values: x.scatter(1, indices, values),
        0,
        x=x,
        indices=shuffle,
        values=y,
    )
    yield Row(
        "masked_select", "", {"x": x, "mask": mask}, lambda: x.masked_select(mask), waits=True
    )
    sparse = x * mask
    yield Row("nonzero", "", {"x": sparse}, sparse.nonzero, waits=True)
