"""Times every tiling of fp8_gemm on a Hopper GPU, beside the one that the plugin chooses."""

import itertools
import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from common import Device, Error, Library, Table, Timer, format_time, make_parser, open_stream
from moe import ROWS, WEIGHTS, Bench

VARIABLE = "DEVPLUG_CUDA_TILING"
NAMES = [
    f"{rows}x{columns},share={share},parts={parts},store={store}"
    for rows, columns, share, parts, store in itertools.product(
        (64, 128),
        (32, 64, 112, 128, 176, 192, 256),
        ("none", "a", "b"),
        range(1, 9),
        ("tile", "boxes"),
    )
]


def time_tilings(device: Device, timer: Timer, call: dict[str, Any]) -> dict[str, float]:
    """By name, where "*" is the chosen one. A stream keeps its plan, so each gets a new one."""
    times = {}
    for name in [*NAMES, "*"]:
        os.environ[VARIABLE] = name
        with device.wrap(torch.cuda.current_stream().cuda_stream) as stream:
            try:
                times[name] = timer.seconds(stream.bind("fp8_gemm", **call))
            except Error as error:
                if VARIABLE not in str(error):
                    raise
    return times


def main() -> None:
    parser = make_parser(__doc__)
    parser.set_defaults(device="cuda")
    parser.add_argument("--json", type=Path, help="a file for all the times, in seconds")
    options = parser.parse_args()
    if options.device != "cuda":
        parser.error("only cuda has these tilings")
    everything = {}
    with ExitStack() as cleanup:
        device = cleanup.enter_context(Library(options.prefix).open("cuda"))
        bench = Bench(open_stream(device, "cuda", cleanup), Timer("cuda", repeats=5))
        table = Table({"M×N×K": 16, "fastest": 40, "time": 9, "chosen over it": 5}, text_columns=2)
        for m, (n, k) in itertools.product(ROWS, WEIGHTS):
            inputs = bench.product((m,), (n, k))
            call = inputs | bench.bind("fp8_gemm", **inputs)[1]
            times = everything[f"{m}x{n}x{k}"] = time_tilings(device, bench.timer, call)
            least, name = min((seconds, name) for name, seconds in times.items() if name != "*")
            table.row([f"{m}×{n}×{k}", name, format_time(least), f"{times['*'] / least:.2f}"])
    if options.json:
        options.json.write_text(json.dumps(everything))


if __name__ == "__main__":
    main()
