"""The adapters, as in onnx_nodes, of ONNX's vision operators."""

import math

import torch

from onnx_nodes import adapter, require


def paired(pads):
    """ONNX lists all beginnings and then all ends, where we alternate."""
    half = len(pads) // 2
    return [side for pair in zip(pads[:half], pads[half:], strict=True) for side in pair]


def split_evenly(totals, auto_pad):
    halves = [(total // 2, total - total // 2) for total in totals]
    return [side for pair in halves for side in (pair if auto_pad == "SAME_UPPER" else pair[::-1])]


def window_of(x, kernel, strides=None, pads=None, auto_pad="NOTSET"):
    strides = strides or [1] * len(kernel)
    paddings = paired(pads or [0, 0] * len(kernel))
    if auto_pad.startswith("SAME"):
        axes = zip(x.shape[2:], kernel, strides, strict=True)
        totals = [(math.ceil(n / stride) - 1) * stride + k - n for n, k, stride in axes]
        paddings = split_evenly(totals, auto_pad)
    return {"strides": strides, "paddings": paddings}


@adapter("Conv")
def conv(run, x, weight, bias=None, kernel_shape=None, **options):
    return run("conv2d", x=x, weight=weight, bias=bias, **window_of(x, weight.shape[2:], **options))


@adapter("ConvTranspose")
def conv_transpose(run, x, weight, group=1, auto_pad="NOTSET", output_shape=None, **options):
    if x.dim() == 3:
        require(not options, "options of a transposed convolution along one axis")
        return conv_transpose(run, x[:, :, None], weight[:, :, None], group)[:, :, 0]
    window = window_of(x, weight.shape[2:], options.get("strides"), options.get("pads"))
    window["output_paddings"] = options.get("output_padding")
    axes = list(zip(x.shape[2:], weight.shape[2:], window["strides"], strict=True))
    if auto_pad.startswith("SAME"):
        window["paddings"] = split_evenly([k - stride for _, k, stride in axes], auto_pad)
    if output_shape:
        reached = [(n - 1) * stride + k for n, k, stride in axes]
        window["output_paddings"] = [m - n for m, n in zip(output_shape, reached, strict=True)]
    dilations = options.get("dilations")
    return run("conv_transpose", x=x, weight=weight, groups=group, dilations=dilations, **window)


def pool(run, op, x, kernel, window, **options):
    """Gives a tuple. One axis is pooled as an image of one row."""
    require(x.dim() < 5, "pooling in three dimensions")
    window = window_of(x, kernel, **window)
    if x.dim() == 3:
        window = {"strides": [1, *window["strides"]], "paddings": [0, 0, *window["paddings"]]}
        results = run(op, x=x[:, :, None], kernel=[1, *kernel], **window, **options)
    else:
        results = run(op, x=x, kernel=kernel, **window, **options)
    results = results if isinstance(results, tuple) else (results,)
    return tuple(result[:, :, 0] if x.dim() == 3 else result for result in results)


@adapter("MaxPool")
def max_pool(run, x, kernel_shape, ceil_mode=0, dilations=None, storage_order=0, **window):
    options = {"ceil_mode": ceil_mode, "dilations": dilations}
    out, indices = pool(run, "max_pool2d", x, kernel_shape, window, **options)
    numbers = torch.arange(x.numel())
    numbers = numbers.view(x.mT.shape).mT if storage_order else numbers.view(x.shape)
    return out, numbers.flatten(2).gather(2, indices.flatten(2)).view(out.shape)


@adapter("AveragePool")
def average_pool(run, x, kernel_shape, ceil_mode=0, count_include_pad=0, dilations=None, **window):
    require(not dilations, "a dilated average")
    options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return pool(run, "avg_pool2d", x, kernel_shape, window, **options)


@adapter("GlobalAveragePool")
def global_average_pool(run, x):
    return run("adaptive_avg_pool2d", x=x, size=[1])


@adapter("GlobalMaxPool")
def global_max_pool(run, x):
    out, _ = run("adaptive_max_pool2d", x=x.flatten(2)[..., None], size=[1])
    return out.view(*x.shape[:2], *[1] * (x.dim() - 2))


@adapter("BatchNormalization")
def batch_norm(run, x, weight, bias, mean, variance, epsilon=1e-5, momentum=0.9, training_mode=0):
    vectors = {"weight": weight, "bias": bias, "running_mean": mean, "running_variance": variance}
    options = {"eps": epsilon, "momentum": 1 - momentum, "training": training_mode}
    out, _, _, *running = run("batch_norm", x=x, **vectors, **options, unbiased=False)
    return out, *running


def resized(x, scales, sizes, axes=None, keep_aspect_ratio_policy="stretch"):
    """The new height and width, and the factors that the coordinates follow."""
    axes = axes or range(x.dim())
    if sizes is None:
        factors = dict(zip(axes, scales.tolist(), strict=True))
        return [int(x.shape[i] * factors[i]) for i in (2, 3)], [factors[2], factors[3]]
    lengths = dict(zip(axes, sizes.tolist(), strict=True))
    factors = [lengths[i] / x.shape[i] for i in (2, 3)]
    if keep_aspect_ratio_policy != "stretch":
        factors = [(min if keep_aspect_ratio_policy == "not_larger" else max)(factors)] * 2
    return [int(n * factor + 0.5) for n, factor in zip(x.shape[2:], factors, strict=True)], factors


@adapter("Resize")
def resize(run, x, roi=None, scales=None, sizes=None, mode="nearest", **options):
    coordinates = options.pop("coordinate_transformation_mode", "half_pixel")
    require(coordinates in ("half_pixel", "align_corners"), f"{coordinates} coordinates")
    for option in ("antialias", "exclude_outside", "nearest_mode"):
        require(option not in options, option)
    size, factors = resized(x, scales, sizes, **options)
    whole = [i + 2 for i in (0, 1) if math.isclose(x.shape[i + 2] * factors[i], size[i])]
    aligned = coordinates == "align_corners"
    require(len(whole) == 2 or not aligned, "corners that are aligned to a fractional size")
    # ONNX takes the earlier of two pixels that are equally near, and we the later.
    mirrored = whole if mode == "nearest" else []
    mode = "nearest_exact" if mode == "nearest" else mode
    geometry = {"size": size, "scale_h": factors[0], "scale_w": factors[1]}
    out = run("interpolate", x=x.flip(mirrored), mode=mode, align_corners=aligned, **geometry)
    return out.flip(mirrored)


@adapter("Upsample")
def upsample(run, x, scales, mode="nearest"):
    return run("interpolate", x=x, size=resized(x, scales, None)[0], mode=mode)


@adapter("Pad")
def pad(run, x, pads, value=None, axes=None, mode="constant"):
    paddings = torch.zeros(x.dim(), 2, dtype=torch.int64)
    paddings[slice(None) if axes is None else axes] = pads.view(2, -1).T
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    value = None if value is None else value.item()
    return run("pad", x=x, paddings=paddings.flatten().tolist(), mode=mode, value=value)


@adapter("NonMaxSuppression")
def nms(run, boxes, scores, most, threshold, least_score, center_point_box=0):
    require(not center_point_box, "boxes given by their centres")
    boxes = boxes.unflatten(2, (2, 2)).sort(2).values.flatten(2)
    # One call, with a category for each class of each image.
    found = (scores > least_score).nonzero()
    image, label, box = found.T
    categories = image * scores.shape[1] + label
    given = {"boxes": boxes[image, box], "scores": scores[image, label, box]}
    indices, count = run("nms", **given, categories=categories, threshold=threshold.item())
    kept = indices[:count]
    return found[torch.cat([kept[categories[kept] == c][:most] for c in categories.unique()])]
