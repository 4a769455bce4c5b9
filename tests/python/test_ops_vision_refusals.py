"""Pooling, batch_norm, interpolate, pad and nms refuse bad arguments."""

import math

import torch

from binding import Status
from ops_support import assert_fails, each, f16, f32

HUGE = 2**63 - 1


def sound_call(op):
    x, pooled, vector = f32(2, 3, 4, 6), f32(2, 3, 2, 3), f32(3)
    return {
        "max_pool2d": {"x": x, "kernel": [2]},
        "max_pool2d_bwd": {"dout": pooled, "x": x, "kernel": [2]},
        "avg_pool2d": {"x": x, "kernel": [2]},
        "avg_pool2d_bwd": {"dout": pooled, "input_size": [4, 6], "kernel": [2]},
        "adaptive_avg_pool2d": {"x": x, "size": [2]},
        "adaptive_avg_pool2d_bwd": {"dout": pooled, "input_size": [4, 6]},
        "adaptive_max_pool2d": {"x": x, "size": [2]},
        "adaptive_max_pool2d_bwd": {"dout": pooled, "x": x},
        "batch_norm": {"x": x, "running_mean": vector, "running_variance": vector},
        "batch_norm_bwd": {"dout": x, "x": x, "mean": vector, "variance": vector},
        "interpolate": {"x": x, "size": [5]},
        "pad": {"x": x, "paddings": [1, 1]},
        "nms": {"boxes": f32(5, 4), "scores": f32(5), "threshold": 0.5},
    }[op]


# The operator, what is changed in its sound call, and words that the message holds, in order.
REFUSALS = [
    ("max_pool2d", {"x": f32(3, 4, 6)}, "x [3, rank 4"),
    ("max_pool2d", {"x": f32(2, 3, 0, 6)}, "height 0"),
    ("max_pool2d", {"kernel": []}, "kernel no values"),
    ("max_pool2d", {"kernel": [2, 2, 2]}, "kernel 3 values"),
    ("max_pool2d", {"kernel": [HUGE]}, f"kernel {HUGE} 2147483647"),
    ("max_pool2d", {"kernel": [2, 7]}, "width 7 only 6"),
    ("max_pool2d", {"strides": [0]}, "strides 0"),
    ("max_pool2d", {"paddings": [-1]}, "paddings -1"),
    ("max_pool2d", {"paddings": [0, 0, 0, 2]}, "paddings 2 less width 2"),
    ("max_pool2d", {"dilations": [5, 1], "paddings": [1]}, "dilations 5 height 4"),
    ("max_pool2d", {"kernel": [2**31 - 1], "dilations": [2**31 - 1]}, "height only 4"),
    ("max_pool2d_bwd", {"dout": f32(2, 3, 2, 2)}, "dout [2, 3, 2, 2] [2, 3, 2, 3]"),
    ("max_pool2d_bwd", {"dout": f16(2, 3, 2, 3)}, "dout f16 f32"),
    ("avg_pool2d", {"divisor": -2}, "divisor -2"),
    ("avg_pool2d_bwd", {"input_size": [4, 6, 1]}, "input_size 3 values"),
    ("avg_pool2d_bwd", {"input_size": [4, 8]}, "dout [2, 3, 2, 3] [2, 3, 2, 4]"),
    ("avg_pool2d_bwd", {"input_size": [HUGE], "ceil_mode": True}, f"height {HUGE}"),
    ("adaptive_avg_pool2d", {"size": [2, 0]}, "[4, 6] [2, 0] positive"),
    ("adaptive_avg_pool2d", {"size": [2**40]}, "out overflows"),
    ("adaptive_avg_pool2d_bwd", {"input_size": [HUGE]}, f"{HUGE} 2^62"),
    ("adaptive_max_pool2d", {"size": []}, "size 0 values"),
    ("adaptive_max_pool2d_bwd", {"dout": f32(2, 4, 2, 3)}, "dout [2, 4, 2, 3] [2, 3, 2, 3]"),
    ("batch_norm", {"x": f32(3)}, "x [3] at least 2"),
    ("batch_norm", {"weight": f32(4)}, "weight [4] [3] channel"),
    ("batch_norm", {"bias": f16(3)}, "bias f16 f32"),
    ("batch_norm", {"running_variance": None}, "running_mean running_variance together"),
    ("batch_norm", {"running_mean": None, "running_variance": None}, "required training"),
    ("batch_norm", {"momentum": math.nan}, "momentum nan"),
    ("batch_norm", {"eps": -1.0}, "eps -1"),
    ("batch_norm_bwd", {"dout": f32(2, 3, 4)}, "dout [2, 3, 4] x"),
    ("batch_norm_bwd", {"mean": f16(3)}, "mean f16 f32"),
    ("batch_norm_bwd", {"variance": f32(4)}, "variance [4] mean [3]"),
    ("interpolate", {"x": f32(2, 3)}, "x [2, 3] at least 3"),
    ("interpolate", {"size": [1, 2, 3]}, "size 3 values 2 spatial"),
    ("interpolate", {"size": [5, -1]}, "axis 3 6 -1"),
    ("interpolate", {"size": [HUGE]}, "out overflows"),
    ("interpolate", {"align_corners": True}, "align_corners nearest"),
    ("interpolate", {"x": f32(2, 3, 4), "mode": "cubic"}, "cubic two 1"),
    ("interpolate", {"scale_d": 2.0}, "scale_d no such axis"),
    ("interpolate", {"scale_w": math.inf}, "scale_w inf"),
    ("pad", {"paddings": [1, 1, 1]}, "paddings 3 pairs"),
    ("pad", {"paddings": [0] * 10}, "paddings 10 4"),
    ("pad", {"paddings": [-4, -3]}, "-4 -3 crop 6 axis 3"),
    ("pad", {"paddings": [-HUGE - 1, -HUGE - 1]}, "crop"),
    ("pad", {"paddings": [HUGE, HUGE]}, f"{HUGE} constant at most"),
    ("pad", {"paddings": [6, 0], "mode": "reflect"}, "6 reflect at most 5"),
    ("pad", {"paddings": [-2, 5], "mode": "circular"}, "5 circular at most 4"),
    ("pad", {"x": f32(2, 0), "mode": "replicate"}, "replicate at most 0"),
    ("pad", {"x": torch.zeros(3, dtype=torch.uint8), "value": 256}, "value 256 u8"),
    ("nms", {"boxes": f32(5, 5)}, "boxes [5, 5] [5, 4]"),
    ("nms", {"scores": f32(4)}, "scores [4] [5]"),
    ("nms", {"scores": f16(5)}, "scores f16 boxes f32"),
    ("nms", {"categories": f32(5)}, "categories f32 i32 i64"),
    ("nms", {"threshold": 1.5}, "threshold 1.5"),
]


@each(REFUSALS)
def test_refusal_names_the_cause(either_stream, op, change, words):
    assert_fails(either_stream, op, sound_call(op), change, words, [Status.INVALID_ARGUMENT])
