"""Times top_p_sampling beside PyTorch's sorting, speculative decoding's operators, and
quantize_linear and dequantize_linear beside a copy."""

import itertools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from common import (
    Binder,
    Library,
    Table,
    Timer,
    describe,
    format_time,
    keep_freed_memory,
    make_parser,
    open_stream,
)

VOCABULARY, P, DRAFTS = 128256, 0.9, 5
MATRIX = {"cuda": (16384, 8192), "cpu": (2048, 8192)}

LOGITS: dict[str, Callable[[Tensor], Tensor]] = {
    "peaked": lambda normal: 4 * normal,
    "flat": lambda normal: normal,
    "equal": torch.zeros_like,
    "two values": lambda normal: (normal > 0).float(),
}


def by_sorting(probs: Tensor, p: Tensor, u: Tensor, top_k: int, sums_in: torch.dtype) -> Tensor:
    values, order = probs.topk(top_k) if top_k else probs.sort(descending=True, stable=True)
    sums = values.cumsum(-1, dtype=sums_in)
    last = (sums[:, :-1] < p[:, None]).sum(-1, keepdim=True)
    place = torch.searchsorted(sums, sums.gather(-1, last) * u[:, None], right=True)
    return order.gather(-1, place.minimum(last))[:, 0]


def expect_same_ids(ids: Tensor, probs: Tensor, p: Tensor, u: Tensor, top_k: int) -> None:
    """Sums in f32 drift by many tokens, and topk orders ties as it likes, so this peer sums in
    f64, and gets only the first `top_k` tokens of a stable sort."""
    if top_k:
        dropped = probs.sort(descending=True, stable=True).indices[:, top_k:]
        probs = probs.scatter(-1, dropped, 0)
    if not torch.equal(ids, by_sorting(probs, p, u, 0, torch.float64)):
        sys.exit("top_p_sampling differs from its peer")


def sampling(bench: Binder) -> None:
    table = Table({f"top_p_sampling, p = {P}": 44, "time": 9, "PyTorch": 9, "ratio": 5})

    def measure(rows: int, length: int, dtype: torch.dtype, kind: str, top_k: int) -> None:
        probs = LOGITS[kind](torch.randn(rows, length)).softmax(-1).to(dtype)
        p, u = torch.full((rows,), P), torch.rand(rows)
        ours, outputs = bench.bind("top_p_sampling", probs=probs, p=p, u=u, top_k=top_k)
        expect_same_ids(outputs["ids"], probs, p, u, top_k)
        own = bench.timer.seconds(ours)
        peer = bench.timer.seconds(lambda: by_sorting(probs, p, u, top_k, torch.float32))
        name = f"{rows}×{length} {str(dtype).removeprefix('torch.')} {kind}"
        name += f", top_k {top_k}" if top_k else ""
        table.row([name, format_time(own), format_time(peer), f"{peer / own:.1f}"])

    for rows, kind, top_k in itertools.product((64, 8, 1), ("peaked", "flat", "equal"), (0, 50)):
        measure(rows, VOCABULARY, torch.float32, kind, top_k)
    measure(64, VOCABULARY, torch.float32, "two values", 0)
    measure(64, VOCABULARY, torch.bfloat16, "flat", 0)
    for rows, length in ((64, 50257), (256, 256000), (64, 4096)):
        measure(rows, length, torch.float32, "peaked", 0)


def speculation(bench: Binder) -> None:
    table = Table({f"{DRAFTS} tokens a row": 44, "time": 9, "copy of 8 bytes": 9})
    least = format_time(bench.timer.copy_seconds(16))
    for rows in (1, 64, 1024):
        drafts = torch.randint(VOCABULARY, (rows, DRAFTS))
        lengths = torch.full((rows,), DRAFTS, dtype=torch.int32)
        pack, packed = bench.bind(
            "speculate_pre_process",
            input_ids=drafts,
            seq_lens=lengths,
            draft_tokens=drafts,
            seq_lens_encoder=torch.zeros_like(lengths),
            token_num=rows * DRAFTS,
        )
        targets = drafts.roll(-1, 1)
        verify, verified = bench.bind(
            "speculate_verify",
            target_tokens=targets.flatten(),
            cu_seqlens=packed["cu_seq_lens_q_output"],
            draft_tokens=drafts,
            end_tokens=torch.tensor([VOCABULARY]),
            max_tokens=lengths,
        )
        if not torch.equal(verified["accept_tokens"], targets):
            sys.exit("speculate_verify refuses a right draft")
        for op, work in (("speculate_pre_process", pack), ("speculate_verify", verify)):
            table.row([f"{op}, batch {rows}", format_time(bench.timer.seconds(work)), least])


def round_trip(
    x: Tensor, scale: Tensor, narrow: torch.dtype, axis: int = 1, block_size: int = 0
) -> Tensor:
    """For a matrix, with a zero point in the middle of an integer's range."""
    if block_size:
        steps = scale.float().repeat_interleave(block_size, axis)
    else:
        steps = scale.float().view(-1, 1).movedim(0, axis)
    quotient = x.float() / steps
    codes = quotient.to(narrow) if narrow.is_floating_point else quotient.round().clamp(-128, 127)
    return (codes.float() * steps).to(x.dtype)


def conversions(bench: Binder) -> None:
    rows, columns = MATRIX[bench.timer.device]
    table = Table({f"{rows}×{columns}, share of copy": 49, "quantize": 9, "dequantize": 9})
    layouts = {
        "per tensor": ((), {}),
        "per row": ((rows,), {"axis": 0}),
        "per column": ((columns,), {"axis": 1}),
        "blocks of 32 in a row": ((rows, columns // 32), {"axis": 1, "block_size": 32}),
        "blocks of 32 rows": ((rows // 32, columns), {"axis": 0, "block_size": 32}),
    }

    def measure(op: str, **inputs: Any) -> tuple[str, Tensor]:
        ours, outputs = bench.bind(op, **inputs)
        tensors = [value for value in (inputs | outputs).values() if isinstance(value, Tensor)]
        copy = bench.timer.copy_seconds(sum(tensor.nbytes for tensor in tensors))
        return f"{copy / bench.timer.seconds(ours):.0%}", outputs["out"]

    for wide, narrow in (
        (torch.float32, torch.uint8),
        (torch.bfloat16, torch.int8),
        (torch.bfloat16, torch.float8_e4m3fn),
    ):
        x = torch.randn(rows, columns, dtype=wide)
        for name, (shape, options) in layouts.items():
            scale = (0.02 + 0.02 * torch.rand(shape)).to(wide)
            zero = torch.full(shape, 128, dtype=narrow) if narrow == torch.uint8 else None
            shared = {"scale": scale, "zero_point": zero, **options}
            there, codes = measure("quantize_linear", x=x, dtype=narrow, **shared)
            back, restored = measure("dequantize_linear", x=codes, **shared)
            if not torch.equal(restored, round_trip(x, scale, narrow, **options)):
                sys.exit(f"quantising {name} differs from PyTorch")
            table.row([f"{wide} and {narrow}, {name}".replace("torch.", ""), there, back])


PARTS = {part.__name__: part for part in (sampling, speculation, conversions)}


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="a part to run")
    options = parser.parse_args()
    torch.manual_seed(0)
    keep_freed_memory()
    with ExitStack() as cleanup:
        device = cleanup.enter_context(Library(options.prefix).open(options.device))
        bench = Binder(open_stream(device, options.device, cleanup), Timer(options.device, 11))
        torch.set_default_device(options.device)
        print(describe(options.device))
        for name in options.only or PARTS:
            print()
            PARTS[name](bench)


if __name__ == "__main__":
    main()
