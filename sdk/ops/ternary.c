/* where and clip. */
#include "elementwise.h"

enum { CONDITION, WHERE_X, WHERE_Y, OUT };

static const dp_arg_def where_args[] = {
    [CONDITION] = INPUT("condition", "bool, of any shape"),
    [WHERE_X] = OPERAND("x", "broadcasts with the others"),
    [WHERE_Y] = OPERAND("y", "broadcasts with the others"),
    [OUT] = OUTPUT("out", "the broadcast shape", .may_alias = BIT(WHERE_X) | BIT(WHERE_Y)),
};

static dp_status where_infer(const dp_value *args, dp_tensor *outputs)
{
    return dp_verdict(dp_expect_dtype("condition", args[CONDITION].as.tensor, DP_BOOL, DP_BOOL) &&
                      dp_expect_operands(where_args, args, OUT, WHERE_X, &outputs[OUT]));
}

#define MASK(shape) "condition=bool[" shape "]:integers(0,1) "

static const dp_op_case where_cases[] = {
    CASE("small", MASK("5,67") "x=[5,67]:integers(0,9) y=[5,67]:integers(-9,1)"),
    CASE("edges", MASK("2,256") "x=[2,256]:edges y=[2,256]:edges"),
    CASE("rows", MASK("5,32") "x=[3,5,32]:edges y=[32]:edges"),
    CASE("columns", MASK("7,1") "x=[7,48]:edges y=[7,1]:edges"),
    CASE("number_x", MASK("80") "x=1 y=[80]:edges"),
    CASE("masking", MASK("64") "x=[3,64] y=-inf @dtypes(floats)"),
    CASE("scalars", MASK("") "x=[] y=[]"),
    CASE("empty", MASK("0,1") "x=[5] y=[]"),
    CASE("long", MASK("3,13339") "x=[3,13339] y=0.1 @dtypes(bf16)"),
    BENCHMARK("bandwidth", MASK("{8192},8192") "x=[{8192},8192] y=[{8192},8192]"),
};

EXACT(where, where, plain, where, x ? y : z, x ? y : z, "x where the condition holds, and else y.",
      .dtype_arg = WHERE_X, .flags = DP_OP_PRIMITIVE);

enum { CLIP_X, LOW, HIGH };

static const dp_arg_def clip_args[] = {
    [CLIP_X] = INPUT("x", "any shape"),
    [LOW] = OPTIONAL_OPERAND("min", "broadcasts with the others"),
    [HIGH] = OPTIONAL_OPERAND("max", "broadcasts with the others"),
    [OUT] = OUTPUT("out", "the broadcast shape", .may_alias = BIT(CLIP_X)),
};

static dp_status clip_infer(const dp_value *args, dp_tensor *outputs)
{
    return dp_verdict(dp_expect_operands(clip_args, args, OUT, CLIP_X, &outputs[OUT]));
}

REFERENCE(clip, dp_smaller(dp_larger(x, y), z), y > z ? z : dp_clamp_int(x, y, z))

static dp_status clip_with_limits(const dp_call *call)
{
    const bool real = dp_dtype_is_float(dp_call_tensor(call, OUT)->dtype);
    dp_value args[] = {call->args[CLIP_X], call->args[LOW], call->args[HIGH], call->args[OUT]};
    if (!args[LOW].kind)
        args[LOW] = real ? dp_float(-INFINITY) : dp_int(INT64_MIN);
    if (!args[HIGH].kind)
        args[HIGH] = real ? dp_float(INFINITY) : dp_int(INT64_MAX);
    dp_call limited = *call;
    limited.args = args;
    return clip_reference(&limited);
}

/* Bounds of 0 leave only the sign of a zero free. */
static dp_status clip_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)args, (void)dtype, (void)bounds;
    return DP_OK;
}

static const dp_op_case clip_cases[] = {
    CASE("small", "x=[5,67]:normal(0,9) min=1 max=6"),
    FLAGGED_CASE(DP_CASE_EXACT, "edges", "x=[2,256]:edges min=[2,256]:edges max=[2,256]:edges"),
    CASE("broadcast", "x=[7,32]:normal(0,9) min=[32] max=[7,1]:normal(5,3)"),
    CASE("min_only", "x=[80]:edges min=2"),
    CASE("max_only", "x=[37]:edges max=[]"),
    CASE("neither", "x=[37]:edges"),
    CASE("crossed", "x=[16]:normal(0,9) min=5 max=2 out:expect(2)"),
    CASE("nan", "x=[16] min=nan max=2 out:expect(nan) @dtypes(floats)"),
    CASE("empty", "x=[2,0] min=0"),
    BENCHMARK("bandwidth", "x=[{8192},8192]:normal(0,9) min=1 max=6"),
};

DEFINITION(clip, clip, number, clip,
           "minimum(maximum(x, min), max), without the limits that are left out. So NaN in any of "
           "them gives NaN, and `max` wins if it is below `min`.",
           .reference = clip_with_limits, .tolerance = clip_tolerance);
