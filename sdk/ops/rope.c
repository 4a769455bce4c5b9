/* rope, the rotary position embedding, and its gradient, which turns the other way. */
#include "define.h"

enum { X, POSITIONS, COS, SIN, STYLE, OUT };

static const char *const styles[] = {"half", "interleaved", NULL};

#define ROPE_ARGS(input, output)                                                                   \
    [X] = INPUT(input, "[T, H, D], with D even"),                                                  \
    [POSITIONS] = INPUT("positions", "i32 or i64 [T]: each token's row of cos and sin"),           \
    [COS] = INPUT("cos", "[P, D/2], in f32 or " input "'s dtype"), [SIN] = INPUT("sin", "as cos"), \
    [STYLE] = CHOICE_OPTION("style", "rope", styles,                                               \
                            "pair i is elements i and i + D/2, or 2i and 2i + 1"),                 \
    [OUT] = OUTPUT(output, "as " input, .may_alias = BIT(X))

static const dp_arg_def rope_args[] = {ROPE_ARGS("x", "out")};
static const dp_arg_def gradient_args[] = {ROPE_ARGS("dout", "dx")};

static dp_status infer_for(const char *name, const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *positions = args[POSITIONS].as.tensor;
    const dp_tensor *cosines = args[COS].as.tensor;
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    return dp_verdict(
        dp_expect_rank(name, x, 3, 3) &&
        (x->shape[2] % 2 == 0 || dp_refuse("%s has shape %s, but its last axis must be even", name,
                                           dp_shape_format(x->rank, x->shape).text)) &&
        dp_expect_dtype("positions", positions, DP_I32, DP_I64) &&
        dp_expect_shape("positions", positions, SHAPE(x->shape[0]), "one for each token") &&
        dp_expect_rank("cos", cosines, 2, 2) && dp_expect_dtype("cos", cosines, DP_F32, x->dtype) &&
        dp_expect_shape("cos", cosines, SHAPE(cosines->shape[0], x->shape[2] / 2),
                        "a column for each pair in a head") &&
        dp_expect_like("sin", args[SIN].as.tensor, "cos", cosines));
}

static dp_status rope_infer(const dp_value *args, dp_tensor *outputs)
{
    return infer_for("x", args, outputs);
}

/* Two elements of x, where they are, and the angle that they turn by. */
typedef struct rotation {
    int64_t first;
    int64_t second;
    double a;
    double b;
    double cosine;
    double sine;
} rotation;

/* False if the position of the pair's token is out of range. */
static bool find_rotation(const dp_value *args, int64_t pair, rotation *out_rotation)
{
    const dp_tensor *x = args[X].as.tensor;
    const int64_t half = x->shape[2] / 2;
    const int64_t position = dp_get_int(args[POSITIONS].as.tensor, pair / half / x->shape[1]);
    if (position < 0 || position >= args[COS].as.tensor->shape[0])
        return false;
    const bool interleaved = args[STYLE].as.integer != 0;
    const int64_t first = interleaved ? 2 * pair : pair + pair / half * half;
    const int64_t second = first + (interleaved ? 1 : half);
    const int64_t angle = position * half + pair % half;
    *out_rotation = (rotation){first,
                               second,
                               dp_get(x, first),
                               dp_get(x, second),
                               dp_get(args[COS].as.tensor, angle),
                               dp_get(args[SIN].as.tensor, angle)};
    return true;
}

static dp_status rotate(const dp_call *call, double direction)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t pair = 0; pair < dp_tensor_count(out) / 2; pair++) {
        rotation turn;
        if (!find_rotation(call->args, pair, &turn)) {
            dp_call_fault(call, DP_FAULT_INDEX);
            continue;
        }
        turn.sine *= direction;
        dp_set(out, turn.first, turn.a * turn.cosine - turn.b * turn.sine);
        dp_set(out, turn.second, turn.b * turn.cosine + turn.a * turn.sine);
    }
    return DP_OK;
}

static dp_status rope_reference(const dp_call *call)
{
    return rotate(call, 1);
}

static dp_status rope_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    rotation turn;
    for (int64_t pair = 0;
         pair < dp_tensor_count(&bounds[OUT]) / 2 && find_rotation(args, pair, &turn); pair++) {
        dp_set(&bounds[OUT], turn.first,
               4 * F32_ROUNDING * (fabs(turn.a * turn.cosine) + fabs(turn.b * turn.sine)));
        dp_set(&bounds[OUT], turn.second,
               4 * F32_ROUNDING * (fabs(turn.b * turn.cosine) + fabs(turn.a * turn.sine)));
    }
    return DP_OK;
}

static const dp_op_case rope_cases[] = {
    CASE("small", "x=[5,3,16] positions=i32[5]:integers(0,8) cos=f32[9,8] sin=f32[9,8]"),
    CASE("interleaved",
         "x=[5,3,64] positions=i64[5]:integers(0,8) cos=f32[9,32] sin=f32[9,32] style=interleaved"),
    CASE("decode", "x=[1,32,128] positions=i32[1]:integers(0,39) cos=f32[40,64] sin=f32[40,64]"),
    CASE("prefill", "x=[130,9,64] positions=i64[130]:integers(0,199) cos=[200,32] sin=[200,32]"),
    CASE("odd_pairs", "x=[4,2,70] positions=i32[4]:integers(0,5) cos=[6,35] sin=[6,35]"),
    CASE("odd_pairs_interleaved",
         "x=[4,2,70] positions=i32[4]:integers(0,5) cos=[6,35] sin=[6,35] style=interleaved"),
    CASE("head_80", "x=[3,4,80] positions=i32[3]:integers(0,5) cos=f32[6,40] sin=f32[6,40]"),
    CASE("many_tokens",
         "x=[70000,1,2] positions=i32[70000]:integers(0,49) cos=f32[50,1] sin=f32[50,1]"),
    CASE("no_tokens", "x=[0,2,8] positions=i32[0]:integers(0,3) cos=f32[4,4] sin=f32[4,4]"),
    CASE("position_too_large",
         "x=[3,2,16] positions=i32[3]:values(0,4,3) cos=f32[4,8] sin=f32[4,8] @fault(index)"),
    CASE("position_negative",
         "x=[3,2,16] positions=i32[3]:values(0,1,-1) cos=f32[4,8] sin=f32[4,8] @fault(index)"),
    CASE(
        "position_past_2_32",
        "x=[2,2,16] positions=i64[2]:values(0,4294967297) cos=f32[4,8] sin=f32[4,8] @fault(index)"),
    BENCHMARK("prefill_8b", "x=[{8192},32,128] positions=i32[{8192}]:ramp(0,1) "
                            "cos=f32[{8192},64]:uniform(-1,1) sin=f32[{8192},64]:uniform(-1,1)"),
};

const dp_op_def dp_def_rope = {
    OPERATOR(rope, rope_args),
    .doc = "Turns each pair (a, b) of every head into (a·cos − b·sin, b·cos + a·sin). A position "
           "outside 0 to P − 1 is an index fault.",
    .dtypes = dp_float_dtypes,
    .infer = rope_infer,
    .reference = rope_reference,
    .compose = dp_compose_rope,
    .tolerance = rope_tolerance,
    CASES(rope_cases),
};

static dp_status gradient_infer(const dp_value *args, dp_tensor *outputs)
{
    return infer_for("dout", args, outputs);
}

static dp_status gradient_reference(const dp_call *call)
{
    return rotate(call, -1);
}

static const dp_op_case gradient_cases[] = {
    CASE("small", "dout=[5,3,16] positions=i32[5]:integers(0,8) cos=f32[9,8] sin=f32[9,8]"),
    CASE("interleaved",
         "dout=[5,3,64] positions=i64[5]:integers(0,8) cos=[9,32] sin=[9,32] style=interleaved"),
    CASE("heads", "dout=[2,9,96] positions=i32[2]:integers(0,3) cos=f32[4,48] sin=f32[4,48]"),
    CASE("odd_pairs", "dout=[4,2,70] positions=i32[4]:integers(0,5) cos=[6,35] sin=[6,35]"),
    CASE("no_tokens", "dout=[0,2,8] positions=i32[0]:integers(0,3) cos=f32[4,4] sin=f32[4,4]"),
    CASE("known", "dout=[1,1,2]:values(1,2) positions=i32[1]:values(0) cos=[1,1]:values(0) "
                  "sin=[1,1]:values(1) dx:expect(2,-1)"),
    CASE("position_too_large",
         "dout=[3,2,16] positions=i32[3]:values(0,4,3) cos=f32[4,8] sin=f32[4,8] @fault(index)"),
    BENCHMARK("prefill_8b", "dout=[{8192},32,128] positions=i32[{8192}]:ramp(0,1) "
                            "cos=f32[{8192},64]:uniform(-1,1) sin=f32[{8192},64]:uniform(-1,1)"),
};

const dp_op_def dp_def_rope_bwd = {
    OPERATOR(rope_bwd, gradient_args),
    .doc = "The gradient of `rope`: turns each pair (a, b) into (a·cos + b·sin, b·cos − a·sin).",
    .dtypes = dp_float_dtypes,
    .infer = gradient_infer,
    .reference = gradient_reference,
    .compose = dp_compose_rope,
    .tolerance = rope_tolerance,
    CASES(gradient_cases),
};
