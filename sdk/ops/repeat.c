/* repeat_interleave. */
#include "define.h"

#include <inttypes.h>

enum { X, COUNTS, REPEATS, AXIS, OUTPUT_SIZE, OUT };

static const dp_arg_def repeat_args[] = {
    [X] = INPUT("x", "any shape, with L slices along `axis`"),
    [COUNTS] = OPTIONAL_INPUT("counts", "i32 or i64 [L]: how often each slice appears"),
    [REPEATS] = ARG(DP_VALUE_INT, DP_ARG_OPTIONAL, "repeats",
                    "in place of `counts`: how often every slice appears"),
    [AXIS] = ARG(DP_VALUE_INT, DP_ARG_OPTIONAL, "axis",
                 "left out, x counts as one vector in row-major order"),
    [OUTPUT_SIZE] = ARG(DP_VALUE_INT, DP_ARG_OPTIONAL, "output_size",
                        "the length of `out` along `axis`; `counts` needs it"),
    [OUT] = OUTPUT("out", "x's shape, but for the length along `axis`"),
};

static bool is_given(const dp_value *args, int index)
{
    return args[index].kind != DP_VALUE_NONE;
}

static bool expect_not_negative(const dp_value *args, int index)
{
    return !is_given(args, index) || args[index].as.integer >= 0 ||
           dp_refuse("%s is %" PRId64 ", but must not be negative", repeat_args[index].name,
                     args[index].as.integer);
}

/* Turns the number of slices into that of the result. */
static bool lengthen(const dp_value *args, int64_t *length)
{
    const dp_tensor *counts = dp_value_tensor(&args[COUNTS]);
    const int64_t size = args[OUTPUT_SIZE].as.integer;
    const int64_t slices = *length;
    if (is_given(args, REPEATS) == (counts != NULL))
        return dp_refuse("exactly one of counts and repeats must be given");
    if (counts) {
        *length = size;
        return dp_expect_dtype("counts", counts, DP_I32, DP_I64) &&
               dp_expect_shape("counts", counts, SHAPE(slices), "one for each slice of x") &&
               (is_given(args, OUTPUT_SIZE) || dp_refuse("counts needs output_size, their sum"));
    }
    if (__builtin_mul_overflow(slices, args[REPEATS].as.integer, length))
        return dp_refuse("the size of out overflows");
    return !is_given(args, OUTPUT_SIZE) || size == *length ||
           dp_refuse("output_size is %" PRId64 ", but repeats gives %" PRId64, size, *length);
}

static dp_status repeat_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const bool flat = !is_given(args, AXIS);
    if (!expect_not_negative(args, REPEATS) || !expect_not_negative(args, OUTPUT_SIZE) ||
        (!flat && !dp_expect_axis(args[AXIS].as.integer, x)))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = flat ? dp_tensor_make(NULL, x->dtype, SHAPE(dp_tensor_count(x))) : *x;
    return dp_verdict(
        lengthen(args, &outputs[OUT].shape[flat ? 0 : dp_axis_index(args[AXIS].as.integer, x)]));
}

static int64_t count_of(const dp_call *call, int64_t slice)
{
    const dp_tensor *counts = dp_call_tensor(call, COUNTS);
    return counts ? dp_get_int(counts, slice) : call->args[REPEATS].as.integer;
}

static bool counts_reach(const dp_call *call, int64_t slices, int64_t length)
{
    for (int64_t slice = 0; slice < slices; slice++) {
        const int64_t count = count_of(call, slice);
        if (count < 0 || count > length)
            return false;
        length -= count;
    }
    return length == 0;
}

static dp_status repeat_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_tensor *out = dp_call_tensor(call, OUT);
    const bool flat = !is_given(call->args, AXIS);
    const int32_t axis = flat ? 0 : dp_axis_index(call->args[AXIS].as.integer, x);
    const int64_t slices = flat ? dp_tensor_count(x) : x->shape[axis];
    const int64_t width = dp_count_axes(out, axis + 1, out->rank);
    if (!counts_reach(call, slices, out->shape[axis])) {
        dp_call_fault(call, DP_FAULT_LENGTH);
        return DP_OK;
    }
    int64_t written = 0;
    for (int64_t run = 0; run < dp_count_axes(out, 0, axis) * slices; run++)
        for (int64_t left = count_of(call, run % slices); left > 0; left--, written += width)
            dp_move(out, written, x, run * width, width);
    return DP_OK;
}

static const dp_op_case repeat_cases[] = {
    CASE("small", "x=[5,67]:edges repeats=3 axis=0"),
    CASE("known", "x=[3]:ramp(1,1) counts=i64[3]:values(2,0,1) output_size=3 out:expect(1,1,3) "
                  "@dtypes(i16)"),
    CASE("heads", "x=[3,2,32]:edges repeats=4 axis=1 output_size=8"),
    CASE("last_axis", "x=[5,33]:edges repeats=2 axis=-1"),
    CASE("flat", "x=[3,4,5]:edges repeats=3 @dtypes(f32,u8)"),
    CASE("rank_8", "x=[2,2,2,2,2,2,2,3] repeats=2 axis=3 @dtypes(f16)"),
    CASE("scalar", "x=[] repeats=5 @dtypes(f64)"),
    CASE("never", "x=[4,8] repeats=0 axis=0"),
    CASE("counted_rows", "x=[2,6,16]:edges counts=i32[6]:values(0,3,1,0,5,0) axis=1 output_size=9"),
    CASE("counted_flat", "x=[6,7]:edges counts=i64[42]:values(1,0,4) output_size=70"),
    CASE("many_counts", "x=[21000] counts=i32[21000]:values(2,0,1):put(3000,9000,0) "
                        "output_size=15000 @dtypes(i16)"),
    CASE("one_long_run", "x=[3] counts=i64[3]:values(1,40000,2) output_size=40003 @dtypes(i8)"),
    CASE("sum_too_large", "x=[3,16] counts=i32[3]:values(2) axis=0 output_size=5 @fault(length)"),
    CASE("sum_too_small", "x=[3,16] counts=i32[3]:values(2) axis=0 output_size=7 @fault(length)"),
    CASE("count_negative", "x=[3] counts=i64[3]:values(3,-1,2) output_size=4 @fault(length)"),
    CASE("sum_wraps", "x=[5] counts=i64[5]:values(4611686018427387904):put(4,5,3) output_size=3 "
                      "@fault(length) @dtypes(f32)"),
    CASE("nothing_to_repeat", "x=[0] counts=i64[0] output_size=2 @fault(length) @dtypes(f32)"),
    BENCHMARK("heads", "x=[{16384},8,128] repeats=4 axis=1"),
};

const dp_op_def dp_def_repeat_interleave = {
    OPERATOR(repeat_interleave, repeat_args),
    .doc = "Each slice of x along `axis`, several times in a row, as numpy.repeat. A negative "
           "count, or a sum of them that is not `output_size`, is a length fault.",
    .flags = DP_OP_KEEPS_BITS,
    .dtypes = dp_all_dtypes,
    .infer = repeat_infer,
    .reference = repeat_reference,
    .compose = dp_compose_repeat_interleave,
    CASES(repeat_cases),
};
