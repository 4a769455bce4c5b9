"""Pooling, batch_norm, interpolate and pad against PyTorch in f64, and nms against NumPy."""

import itertools
import math
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ops_support import F32, I32, I64, Trial, leaf, padded


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 2 else torch.empty_like(x)


SETTINGS = {
    "f32": (F32, torch.empty_like),
    "f16-padded": (torch.float16, padded),
    "bf16-channels_last": (torch.bfloat16, channels_last),
}


@pytest.fixture(params=SETTINGS.values(), ids=SETTINGS)
def trial(request, either_device, either_stream):
    return Trial(either_stream, either_device.id == "ref:0", *request.param)


def gradient(trial, out, x):
    dout = trial.random(*out.shape)
    return dout, {"dx": torch.autograd.grad(out, x, dout.double())[0]}


def windows(count, most_dilation):
    """Image sizes with windows that PyTorch takes, as its arguments and as ours."""
    draw = random.Random(count)
    for _ in range(count):
        kernel, strides = ([draw.randint(1, 4) for _ in "hw"] for _ in range(2))
        dilations = [draw.randint(1, most_dilation) for _ in "hw"]
        paddings = [draw.randint(0, k // 2) for k in kernel]
        size = [(k - 1) * d + draw.randint(1, 9) for k, d in zip(kernel, dilations, strict=True)]
        window = {"kernel": kernel, "strides": strides, "paddings": paddings}
        window |= {"dilations": dilations} if most_dilation > 1 else {}
        yield size, window | {"ceil_mode": draw.random() < 0.5}


def test_max_pool2d_and_its_gradient(trial):
    for size, window in windows(25, most_dilation=3):
        x = trial.random(2, 3, *size).round()
        wide = leaf(x)
        out, indices = F.max_pool2d(wide, *window.values(), return_indices=True)
        trial.check("max_pool2d", out, x=x, **window)
        trial.check("max_pool2d", {"out": out, "indices": indices}, x=x, **window)
        dout, wanted = gradient(trial, out, wide)
        trial.check("max_pool2d_bwd", wanted, dout=dout, x=x, **window)


def test_avg_pool2d_and_its_gradient(trial):
    counts = itertools.cycle([(True, None), (False, None), (True, 3)])
    for (size, window), (with_padding, divisor) in zip(windows(30, 1), counts, strict=False):
        window |= {"count_include_pad": with_padding, "divisor": divisor}
        x = trial.random(2, 3, *size)
        wide = leaf(x)
        out = F.avg_pool2d(wide, *window.values())
        trial.check("avg_pool2d", out, x=x, **window)
        dout, wanted = gradient(trial, out, wide)
        trial.check("avg_pool2d_bwd", wanted, dout=dout, input_size=size, **window)


def test_paddings_may_differ_at_each_side(trial):
    x, window = trial.random(1, 2, 7, 9), {"kernel": [3], "paddings": [0, 2, 1, 0]}
    sides = (1, 0, 0, 2)
    lowest = F.pad(x.double(), sides, value=-math.inf)
    trial.check("max_pool2d", F.max_pool2d(lowest, 3), x=x, **window)
    trial.check("avg_pool2d", F.avg_pool2d(F.pad(x.double(), sides), 3), x=x, **window)


@pytest.mark.parametrize("size", [(1, 1), (4, 3), (7, 5), (9, 23)], ids=str)
def test_adaptive_pooling_and_its_gradients(trial, size):
    x = trial.random(2, 3, 7, 10).round()
    wide = leaf(x)
    out = F.adaptive_avg_pool2d(wide, size)
    trial.check("adaptive_avg_pool2d", out, x=x, size=size)
    dout, wanted = gradient(trial, out, wide)
    trial.check("adaptive_avg_pool2d_bwd", wanted, dout=dout, input_size=x.shape[2:])
    out, indices = F.adaptive_max_pool2d(wide, size, return_indices=True)
    trial.check("adaptive_max_pool2d", {"out": out, "indices": indices}, x=x, size=size)
    dout, wanted = gradient(trial, out, wide)
    trial.check("adaptive_max_pool2d_bwd", wanted, dout=dout, x=x)


def test_pooling_of_many_images_and_channels(trial):
    """Enough for several threads, and for more channels than one line of the cpu's holds."""
    x = trial.random(2, 70, 4, 130)
    wide = leaf(x)
    window = {"kernel": [3], "strides": [2], "paddings": [1]}
    out, indices = F.max_pool2d(wide, 3, 2, 1, return_indices=True)
    trial.check("max_pool2d", out, x=x, **window)
    trial.check("max_pool2d", {"out": out, "indices": indices}, x=x, **window)
    dout, wanted = gradient(trial, out, wide)
    trial.check("max_pool2d_bwd", wanted, dout=dout, x=x, **window)
    trial.check("avg_pool2d", F.avg_pool2d(wide, 3, 2, 1), x=x, **window)


def moments(x):
    return torch.var_mean(x.double(), [0, *range(2, x.dim())], correction=0)[::-1]


BATCHES = [(9, 5), (2, 3, 11), (3, 37, 30, 31), (2, 3, 2, 4, 5), (2, 8200, 4)]


@pytest.mark.parametrize("training", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize("shape", BATCHES, ids=str)
def test_batch_norm(trial, shape, training):
    x = trial.random(*shape) + 3
    weight, bias, mean, root = (trial.random(shape[1], dtype=F32) for _ in range(4))
    running = {"running_mean": mean, "running_variance": root.square() + 0.1}
    new = {f"new_{name}": old.double() for name, old in running.items()}
    out = F.batch_norm(x.double(), *new.values(), weight.double(), bias.double(), training, 0.25)
    used = moments(x) if training else (mean.double(), running["running_variance"].double())
    vectors = dict(zip(("mean", "variance"), used, strict=True)) | new
    given = {"x": x, "weight": weight, "bias": bias, "training": training, "momentum": 0.25}
    dtypes = dict.fromkeys(vectors, F32)
    trial.check("batch_norm", {"out": out} | vectors, dtypes, **given, **running)


@pytest.mark.parametrize("training", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize("shape", BATCHES, ids=str)
def test_batch_norm_bwd(trial, shape, training):
    x, dout, weight = trial.random(*shape), trial.random(*shape), trial.random(shape[1])
    mean, variance = (statistic.float() for statistic in moments(x))
    leaves = [leaf(x), leaf(weight), leaf(weight)]
    out = F.batch_norm(leaves[0], mean.double(), variance.double(), *leaves[1:], training)
    given = {"dout": dout, "x": x, "weight": weight, "mean": mean, "variance": variance}
    given = {name: trial.arrange(tensor) for name, tensor in given.items()}
    results = trial.stream.run("batch_norm_bwd", **given, training=training)
    gradients = torch.autograd.grad(out, leaves, dout.double())
    # In training PyTorch has the statistics in f64, and we are given their rounding.
    for actual, wanted in zip(results.values(), gradients, strict=True):
        limits = {"rtol": torch.finfo(trial.dtype).eps, "atol": 2**-20 * wanted.abs().max()}
        torch.testing.assert_close(actual.double(), wanted, **limits)


RESIZINGS = [((26,), (44,)), ((5, 7), (13, 4)), ((9, 6), (1, 12)), ((3, 4, 5), (4, 9, 3))]
SMOOTH_MODES = {1: ["linear"], 2: ["bilinear", "bicubic"], 3: ["trilinear"]}


def check_interpolation(trial, x, mode, ours, **theirs):
    """In f32, since PyTorch's coordinates have the precision of its input."""
    wanted = F.interpolate(x.float(), mode=mode, **theirs)
    name = mode.replace("-", "_").removeprefix("bi").removeprefix("tri")
    given = {"x": trial.arrange(x), "size": wanted.shape[2:], "mode": name}
    out = trial.stream.run("interpolate", **given, **ours)["out"]
    # PyTorch may fuse the two steps that give a coordinate, which moves it by one rounding.
    moved = 0 if "nearest" in mode else 2**-21 * max(x.shape[2:]) * x.abs().max()
    torch.testing.assert_close(out.float(), wanted, rtol=torch.finfo(x.dtype).eps / 2, atol=moved)


@pytest.mark.parametrize(("size", "new_size"), RESIZINGS, ids=str)
def test_interpolate(trial, size, new_size):
    x = trial.random(2, 5, *size)
    factors = [1.7, 0.6, 2.3][: len(size)]
    scales = dict(zip(["scale_d", "scale_h", "scale_w"][-len(size) :], factors, strict=True))
    for mode in ["nearest", "nearest-exact", *SMOOTH_MODES[len(size)]]:
        check_interpolation(trial, x, mode, {}, size=new_size)
        check_interpolation(trial, x, mode, scales, scale_factor=factors)
    for mode in SMOOTH_MODES[len(size)]:
        aligned = {"align_corners": True}
        check_interpolation(trial, x, mode, aligned, size=new_size, **aligned)


@pytest.mark.parametrize("size", [(9,), (70, 65), (5, 6, 9)], ids=str)
def test_only_linear_ignores_the_scale_of_an_axis_that_keeps_its_length(trial, size):
    """In channels-last and in small images PyTorch's `nearest` has a shortcut that does so too."""
    x = trial.random(1, 2, *size)
    factors = [1.5, 1.5, 1 + 0.9 / size[-1]][-len(size) :]
    scales = dict(zip(["scale_d", "scale_h", "scale_w"][-len(size) :], factors, strict=True))
    for mode in ["nearest", "nearest-exact", *SMOOTH_MODES[len(size)]]:
        check_interpolation(trial, x, mode, scales, scale_factor=factors)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad(trial, mode):
    draw = random.Random(0)
    for shape in [(2, 3, 8), (2, 3, 7, 9), (1, 2, 7, 8, 7)] * 4 + [(2, 20, 40, 50)]:
        x = trial.random(*shape)
        pairs = [(draw.randint(-3, 3), draw.randint(-3, 3)) for _ in shape[2:]]
        value = -1.5 if mode == "constant" else None
        wanted = F.pad(x.double(), sum(reversed(pairs), ()), mode, value)
        trial.check("pad", wanted, x=x, paddings=sum(pairs, ()), mode=mode, value=value)


def suppress(boxes, scores, categories, threshold):
    """Takes the best box that is left and strikes out those that it overlaps, in f32."""
    low, high = boxes[:, :2], boxes[:, 2:]
    areas = (high - low).prod(1)
    left, kept = np.argsort(-scores, kind="stable"), []
    while left.size:
        best, left = left[0], left[1:]
        sides = np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])
        shared = sides.clip(0).prod(1)
        close = shared / (areas[best] + areas[left] - shared) > np.float32(threshold)
        left = left[~(close & (categories[left] == categories[best]))]
        kept.append(best)
    return kept


def detections(count, dtype=F32):
    corners = torch.randint(40, (count, 2))
    boxes = torch.cat([corners, corners + torch.randint(1, 25, (count, 2))], 1).to(dtype)
    return {"boxes": boxes, "scores": torch.randint(200, (count,)).to(dtype)}


def kept_of(boxes, scores, threshold, categories=None):
    categories = torch.zeros(len(scores)) if categories is None else categories
    kept = suppress(boxes.float().numpy(), scores.float().numpy(), categories.numpy(), threshold)
    assert 1 < len(kept) < len(scores)
    indices = torch.tensor(kept + [-1] * (len(scores) - len(kept)), dtype=I64)
    return {"indices": indices, "count": torch.tensor(len(kept))}


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.5])
def test_nms(trial, threshold):
    given = detections(700, trial.dtype) | {"threshold": threshold}
    for categories in (None, torch.randint(3, (700,), dtype=I32)):
        wanted = kept_of(**given, categories=categories)
        trial.check("nms", wanted, **given, categories=categories)
