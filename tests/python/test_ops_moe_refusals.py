"""The fp8 and mixture-of-experts operators refuse bad arguments, and report bad data."""

import torch

from binding import Status
from moe_support import E4M3
from ops_support import assert_fails, each, f16, f32, i32, i64


def fp8(*shape):
    return torch.ones(shape).to(E4M3)


def sound_call(op):
    a = {"a": fp8(3, 200), "a_scale": f32(3, 2)}
    experts = {"b": fp8(2, 130, 200), "b_scale": f32(2, 2, 2)}
    group, choices = i32(1, -1, 1), i32([0, 3], [2, 1])
    return {
        "fp8_quant": {"x": f32(3, 200)},
        "fp8_dequant": {"q": fp8(3, 200), "scale": f32(3, 2)},
        "fused_swiglu_scale_fp8_quant": {"x": f32(3, 8), "scale": f32(3)},
        "fp8_gemm": {**a, "b": fp8(130, 200), "b_scale": f32(2, 2)},
        "fp8_gemm_grouped": {**a, **experts, "group": group},
        "fp8_gemm_masked": {
            **{"a": fp8(2, 3, 200), "a_scale": f32(2, 3, 2), "rows": i32(3, 0)},
            **experts,
        },
        "matmul_grouped": {"a": f32(3, 8), "b": f32(2, 5, 8), "group": group},
        "matmul_grouped_wgrad": {"dout": f32(3, 5), "a": f32(3, 8), "group": group, "groups": 2},
        "moe_route": {"logits": f32(2, 4), "k": 2},
        "moe_route_bwd": {"dweights": f32(2, 2), "logits": f32(2, 4), "experts": choices},
        "moe_permute": {"x": f32(2, 8), "experts": choices, "num_experts": 4},
        "moe_permute_bwd": {"dout": f32(4, 8), "rows": choices},
        "moe_unpermute": {"x": f32(4, 8), "rows": choices},
        "moe_unpermute_bwd": {"dout": f32(2, 8), "rows": choices, "x": f32(4, 8)},
        "fused_moe": {
            **{"x": f32(2, 8), "gate": f32(2, 4), "k": 2},
            **{"w1": f32(4, 6, 8), "w2": f32(4, 8, 3)},
        },
    }[op]


FP8_WGRAD = {"dout": fp8(3, 5), "a": fp8(3, 8)}

# The operator, what is changed in its sound call, and words that the message holds, in order.
REFUSALS = [
    ("fp8_quant", {"x": f32(200)}, "x [200]"),
    ("fp8_quant", {"x": i32([1])}, "i32 f32"),
    ("fp8_quant", {"block_rows": 64}, "block_rows 64 1 128"),
    ("fp8_dequant", {"q": f32(3, 200)}, "q f32 f8e4m3"),
    ("fp8_dequant", {"scale": f32(3, 1)}, "scale [3, 1] [3, 2] 1×128"),
    ("fp8_dequant", {"block_rows": 128}, "scale [3, 2] [1, 2] 128×128"),
    ("fp8_dequant", {"dtype": torch.int32}, "i32 f32"),
    ("fused_swiglu_scale_fp8_quant", {"x": f32(3, 7)}, "x [3, 7] even"),
    ("fused_swiglu_scale_fp8_quant", {"scale": f32(4)}, "scale [4]"),
    ("fp8_gemm", {"a": f32(3, 200).to(torch.float8_e5m2)}, "a f8e5m2 f8e4m3"),
    ("fp8_gemm", {"a_scale": f16(3, 2)}, "a_scale f16 f32"),
    ("fp8_gemm", {"b": fp8(130, 199)}, "b [130, 199] [130, 200]"),
    ("fp8_gemm", {"b_scale": f32(1, 2)}, "b_scale [1, 2] [2, 2]"),
    ("fp8_gemm", {"c": f32(3, 129)}, "c [3, 129] [3, 130]"),
    ("fp8_gemm", {"c": f16(3, 130)}, "c f16 f32 bf16"),
    ("fp8_gemm_grouped", {"b": fp8(130, 200)}, "b [130, 200]"),
    ("fp8_gemm_grouped", {"b_scale": f32(2, 130, 2)}, "b_scale [2, 130, 2] [2, 2, 2]"),
    ("fp8_gemm_grouped", {"group": i32(0, 0)}, "group [2] [3]"),
    ("fp8_gemm_masked", {"b": fp8(3, 130, 200)}, "b [3, 130, 200] [2, 130, 200]"),
    ("fp8_gemm_masked", {"rows": f32(2)}, "rows f32 i32 i64"),
    ("fp8_gemm_masked", {"rows": i32(1)}, "rows [1] [2]"),
    ("matmul_grouped", {"b": f16(2, 5, 8)}, "b f16 f32"),
    ("matmul_grouped", {"b": f32(2, 8, 5)}, "b [2, 8, 5] [2, 8, 8]"),
    ("matmul_grouped", {"group": f32(3)}, "group f32 i32 i64"),
    ("matmul_grouped_wgrad", {"groups": -1}, "groups -1 negative"),
    ("matmul_grouped_wgrad", {"a": f32(4, 8)}, "a [4, 8] [3, 8]"),
    ("matmul_grouped_wgrad", {"a_scale": f32(1, 8)}, "a_scale only f8e4m3"),
    ("matmul_grouped_wgrad", FP8_WGRAD, "dout_scale missing"),
    ("matmul_grouped_wgrad", FP8_WGRAD | {"dout_scale": f32(3, 1)}, "[3, 1] [1, 5] 128×1"),
    ("moe_route", {"k": 5}, "k 5 0 4"),
    ("moe_route", {"k": -1}, "k -1 0 4"),
    ("moe_route", {"logits": f32(4)}, "logits [4]"),
    ("moe_route_bwd", {"dweights": f16(2, 2)}, "dweights f16 f32"),
    ("moe_route_bwd", {"experts": i32([0, 1])}, "experts [1, 2] [2, 2]"),
    ("moe_permute", {"num_experts": -1}, "num_experts -1"),
    ("moe_permute", {"experts": i32([0, 1])}, "experts [1, 2] [2, 2]"),
    ("moe_permute", {"experts": i32(0).expand(2, 2**30)}, "experts 2147483648 i32"),
    ("moe_permute", {"weights": f32(2, 3)}, "weights [2, 3] [2, 2]"),
    ("moe_permute", {"out": f32(4, 8)}, "out [4, 8] [512, 8]"),
    ("moe_permute_bwd", {"dscale": f32(3)}, "dscale [3] [4]"),
    ("moe_permute_bwd", {"rows": f32(2, 2)}, "rows f32 i32 i64"),
    ("moe_unpermute", {"rows": i32(0, 1)}, "rows [2]"),
    ("moe_unpermute", {"weights": f16(2, 2)}, "weights f16 f32"),
    ("moe_unpermute_bwd", {"dout": f32(2, 7)}, "dout [2, 7] [2, 8]"),
    ("moe_unpermute_bwd", {"x": f16(4, 8)}, "x f16 f32"),
    ("fused_moe", {"k": 5}, "k 5 0 4"),
    ("fused_moe", {"gate": f32(3, 4)}, "gate [3, 4] [2, 4]"),
    ("fused_moe", {"w1": f32(4, 7, 8)}, "w1 [4, 7, 8] even"),
    ("fused_moe", {"w2": f32(4, 3, 8)}, "w2 [4, 3, 8] [4, 8, 3]"),
]

FAULTS = [
    ("fp8_gemm_grouped", {"group": i32(2, 2, 2)}, "index"),
    ("fp8_gemm_grouped", {"group": i32(0, -1, 1)}, "two groups"),
    ("fp8_gemm_masked", {"rows": i32(4, 0)}, "length"),
    ("matmul_grouped", {"group": i32(0, -2, 0)}, "index"),
    ("matmul_grouped", {"group": i64(0, 1, 1)}, "two groups"),
    ("matmul_grouped_wgrad", {"groups": 1}, "index"),
    ("matmul_grouped_wgrad", {"group": i32(1, 0, 0)}, "two groups"),
    ("moe_route_bwd", {"experts": i32([0, -1], [2, 1])}, "index"),
    ("moe_permute", {"num_experts": 3}, "index"),
    ("moe_permute_bwd", {"dout": f32(3, 8)}, "index"),
    ("moe_unpermute", {"rows": i64([0, 2**32], [2, 1])}, "index"),
    ("moe_unpermute_bwd", {"rows": i32([0, 3], [3, 1])}, "twice"),
]


@each(REFUSALS)
def test_refusal_names_the_cause(either_stream, op, change, words):
    assert_fails(either_stream, op, sound_call(op), change, words, [Status.INVALID_ARGUMENT])


@each(FAULTS)
def test_bad_data_is_an_error_on_the_stream(either_device, either_stream, op, change, words):
    call = sound_call(op)
    outputs = either_device.library.infer(op, **call)
    given = {name: torch.empty_like(output, device="cpu") for name, output in outputs.items()}
    composed = either_device.route(op, **call, **given)[0] == "composed"
    assert_fails(either_stream, op, call, change, "index" if composed else words, [Status.BAD_DATA])
