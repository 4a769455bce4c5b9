"""Single convolutions on cpu and their gradients, in GFLOP/s: channels-last, weights not packed.

Each cell has the plugin's own kernel, then oneDNN where the plugin chooses it, then PyTorch.
"""

import os
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

import common

# Channels, filters, taps on a side, stride, the image's side, and groups.
LAYERS = (
    (3, 64, 7, 2, 224, 1),
    (32, 32, 3, 1, 56, 1),
    (64, 64, 3, 1, 56, 1),
    (64, 256, 1, 1, 56, 1),
    (128, 128, 3, 2, 56, 1),
    (512, 512, 3, 1, 7, 1),
    (128, 128, 3, 1, 56, 32),
    (512, 512, 3, 1, 14, 32),
    (144, 144, 3, 1, 56, 144),
)
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
RESULTS = ("out", "dx", "dweight")

Case = tuple[str, dict[str, Any], common.Work]


def normal(dtype: torch.dtype, *shape: int) -> Tensor:
    return torch.randn(shape).to(dtype, memory_format=torch.channels_last)


def cases(layer: tuple[int, ...], batch: int, dtype: torch.dtype) -> tuple[int, list[Case]]:
    """The operations of each result, and for each its operator, arguments and peer."""
    channels, filters, taps, stride, side, groups = layer
    x = normal(dtype, batch, channels, side, side)
    weight = normal(dtype, filters, channels // groups, taps, taps)
    out = normal(dtype, batch, filters, side // stride, side // stride)
    ours = {
        "x": x,
        "weight": weight,
        "strides": [stride],
        "paddings": [taps // 2],
        "groups": groups,
    }
    theirs = None, [stride] * 2, [taps // 2] * 2, [1, 1], False, [0, 0], groups
    forward = partial(torch.ops.aten.convolution, x, weight, *theirs)
    backward = partial(torch.ops.aten.convolution_backward, out, x, weight, *theirs)
    made: list[Case] = [("conv2d", ours | {"out": torch.empty_like(out)}, forward)]
    for name, like in (("dx", x), ("dweight", weight)):
        peer = partial(backward, [name == "dx", name == "dweight", False])
        made.append(("conv2d_bwd", ours | {"dout": out, name: torch.empty_like(like)}, peer))
    return 2 * out.numel() * weight[0].numel(), made


def time_ours(
    library: common.Library, timer: common.Timer, case: Case, onednn: str
) -> float | None:
    """None if oneDNN is allowed and not chosen. The device reads the setting when it opens."""
    os.environ["DEVPLUG_CPU_ONEDNN"] = onednn
    op, arguments, _ = case
    with ExitStack() as cleanup:
        device = cleanup.enter_context(library.open("cpu"))
        if onednn != "off" and "kernel oneDNN takes it" not in device.route(op, **arguments)[1]:
            return None
        return timer.seconds(cleanup.enter_context(device.stream()).bind(op, **arguments))


def main() -> None:
    parser = common.make_parser(__doc__)
    parser.add_argument("--batch", type=int, default=8, help="default: 8")
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=list(DTYPES))
    arguments = parser.parse_args()
    if arguments.device != "cpu":
        parser.error("this benchmark is for cpu")
    library, timer = common.Library(arguments.prefix), common.Timer("cpu", repeats=5)
    settings = "off", os.environ.get("DEVPLUG_CPU_ONEDNN", "")
    common.keep_freed_memory()
    print(f"On cpu: {common.describe('cpu')}\n")
    table = common.Table({"layer": 28, "dtype": 0} | dict.fromkeys(RESULTS, 18), text_columns=2)
    for name in arguments.dtypes:
        for layer in LAYERS:
            operations, made = cases(layer, arguments.batch, DTYPES[name])
            cells = []
            for case in made:
                times = [time_ours(library, timer, case, setting) for setting in settings]
                times.append(timer.seconds(case[2]))
                cells.append(" / ".join(f"{operations / t / 1e9:.0f}" if t else "-" for t in times))
            table.row([str(layer), name, *cells])


if __name__ == "__main__":
    main()
