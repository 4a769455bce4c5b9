"""Times the fp8 and mixture-of-experts operators beside their peers on a Hopper GPU, in one run."""

import statistics
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from common import (
    Binder,
    Library,
    Table,
    Timer,
    Work,
    describe,
    format_time,
    make_parser,
    open_stream,
)

BLOCK = 128
ROWS = (64, 128, 4096)
WEIGHTS = ((2112, 7168), (24576, 1536), (32768, 512), (7168, 16384), (4096, 7168), (7168, 2048))
EXPERT_WEIGHTS = ((4096, 7168), (7168, 2048))
TOKENS, WIDTH, CHOICES, EXPERTS = 4096, 7168, 8, 32
ROUNDS = 3
# Of 1 - 2Σxy/Σ(x² + y²) between two results that each round the same product to bf16.
MOST_DIFFERENCE = 1e-5


class Bench(Binder):
    def quantised(self, *shape: int, block_rows: int = 1) -> tuple[Tensor, Tensor]:
        outputs = self.bind("fp8_quant", x=normal(*shape), block_rows=block_rows)[1]
        return outputs["q"], outputs["scale"]

    def product(self, rows: tuple[int, ...], weights: tuple[int, ...]) -> dict[str, Tensor]:
        a, a_scale = self.quantised(*rows, weights[-1])
        b, b_scale = self.quantised(*weights, block_rows=BLOCK)
        return {"a": a, "a_scale": a_scale, "b": b, "b_scale": b_scale}

    def in_turn(self, *works: Work) -> list[float]:
        """Heat lowers the clock, so no work is always the last."""
        rounds = [[self.timer.seconds(work) for work in works] for _ in range(ROUNDS)]
        return [statistics.median(times) for times in zip(*rounds, strict=True)]


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def expect_same(name: str, ours: Tensor, theirs: Tensor) -> None:
    x, y = ours.float(), theirs.float()
    difference = float((x - y).square().sum() / (x.square().sum() + y.square().sum()))
    if not difference < MOST_DIFFERENCE:
        sys.exit(f"{name} differs from its peer by {difference:.2g}")


def cublaslt(a: Tensor, a_scale: Tensor, b: Tensor, b_scale: Tensor) -> Callable[[], Tensor]:
    """Its scales are put in the layouts that it needs before it is timed."""
    columns_first = a_scale.t().contiguous().t()
    padded = F.pad(b_scale, (0, -b_scale.shape[1] % 4)).t()
    kinds = F.ScalingType
    return lambda: F.scaled_mm(
        a, b.t(), columns_first, kinds.BlockWise1x128, padded, kinds.BlockWise128x128
    )


def rate(seconds: float, *sizes: int) -> str:
    return f"{2 * torch.Size(sizes).numel() / seconds / 1e12:.0f}"


def compare(
    bench: Bench, table: Table, name: str, sizes: tuple[int, ...], ours: Work, peer: Work
) -> float:
    own, peers = bench.in_turn(ours, peer)
    cells = [format_time(own), rate(own, *sizes), rate(peers, *sizes), f"{peers / own:.2f}"]
    table.row([name, *cells])
    return peers / own


def product_table(title: str, peer: str) -> Table:
    print()
    return Table({title: 44, "time": 9, "TFLOP/s": 7, f"{peer}, TFLOP/s": 7, "ratio": 5})


def dense(bench: Bench) -> None:
    table = product_table("fp8_gemm, M×N×K", "cuBLASLt")
    ratios = []
    for m in ROWS:
        for n, k in WEIGHTS:
            inputs = bench.product((m,), (n, k))
            ours, outputs = bench.bind("fp8_gemm", **inputs)
            peer = cublaslt(**inputs)
            expect_same("fp8_gemm", outputs["out"], peer())
            ratios.append(compare(bench, table, f"{m}×{n}×{k}", (m, n, k), ours, peer))
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def grouped(bench: Bench) -> None:
    table = product_table("groups × M×N×K", "dense fp8_gemm")
    for n, k in EXPERT_WEIGHTS:
        for groups, m in ((4, 8192), (8, 4096), (32, 1024)):
            inputs = bench.product((groups * m,), (groups, n, k))
            last = inputs | {name: inputs[name][-1] for name in ("b", "b_scale")}
            peer, expected = bench.bind("fp8_gemm", **last)
            numbers = torch.arange(groups, dtype=torch.int32, device="cuda")
            stacked = {name: inputs[name].unflatten(0, (groups, m)) for name in ("a", "a_scale")}
            for op, own in {
                "fp8_gemm_grouped": {"group": numbers.repeat_interleave(m)},
                "fp8_gemm_masked": stacked | {"rows": torch.full_like(numbers, m)},
            }.items():
                ours, outputs = bench.bind(op, **inputs | own)
                expect_same(op, outputs["out"].view(-1, n)[-m:], expected["out"][-m:])
                compare(bench, table, f"{op} {groups} × {m}×{n}×{k}", (groups, m, n, k), ours, peer)


def sixteen_bits(bench: Bench) -> None:
    table = product_table("bf16, M×N×K", "PyTorch")

    def plain(m: int, n: int, k: int) -> None:
        a, b = normal(m, k), normal(n, k)
        ours, outputs = bench.bind("matmul", a=a, b=b, transpose_b=True)
        expect_same("matmul", outputs["out"], F.linear(a, b))
        compare(bench, table, f"matmul {m}×{n}×{k}", (m, n, k), ours, lambda: F.linear(a, b))

    def by_groups(groups: int, m: int, n: int, k: int) -> None:
        a, b, dout = normal(groups * m, k), normal(groups, n, k), normal(groups * m, n)
        numbers = torch.arange(groups, dtype=torch.int32, device="cuda")
        group, ends = numbers.repeat_interleave(m), (numbers + 1) * m
        for op, inputs, (left, right) in (
            ("matmul_grouped", {"a": a, "b": b}, (a, b.mT)),
            ("matmul_grouped_wgrad", {"dout": dout, "a": a, "groups": groups}, (dout.t(), a)),
        ):

            def peer(left: Tensor = left, right: Tensor = right) -> Tensor:
                return torch._grouped_mm(left, right, ends)

            ours, outputs = bench.bind(op, group=group, **inputs)
            expect_same(op, next(iter(outputs.values())), peer())
            compare(bench, table, f"{op} {groups} × {m}×{n}×{k}", (groups, m, n, k), ours, peer)

    for sizes in ((8192, 8192, 8192), (4096, 7168, 2048), (128, 7168, 16384), (1, 14336, 4096)):
        plain(*sizes)
    by_groups(8, 4096, 4096, 7168)


def moves(bench: Bench) -> None:
    print()
    table = Table({"bf16": 44, "time": 9, "GB/s": 5, "share of copy": 5})

    def measure(name: str, op: str, unread: int = 0, /, **inputs: Any) -> dict[str, Tensor]:
        ours, outputs = bench.bind(op, **inputs)
        tensors = [value for value in (inputs | outputs).values() if isinstance(value, Tensor)]
        moved = sum(tensor.nbytes for tensor in tensors) - unread
        seconds = bench.timer.seconds(ours)
        share = bench.timer.copy_seconds(moved) / seconds
        table.row(
            [f"{op} {name}", format_time(seconds), f"{moved / seconds / 1e9:.0f}", f"{share:.0%}"]
        )
        return outputs

    x = normal(4 * TOKENS, WIDTH)
    size = f"{4 * TOKENS}×{WIDTH}"
    measure(f"{size}, blocks of 128×128", "fp8_quant", x=x, block_rows=BLOCK)
    measure(f"{size}, transposed", "fp8_quant", x=x.t())
    measure(size, "fp8_dequant", **measure(size, "fp8_quant", x=x))
    measure(size, "fused_swiglu_scale_fp8_quant", x=x, scale=x[:, 0].float())

    x, size = normal(TOKENS, WIDTH), f"{TOKENS}×{WIDTH}, {CHOICES} of {EXPERTS}"
    routed = bench.bind("moe_route", logits=normal(TOKENS, EXPERTS), k=CHOICES)[1]
    permuted = measure(size, "moe_permute", x=x, num_experts=EXPERTS, **routed)
    out, rows = permuted["out"], permuted["rows"]
    padding = out.nbytes - CHOICES * x.nbytes
    measure(size, "moe_unpermute", padding, x=out, rows=rows, weights=routed["weights"])
    measure(size, "moe_permute_bwd", padding, dout=out, rows=rows)
    measure(size, "moe_unpermute_bwd", padding, dout=x, rows=rows, x=out)


PARTS = {part.__name__: part for part in (dense, grouped, sixteen_bits, moves)}


def main() -> None:
    parser = make_parser(__doc__)
    parser.set_defaults(device="cuda")
    parser.add_argument("--only", choices=PARTS, action="append", help="a part to run")
    options = parser.parse_args()
    if options.device != "cuda":
        parser.error("the peers need --device cuda; use devctl bench for other devices")
    torch.manual_seed(0)
    with ExitStack() as cleanup:
        device = cleanup.enter_context(Library(options.prefix).open("cuda"))
        bench = Bench(open_stream(device, "cuda", cleanup), Timer("cuda", repeats=11))
        print(describe("cuda"))
        for name in options.only or PARTS:
            PARTS[name](bench)


if __name__ == "__main__":
    main()
