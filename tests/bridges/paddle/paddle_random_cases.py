"""Random tensors with the mean and the standard deviation that theory gives them."""

import math

import paddle
import paddle.nn.functional as F
from paddle import _C_ops

COUNT = 4096
WEIGHTS = [0.5, 0.0, 0.125, 0.375]


def truncated(dtype):
    initializer = paddle.nn.initializer.TruncatedNormal(1.0, 2.0, -1.0, 3.0)
    return paddle.create_parameter([COUNT], dtype, default_initializer=initializer)


def weights(dtype):
    return paddle.to_tensor(WEIGHTS).astype(dtype)


def top_p(dtype):
    return paddle.tensor.top_p_sampling(
        weights(dtype).tile([COUNT, 1]), paddle.full([COUNT], 0.75)
    )[1]


def ones(dtype):
    return paddle.ones([COUNT], dtype)


def bernoulli(p, value=1):
    return p * value, math.sqrt(p * (1 - p)) * value, 0, value


# Name: function of a float dtype, mean, standard deviation, least and largest value.
DISTRIBUTIONS = {
    "uniform": (lambda t: paddle.uniform([COUNT], t, -1.0, 3.0), 1, 4 / math.sqrt(12), -1, 3),
    "uniform_": (lambda t: ones(t).uniform_(2.0, 4.0), 3, 2 / math.sqrt(12), 2, 4),
    "randn": (lambda t: paddle.randn([COUNT], t), 0, 1, -7, 7),
    "normal_": (lambda t: ones(t).normal_(2.0, 0.5), 2, 0.5, -2, 6),
    "truncated": (truncated, 1, 2 * 0.53956, -1, 3),
    "exponential_": (lambda t: ones(t).exponential_(2.0), 0.5, 0.5, 0, 9),
    "randint": (lambda _: paddle.randint(-2, 3, [COUNT]), 0, math.sqrt(2), -2, 2),
    "randint-wide": (
        lambda _: paddle.randint(-(2**31), 2**31 - 1, [COUNT], "int32"),
        0,
        2**32 / math.sqrt(12),
        -(2**31),
        2**31,
    ),
    "randperm": (
        lambda _: paddle.randperm(2 * COUNT)[:COUNT],
        COUNT,
        2 * COUNT / math.sqrt(12),
        0,
        2 * COUNT - 1,
    ),
    "bernoulli": (lambda t: paddle.bernoulli(ones(t) / 4), *bernoulli(0.25)),
    "multinomial": (
        lambda t: paddle.multinomial(weights(t), COUNT, True),
        1.375,
        math.sqrt(3.875 - 1.375**2),
        0,
        3,
    ),
    "top_p": (top_p, *bernoulli(3 / 7, 3)),
    "dropout": (lambda t: F.dropout(ones(t), 0.75), *bernoulli(0.25, 4)),
    "dropout-unscaled": (
        lambda t: F.dropout(ones(t), 0.75, mode="downscale_in_infer"),
        *bernoulli(0.25),
    ),
}


def attention_with_dropout(q, k, v, seed_offset=None):
    return _C_ops.flash_attn(q, k, v, seed_offset, None, 0.5, False, False, False, "")
