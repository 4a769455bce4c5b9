"""The vision operators that are no convolutions, at ResNet-50's shapes and in both layouts.

PyTorch's gradients of max pooling are given the indices, while ours find the maxima again. Its
reflecting pad always writes planes, so that row of nhwc times a change of layout too.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from base_cases import Maker, Row

aten = torch.ops.aten

LAYOUTS = {"nhwc": torch.channels_last, "nchw": torch.contiguous_format}
STEM = {"kernel": [3], "strides": [2], "paddings": [1]}

# Of a copy's bandwidth. An operator that reads its input twice is held to PyTorch alone.
SHARE = 0.7


def images(make: Maker, *shape: int) -> Iterator[tuple[str, Tensor]]:
    for name, layout in LAYOUTS.items():
        label = f"{name} {shape[0]}x{shape[1]}x{shape[2]}"
        yield label, make.values(*shape, shape[-1]).contiguous(memory_format=layout)


def row(
    op: str, label: str, peer: Callable[[], Any], share: float, outputs: str, **arguments: Any
) -> Row:
    """`outputs` names those that are wanted, which lie in memory as the peer's results do."""
    results = peer()
    results = results if isinstance(results, tuple) else (results,)
    given = dict(zip(outputs.split(), map(torch.empty_like, results), strict=False))

    def first_result() -> Any:
        result = peer()
        return result[0] if isinstance(result, tuple) else result

    return Row(op, label, arguments, first_result, share, outputs=given)


def max_pooling(label: str, x: Tensor) -> Iterator[Row]:
    forward = functools.partial(F.max_pool2d, x, 3, 2, 1)
    indexed = functools.partial(forward, return_indices=True)
    dout, indices = indexed()
    backward = functools.partial(
        aten.max_pool2d_with_indices_backward, dout, x, [3], [2], [1], [1], False, indices
    )
    yield row("max_pool2d", label, forward, SHARE, "out", x=x, **STEM)
    yield row("max_pool2d", f"{label} i", indexed, SHARE, "out indices", x=x, **STEM)
    yield row("max_pool2d_bwd", label, backward, 0, "dx", dout=dout, x=x, **STEM)


def average_pooling(label: str, x: Tensor) -> Iterator[Row]:
    forward = functools.partial(F.avg_pool2d, x, 2)
    dout, size = forward(), list(x.shape[2:])
    backward = functools.partial(
        aten.avg_pool2d_backward, dout, x, [2], [2], [0], False, True, None
    )
    yield row("avg_pool2d", label, forward, SHARE, "out", x=x, kernel=[2])
    yield row(
        "avg_pool2d_bwd", label, backward, SHARE, "dx", dout=dout, input_size=size, kernel=[2]
    )


def adaptive_pooling(label: str, x: Tensor, side: int) -> Iterator[Row]:
    average = functools.partial(F.adaptive_avg_pool2d, x, side)
    maximum = functools.partial(F.adaptive_max_pool2d, x, side, return_indices=True)
    (dout, indices), size = maximum(), list(x.shape[2:])
    spread = functools.partial(aten._adaptive_avg_pool2d_backward, dout, x)
    route = functools.partial(aten.adaptive_max_pool2d_backward, dout, x, indices)
    yield row("adaptive_avg_pool2d", label, average, SHARE, "out", x=x, size=[side])
    yield row("adaptive_max_pool2d", label, maximum, SHARE, "out", x=x, size=[side])
    yield row("adaptive_avg_pool2d_bwd", label, spread, SHARE, "dx", dout=dout, input_size=size)
    yield row("adaptive_max_pool2d_bwd", label, route, 0, "dx", dout=dout, x=x)


def pooling(make: Maker) -> Iterator[Row]:
    for batch in (1, 64):
        for label, x in images(make, batch, 64, 112):
            yield from max_pooling(label, x)
        for label, x in images(make, batch, 2048, 7):
            yield from adaptive_pooling(label, x, 1)
    for label, x in images(make, 64, 256, 56):
        yield from average_pooling(label, x)
    for label, x in images(make, 8, 2048, 60):
        yield from adaptive_pooling(label, x, 6)


def batch_norms(label: str, x: Tensor) -> Iterator[Row]:
    weight, bias, mean, variance = torch.rand(4, x.shape[1], device=x.device) + 0.5
    affine = {"x": x, "weight": weight, "bias": bias}
    frozen = functools.partial(F.batch_norm, x, mean, variance, weight, bias)
    yield row(
        "batch_norm",
        label,
        frozen,
        SHARE,
        "out",
        **affine,
        running_mean=mean,
        running_variance=variance,
    )
    training = functools.partial(F.batch_norm, x, None, None, weight, bias, training=True)
    yield row("batch_norm", f"{label} t", training, 0, "out", **affine, training=True)
    variance, mean = torch.var_mean(x.float(), (0, 2, 3), correction=0)
    leaves = [tensor.detach().requires_grad_() for tensor in (x, weight, bias)]
    out = F.batch_norm(leaves[0], None, None, leaves[1], leaves[2], training=True)
    dout = torch.randn_like(x)
    backward = functools.partial(torch.autograd.grad, out, leaves, dout, retain_graph=True)
    saved = {"x": x, "weight": weight, "mean": mean, "variance": variance, "training": True}
    yield row("batch_norm_bwd", label, backward, 0, "dx dweight dbias", dout=dout, **saved)


def normalising(make: Maker) -> Iterator[Row]:
    for channels, side in ((256, 56), (1024, 14), (2048, 7)):
        for label, x in images(make, 64, channels, side):
            yield from batch_norms(label, x)


def resizing(make: Maker) -> Iterator[Row]:
    for label, x in images(make, 16, 256, 64):
        for mode, name in {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}.items():
            peer = functools.partial(F.interpolate, x, 128, mode=name)
            yield row(
                "interpolate", f"{label} {mode}", peer, SHARE, "out", x=x, size=[128], mode=mode
            )
    for label, x in images(make, 64, 64, 112):
        for mode in ("constant", "reflect"):
            peer = functools.partial(F.pad, x, [1] * 4, mode)
            yield row(
                "pad", f"{label} {mode}", peer, SHARE, "out", x=x, paddings=[1] * 4, mode=mode
            )


def suppress(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """PyTorch has no nms. This one refines its choice over the matrix of all overlaps."""
    order = scores.argsort(descending=True, stable=True)
    low, high = boxes[order].float().split(2, dim=1)
    areas = (high - low).prod(1)
    both = (torch.minimum(high[:, None], high) - torch.maximum(low[:, None], low)).clamp(0).prod(2)
    clashes = (both / (areas[:, None] + areas - both) > threshold).triu(1)
    kept = torch.ones_like(order, dtype=torch.bool)
    while not kept.equal(better := ~(clashes & kept[:, None]).any(0)):
        kept = better
    return order[kept]


def suppressing(make: Maker) -> Iterator[Row]:
    for count in (1000, 10000):
        corners = make.values(count, 2, low=0, high=800)
        boxes = torch.cat([corners, corners + make.values(count, 2, low=20, high=200)], 1)
        scores = make.values(count)
        arguments = {"boxes": boxes, "scores": scores, "threshold": 0.5}
        peer = functools.partial(suppress, boxes, scores, 0.5)
        yield Row("nms", f"{count}", arguments, peer, waits=True)
