"""The table that the paddle_*_cases modules fill. Between them their calls reach each kernel."""

import numpy as np
import paddle
from paddle_compare import case, floats

CASES = {}
EDGES = floats([0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan])
KINKS = floats([-7, -3, -1, -0.5, 0, 0.5, 1, 3, 6, 7, 25])


def add(name, function, *inputs, **options):
    assert name not in CASES
    CASES[name] = case(function, *inputs, **options)


def exact(name, function, *inputs):
    """Without gradients, and only in the dtypes that are given."""
    add(name, function, *inputs, gradients=False, narrow=False)


def each(module, names):
    return [(name, getattr(module, name)) for name in names.split()]


def filled(x, mask, value):
    """Paddle's CPU gives the value of masked_fill no gradient."""
    return paddle.where(mask, value, x)
