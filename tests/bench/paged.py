"""Times paged_attention on a GPU, beside a copy and PyTorch's FlashAttention 2 on unpaged keys.

Unless a row says otherwise: bf16, 32 query and 8 cache heads of 128, shuffled pages of 16.
"""

import statistics
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

from common import (
    Library,
    Stream,
    Table,
    Timer,
    Work,
    describe,
    format_time,
    make_parser,
    open_stream,
)
from paged_support import Layout, Lengths, has_near_rows, paged_batch, sequences

LAYERS, ROUNDS = 32, 3


class Case(NamedTuple):
    lengths: Lengths
    layout: Layout = Layout()
    capacity: int = 0

    def shown(self, *peer_figures: str) -> list[str]:
        """The peer takes uneven sequences in several calls, which is no fair comparison."""
        return [figure if len(set(self.lengths)) == 1 else "" for figure in peer_figures]


READING = {
    "decode 32 × 4096": Case([(1, 4096)] * 32),
    "decode 1 × 131072": Case([(1, 131072)]),
    "decode 8 × 16384": Case([(1, 16384)] * 8),
    "decode 34 × 4096": Case([(1, 4096)] * 34),
    "decode 256 × 512": Case([(1, 512)] * 256),
    "decode 64 of 100 to 8000": Case([(1, 100 + index * 37 % 64 * 125) for index in range(64)]),
    "decode 65536 among 63 × 256": Case([(1, 256)] * 63 + [(1, 65536)]),
    "decode 32 × 512, table for 131072": Case([(1, 512)] * 32, capacity=131072),
    "decode 32 × 4096, heads of 64": Case([(1, 4096)] * 32, Layout(head_size=64)),
    "decode 32 × 4096, heads of 256": Case([(1, 4096)] * 32, Layout(16, 4, 256)),
    "decode 32 × 4096, pages of 1": Case([(1, 4096)] * 32, Layout(page_size=1)),
    "decode 1 × 131072, 1 cache head": Case([(1, 131072)], Layout(8, 1)),
    "4 drafts 32 × 4096": Case([(4, 4096)] * 32),
    "8 drafts 32 × 4096": Case([(8, 4096)] * 32),
    "8 drafts 32 × 4096, 64 heads": Case([(8, 4096)] * 32, Layout(heads=64)),
    "8 drafts 1 × 131072": Case([(8, 131072)]),
}
MULTIPLYING = {
    "prefill 4 × 4096": Case([(4096, 4096)] * 4),
    "prefill 1 × 16384": Case([(16384, 16384)]),
    "prefill 16 × 1024": Case([(1024, 1024)] * 16),
    "prefill 64 × 256": Case([(256, 256)] * 64),
    "prefill 1 × 1024": Case([(1024, 1024)]),
    "prefill 4 × 4096, 32 cache heads": Case([(4096, 4096)] * 4, Layout(kv_heads=32)),
    "prefill 4 × 4096, heads of 64": Case([(4096, 4096)] * 4, Layout(head_size=64)),
    "prefill 4 × 4096, heads of 256": Case([(4096, 4096)] * 4, Layout(16, 4, 256)),
    "chunk of 512 at 4096": Case([(512, 4096)]),
    "chunk of 64 at 65536": Case([(64, 65536)]),
    "chunk of 512 among 31 decodes, 4096": Case([(512, 4096)] + [(1, 4096)] * 31),
}


def flash_attention(batch: dict[str, Tensor]) -> Work:
    """One call for all sequences of the same lengths. Exits unless it agrees with batch["out"]."""
    alike: dict[tuple[int, int], list[tuple[Tensor, ...]]] = {}
    for rows, q, k, v in sequences(batch):
        ours = batch["out"][rows].transpose(0, 1)
        alike.setdefault((q.shape[1], k.shape[1]), []).append((q, k, v, ours))
    stacks = [[torch.stack(same) for same in zip(*group, strict=True)] for group in alike.values()]
    masks = {(new, keys): causal_lower_right(new, keys) for new, keys in alike if new > 1}

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        mask = masks.get((q.shape[2], k.shape[2]))
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    for q, k, v, ours in stacks:
        if not has_near_rows(ours, attend(q, k, v).float(), roundings=4):
            sys.exit("paged_attention and FlashAttention disagree")
    return lambda: [attend(q, k, v) for q, k, v, _ in stacks]


@dataclass
class Bench:
    stream: Stream
    timer: Timer

    def prepare(self, case: Case) -> tuple[dict[str, Tensor], Work, Work]:
        """The tensors, our call and the peer's, once the two have agreed."""
        batch = paged_batch(case.lengths, case.layout, "cuda", capacity=case.capacity)
        batch["out"] = torch.full_like(batch["q"], torch.nan)
        call = self.stream.bind("paged_attention", **batch)
        call()
        return batch, call, flash_attention(batch)

    def compare(self, case: Case) -> list[float]:
        """Heat lowers the clock, so neither is always the last."""
        works = self.prepare(case)[1:]
        rounds = [[self.timer.seconds(work) for work in works] for _ in range(ROUNDS)]
        return [statistics.median(samples) for samples in zip(*rounds, strict=True)]

    def in_graph(self, works: list[Work]) -> float:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            for work in works:
                work()
        return self.timer.seconds(graph.replay)

    def reading(self) -> None:
        table = Table({"batch": 36, "time": 9, "TB/s": 5, "share of copy": 5, "FlashAttention": 9})
        for name, case in READING.items():
            _, kv_heads, head_size, _, dtype = case.layout
            moved = (
                2 * sum(keys for _, keys in case.lengths) * kv_heads * head_size * dtype.itemsize
            )
            ours, peer = self.compare(case)
            speeds = [f"{moved / ours / 1e12:.2f}", f"{self.timer.copy_seconds(moved) / ours:.0%}"]
            table.row([name, format_time(ours), *speeds, *case.shown(format_time(peer))])

    def multiplying(self) -> None:
        table = Table({"batch": 36, "time": 9, "TFLOP/s": 5, "FlashAttention": 9, "speed-up": 5})
        for name, case in MULTIPLYING.items():
            pairs = sum(new * keys - new * (new - 1) // 2 for new, keys in case.lengths)
            ours, peer = self.compare(case)
            rate = 4 * pairs * case.layout.heads * case.layout.head_size / ours / 1e12
            figures = [f"{rate:.0f}", *case.shown(format_time(peer), f"{peer / ours:.2f}")]
            table.row([name, format_time(ours), *figures])

    def latency(self) -> None:
        """As in a model: a graph of layers with their own caches, and a table for 8192 keys."""
        table = Table({"decode, for each layer": 36, "time": 9, "FlashAttention": 9})
        for count, keys in ((1, 128), (1, 512), (1, 2048), (8, 512)):
            layers = [self.prepare(Case([(1, keys)] * count, capacity=8192)) for _ in range(LAYERS)]
            ours = self.in_graph([call for _, call, _ in layers])
            peer = self.in_graph([call for _, _, call in layers])
            table.row([f"{count} × {keys}", format_time(ours / LAYERS), format_time(peer / LAYERS)])


def main() -> None:
    parser = make_parser(__doc__)
    parser.set_defaults(device="cuda")
    options = parser.parse_args()
    if options.device != "cuda":
        parser.error("the peer runs only on cuda")
    with ExitStack() as cleanup:
        device = cleanup.enter_context(Library(options.prefix).open("cuda"))
        bench = Bench(open_stream(device, "cuda", cleanup), Timer("cuda", repeats=9))
        print(describe("cuda"))
        for part in (bench.reading, bench.multiplying, bench.latency):
            print()
            part()


if __name__ == "__main__":
    main()
