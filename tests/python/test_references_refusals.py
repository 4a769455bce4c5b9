"""Bad shapes, dtypes and attributes are refused at the call, and bad indices on the stream."""

import math

import torch

from binding import Status
from ops_support import assert_fails, each, f16, f32, i32, i64


def sound_call(op):
    x, caches = f32(3, 8), {"k_cache": f32(4, 2, 5, 8), "v_cache": f32(4, 2, 5, 8)}
    return {
        "cast": {"x": x, "dtype": torch.int8},
        "add": {"x": x, "y": x},
        "fused_swiglu_bwd": {"x": x, "dout": f32(3, 4)},
        "fused_swiglu_scale": {"x": x, "scale": f32(3)},
        "fused_swiglu_scale_bwd": {"x": x, "scale": f32(3), "dout": f32(3, 4)},
        "add_rms_norm": {"x": x, "residual": x},
        "rope": {"x": f32(2, 3, 8), "positions": i32(0, 5), "cos": f32(6, 4), "sin": f32(6, 4)},
        "matmul": {"a": x, "b": f32(8, 5)},
        "embedding": {"x": i32(0, 2), "weight": x},
        "kv_cache_write": {"k": f32(2, 2, 8), "v": f32(2, 2, 8), "slots": i32(0, 19), **caches},
        "paged_attention": {
            "q": f32(2, 4, 8),
            **caches,
            "block_tables": i32([0, 3]),
            "cu_seqlens_q": i32(0, 2),
            "kv_lens": i32(10),
        },
        "speculate_pre_process": {
            "input_ids": i64([1, 2, 3], [4, 5, 6]),
            "seq_lens": i32(2, 3),
            "draft_tokens": i64([7, 8], [9, 10]),
            "seq_lens_encoder": i32(0, 3),
            "token_num": 5,
        },
    }.get(op, {"x": x})


# The operator, what is changed in its sound call, and words that the message holds, in order.
REFUSALS = [
    ("copy", {"x": None}, "x"),
    ("copy", {"x": f32(*[1] * 9)}, "x rank 9"),
    ("copy", {"out": f32(8, 3)}, "out [8, 3] [3, 8]"),
    ("copy", {"out": f16(3, 8)}, "out f16 f32"),
    ("copy", {"out": f32(8).expand(3, 8)}, "out"),
    ("cast", {"dtype": None}, "dtype"),
    ("add", {"y": f32(3, 7)}, "[3, 8] [3, 7] broadcast"),
    ("add", {"y": f16(3, 8)}, "y f16 f32"),
    ("gelu", {"x": i32(1)}, "i32 f32"),
    ("gelu", {"approximate": 2}, "approximate 2"),
    ("swiglu", {"x": f32(3, 7)}, "x [3, 7] even"),
    ("swiglu", {"x": f32()}, "x rank"),
    ("swiglu", {"y": f32(3, 4)}, "y [3, 4] [3, 8]"),
    ("swiglu", {"bias": f32(4)}, "bias [4] 8"),
    ("fused_swiglu_bwd", {"dout": f32(3, 8)}, "dout [3, 8] [3, 4]"),
    ("fused_swiglu_bwd", {"dout": f16(3, 4)}, "dout f16 f32"),
    ("fused_swiglu_scale", {"x": f32(1, 3, 8)}, "x rank 2"),
    ("fused_swiglu_scale", {"scale": f32(4)}, "scale [4] [3]"),
    ("fused_swiglu_scale", {"scale": f32(3, 2)}, "scale [3, 2] [3, 1]"),
    ("fused_swiglu_scale", {"scale": f16(3)}, "scale f16 f32"),
    ("fused_swiglu_scale_bwd", {"dout": f32(2, 4)}, "dout [2, 4] [3, 4]"),
    ("fused_swiglu_scale_bwd", {"dscale": f32(3, 1)}, "dscale [3, 1] [3]"),
    ("layer_norm", {"axis": 2}, "axis 2 [3, 8]"),
    ("layer_norm", {"axis": -(2**32) - 1}, "axis range"),
    ("layer_norm", {"axis": 0, "weight": f32(8)}, "weight [8] [3, 8]"),
    ("layer_norm", {"bias": f16(8)}, "bias f16 f32"),
    ("layer_norm", {"eps": -1.0}, "eps -1"),
    ("rms_norm", {"weight": f32(3)}, "weight [3] 8"),
    ("rms_norm", {"eps": math.nan}, "eps nan"),
    ("rms_norm", {"x": f32(3, 8).double()}, "f64 f32"),
    ("add_rms_norm", {"residual": f32(8)}, "residual [8] [3, 8]"),
    ("softmax", {"axis": -3}, "axis -3 [3, 8]"),
    ("rope", {"x": f32(2, 3, 7)}, "x [2, 3, 7] even"),
    ("rope", {"positions": f32(2)}, "positions f32 i32"),
    ("rope", {"positions": i32(0)}, "positions [1] [2]"),
    ("rope", {"cos": f32(6, 8)}, "cos [6, 8] [6, 4]"),
    ("rope", {"sin": f32(5, 4)}, "sin [5, 4] [6, 4]"),
    ("matmul", {"b": f32(7, 5)}, "[3, 8] [7, 5] inner"),
    ("matmul", {"transpose_b": True}, "[8, 5] transposed inner"),
    ("matmul", {"a": f32(8)}, "a [8] rank"),
    ("matmul", {"a": f32(2, 3, 8), "b": f32(4, 8, 5)}, "batch broadcast"),
    ("matmul", {"b": f16(8, 5)}, "b f16 f32"),
    ("matmul", {"bias": f32(3)}, "bias [3] [5]"),
    ("embedding", {"x": f32(2)}, "x f32 i32"),
    ("embedding", {"weight": f32(8)}, "weight [8] rank"),
    ("argmax", {"x": f32(3, 0), "axis": 1}, "[3, 0] empty"),
    ("argmax", {"x": f32(0, 3)}, "[0, 3] empty"),
    ("kv_cache_write", {"k": f32(2, 3, 8)}, "k [2, 3, 8] heads"),
    ("kv_cache_write", {"v_cache": f32(3, 2, 5, 8)}, "v_cache [3, 2, 5, 8] [4, 2, 5, 8]"),
    ("kv_cache_write", {"slots": i32(0)}, "slots [1] [2]"),
    ("paged_attention", {"q": f32(2, 3, 8)}, "3 heads multiple 2"),
    ("paged_attention", {"q": f32(2, 4, 6)}, "q [2, 4, 6] head size"),
    ("paged_attention", {"block_tables": i64([0, 3])}, "block_tables i64 i32"),
    ("paged_attention", {"cu_seqlens_q": i32(2)}, "cu_seqlens_q [1] [2]"),
    ("paged_attention", {"scale": math.inf}, "scale inf"),
    ("speculate_pre_process", {"seq_lens": i64(2, 3)}, "seq_lens i64 i32"),
    ("speculate_pre_process", {"draft_tokens": i64([7, 8])}, "draft_tokens [1, 2] rows"),
    ("speculate_pre_process", {"token_num": -1}, "token_num -1"),
    ("speculate_pre_process", {"token_num": None}, "token_num"),
]

FAULTS = [
    ("embedding", {"x": i32(0, 3)}, "index"),
    ("embedding", {"x": i32(-1, 0)}, "index"),
    ("embedding", {"x": i64(2**32)}, "index"),
    ("rope", {"positions": i32(0, 6)}, "index"),
    ("kv_cache_write", {"slots": i32(0, 20)}, "index"),
    ("kv_cache_write", {"slots": i32(-2, 0)}, "index"),
    ("paged_attention", {"block_tables": i32([0, 4])}, "index"),
    ("paged_attention", {"kv_lens": i32(11)}, "length"),
    ("paged_attention", {"kv_lens": i32(1)}, "length"),
    ("paged_attention", {"cu_seqlens_q": i32(0, 3)}, "length"),
    ("speculate_pre_process", {"token_num": 4}, "length"),
    ("speculate_pre_process", {"seq_lens": i32(3, 2)}, "length"),
]


@each(REFUSALS)
def test_refusal_names_the_cause(either_stream, op, change, words):
    statuses = [Status.INVALID_ARGUMENT, Status.UNSUPPORTED]
    assert_fails(either_stream, op, sound_call(op), change, words, statuses)


@each(FAULTS)
def test_bad_data_is_an_error_on_the_stream(either_stream, op, change, words):
    assert_fails(either_stream, op, sound_call(op), change, words, [Status.BAD_DATA])
