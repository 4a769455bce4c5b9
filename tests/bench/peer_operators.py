"""The rows of peers.py that are one operator each."""

import functools
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import fused_cases as cases
import moe
import paged
import sampling
from base_set import check
from moe import normal
from peer_session import Row, Session, Times

LENGTHS = (128, 1024, 4096, 16384, 32768, 131072)
SWEPT_ELEMENTS = 1 << 27
# N and K of Llama-3-8B: q, k and v; their output; gate and up; down; the head.
THIN_WEIGHTS = ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (128256, 4096))
FP8_SIZES = ((4096, 7168, 16384), (4096, 4096, 7168), (4096, 24576, 1536), (128, 7168, 16384))


def fused(session: Session) -> Iterator[Row]:
    if session.timer.device == "cuda":
        dtypes = [torch.bfloat16]
        norms = (cases.layer_norm, cases.rms_norm, cases.add_rms_norm)
        chosen = [*cases.swiglu_cases(16384, 8192)]
        chosen += [cases.norm_case(peer, 16384, 4096) for peer in norms]
        chosen += [cases.norm_case(cases.layer_norm, 65536, 1152)]
        sizes = [(1, 14336, 4096), (8192, 8192, 8192), (4096, 7168, 2048)]
    else:
        dtypes = [torch.float32, torch.bfloat16]
        chosen = [*cases.row_cases(4096, 8192), cases.norm_case(cases.add_rms_norm, 4096, 8192)]
        sizes = [(1, 4096, 8192), (1024, 1024, 1024)]
    chosen += [cases.matmul_case(*size) for size in sizes]
    return (session.row(case, dtype) for case in chosen for dtype in dtypes)


def lengths(session: Session) -> Iterator[Row]:
    by_length = [cases.row_cases(SWEPT_ELEMENTS // length, length) for length in LENGTHS]
    for same_operator in zip(*by_length, strict=True):
        yield from (session.row(case, torch.bfloat16) for case in same_operator)


def thin(session: Session) -> Iterator[Row]:
    for n, k in THIN_WEIGHTS:
        for m in (1, 2, 4, 8, 16):
            yield session.row(cases.matmul_case(m, n, k), torch.bfloat16)


def fp8_product(session: Session, m: int, n: int, k: int) -> Times:
    bench = moe.Bench(session.stream, session.timer)
    inputs = bench.product((m,), (n, k))
    work, outputs = bench.bind("fp8_gemm", **inputs)
    peer = moe.cublaslt(**inputs)
    moe.expect_same("fp8_gemm", outputs["out"], peer())
    ours, theirs = bench.in_turn(work, peer)
    multiplying = session.product_seconds(2 * m * n * k, torch.float8_e4m3fn)
    moving = session.timer.copy_seconds(m * k + n * k + 2 * m * n)
    return Times(ours, theirs, "cuBLASLt", max(multiplying, moving))


def grouped_product(session: Session, groups: int, m: int, n: int, k: int) -> Times:
    a, b = normal(groups * m, k), normal(groups, n, k)
    numbers = torch.arange(groups, dtype=torch.int32, device="cuda")
    work, outputs = session.bind("matmul_grouped", a=a, b=b, group=numbers.repeat_interleave(m))
    peer = functools.partial(torch._grouped_mm, a, b.mT, (numbers + 1) * m)
    moe.expect_same("matmul_grouped", outputs["out"], peer())
    ours, theirs = moe.Bench(session.stream, session.timer).in_turn(work, peer)
    return Times(ours, theirs, "_grouped_mm", session.product_seconds(2 * groups * m * n * k))


def causal_attention(session: Session, batch: int, heads: int, length: int, size: int) -> Times:
    q, k, v = normal(3, batch, length, heads, size)
    work, outputs = session.bind("attention", q=q, k=k, v=v, causal=True)

    def peer() -> torch.Tensor:
        a, b, c = (tensor.transpose(1, 2) for tensor in (q, k, v))
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(a, b, c, is_causal=True).transpose(1, 2)

    check(outputs["out"], peer())
    ours, theirs = moe.Bench(session.stream, session.timer).in_turn(work, peer)
    flops = 2 * batch * heads * length * (length + 1) * size
    return Times(ours, theirs, "cuDNN", session.product_seconds(flops))


def decode_attention(session: Session, batch: int, keys: int) -> Times:
    case = paged.Case([(1, keys)] * batch)
    ours = paged.Bench(session.stream, session.timer).compare(case)[0]
    heads, kv_heads, size = case.layout[:3]
    q, (k, v) = normal(batch, heads, 1, size), normal(2, batch, kv_heads, keys, size)
    theirs = session.timer.seconds(lambda: F.scaled_dot_product_attention(q, k, v, enable_gqa=True))
    return Times(ours, theirs, "not paged", session.timer.copy_seconds(k.nbytes + v.nbytes))


def top_p(session: Session, rows: int) -> Times:
    probs = (4 * torch.randn(rows, sampling.VOCABULARY, device="cuda")).softmax(-1)
    p, u = torch.full((rows,), sampling.P, device="cuda"), torch.rand(rows, device="cuda")
    work, outputs = session.bind("top_p_sampling", probs=probs, p=p, u=u)
    sampling.expect_same_ids(outputs["ids"], probs, p, u, 0)
    theirs = session.timer.seconds(lambda: sampling.by_sorting(probs, p, u, 0, torch.float32))
    ceiling = session.timer.copy_seconds(probs.nbytes)
    return Times(session.timer.seconds(work), theirs, "sorting", ceiling)


def convolution(session: Session, batch: int, channels: int, size: int) -> Times:
    x, weight = (
        normal(*shape).contiguous(memory_format=torch.channels_last)
        for shape in ((batch, channels, size, size), (channels, channels, 3, 3))
    )
    bias, out = normal(channels), torch.empty_like(x)
    work = session.stream.bind(
        "fused_conv2d_add_act",
        x=x,
        weight=weight,
        bias=bias,
        paddings=[1],
        activation="relu",
        out=out,
    )

    def peer() -> torch.Tensor:
        return F.conv2d(x, weight, bias, padding=1).relu_()

    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        work()
        check(out, peer())
        ours, theirs = moe.Bench(session.stream, session.timer).in_turn(work, peer)
    return Times(ours, theirs, "eager", session.product_seconds(2 * out.numel() * channels * 9))


def others(session: Session) -> Iterator[Row]:
    for m, n, k in FP8_SIZES:
        yield Row(f"fp8_gemm {m}×{n}×{k}", functools.partial(fp8_product, session, m, n, k))
    yield Row(
        "matmul_grouped 8 × 4096×4096×7168 bf16",
        lambda: grouped_product(session, 8, 4096, 4096, 7168),
    )
    yield Row(
        "attention, causal, 4 × 4096 bf16", lambda: causal_attention(session, 4, 32, 4096, 128)
    )
    yield Row(
        "paged_attention, decode, 32 × 4096 bf16", lambda: decode_attention(session, 32, 4096)
    )
    yield Row("top_p_sampling 64×128256 f32", lambda: top_p(session, 64))
    yield Row("conv2d + bias + relu 64×256×56×56 bf16", lambda: convolution(session, 64, 256, 56))
