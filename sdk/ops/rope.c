/* rope, the rotary position embedding. */
#include "define.h"

enum { X, POSITIONS, COS, SIN, STYLE, OUT };

static const char *const styles[] = {"half", "interleaved", NULL};

static const dp_arg_def rope_args[] = {
    [X] = INPUT("x", "[T, H, D], with D even"),
    [POSITIONS] = INPUT("positions", "i32 or i64 [T]: each token's row of cos and sin"),
    [COS] = INPUT("cos", "[P, D/2], in f32 or x's dtype"),
    [SIN] = INPUT("sin", "as cos"),
    [STYLE] = CHOICE_OPTION("style", "rope", styles,
                            "pair i is elements i and i + D/2, or 2i and 2i + 1"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
};

static dp_status rope_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *positions = args[POSITIONS].as.tensor;
    const dp_tensor *cosines = args[COS].as.tensor;
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    return dp_verdict(
        dp_expect_rank("x", x, 3, 3) &&
        (x->shape[2] % 2 == 0 || dp_refuse("x has shape %s, but its last axis must be even",
                                           dp_shape_format(x->rank, x->shape).text)) &&
        dp_expect_dtype("positions", positions, DP_I32, DP_I64) &&
        dp_expect_shape("positions", positions, SHAPE(x->shape[0]), "one for each token of x") &&
        dp_expect_rank("cos", cosines, 2, 2) && dp_expect_dtype("cos", cosines, DP_F32, x->dtype) &&
        dp_expect_shape("cos", cosines, SHAPE(cosines->shape[0], x->shape[2] / 2),
                        "a column for each pair in x's last axis") &&
        dp_expect_like("sin", args[SIN].as.tensor, "cos", cosines));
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

static dp_status rope_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t pair = 0; pair < dp_tensor_count(out) / 2; pair++) {
        rotation turn;
        if (!find_rotation(call->args, pair, &turn)) {
            dp_call_fault(call, DP_FAULT_INDEX);
            continue;
        }
        dp_set(out, turn.first, turn.a * turn.cosine - turn.b * turn.sine);
        dp_set(out, turn.second, turn.b * turn.cosine + turn.a * turn.sine);
    }
    return DP_OK;
}

const dp_op_def dp_def_rope = {
    OPERATOR(13, "rope", rope_args),
    .doc = "Turns each pair (a, b) of every head into (a·cos − b·sin, b·cos + a·sin). A position "
           "outside 0 to P − 1 is an index fault.",
    .flags = DP_OP_MAY_FAULT,
    .dtypes = dp_float_dtypes,
    .infer = rope_infer,
    .reference = rope_reference,
};
