/* interpolate. */
#include "../gpu/host/resize_taps.h"
#include "define.h"

#include <inttypes.h>

enum { X, SIZE, MODE, ALIGN_CORNERS, SCALE_D, SCALE_H, SCALE_W, OUT };
enum { NEAREST, NEAREST_EXACT, LINEAR, CUBIC };

static const char *const modes[] = {"nearest", "nearest_exact", "linear", "cubic", NULL};

static const dp_arg_def interpolate_args[] = {
    [X] = INPUT("x", "[N, C, W], [N, C, H, W] or [N, C, D, H, W], with D, H and W not 0"),
    [SIZE] =
        ARG(DP_VALUE_INTS, 0, "size", "the new length of each of those axes, or of all; not 0"),
    [MODE] = CHOICE_OPTION("mode", "interpolate", modes, "`cubic` is for [N, C, H, W] only"),
    [ALIGN_CORNERS] = BOOL_OPTION("align_corners", false, "for `linear` and `cubic` only"),
    [SCALE_D] = FLOAT_OPTION("scale_d", 0, "as scale_w, and 0 if there is no such axis"),
    [SCALE_H] = FLOAT_OPTION("scale_h", 0, "as scale_d"),
    [SCALE_W] = FLOAT_OPTION("scale_w", 0, "the factor, from 1e-9 to 1e9; 0 goes by the lengths"),
    [OUT] = OUTPUT("out", "[N, C] and `size`"),
};

static bool expect_mode(const dp_value *args)
{
    const int64_t mode = args[MODE].as.integer;
    if (mode < LINEAR && args[ALIGN_CORNERS].as.integer)
        return dp_refuse("align_corners is for linear and cubic, but mode is %s", modes[mode]);
    return mode != CUBIC || args[X].as.tensor->rank == 4 ||
           dp_refuse("cubic needs two spatial axes, but x has %d", args[X].as.tensor->rank - 2);
}

static bool expect_scales(const dp_value *args, int32_t axes)
{
    for (int32_t i = SCALE_D; i <= SCALE_W; i++) {
        const double scale = args[i].as.real;
        if (scale != 0 && SCALE_W - i >= axes)
            return dp_refuse("%s is %g, but x has no such axis", interpolate_args[i].name, scale);
        if (scale != 0 && !(scale >= 1e-9 && scale <= 1e9))
            return dp_refuse("%s is %g, but must be 0 or from 1e-9 to 1e9",
                             interpolate_args[i].name, scale);
    }
    return true;
}

static dp_status interpolate_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_value *size = &args[SIZE];
    const int32_t axes = x->rank - 2;
    if (!dp_expect_rank("x", x, 3, 5) || !expect_mode(args) || !expect_scales(args, axes))
        return DP_ERROR_INVALID_ARGUMENT;
    if (size->count != 1 && size->count != (uint32_t)axes)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "size has %u values, but x has %d spatial axes",
                       size->count, axes);
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    for (int32_t i = 0; i < axes; i++) {
        const int64_t length = size->as.integers[size->count > 1 ? i : 0];
        if (length < 1 || x->shape[2 + i] < 1)
            return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                           "axis %d of x cannot be resized from %" PRId64 " to %" PRId64, 2 + i,
                           x->shape[2 + i], length);
        outputs[OUT].shape[2 + i] = length;
    }
    return DP_OK;
}

/* Element `index` of the result, or with `bounding` its tolerance. */
static double sample(const dp_value *args, int64_t index, bool bounding)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *out = args[OUT].as.tensor;
    gpu_resize_taps along[DP_MAX_RANK];
    int taps = 1;
    int count = 1;
    for (int32_t axis = x->rank - 1; axis >= 2; axis--) {
        const gpu_resize_side resized = gpu_resize_side_of(&args[MODE], x, out, axis);
        along[axis] = gpu_resize_taps_at(&resized, index % resized.output);
        taps = resized.taps;
        count *= taps;
        index /= resized.output;
    }
    const double weight_error = (args[MODE].as.integer == CUBIC ? 24 : 2) * F32_ROUNDING;
    double sum = -0.0;
    for (int tap = 0; tap < count; tap++) {
        int64_t source = index;
        double weight = 1;
        double largest = 1 + 2 * dp_sum_error(count);
        for (int32_t axis = 2, rest = tap; axis < x->rank; axis++, rest /= taps) {
            source = source * x->shape[axis] + along[axis].places[rest % taps];
            weight *= along[axis].weights[rest % taps];
            largest *= fabs(along[axis].weights[rest % taps]) + weight_error;
        }
        const double value = dp_get(x, source);
        sum += bounding ? fabs(value) * (largest - fabs(weight)) : value * weight;
    }
    return sum;
}

static dp_status interpolate_reference(const dp_call *call)
{
    const dp_tensor *out = call->args[OUT].as.tensor;
    for (int64_t i = dp_tensor_count(out); i-- > 0;)
        dp_set(out, i, sample(call->args, i, false));
    return DP_OK;
}

static dp_status interpolate_tolerance(const dp_value *args, dp_dtype dtype,
                                       const dp_tensor *bounds)
{
    (void)dtype;
    for (int64_t i = args[MODE].as.integer < LINEAR ? 0 : dp_tensor_count(&bounds[OUT]); i-- > 0;)
        dp_set(&bounds[OUT], i, sample(args, i, true));
    return DP_OK;
}

#define SMALL_LAST                                                                                 \
    "x=[2,24,3,4]:no_infinity:strides(288,1,96,24) size=5,6 out:strides(720,1,144,24)"
#define LARGE_LAST                                                                                 \
    "x=[{16},256,64,64]:strides(1048576,1,16384,256) size=128 out:strides(4194304,1,32768,256)"

static const dp_op_case interpolate_cases[] = {
    CASE("small", "x=[2,3,5,7] size=8,11 mode=linear"),
    CASE("nearest", "x=[2,3,5,7] size=10,18"),
    CASE("cubic", "x=[1,2,5,7]:no_infinity size=8,19 mode=cubic"),
    CASE("nearest_channels_last", SMALL_LAST),
    CASE("linear_channels_last", SMALL_LAST " mode=linear"),
    CASE("cubic_channels_last", SMALL_LAST " mode=cubic align_corners=true @dtypes(f32,bf16)"),
    CASE("mixed_layouts", "x=[1,19,2,3]:strides(114,1,57,19) size=3 mode=linear @dtypes(f16)"),
    CASE("nearest_exact", "x=[1,2,14,26] size=9,22 mode=nearest_exact @dtypes(f32)"),
    CASE("nearest_rounding", "x=[1,1,26]:ramp(0,1) size=44 @dtypes(f32)"),
    CASE("line", "x=[2,2,301] size=777 mode=linear @dtypes(f32)"),
    CASE("volume", "x=[1,2,3,4,5] size=5,3,7 mode=linear @dtypes(f32,bf16)"),
    CASE("nearest_volume", "x=[1,2,3,4,5] size=4,8,3 scale_d=1.5 scale_w=0.7 @dtypes(f16)"),
    CASE("corners", "x=[1,2,4,9] size=1,14 mode=linear align_corners=true @dtypes(f32)"),
    CASE("shrinks", "x=[1,2,17,40] size=5,7 mode=linear @dtypes(f32)"),
    CASE("scales", "x=[1,2,5,7] size=8,9 mode=linear scale_h=1.7 scale_w=1.4 @dtypes(f32)"),
    CASE("linear_keeps_length",
         "x=[1,1,4]:values(0,1,2,3) size=4 mode=linear scale_w=1.2 out:expect(0,1,2,3)"),
    CASE("nearest_keeps_length",
         "x=[1,1,4]:values(0,1,2,3) size=4 scale_w=1.2 out:expect(0,0,1,2)"),
    CASE("cubic_keeps_length",
         "x=[1,1,3,4]:no_infinity size=3,4 mode=cubic scale_w=1.2 @dtypes(f32)"),
    CASE("past_the_edge", "x=[1,1,3,4]:no_infinity size=7 mode=cubic scale_h=0.5 @dtypes(f32)"),
    CASE("one_pixel", "x=[1,3,1,1]:no_infinity size=2,3 mode=cubic @dtypes(f32)"),
    CASE("known", "x=[1,1,2]:values(0,4) size=4 mode=linear out:expect(0,1,3,4)"),
    CASE("many_images", "x=[33,4,3,4] size=16 mode=linear @dtypes(bf16)"),
    CASE("nearest_many_images", "x=[33,4,3,4] size=16 @dtypes(bf16)"),
    CASE("no_images", "x=[0,3,4,4] size=8 mode=linear"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[3,8,32,33] size=64,66 mode=linear @rows(65536) @dtypes(bf16)"),
    BENCHMARK("nearest_channels_last", LARGE_LAST),
    BENCHMARK("linear_channels_last", LARGE_LAST " mode=linear"),
    BENCHMARK("nearest_planes", "x=[{16},256,64,64] size=128"),
    BENCHMARK("linear_planes", "x=[{16},256,64,64] size=128 mode=linear"),
};

const dp_op_def dp_def_interpolate = {
    OPERATOR(interpolate, interpolate_args),
    .doc = "Resizes the spatial axes, without antialiasing. On an axis of n places that becomes m, "
           "the step r is 1/scale rounded to f32, or without a scale n/m. `linear` ignores the "
           "scale where m = n. Place o lies at s = o·r "
           "for `nearest`, (o + ½)·r for `nearest_exact`, and else (o + ½)·r − ½, which `linear` "
           "raises to at least 0. With `align_corners` scales are ignored, r = (n − 1)/(m − 1) or "
           "0 for m = 1, and s = o·r. Each of these operations is rounded to f32, and none is "
           "fused. With i = min(⌊s⌋, n − 1) and t = min(s − i, 1), the nearest modes take x[i]; "
           "`linear` takes (1 − t)·x[i] + t·x[i + 1]; and `cubic` weighs x[i − 1] to x[i + 2] by "
           "Keys' kernel with a = −¾. Places outside the axis are clamped to it. A weight of 0 "
           "still multiplies, and so passes a NaN on.",
    .dtypes = dp_float_dtypes,
    .infer = interpolate_infer,
    .reference = interpolate_reference,
    .compose = dp_compose_interpolate,
    .tolerance = interpolate_tolerance,
    CASES(interpolate_cases),
};
