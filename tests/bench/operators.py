"""Times devplug's operators beside PyTorch's, on the same random tensors, in one run."""

import fnmatch
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from common import (
    Device,
    Error,
    Library,
    Stream,
    Table,
    Timer,
    Work,
    copy_bandwidth,
    describe,
    format_time,
    keep_freed_memory,
    make_parser,
    open_stream,
)

Outputs = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]

EPS = 1e-5
# Of an element's size plus the root mean square of all, against the peer's formula in f32.
TOLERANCES = {torch.float32: 2e-5, torch.bfloat16: 2**-7}
DTYPE_NAMES = {torch.float32: "f32", torch.bfloat16: "bf16"}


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
    flops = 2 * m * n * k if m > 1 else 0
    return Case(matmul, (m, n, k), {"a": (m, k), "b": (n, k)}, {"transpose_b": True}, flops)


def cases(device: str) -> Iterator[Case]:
    on_gpu = device == "cuda"
    yield from swiglu_cases(16384 if on_gpu else 4096, 8192)
    for peer in (layer_norm, rms_norm, add_rms_norm):
        yield norm_case(peer, *((16384, 4096) if on_gpu else (4096, 8192)))
    if on_gpu:
        yield norm_case(layer_norm, 65536, 1152)
        yield Case(softmax, (1024, 131072), {"x": (1024, 131072)})
        sizes = [(1, 14336, 4096), (8192, 8192, 8192), (4096, 7168, 2048)]
    else:
        yield Case(softmax, (4096, 8192), {"x": (4096, 8192)})
        sizes = [(1, 4096, 8192), (1024, 1024, 1024)]
    yield from (matmul_case(*size) for size in sizes)


class Mismatch(Exception):
    pass


def check(case: Case, inputs: Outputs, outputs: Outputs) -> None:
    for name, expected in case.peer(**{k: v.float() for k, v in inputs.items()}).items():
        size = expected.abs() + expected.square().mean().sqrt()
        worst = float(((outputs[name] - expected).abs() / size).max())
        if not worst <= TOLERANCES[outputs[name].dtype]:
            raise Mismatch(f"{name} differs from PyTorch's by {worst:.3g} of its size")


def format_rate(amount: float, unit: str) -> str:
    return f"{amount / 1e12:.2f} T{unit}/s" if amount >= 1e12 else f"{amount / 1e9:.1f} G{unit}/s"


@dataclass
class Bench:
    device: Device
    stream: Stream
    timer: Timer
    compiled: bool

    def prepare(self, case: Case, inputs: Outputs, cleanup: ExitStack) -> tuple[Work, Outputs, str]:
        """Our call, its outputs and its route."""
        arguments: dict[str, Any] = inputs | case.attributes
        outputs = {
            name: torch.full_like(output, torch.nan, device=self.timer.device)
            for name, output in self.stream.library.infer(case.op, **arguments).items()
        }
        arguments |= outputs
        if case.peer is matmul:
            arguments["b"] = self.stream.pack(case.op, "b", **arguments)
            if arguments["b"].data != inputs["b"].data_ptr():
                cleanup.callback(self.stream.free, arguments["b"].data)
        call = self.stream.bind(case.op, **arguments)

        def call_and_wait() -> None:
            call()
            self.stream.synchronize()

        route, _ = self.device.route(case.op, **arguments)
        return call if self.timer.device == "cuda" else call_and_wait, outputs, route

    def time_peer(self, case: Case, inputs: Outputs) -> tuple[float, str]:
        peers = {"eager": case.peer}
        # Compiling a lone matrix product gives the same call of cuBLAS.
        if self.compiled and case.peer is not matmul:
            peers["compiled"] = torch.compile(case.peer, dynamic=False, fullgraph=True)
        return min(
            (self.timer.seconds(functools.partial(peer, **inputs)), name)
            for name, peer in peers.items()
        )

    def measure(self, case: Case, dtype: torch.dtype) -> list[str]:
        inputs = {
            name: torch.randn(shape, dtype=dtype, device=self.timer.device)
            for name, shape in case.inputs.items()
        }
        with ExitStack() as cleanup:
            work, outputs, route = self.prepare(case, inputs, cleanup)
            work()
            self.stream.synchronize()
            check(case, inputs, outputs)
            ours = self.timer.seconds(work)
        peer, peer_name = self.time_peer(case, inputs)
        cells = [route, format_time(ours), format_time(peer), peer_name, f"{peer / ours:.2f}x"]
        if case.flops:
            return [*cells, format_rate(case.flops / ours, "FLOP"), ""]
        moved = sum(tensor.nbytes for tensor in [*inputs.values(), *outputs.values()])
        share = self.timer.copy_seconds(moved) / ours
        return [*cells, format_rate(moved / ours, "B"), f"{share:.0%}"]

    def report(self, chosen: list[tuple[Case, torch.dtype]]) -> bool:
        """One wrong operator does not cost the rows of the others. True if all were right."""
        names = {"operator": 22, "shape": 14, "dtype": 5, "route": 8}
        figures = {"ours": 9, "peer": 9, "best": 8, "ratio": 6, "our rate": 14, "of copy": 7}
        table = Table(names | figures, text_columns=len(names))
        right = True
        for case, dtype in chosen:
            cells = [case.op, "x".join(map(str, case.size)), DTYPE_NAMES[dtype]]
            try:
                table.row(cells + self.measure(case, dtype))
            except (Error, Mismatch, RuntimeError) as error:
                print(f"{' '.join(cells)} FAILED: {error}", file=sys.stderr, flush=True)
                right = False
        return right


def print_method(device: str, reuse_memory: bool) -> None:
    print(f"{describe(device)}; a large copy moves {format_rate(copy_bandwidth(device), 'B')}.")
    print("Medians with cold caches. ratio: the peer's time over ours.")
    print("of copy: the time of a copy that moves as many bytes, over ours.")
    print("Our outputs are allocated, and matmul's weights packed, beforehand.")
    if device == "cpu" and reuse_memory:
        print("PyTorch allocates its outputs from memory that is already mapped.")
    elif device == "cpu":
        print("PyTorch's times include allocating its outputs; --reuse-memory makes that cheap.")
    print(flush=True)


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--op", default="*", metavar="GLOB", help="only the operators that match")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    parser.add_argument(
        "--reuse-memory", action="store_true", help="on cpu, spare PyTorch its page faults"
    )
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    dtypes = [torch.bfloat16] if on_gpu else [torch.float32, torch.bfloat16]
    matching = [case for case in cases(options.device) if fnmatch.fnmatchcase(case.op, options.op)]
    if not matching:
        parser.error(f"no benchmarked operator matches '{options.op}'")
    if options.reuse_memory:
        keep_freed_memory()
    torch.manual_seed(0)

    with ExitStack() as cleanup:
        device = cleanup.enter_context(Library(options.prefix).open(options.device))
        stream = open_stream(device, options.device, cleanup)
        print_method(options.device, options.reuse_memory)
        bench = Bench(device, stream, Timer(options.device), on_gpu and not options.no_compile)
        return 0 if bench.report([(case, dtype) for case in matching for dtype in dtypes]) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Error, FileNotFoundError) as failure:
        sys.exit(f"operators.py: {failure}")
