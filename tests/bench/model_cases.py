"""The transformer and training operators, as rows like those of base_cases.py."""

import functools
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from base_cases import WIDTH, Maker, Row, aten, direct


def training(make: Maker) -> Iterator[Row]:
    x, dout, weight = make.values(), make.values(), make.values(WIDTH)
    for label, length in {"short rows": 128, "rows": WIDTH, "long rows": 131072}.items():
        view, gradient = x.view(-1, length), dout.view(-1, length)
        for op in ("softmax", "log_softmax"):
            out = getattr(torch, op)(view, -1)
            backward = functools.partial(
                getattr(aten, f"_{op}_backward_data"), gradient, out, 1, make.dtype
            )
            yield direct(op, getattr(torch, op), 0, label, x=view, axis=1)
            yield Row(f"{op}_bwd", label, {"dout": gradient, "out": out}, backward)
    leaves = [tensor.clone().requires_grad_() for tensor in (x, weight, weight)]
    statistics = {"mean": x.float().mean(1), "variance": x.float().var(1, correction=0)}
    common = {"dout": dout, "x": x, "weight": weight, "eps": 1e-5}
    yield Row(
        "layer_norm_bwd",
        "",
        common | statistics,
        gradient_of(F.layer_norm(leaves[0], [WIDTH], leaves[1], leaves[2]), leaves, dout),
    )
    yield Row(
        "rms_norm_bwd",
        "",
        common,
        gradient_of(F.rms_norm(leaves[0], [WIDTH], leaves[1], 1e-5), leaves[:2], dout),
    )

    target = make.indices(WIDTH, make.rows)
    loss = F.cross_entropy(leaves[0], target, reduction="none")
    labels = {"x": x, "target": target, "reduction": "none"}
    yield Row("cross_entropy", "", labels, lambda: F.cross_entropy(x, target, reduction="none"))
    labels = labels | {"dout": dout[:, 0].contiguous(), "lse": x.float().logsumexp(1)}
    yield Row("cross_entropy_bwd", "", labels, gradient_of(loss, leaves[:1], labels["dout"]))

    leaves[0].grad = dout
    state = {"param": x.clone(), "grad": dout, "exp_avg": x * 0, "exp_avg_sq": x * 0, "step": 1}
    yield Row("adamw", "fused", state, torch.optim.AdamW(leaves[:1], fused=True).step, agrees=False)


def gradient_of(out: Tensor, leaves: list[Tensor], dout: Any) -> Callable[[], Tensor]:
    return lambda: torch.autograd.grad(out, leaves, dout, retain_graph=True)[0]


def rotating(make: Maker) -> Iterator[Row]:
    x, positions = make.values(make.rows, 32, 128), make.indices(WIDTH, make.rows)
    cos, sin = make.values(WIDTH, 64), make.values(WIDTH, 64)

    def turn(sign: int) -> Tensor:
        (a, b), c, s = x.chunk(2, -1), cos[positions, None], sign * sin[positions, None]
        return torch.cat([a * c - b * s, b * c + a * s], -1)

    tables = {"positions": positions, "cos": cos, "sin": sin}
    yield Row("rope", "", {"x": x} | tables, lambda: turn(1))
    yield Row("rope_bwd", "", {"dout": x} | tables, lambda: turn(-1))


def attending(make: Maker) -> Iterator[Row]:
    on_gpu = make.device == "cuda"
    batch, length, heads = (4, 4096, 32) if on_gpu else (1, 1024, 8)
    q, k, v, dout = (make.values(batch, length, heads, 128, low=-1, high=1) for _ in range(4))
    cudnn = on_gpu and make.dtype != torch.float32

    def attend(*tensors: Tensor) -> Tensor:
        q, k, v = (tensor.transpose(1, 2) for tensor in tensors)
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION) if cudnn else nullcontext():
            return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    leaves = [tensor.clone().requires_grad_() for tensor in (q, k, v)]
    out = attend(*leaves)
    hidden = torch.ones(length, length, dtype=torch.bool, device=make.device).triu(1)
    lse = torch.stack(
        [
            (torch.einsum("shd,thd->hst", a.float(), b.float()) / 128**0.5)
            .masked_fill_(hidden, -torch.inf)
            .logsumexp(2)
            for a, b in zip(q, k, strict=True)
        ]
    )
    label, ratio = ("causal, cuDNN", 0.95) if cudnn else ("causal", 0.8)
    dense = {"q": q, "k": k, "v": v, "causal": True}
    saved = {"dout": dout, "out": out.detach(), "lse": lse}
    forward, backward = (lambda: attend(q, k, v)), gradient_of(out, leaves, dout)
    yield Row("attention", label, dense, forward, ratio=ratio)
    yield Row("attention_bwd", label, dense | saved, backward)

    def packed(tensors: dict[str, Any]) -> dict[str, Any]:
        return {name: t.flatten(0, 1) if torch.is_tensor(t) else t for name, t in tensors.items()}

    starts = torch.arange(batch + 1, dtype=torch.int32, device=make.device) * length
    rows = packed(dense) | {"cu_seqlens_q": starts, "cu_seqlens_k": starts}
    rows |= {"max_seqlen_q": length, "max_seqlen_k": length}
    yield Row("attention_varlen", label, rows, forward)
    yield Row(
        "attention_varlen_bwd",
        label,
        rows | packed(saved) | {"lse": lse.transpose(0, 1).flatten(1)},
        backward,
    )
    yield from attending_in_inference(make, q, k, v)


def attending_in_inference(make: Maker, q: Tensor, k: Tensor, v: Tensor) -> Iterator[Row]:
    """PyTorch chooses its own kernels for these."""

    def row(label: str, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Row:
        tensors = [tensor.transpose(1, 2) for tensor in (q, k, v)]
        grouped = q.shape[2] != k.shape[2]

        def peer() -> Tensor:
            a, b, c = tensors
            return F.scaled_dot_product_attention(a, b, c, mask, enable_gqa=grouped).transpose(1, 2)

        return Row("attention", label, {"q": q, "k": k, "v": v, "mask": mask}, peer)

    yield row("bool mask", q, k, v, make.values(len(q), 1, q.shape[1], q.shape[1]) < 2)
    batch, keys = (32, 4096) if make.device == "cuda" else (4, 1024)
    k, v = (make.values(batch, keys, 8, 128, low=-1, high=1) for _ in range(2))
    yield row("decode", make.values(batch, 1, 32, 128, low=-1, high=1), k, v)


def multiplying(make: Maker) -> Iterator[Row]:
    size = 8192 if make.device == "cuda" else 1024
    a, b = make.values(size, size), make.values(size, size)
    yield Row("matmul", "", {"a": a, "b": b, "transpose_b": True}, lambda: torch._int_mm(a, b.T))
