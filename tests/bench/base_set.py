"""Times the base set of operators beside eager PyTorch, and marks each target that is missed."""

import fnmatch
import sys
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor

import base_cases
import conv_cases
import model_cases
import vision_cases
from base_cases import WIDTH, Maker, Row
from common import (
    Error,
    Library,
    Stream,
    Table,
    Timer,
    Work,
    describe,
    format_time,
    keep_freed_memory,
    make_parser,
    open_stream,
)

FLOATS = (torch.float32, torch.bfloat16)
OTHERS = (torch.float16, torch.float64, torch.int32, torch.int64, torch.uint8)
FAMILIES = {
    base_cases.elementwise: FLOATS + OTHERS,
    base_cases.activations: FLOATS,
    base_cases.logic: (torch.bool,),
    base_cases.moving: FLOATS + OTHERS,
    base_cases.drawing: FLOATS,
    base_cases.reducing: FLOATS + OTHERS,
    base_cases.sorting: (*FLOATS, torch.int64),
    base_cases.indexing: FLOATS,
    model_cases.training: FLOATS,
    model_cases.rotating: FLOATS,
    model_cases.attending: FLOATS,
    model_cases.multiplying: (torch.int8,),
    conv_cases.convolving: FLOATS,
    vision_cases.pooling: FLOATS,
    vision_cases.normalising: FLOATS,
    vision_cases.resizing: FLOATS,
    vision_cases.suppressing: FLOATS,
}

# Of the root mean square of the peer's result. The conformance suite is the strict judge.
TOLERANCE = 0.02

# On cpu one sample settles a row that is so many times as quick as PyTorch.
CLEAR_LEAD = 2


def check(ours: Tensor, peer: Tensor) -> None:
    """Of a result whose size depends on the data, the peer has only what counts."""
    got, wanted = ours.flatten()[: peer.numel()].double(), peer.flatten().double()
    error, size = (got - wanted).norm(), wanted.norm()
    if not error <= (TOLERANCE * size if peer.is_floating_point() else 0):
        raise RuntimeError(f"the result differs from PyTorch's by {error / size:.3g} of its size")


@dataclass
class Bench:
    stream: Stream
    timer: Timer

    def times_on_cpu(self, *works: Work) -> list[float]:
        """The two take turns, so that a slow spell of a shared machine falls on both."""
        ours, peer = map(self.timer.seconds_once, works)
        return [ours, peer] if peer > CLEAR_LEAD * ours else self.timer.seconds_in_turn(works)

    def measure(self, row: Row) -> list[str]:
        outputs = row.outputs or {
            name: torch.empty_like(output, device=self.timer.device)
            for name, output in self.stream.library.infer(row.op, **row.arguments).items()
        }
        call = self.stream.bind(row.op, **row.arguments, **outputs)

        def call_and_wait() -> None:
            call()
            self.stream.synchronize()

        call_and_wait()
        if row.agrees:
            check(next(iter(outputs.values())), row.peer())
        on_gpu = self.timer.device == "cuda"
        if on_gpu:
            clock = self.timer.seconds_with_wait if row.waits else self.timer.seconds
            ours, peer = clock(call), clock(row.peer)
        else:
            ours, peer = self.times_on_cpu(call_and_wait, row.peer)
        tensors = [*row.arguments.values(), *outputs.values()]
        moved = sum(tensor.nbytes for tensor in tensors if isinstance(tensor, Tensor))
        share = self.timer.copy_seconds(moved) / ours if on_gpu and row.share else None
        missed = [f"{row.ratio}x"] * (peer / ours < row.ratio)
        missed += [f"{row.share:.0%}"] * (share is not None and share < row.share)
        figures = [format_time(ours), format_time(peer), f"{peer / ours:.2f}x"]
        return [*figures, f"{share:.0%}" if share else "", " ".join(missed)]


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--op", default="*", metavar="GLOB", help="only the operators that match")
    parser.add_argument("--family", action="append", choices=[f.__name__ for f in FAMILIES])
    parser.add_argument("--floats", action="store_true", help="only f32 and bf16")
    parser.add_argument("--repeats", type=int, help="for each median (default: 5, or 7 on cuda)")
    parser.add_argument(
        "--mib", type=int, default=0, help="a tensor's size (default: 64, or 256 on cuda)"
    )
    options = parser.parse_args()
    size = (options.mib or (256 if options.device == "cuda" else 64)) << 20
    repeats = options.repeats or (7 if options.device == "cuda" else 5)
    makers = [
        (family, Maker(options.device, dtype, size // dtype.itemsize // WIDTH))
        for family, dtypes in FAMILIES.items()
        for dtype in dtypes
        if family.__name__ in (options.family or [family.__name__])
        and (dtype in FLOATS or not options.floats)
    ]
    keep_freed_memory()
    torch.manual_seed(0)
    print(f"{describe(options.device)}; tensors of {size >> 20} MiB; medians with cold caches.")
    if options.device == "cpu":
        print(f"A ratio above {CLEAR_LEAD} may come from one sample.")
    print("ratio: PyTorch's time over ours. of copy: that of a copy of as many bytes, over ours.\n")
    names = {"operator": 23, "case": 24, "dtype": 8}
    table = Table(
        names | {"ours": 9, "PyTorch": 9, "ratio": 7, "of copy": 7, "missed": 9}, len(names)
    )
    rows = missed = failed = 0
    with ExitStack() as cleanup:
        device = cleanup.enter_context(Library(options.prefix).open(options.device))
        device.set_fallback("error")
        bench = Bench(open_stream(device, options.device, cleanup), Timer(options.device, repeats))
        for family, maker in makers:
            for row in family(maker):
                if not fnmatch.fnmatchcase(row.op, options.op):
                    continue
                cells = [row.op, row.label, str(maker.dtype).removeprefix("torch.")]
                rows += 1
                try:
                    figures = bench.measure(row)
                    table.row(cells + figures)
                    missed += bool(figures[-1])
                except (Error, RuntimeError) as error:
                    print(f"{' '.join(cells)} FAILED: {error}", file=sys.stderr, flush=True)
                    failed += 1
    print(f"\n{rows} rows: {missed} miss a target, {failed} failed")
    return 1 if failed or not rows else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Error, FileNotFoundError) as failure:
        sys.exit(f"base_set.py: {failure}")
