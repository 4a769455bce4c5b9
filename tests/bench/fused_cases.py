"""The fused operators, the norms, softmax and matmul, as PyTorch's formulas and at given sizes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Outputs = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]

EPS = 1e-5
THIN_ROWS = 16  # up to which memory bounds a product


def swiglu(x: Tensor) -> Outputs:
    gate, value = x.chunk(2, -1)
    return {"out": F.silu(gate) * value}


def fused_swiglu_scale(x: Tensor, scale: Tensor) -> Outputs:
    return {"out": swiglu(x)["out"] * scale}


def fused_swiglu_bwd(dout: Tensor, x: Tensor) -> Outputs:
    gate, value = x.chunk(2, -1)
    dgate = torch.ops.aten.silu_backward(dout * value, gate)
    return {"dx": torch.cat([dgate, dout * F.silu(gate)], -1)}


def fused_swiglu_scale_bwd(x: Tensor, scale: Tensor, dout: Tensor) -> Outputs:
    gate, value = x.chunk(2, -1)
    scaled, activated = dout * scale, F.silu(gate)
    dgate = torch.ops.aten.silu_backward(scaled * value, gate)
    dscale = (dout * activated * value).sum(-1, keepdim=True)
    return {"dx": torch.cat([dgate, scaled * activated], -1), "dscale": dscale}


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Outputs:
    return {"out": F.layer_norm(x, weight.shape, weight, bias, EPS)}


def rms_norm(x: Tensor, weight: Tensor) -> Outputs:
    return {"out": F.rms_norm(x, weight.shape, weight, EPS)}


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> Outputs:
    total = x + residual
    return {"out": F.rms_norm(total, weight.shape, weight, EPS), "sum": total}


def layer_norm_bwd(
    dout: Tensor, x: Tensor, weight: Tensor, mean: Tensor, variance: Tensor, rstd: Tensor
) -> Outputs:
    saved = [t[:, None] if x.is_cuda else t[:, None].to(x.dtype) for t in (mean, rstd)]
    gradients = torch.ops.aten.native_layer_norm_backward(
        dout, x, weight.shape, *saved, weight, weight, [True] * 3
    )
    return dict(zip(("dx", "dweight", "dbias"), gradients, strict=True))


def rms_norm_bwd(dout: Tensor, x: Tensor, weight: Tensor, rstd: Tensor) -> Outputs:
    normal, weighted = x * rstd[:, None], dout.float() * weight
    dx = (weighted - normal * (weighted * normal).mean(-1, keepdim=True)) * rstd[:, None]
    return {"dx": dx.to(x.dtype), "dweight": (dout * normal).sum(0).to(x.dtype)}


def softmax(x: Tensor) -> Outputs:
    return {"out": torch.softmax(x, -1)}


def matmul(a: Tensor, b: Tensor) -> Outputs:
    return {"out": F.linear(a, b)}


@dataclass(frozen=True)
class Case:
    """The peer has the operator's name, and takes and gives tensors by the schema's names."""

    peer: Callable[..., Outputs]
    size: tuple[int, ...]
    inputs: Shapes
    attributes: dict[str, Any] = field(default_factory=dict)
    flops: int = 0  # of work that arithmetic bounds

    @property
    def op(self) -> str:
        return self.peer.__name__

    def draw(self, dtype: torch.dtype, device: str) -> Outputs:
        """Random inputs, and what either side would have saved in the forward pass."""
        drawn = {k: torch.randn(v, dtype=dtype, device=device) for k, v in self.inputs.items()}
        if self.peer is layer_norm_bwd:
            variance, mean = torch.var_mean(drawn["x"].float(), -1, correction=0)
            drawn |= {"mean": mean, "variance": variance, "rstd": (variance + EPS).rsqrt()}
        elif self.peer is rms_norm_bwd:
            drawn["rstd"] = (drawn["x"].float().square().mean(-1) + EPS).rsqrt()
        return drawn


def swiglu_cases(rows: int, columns: int) -> Iterator[Case]:
    x, scale, dout = (rows, columns), (rows, 1), (rows, columns // 2)
    yield Case(swiglu, x, {"x": x})
    yield Case(fused_swiglu_bwd, x, {"dout": dout, "x": x})
    yield Case(fused_swiglu_scale, x, {"x": x, "scale": scale})
    yield Case(fused_swiglu_scale_bwd, x, {"x": x, "scale": scale, "dout": dout})


def norm_case(peer: Callable[..., Outputs], rows: int, columns: int) -> Case:
    x, row = (rows, columns), (columns,)
    extra: Shapes = {"bias": row} if peer is layer_norm else {}
    if peer is add_rms_norm:
        extra = {"residual": x}
    return Case(peer, x, {"x": x, "weight": row} | extra, {"eps": EPS})


def matmul_case(m: int, n: int, k: int) -> Case:
    flops = 2 * m * n * k if m > THIN_ROWS else 0
    return Case(matmul, (m, n, k), {"a": (m, k), "b": (n, k)}, {"transpose_b": True}, flops)


def gradient_case(peer: Callable[..., Outputs], rows: int, columns: int) -> Case:
    x = (rows, columns)
    return Case(peer, x, {"dout": x, "x": x, "weight": (columns,)}, {"eps": EPS})


def row_cases(rows: int, columns: int) -> Iterator[Case]:
    yield from swiglu_cases(rows, columns)
    for peer in (layer_norm, rms_norm):
        yield norm_case(peer, rows, columns)
    for gradient in (layer_norm_bwd, rms_norm_bwd):
        yield gradient_case(gradient, rows, columns)
    yield Case(softmax, (rows, columns), {"x": (rows, columns)})
