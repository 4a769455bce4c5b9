"""The convolutions, as rows like those of base_cases.py.

PyTorch runs with cudnn.benchmark and, like devplug, without TF32. It adds and activates apart.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F

from base_cases import Maker, Row
from vision_cases import LAYOUTS, aten, row

# Channels, size, outputs, kernel, stride and groups.
SHAPES = {
    "3x3 256x56": (256, 56, 256, 3, 1, 1),
    "1x1 64x56": (64, 56, 256, 1, 1, 1),
    "stem": (3, 224, 64, 7, 2, 1),
    "patches": (3, 224, 768, 16, 16, 1),
    "grouped": (128, 56, 128, 3, 1, 32),
    "depthwise": (144, 56, 144, 3, 1, 144),
}


def of_shape(make: Maker, name: str, layout: str) -> Iterator[Row]:
    channels, size, outputs, kernel, stride, groups = SHAPES[name]
    batch, padding = 64 if make.device == "cuda" else 2, kernel // 2 * (kernel % 2)
    x, weight = (
        make.values(*shape, low=-1, high=1).contiguous(memory_format=LAYOUTS[layout])
        for shape in ((batch, channels, size, size), (outputs, channels // groups, kernel, kernel))
    )
    bias, label = make.values(outputs), f"{layout} {name}"
    window = {"weight": weight, "strides": [stride], "paddings": [padding], "groups": groups}
    dout = F.conv2d(x, weight, bias, stride, padding, 1, groups).uniform_(-1, 1)
    geometry = [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], groups

    def forward() -> torch.Tensor:
        return F.conv2d(x, weight, bias, stride, padding, 1, groups).relu_()

    def backward() -> object:
        return aten.convolution_backward(dout, x, weight, [outputs], *geometry, [True] * 3)

    def transposed() -> torch.Tensor:
        return F.conv_transpose2d(dout, weight, None, stride, padding, 0, groups)

    fused = {"x": x, "bias": bias, "activation": "relu"}
    yield row("fused_conv2d_add_act", label, forward, 0, "out", **fused, **window)
    yield row("conv2d_bwd", label, backward, 0, "dx dweight dbias", dout=dout, x=x, **window)
    yield row("conv_transpose", label, transposed, 0, "out", x=dout, **window)


def convolving(make: Maker) -> Iterator[Row]:
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        for name in SHAPES:
            for layout in LAYOUTS:
                yield from of_shape(make, name, layout)
