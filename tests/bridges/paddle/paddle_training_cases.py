"""Losses, operators on images, and optimizers."""

from functools import partial

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import _C_ops
from paddle.nn.initializer import Constant
from paddle_cases import EDGES, add, each, exact
from paddle_compare import distinct, floats, fraction, integers, normal, positive

# Losses
LABELS = np.array([2, -100, 0, 3, 3])
for reduction in ["none", "mean", "sum"]:
    add(
        f"cross_entropy-{reduction}",
        partial(F.cross_entropy, reduction=reduction),
        normal(5, 4),
        LABELS,
    )
    add(
        f"nll_loss-{reduction}",
        lambda x, y, w, r=reduction: (
            F.nll_loss(x, y, reduction=r),
            F.nll_loss(x, y, w.detach(), reduction=r),
        ),
        normal(5, 4),
        LABELS,
        positive(4),
    )
for reduction in ["none", "mean", "sum", "batchmean"]:
    add(
        f"kl_div-{reduction}",
        lambda x, y, r=reduction: [F.kl_div(x, y.detach(), r, logs) for logs in (False, True)],
        normal(3, 4),
        fraction(3, 4) - 0.25,
    )
add("nll_loss-images", F.nll_loss, normal(2, 3, 2, 2), integers(0, 3, 2, 2, 2))
add(
    "cross_entropy-axis",
    partial(F.cross_entropy, axis=1, ignore_index=1),
    normal(2, 3, 4),
    integers(0, 3, 2, 1, 4),
)
add(
    "cross_entropy-weights",
    lambda x, y, w: F.cross_entropy(x, y, w.detach()),
    normal(5, 4),
    LABELS,
    positive(4),
)
add(
    "cross_entropy-soft",
    lambda x, y: F.cross_entropy(x, y.detach(), soft_label=True),
    normal(5, 4),
    fraction(5, 4),
)
add(
    "cross_entropy-smooth",
    partial(F.cross_entropy, label_smoothing=0.1),
    normal(5, 4),
    integers(0, 4, 5),
    narrow=False,
)
add(
    "cross_entropy-probabilities",
    lambda x, y, z: (
        F.cross_entropy(x, y, use_softmax=False),
        F.cross_entropy(x, z.detach(), soft_label=True, use_softmax=False),
    ),
    fraction(5, 4),
    LABELS,
    fraction(5, 4),
)
add(
    "label_smooth",
    lambda x, p: (F.label_smooth(x), F.label_smooth(x, p.detach(), 0.3)),
    fraction(3, 4),
    fraction(1, 4),
)
add("bce", lambda x, y: F.binary_cross_entropy(x, y.detach()), fraction(3, 4), fraction(3, 4))
add(
    "bce-logits",
    lambda x, y, w: (
        F.binary_cross_entropy_with_logits(x, y.detach()),
        F.binary_cross_entropy_with_logits(x, y.detach(), pos_weight=w.detach()),
    ),
    normal(3, 4),
    fraction(3, 4),
    positive(4),
)
add(
    "bce-logits-ignored",
    lambda x, y, w: [
        _C_ops.sigmoid_cross_entropy_with_logits(x, y.detach(), v, True, -1)
        for v in (None, w.detach())
    ],
    normal(4),
    floats([0, 1, -1, 1]),
    positive(4),
)
for name, f in each(F, "smooth_l1_loss mse_loss l1_loss"):
    add(name, f, normal(3, 4), normal(3, 4))

# Images
CONVOLUTIONS = {
    "plain": {},
    "strided": {"stride": [2, 1], "padding": [1, 2], "dilation": [1, 2]},
    "uneven": {"padding": [1, 0, 2, 1]},
    "same": {"padding": "SAME", "stride": 2},
    "valid": {"padding": "VALID", "data_format": "NHWC"},
    "groups": {"groups": 2, "padding": 1},
    "depthwise": {"groups": 4, "padding": 1},
}
for name, options in CONVOLUTIONS.items():
    width = 4 // options.get("groups", 1)
    add(
        f"conv2d-{name}",
        partial(F.conv2d, **options),
        normal(2, 4, 6, 4),
        normal(4, width, 3, 2),
        normal(4),
    )
    add(
        f"conv2d_transpose-{name}",
        partial(F.conv2d_transpose, **options),
        normal(2, 4, 6, 4),
        normal(4, width, 3, 2),
        normal(4),
    )
add(
    "conv2d_transpose-size",
    lambda x, w: (
        F.conv2d_transpose(x, w, stride=2, output_padding=1),
        F.conv2d_transpose(x, w, stride=2, output_size=[8, 7]),
    ),
    normal(1, 2, 3, 3),
    normal(2, 3, 3, 3),
)
add("conv1d", partial(F.conv1d, padding=1), normal(2, 3, 6), normal(4, 3, 3))
add(
    "depthwise_conv2d",
    lambda x, w: _C_ops.depthwise_conv2d(x, w, [2, 1], [1, 1], "EXPLICIT", 3, [1, 2], "NCHW"),
    normal(1, 3, 5, 5),
    normal(6, 1, 3, 2),
)
POOLS = {
    "plain": {},
    "padded": {"stride": 2, "padding": 1},
    "ceil": {"stride": 2, "ceil_mode": True},
    "same": {"stride": 2, "padding": "SAME"},
    "uneven": {"stride": 1, "padding": [1, 0, 0, 1], "data_format": "NHWC"},
}
for name, options in POOLS.items():
    for kind, f in each(F, "max_pool2d avg_pool2d"):
        add(f"{kind}-{name}", partial(f, kernel_size=[3, 2], **options), distinct(1, 3, 6, 5))
add(
    "avg_pool2d-inclusive",
    partial(F.avg_pool2d, kernel_size=3, stride=2, padding=1, exclusive=False, ceil_mode=True),
    normal(1, 2, 6, 6),
)
add(
    "max_pool2d-ties",
    partial(F.max_pool2d, kernel_size=2, stride=1),
    floats(np.zeros((1, 1, 3, 3))),
)
add(
    "max_pool2d-indices",
    partial(F.max_pool2d, kernel_size=3, stride=2, padding=1, return_mask=True),
    distinct(1, 3, 6, 5),
)
add(
    "adaptive-pools",
    lambda x: (
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x, [4, 3], "NHWC"),
        *F.adaptive_max_pool2d(x, [4, 2], True),
    ),
    distinct(1, 5, 6, 4),
)
add(
    "global-pools",
    lambda x: [
        _C_ops.pool2d(x, [2, 2], [1, 1], [0, 0], False, True, "NCHW", kind, True, False, "EXPLICIT")
        for kind in ("max", "avg")
    ],
    distinct(2, 2, 3, 4),
)
for mode, rank in [
    ("nearest", 2),
    ("nearest", 3),
    ("linear", 1),
    ("bilinear", 2),
    ("bicubic", 2),
    ("trilinear", 3),
]:
    resize = partial(F.interpolate, mode=mode)
    image = normal(1, 2, *(3, 4, 5)[-rank:])
    add(f"{mode}-{rank}-size", partial(resize, size=[5, 7, 3][-rank:]), image)
    add(f"{mode}-{rank}-scale", partial(resize, scale_factor=1.5), image)
    if mode != "nearest":
        add(f"{mode}-corners", partial(resize, size=[5, 7, 3][-rank:], align_corners=True), image)
add(
    "bilinear-NHWC",
    partial(F.interpolate, size=[5, 3], mode="bilinear", data_format="NHWC"),
    normal(1, 3, 4, 2),
)
add(
    "bilinear-tensor",
    lambda x, size: F.interpolate(x, size, mode="bilinear"),
    normal(1, 2, 3, 4),
    np.array([5, 3], "int32"),
)
CORNERS = integers(0, 4, 20, 2)
exact(
    "nms",
    partial(paddle.vision.ops.nms, iou_threshold=0.3),
    floats(np.hstack([CORNERS, CORNERS + 3])),
)


# Optimizers
def trained(make, factor=1):
    def train(start, target):
        weight = paddle.create_parameter(start.shape, start.dtype, default_initializer=Constant())
        weight.set_value(start)
        optimizer = make(parameters=[weight], learning_rate=0.125)
        for _ in range(4):
            ((weight - target) ** 2 * factor).sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        return weight

    return train


optimizers = paddle.optimizer
OPTIMIZERS = {
    "sgd": optimizers.SGD,
    "momentum": optimizers.Momentum,
    "nesterov": partial(optimizers.Momentum, use_nesterov=True, weight_decay=0.25),
    "adam": partial(optimizers.Adam, epsilon=0.1, weight_decay=0.25),
    "amsgrad": partial(optimizers.Adam, amsgrad=True, beta2=0.25),
    "adamw": partial(optimizers.AdamW, weight_decay=0.25),
    "adamw-no-decay": partial(
        optimizers.AdamW, weight_decay=0.25, apply_decay_param_fun=lambda _: False
    ),
    "rmsprop": optimizers.RMSProp,
    "rmsprop-centred": partial(optimizers.RMSProp, centered=True, momentum=0.5),
    "merged-adam": partial(optimizers.Adam, use_multi_tensor=True),
    "merged-momentum": partial(optimizers.Momentum, use_multi_tensor=True, weight_decay=0.25),
    "clip-global-norm": partial(optimizers.SGD, grad_clip=paddle.nn.ClipGradByGlobalNorm(1.0)),
    "clip-norm": partial(optimizers.SGD, grad_clip=paddle.nn.ClipGradByNorm(1.0)),
    "clip-value": partial(optimizers.SGD, grad_clip=paddle.nn.ClipGradByValue(1.0)),
}
for name, make in OPTIMIZERS.items():
    add(name, trained(make), normal(3, 4), normal(3, 4), gradients=False)
# Paddle's CPU ignores rescale_grad.
add(
    "momentum-rescaled",
    trained(partial(optimizers.Momentum, rescale_grad=0.5)),
    normal(4),
    normal(4),
    gradients=False,
    reference=trained(optimizers.Momentum, 0.5),
)


def skipped_adam(x, skip):
    state = [x.clone() for _ in range(3)] + [paddle.full([1], 0.5) for _ in range(3)]
    weight, first, second, rate, *powers = state
    _C_ops.adam_(
        weight,
        x,
        rate,
        first,
        second,
        None,
        *powers,
        None,
        skip,
        0.5,
        0.5,
        0.1,
        False,
        1000,
        False,
        False,
        False,
    )
    return state


for skip in [False, True]:
    exact(f"adam-skip-{skip}", skipped_adam, positive(4), np.array([skip]))


def loss_scaling(*steps):
    scale, good, bad = paddle.full([1], 8.0), paddle.zeros([1], "int32"), paddle.zeros([1], "int32")
    results = []
    for gradient in steps:
        (gradient,), failed = _C_ops.check_finite_and_unscale_([gradient], scale)
        _C_ops.update_loss_scaling_([gradient], failed, scale, good, bad, 2, 2, 4.0, 0.5, False)
        results += [x.clone() for x in (gradient, failed, scale, good, bad)]
    return results


exact("loss-scaling", loss_scaling, normal(3), normal(3), EDGES, normal(3), EDGES, EDGES)
