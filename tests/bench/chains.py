"""Chains of elementwise operators, captured as plain calls and replayed fused.

Each is timed beside the same graph unfused, PyTorch's eager calls, and a copy of the bytes that the
fused call must move.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from common import (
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

# isort: split
from binding import Tensor, view
from binding_graph import Graph

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
ELEMENTS = {"cpu": 1 << 24, "cuda": 1 << 26}
PEERS: dict[str, Callable[..., torch.Tensor]] = {"max": torch.amax}

# Applies an operator, given by name, to its operands.
Apply = Callable[..., Any]


def gated(do: Apply, x: Any, y: Any) -> Any:
    """Eight operators: a scaled gate, a soft cap and a residual."""
    gate = do("add", do("multiply", x, 1.702), 0.1)
    value = do("multiply", do("sigmoid", gate), y)
    return do("add", do("multiply", do("tanh", do("multiply", value, 0.02)), 50.0), x)


def gelu(do: Apply, x: Any) -> Any:
    """Eight operators on one tensor, as GPT-2 writes it."""
    inner = do("add", x, do("multiply", do("pow", x, 3), 0.044715))
    share = do("add", do("tanh", do("multiply", inner, 0.7978845608)), 1.0)
    return do("multiply", do("multiply", x, 0.5), share)


def leaky(do: Apply, x: Any, y: Any) -> Any:
    total = do("add", x, y)
    return do("where", do("greater", total, 0.0), total, do("multiply", total, 0.01))


def affine(do: Apply, x: Any, scale: Any, shift: Any) -> Any:
    return do("add", do("multiply", x, scale), shift)


def distance(do: Apply, x: Any, y: Any) -> Any:
    return do("sum", do("pow", do("subtract", x, y), 2))


def largest(do: Apply, x: Any) -> Any:
    return do("max", do("abs", x))


@dataclass(frozen=True)
class Case:
    formula: Callable[..., Any]
    operands: str  # a letter for each: a matrix, a row or a column
    columns: int | None = 4096  # None for a single row


CASES = {
    "gated, 8 steps": Case(gated, "mm"),
    "gelu, 8 steps": Case(gelu, "m"),
    "leaky, 4 steps": Case(leaky, "mm"),
    "affine by rows": Case(affine, "mrr"),
    "affine by rows of 1001": Case(affine, "mrr", 1001),
    "affine by columns of 49": Case(affine, "mcc", 49),
    "distance, rows of 4096": Case(distance, "mm"),
    "distance, rows of 1001": Case(distance, "mm", 1001),
    "distance, rows of 64": Case(distance, "mm", 64),
    "distance, rows of 3": Case(distance, "mm", 3),
    "distance, one row": Case(distance, "mm", None),
    "largest, rows of 4096": Case(largest, "m"),
    "largest, rows of 16": Case(largest, "m", 16),
    "largest, one row": Case(largest, "m", None),
}


def eager(op: str, *operands: Any) -> torch.Tensor:
    function = PEERS.get(op) or getattr(torch, op)
    return function(*operands, dim=-1) if op in ("sum", "max") else function(*operands)


def queue(stream: Stream, case: Case, inputs: Sequence[torch.Tensor], out: torch.Tensor) -> None:
    """The plain calls, with their intermediates in memory that is freed afterwards."""
    calls: list[tuple[str, dict[str, Any], Tensor]] = []

    def do(op: str, *operands: Any) -> Tensor:
        arguments = dict(zip(stream.library.operator(op).parameters, operands, strict=False))
        arguments |= {"axes": [-1]} if op in ("sum", "max") else {}
        like = stream.library.infer(op, **arguments)["out"]
        calls.append((op, arguments, view(like, stream.alloc(like.nbytes))))
        return calls[-1][2]

    case.formula(do, *inputs)
    for index, (op, arguments, result) in enumerate(calls, 1):
        stream.call(op, **arguments, out=out if index == len(calls) else result)
    for _, _, result in calls:
        stream.free(result.data)


def seconds_warm(works: Sequence[Work], elements: int) -> list[float]:
    """On cpu: the least of several rounds, with whatever the caches keep."""
    repeats = max(1, (1 << 20) // max(elements, 1 << 12))

    def sample(work: Work) -> float:
        # The workers of the last work's library spin for a while, and would take its cores.
        time.sleep(0.02)
        work()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        return (time.perf_counter() - start) / repeats

    rounds = [[sample(work) for work in works] for _ in range(9)]
    return [min(samples) for samples in zip(*rounds, strict=True)]


def measure(
    stream: Stream, timer: Timer, case: Case, dtype: torch.dtype, elements: int
) -> list[str]:
    columns = case.columns or elements
    rows = max(1, elements // columns)
    shapes = {"m": (rows, columns), "r": (columns,), "c": (rows, 1)}
    inputs = [torch.randn(shapes[kind], dtype=dtype, device=timer.device) for kind in case.operands]
    wanted = case.formula(eager, *(tensor.float() for tensor in inputs))
    out = torch.empty_like(wanted, dtype=dtype)
    source = torch.rand(sum(t.nbytes for t in (*inputs, out)) // 8, device=timer.device)
    work = partial(queue, stream, case, inputs, out)
    with Graph.capture(stream, work) as fused, Graph.capture(stream, work, fuse=False) as plain:
        fused.replay(stream)
        stream.synchronize()
        share = 1e-5 if dtype == torch.float32 else 2e-2
        torch.testing.assert_close(out.float(), wanted, rtol=share, atol=share)
        works: list[Work] = [partial(fused.replay, stream), partial(plain.replay, stream)]
        works += [
            partial(case.formula, eager, *inputs),
            partial(torch.empty_like(source).copy_, source),
        ]
        on_cpu = timer.device == "cpu"
        times = seconds_warm(works, elements) if on_cpu else [timer.seconds(w) for w in works]
        nodes = f"{fused.info().captured_nodes} → {fused.info().nodes}"
    ours, unfused, peer, copy = times
    ratios = [f"{copy / ours:.0%}", f"{unfused / ours:.2f}", f"{peer / ours:.2f}"]
    return [nodes, format_time(ours), *ratios]


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--elements", type=int, nargs="+", help=f"default: {ELEMENTS}")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=["f32", "bf16"])
    parser.add_argument("--only", default="", help="the chains whose names contain this")
    options = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    with ExitStack() as cleanup:
        device = cleanup.enter_context(Library(options.prefix).open(options.device))
        stream = open_stream(device, options.device, cleanup)
        timer = Timer(options.device, repeats=11)
        print(f"{describe(options.device)}\n")
        titles = {"chain": 23, "dtype": 0, "elements": 9, "nodes": 0, "fused": 9}
        table = Table(titles | {"share of copy": 0, "× unfused": 0, "× PyTorch": 0}, 2)
        for elements in options.elements or [ELEMENTS[options.device]]:
            for name in (name for name in CASES if options.only in name):
                for dtype in options.dtypes:
                    cells = measure(stream, timer, CASES[name], DTYPES[dtype], elements)
                    table.row([name, dtype, str(elements), *cells])


if __name__ == "__main__":
    main()
