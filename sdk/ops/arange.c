/* arange. */
#include "define.h"

enum { START, STOP, STEP, DTYPE, OUT };

static const dp_arg_def arange_args[] = {
    [START] = FLOAT_OPTION("start", 0, "the first element"),
    [STOP] = ARG(DP_VALUE_FLOAT, 0, "stop", "where the elements end, without reaching it"),
    [STEP] = FLOAT_OPTION("step", 1, "not 0"),
    [DTYPE] = ARG(DP_VALUE_DTYPE, 0, "dtype", "of the result"),
    [OUT] = OUTPUT("out", "[⌈(stop − start)/step⌉], or [0] if that is negative, in `dtype`"),
};

/* From 2^53 on, an int may have been rounded on its way to becoming a float argument. */
static bool expect_whole(const char *name, double value, dp_dtype dtype)
{
    return (value == trunc(value) && fabs(value) < 0x1p53) ||
           dp_refuse("%s is %.17g, but for %s it must be a whole number below 2^53 in magnitude",
                     name, value, dp_dtype_name(dtype));
}

static bool expect_held(int64_t element, dp_dtype dtype)
{
    int64_t stored = 0;
    dp_store_int(dtype, &stored, 0, element);
    return dp_load_int(dtype, &stored, 0) == element ||
           dp_refuse("the range includes %lld, which %s cannot hold", (long long)element,
                     dp_dtype_name(dtype));
}

static bool count_integers(double start, double stop, double step, dp_dtype dtype,
                           int64_t *out_count)
{
    if (!expect_whole("start", start, dtype) || !expect_whole("stop", stop, dtype) ||
        !expect_whole("step", step, dtype))
        return false;
    const int64_t first = (int64_t)start;
    const int64_t distance = step > 0 ? (int64_t)stop - first : first - (int64_t)stop;
    *out_count = distance > 0 ? (distance - 1) / (int64_t)fabs(step) + 1 : 0;
    return *out_count == 0 || (expect_held(first, dtype) &&
                               expect_held(first + (*out_count - 1) * (int64_t)step, dtype));
}

static dp_status arange_infer(const dp_value *args, dp_tensor *outputs)
{
    const double start = args[START].as.real;
    const double stop = args[STOP].as.real;
    const double step = args[STEP].as.real;
    const dp_dtype dtype = (dp_dtype)args[DTYPE].as.integer;
    if (!isfinite(start) || !isfinite(stop) || !isfinite(step) || step == 0)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "start, stop and step are %g, %g and %g, but must be finite, and step not 0",
                       start, stop, step);
    int64_t count = dp_truncate(fmax(0, ceil((stop - start) / step)));
    if (!dp_dtype_is_float(dtype) && !count_integers(start, stop, step, dtype, &count))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = dp_tensor_make(NULL, dtype, 1, &count);
    return DP_OK;
}

static dp_status arange_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    const double start = call->args[START].as.real;
    const double step = call->args[STEP].as.real;
    for (int64_t i = 0; i < out->shape[0]; i++) {
        if (dp_dtype_is_float(out->dtype))
            dp_set(out, i, start + (double)i * step);
        else
            dp_set_int(out, i, (int64_t)start + i * (int64_t)step);
    }
    return DP_OK;
}

/* A device without f64 rounds the start, the step, the index, their product and the sum. */
static dp_status arange_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    for (int64_t i = 0; dp_dtype_is_float(dtype) && i < bounds[OUT].shape[0]; i++)
        dp_set(&bounds[OUT], i,
               dp_rounding(dtype) *
                   (2 * fabs(args[START].as.real) + 4 * fabs((double)i * args[STEP].as.real)));
    return DP_OK;
}

static const dp_op_case arange_cases[] = {
    FLAGGED_CASE(DP_CASE_EXACT, "small", "stop=101"),
    CASE("down", "start=100 stop=3 step=-24 out:expect(100,76,52,28,4)"),
    CASE("packs", "start=-1024 stop=1024 @dtypes(floats,i16,i32,i64)"),
    CASE("one", "start=7 stop=8 step=1000 out:expect(7)"),
    CASE("empty", "start=5 stop=5"),
    CASE("wrong_way", "start=5 stop=2"),
    CASE("whole_i8", "start=-128 stop=128 @dtypes(i8)"),
    CASE("fractions", "start=-3.3 stop=7 step=0.01 @dtypes(floats)"),
    CASE("past_2_32", "start=-9000000000000001 stop=9e15 step=70000000000001 @dtypes(i64,f64)"),
    FLAGGED_CASE(DP_CASE_EXACT, "long", "stop=100003 @dtypes(i32,f32)"),
    BENCHMARK("bandwidth", "stop={33554432} @dtypes(i32,i64,f32,f64)"),
};

const dp_op_def dp_def_arange = {
    OPERATOR(arange, arange_args),
    .doc = "Element i is start + i·step. Floats are computed in f64, or in f32 on a device that "
           "has no f64. For an integer dtype the three numbers must be whole and below 2⁵³ in "
           "magnitude, and the dtype must hold every element.",
    .dtype_arg = DTYPE,
    .dtypes = dp_number_dtypes,
    .infer = arange_infer,
    .reference = arange_reference,
    .compose = dp_compose_arange,
    .tolerance = arange_tolerance,
    CASES(arange_cases),
};
