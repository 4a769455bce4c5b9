"""Times weight_only_linear at Llama-3-8B's shapes on a GPU, beside bf16 and PyTorch's int4.

As in a model, calls follow each other and each has weights of its own, which no cache holds. The
share is the bytes that a call must move each second, over those of a copy of 1 GiB.
"""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor

from common import (
    Library,
    Table,
    Timer,
    Work,
    copy_bandwidth,
    describe,
    format_time,
    make_parser,
    open_stream,
)
from moe import Bench, expect_same, normal, rate

WEIGHTS = ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (128256, 4096))
ROWS = (1, 8, 32, 512, 4096)
GROUP = 128
ELEMENTS_IN_A_RUN = 1 << 28
MOST_PEER_ROWS = 512  # PyTorch's kernel is made for few


def seconds_each(bench: Bench, works: Sequence[Work]) -> float:
    return bench.timer.seconds(lambda: [work() for work in works]) / len(works)


def quantised(bench: Bench, n: int, k: int, bits: int) -> dict[str, Tensor]:
    """With scales that bf16 holds, as PyTorch's kernel needs."""
    packed = bench.bind("weight_quant", w=normal(n, k), bits=bits, group=GROUP)[1]
    return packed | {"scale": packed["scale"].bfloat16().float()}


def for_pytorch(q: Tensor, scale: Tensor) -> tuple[Tensor, int, Tensor]:
    """Its codes are raised by 8, with the first of a byte in the high half."""
    packed = torch._convert_weight_to_int4pack((q << 4 | q >> 4) ^ 0x88, 8)
    return packed, GROUP, torch.stack((scale.T, torch.zeros_like(scale.T)), 2).bfloat16()


def products(bench: Bench, table: Table, copy: float, rows: list[int], n: int, k: int) -> None:
    layers = range(max(ELEMENTS_IN_A_RUN // (n * k), 1))
    plain = [normal(n, k) for _ in layers]
    small = {bits: [quantised(bench, n, k, bits) for _ in layers] for bits in (8, 4)}
    peers = [for_pytorch(**each) for each in small[4]]
    for m in rows:
        x, out = normal(m, k), normal(m, n)
        calls = [bench.stream.bind("matmul", a=x, b=w, transpose_b=True, out=out) for w in plain]
        cells = [f"{m}×{n}×{k}", format_time(seconds_each(bench, calls))]
        for bits, weights in small.items():
            bind = partial(bench.stream.bind, "weight_only_linear", bits=bits, group=GROUP)
            seconds = seconds_each(bench, [bind(x=x, out=out, **each) for each in weights])
            moved = sum(tensor.nbytes for tensor in (x, out, *weights[0].values()))
            cells += [format_time(seconds), f"{moved / seconds / copy:.0%}", rate(seconds, m, n, k)]
        if m > MOST_PEER_ROWS:
            table.row([*cells, ""])
            continue
        theirs = [partial(torch._weight_int4pack_mm, x, *each) for each in peers]
        expect_same("weight_only_linear", out, theirs[-1]())
        table.row([*cells, format_time(seconds_each(bench, theirs))])


def quantising(bench: Bench, n: int, k: int) -> None:
    table = Table({"weight_quant": 24, "time": 9, "share of copy": 0})
    w = normal(n, k)
    for bits in (8, 4):
        call, outputs = bench.bind("weight_quant", w=w, bits=bits, group=GROUP)
        seconds = bench.timer.seconds(call)
        copy = bench.timer.copy_seconds(sum(tensor.nbytes for tensor in (w, *outputs.values())))
        table.row([f"{n}×{k}, int{bits}", format_time(seconds), f"{copy / seconds:.0%}"])


def main() -> None:
    parser = make_parser(__doc__)
    parser.set_defaults(device="cuda")
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS, help=f"default: {ROWS}")
    options = parser.parse_args()
    if options.device != "cuda":
        sys.exit("the peers need --device cuda; use devctl bench for other devices")
    torch.manual_seed(0)
    with ExitStack() as cleanup:
        device = cleanup.enter_context(Library(options.prefix).open("cuda"))
        bench = Bench(open_stream(device, "cuda", cleanup), Timer("cuda", repeats=11))
        copy = copy_bandwidth("cuda")
        print(f"{describe('cuda')}; a copy moves {copy / 1e9:.0f} GB/s\n")
        titles = {"M×N×K": 18, "bf16": 9}
        for name in ("int8", "int4"):
            titles |= {name: 9, f"{name} share": 0, f"{name} TFLOP/s": 0}
        table = Table(titles | {"PyTorch int4": 0})
        for n, k in WEIGHTS:
            products(bench, table, copy, options.rows, n, k)
        print()
        quantising(bench, *WEIGHTS[2])


if __name__ == "__main__":
    main()
