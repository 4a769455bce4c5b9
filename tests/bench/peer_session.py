"""One row of peers.py: a call of ours, checked and then timed beside its best peer."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import torch

from common import Binder, Work
from fused_cases import Case, Outputs, matmul

# Of an element's size plus the root mean square of all, against the peer's formula in f32.
TOLERANCES = {torch.float32: 2e-5, torch.bfloat16: 2**-7}
DTYPE_NAMES = {torch.float32: "f32", torch.bfloat16: "bf16"}
CEILING_SIZE = 8192


class Times(NamedTuple):
    """In seconds, and 0 where there is none."""

    ours: float
    peer: float
    peer_name: str
    ceiling: float


class Row(NamedTuple):
    name: str
    measure: Callable[[], Times]


def check(case: Case, inputs: Outputs, outputs: Outputs) -> None:
    for name, expected in case.peer(**{k: v.float() for k, v in inputs.items()}).items():
        size = expected.abs() + expected.square().mean().sqrt()
        worst = float(((outputs[name] - expected).abs() / size).max())
        if not worst <= TOLERANCES[outputs[name].dtype]:
            raise RuntimeError(f"{name} differs from PyTorch's by {worst:.3g} of its size")


@dataclass
class Session(Binder):
    compiles: bool = False

    def product_seconds(self, flops: int, dtype: torch.dtype = torch.bfloat16) -> float:
        """At the rate of a large, plain product of cuBLAS's."""
        if self.timer.device != "cuda":
            return 0
        a, b = torch.randn(2, CEILING_SIZE, CEILING_SIZE, device="cuda").to(dtype)
        one = torch.ones((), device="cuda")

        def multiply() -> object:
            if dtype.itemsize > 1:
                return a @ b.T
            return torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16, use_fast_accum=True)

        seconds: float = self.timer.seconds(multiply) * flops / (2 * CEILING_SIZE**3)
        return seconds

    def row(self, case: Case, dtype: torch.dtype) -> Row:
        name = f"{case.op} {'×'.join(map(str, case.size))} {DTYPE_NAMES[dtype]}"
        return Row(name, functools.partial(self._measure, case, dtype))

    def _measure(self, case: Case, dtype: torch.dtype) -> Times:
        inputs = case.draw(dtype, self.timer.device)
        known = self.stream.library.operator(case.op).parameters
        own = {name: tensor for name, tensor in inputs.items() if name in known}
        with ExitStack() as cleanup:
            work, outputs = self._bind_case(case, own, cleanup)
            work()
            self.stream.synchronize()
            check(case, inputs, outputs)
            ours = self.timer.seconds(work)
        moved = sum(tensor.nbytes for tensor in [*own.values(), *outputs.values()])
        ceiling = self.product_seconds(case.flops) if case.flops else self.timer.copy_seconds(moved)
        return Times(ours, *self._time_peer(case, inputs), ceiling)

    def _bind_case(self, case: Case, inputs: Outputs, cleanup: ExitStack) -> tuple[Work, Outputs]:
        arguments = inputs | case.attributes
        outputs = {
            name: torch.full_like(output, torch.nan, device=self.timer.device)
            for name, output in self.stream.library.infer(case.op, **arguments).items()
        }
        arguments |= outputs
        if case.peer is matmul:
            arguments["b"] = packed = self.stream.pack(case.op, "b", **arguments)
            if packed.data != inputs["b"].data_ptr():
                cleanup.callback(self.stream.free, packed.data)
        call = self.stream.bind(case.op, **arguments)

        def call_and_wait() -> None:
            call()
            self.stream.synchronize()

        return call if self.timer.device == "cuda" else call_and_wait, outputs

    def _time_peer(self, case: Case, inputs: Outputs) -> tuple[float, str]:
        peers = {"eager": case.peer}
        # Compiling a lone matrix product gives the same call of cuBLAS.
        if self.compiles and case.peer is not matmul:
            torch.compiler.reset()  # it would stop compiling a function after eight shapes
            peers["compiled"] = torch.compile(case.peer, dynamic=False, fullgraph=True)
        return min(
            (self.timer.seconds(functools.partial(peer, **inputs)), name)
            for name, peer in peers.items()
        )
