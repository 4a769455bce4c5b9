/* pad. */
#include "define.h"

#include <inttypes.h>

enum { X, PADDINGS, MODE, VALUE, OUT };
enum { CONSTANT, REFLECT, REPLICATE, CIRCULAR };

static const char *const modes[] = {"constant", "reflect", "replicate", "circular", NULL};

static const dp_arg_def pad_args[] = {
    [X] = INPUT("x", "any shape"),
    [PADDINGS] = ARG(DP_VALUE_INTS, 0, "paddings",
                     "before and after, for each of the last axes, in the order of the axes"),
    [MODE] = CHOICE_OPTION("mode", "pad", modes, "what the new places hold"),
    [VALUE] = SCALAR_OPTION("value", 0, "for `constant`"),
    [OUT] = OUTPUT("out", "x's shape, with the paddings added"),
};

typedef struct border {
    int64_t length;
    int64_t before, after;
} border;

static border border_of(const dp_value *args, int32_t axis)
{
    const dp_tensor *x = args[X].as.tensor;
    const int64_t *list = args[PADDINGS].as.integers;
    const int64_t at = args[PADDINGS].count - 2 * (int64_t)(x->rank - axis);
    return (border){x->shape[axis], at < 0 ? 0 : list[at], at < 0 ? 0 : list[at + 1]};
}

static int64_t cropped(int64_t padding)
{
    return padding < 0 ? -padding : 0;
}

static int64_t kept_length(border of)
{
    return of.length - cropped(of.before) - cropped(of.after);
}

static bool expect_border(border of, int64_t mode, int32_t axis)
{
    const int64_t limit = INT64_C(1) << 60;
    if (of.before < -of.length || of.after < -of.length || kept_length(of) < 0)
        return dp_refuse("paddings of %" PRId64 " and %" PRId64 " crop more than the %" PRId64
                         " places of axis %d",
                         of.before, of.after, of.length, axis);
    const int64_t most[] = {[CONSTANT] = limit,
                            [REFLECT] = of.length ? of.length - 1 : 0,
                            [REPLICATE] = of.length ? limit : 0,
                            [CIRCULAR] = kept_length(of)};
    const int64_t wider = of.before > of.after ? of.before : of.after;
    return wider <= most[mode] ||
           dp_refuse("paddings holds %" PRId64 ", but %s can add at most %" PRId64
                     " to axis %d, of length %" PRId64,
                     wider, modes[mode], most[mode], axis, of.length);
}

static dp_status pad_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const uint32_t count = args[PADDINGS].count;
    if (count % 2 || count > 2 * (uint32_t)x->rank)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "paddings has %u values, but must have pairs, and x's rank allows %d", count,
                       x->rank);
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    for (int32_t axis = 0; axis < x->rank; axis++) {
        const border of = border_of(args, axis);
        if (!expect_border(of, args[MODE].as.integer, axis))
            return DP_ERROR_INVALID_ARGUMENT;
        outputs[OUT].shape[axis] += of.before + of.after;
    }
    return DP_OK;
}

/* The place of x that gives `place` of out, or -1. */
static int64_t source_of(border of, int64_t mode, int64_t place)
{
    const int64_t source = place - of.before;
    if (source >= 0 && source < of.length)
        return source;
    switch (mode) {
    case REFLECT:
        return source < 0 ? -source : 2 * (of.length - 1) - source;
    case REPLICATE:
        return source < 0 ? 0 : of.length - 1;
    case CIRCULAR:
        return source < 0 ? source + kept_length(of) : source - kept_length(of);
    default:
        return -1;
    }
}

static int64_t source_index(const dp_value *args, int64_t index)
{
    const dp_tensor *out = args[OUT].as.tensor;
    int64_t source = 0;
    int64_t stride = 1;
    for (int32_t axis = out->rank - 1; axis >= 0; axis--) {
        const border of = border_of(args, axis);
        const int64_t place = source_of(of, args[MODE].as.integer, index % out->shape[axis]);
        if (place < 0)
            return -1;
        source += place * stride;
        stride *= of.length;
        index /= out->shape[axis];
    }
    return source;
}

static dp_status pad_reference(const dp_call *call)
{
    const dp_tensor *out = call->args[OUT].as.tensor;
    const dp_value *value = &call->args[VALUE];
    for (int64_t i = dp_tensor_count(out); i-- > 0;) {
        const int64_t source = source_index(call->args, i);
        if (source >= 0)
            dp_move(out, i, call->args[X].as.tensor, source, 1);
        else if (value->kind == DP_VALUE_FLOAT)
            dp_set(out, i, value->as.real);
        else
            dp_set_int(out, i, value->as.integer);
    }
    return DP_OK;
}

#define SOME " @dtypes(u8,bf16,f32,i64)"

static const dp_op_case pad_cases[] = {
    CASE("small", "x=[2,3,5,7]:edges paddings=1,2,3,0 value=1"),
    CASE("reflect", "x=[2,3,5,7]:edges paddings=4,2,1,6 mode=reflect" SOME),
    CASE("replicate", "x=[2,3,37]:edges paddings=5,0,1,40 mode=replicate" SOME),
    CASE("circular", "x=[2,3,5,7]:edges paddings=1,0,5,2,3,7 mode=circular" SOME),
    CASE("channels_last", "x=[2,24,3,4]:edges:strides(288,1,96,24) paddings=1,1,1,1 mode=reflect "
                          "out:strides(720,1,144,24) @dtypes(f32,bf16)"),
    CASE("mixed_layouts", "x=[1,19,2,3]:strides(114,1,57,19) paddings=1,0,0,2 @dtypes(f16)"),
    CASE("outer_axis", "x=[3,64] paddings=2,1,0,0 value=-0.1 @dtypes(f32,f16,f64,f8e4m3)"),
    CASE("crops", "x=[5,9] paddings=-1,2,3,-4 value=-inf @dtypes(f32)"),
    CASE("crops_all", "x=[2,3] paddings=-3,2 value=9007199254740993 @dtypes(i64)"),
    CASE("crops_reflect", "x=[4]:ramp(1,1) paddings=3,-2 mode=reflect out:expect(4,3,2,1,2) "
                          "@dtypes(i32)"),
    CASE("crops_replicate", "x=[4]:ramp(1,1) paddings=-4,2 mode=replicate out:expect(4,4) "
                            "@dtypes(i32)"),
    CASE("crops_circular", "x=[4]:ramp(1,1) paddings=2,-1 mode=circular out:expect(2,3,1,2,3) "
                           "@dtypes(i32)"),
    CASE("rank_8", "x=[2,1,2,2,1,2,1,3] paddings=1,0,0,1,0,0,1,-1 mode=replicate "
                   "@dtypes(f32)"),
    CASE("long", "x=[2,1100]:edges paddings=300,8 mode=reflect @dtypes(u8,f32)"),
    CASE("whole_packs", "x=[3,32]:edges paddings=1,0,16,-16 value=2" SOME),
    CASE("scalar", "x=[] paddings= @dtypes(f32)"),
    CASE("from_empty", "x=[2,0] paddings=1,2 value=1 out:expect(1)" SOME),
    CASE("empty", "x=[0,3] paddings=1,2 mode=reflect" SOME),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[3,8,64,66]:edges paddings=1,1,1,1 mode=reflect @rows(65536) @dtypes(u8)"),
    BENCHMARK("channels_last", "x=[{64},64,112,112]:strides(802816,1,7168,64) paddings=1,1,1,1 "
                               "out:strides(831744,1,7296,64)"),
    BENCHMARK("planes", "x=[{64},64,112,112] paddings=1,1,1,1 mode=reflect"),
};

const dp_op_def dp_def_pad = {
    OPERATOR(pad, pad_args),
    .doc = "Lengthens axes, or crops them where a padding is negative. On an axis of n places, of "
           "which cropping leaves k ≥ 0, place o of out is place i = o − before of x. Where i < 0 "
           "or i ≥ n, `constant` gives `value`; `reflect` takes place −i or 2(n − 1) − i, and "
           "adds less than n at each end; `replicate` takes 0 or n − 1; and `circular` takes "
           "i + k or i − k, and adds at most k at each end.",
    .flags = DP_OP_KEEPS_BITS,
    .dtypes = dp_all_dtypes,
    .infer = pad_infer,
    .reference = pad_reference,
    .compose = dp_compose_pad,
    CASES(pad_cases),
};
