/* max_pool2d and its gradient. */
#include "pooling.h"

#define MAX_POOL_ARGS(first)                                                                       \
    POOL_WINDOW_ARGS(first),                                                                       \
        ARG(DP_VALUE_INTS, DP_ARG_OPTIONAL, "dilations", "one or two; by default 1"),              \
        POOL_CEIL_ARG

enum { X, KERNEL, OUT = KERNEL + 5, INDICES };

static const dp_arg_def forward_args[] = {
    [X] = INPUT("x", "[N, C, H, W], with H and W not 0"),
    MAX_POOL_ARGS(KERNEL),
    [OUT] = OUTPUT("out", "[N, C, OH, OW]"),
    [INDICES] = OPTIONAL_OUTPUT("indices", "i64, shaped as out: h·W + w of each maximum"),
};

static bool read_pool(const dp_tensor *x, const dp_value *kernel, gpu_pool_window *pool)
{
    return dp_expect_rank("x", x, 4, 4) && dp_pool_read_max(kernel, x->shape + 2, pool);
}

static dp_status forward_infer(const dp_value *args, dp_tensor *outputs)
{
    gpu_pool_window pool;
    if (!read_pool(args[X].as.tensor, &args[KERNEL], &pool))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = outputs[INDICES] = dp_pool_output(&pool, args[X].as.tensor);
    outputs[INDICES].dtype = DP_I64;
    return DP_OK;
}

static dp_status forward_reference(const dp_call *call)
{
    const dp_value *args = call->args;
    gpu_pool_window pool;
    if (!read_pool(args[X].as.tensor, &args[KERNEL], &pool))
        return DP_ERROR_INVALID_ARGUMENT;
    dp_pool_max(&pool, args[X].as.tensor, args[OUT].as.tensor, args[INDICES].as.tensor);
    return DP_OK;
}

#define STEM " kernel=3 strides=2 paddings=1 "

static const dp_op_case forward_cases[] = {
    CASE("small", "x=[2,3,9,11]" STEM "indices"),
    CASE("channels_last", "x=[2,24,7,6]:strides(1008,1,144,24)" STEM "out:strides(288,1,72,24)"),
    CASE("channels_last_indices", "x=[1,19,5,6]:strides(570,1,114,19)" STEM
                                  "out:strides(171,1,57,19) indices:strides(171,1,57,19)"),
    CASE("mixed_layouts", "x=[1,8,4,6]:strides(192,1,48,8) kernel=2 indices @dtypes(f16)"),
    CASE("wide", "x=[1,2,4,75]" STEM "@dtypes(f32,bf16)"),
    CASE("uneven", "x=[1,2,8,21] kernel=3,4 strides=1,3 paddings=0,2,3,1 indices @dtypes(f32)"),
    CASE("dilated", "x=[1,2,9,10] kernel=3,2 strides=1,2 paddings=2,1 dilations=2,3 indices"),
    CASE("ceil", "x=[1,2,6,8] kernel=3 strides=2 ceil_mode=true indices @dtypes(f32)"),
    CASE("ceil_drops", "x=[1,2,5,3] kernel=2 paddings=1 ceil_mode=true indices @dtypes(f32)"),
    CASE("ceil_overhangs", "x=[1,2,2,1] kernel=3 ceil_mode=true indices @dtypes(f32)"),
    CASE("ties", "x=[1,3,7,7]:integers(0,2)" STEM "indices"),
    CASE("below_padding", "x=[1,1,2,2]:values(-inf) kernel=2 paddings=1 out:expect(-inf) "
                          "indices:expect(0,1,2,3)"),
    CASE("first_nan", "x=[1,1,2,4]:values(9,nan,1,7,nan,0,7,2) kernel=2 out:expect(nan,7) "
                      "indices:expect(1,3)"),
    CASE("wide_windows", "x=[1,8,9,15]:integers(0,9):strides(1080,1,120,8) kernel=7,13 strides=2 "
                         "out:strides(32,1,16,8) indices:strides(32,1,16,8) @dtypes(f32,bf16)"),
    CASE("many_images", "x=[33,4,16,17] kernel=2 strides=1 paddings=0,1,0,0 indices @dtypes(bf16)"),
    CASE("empty_lists", "x=[1,2,6,7] kernel=2 strides= paddings= dilations= @dtypes(f32)"),
    CASE("no_images", "x=[0,3,4,4] kernel=2 indices"),
    CASE("no_channels", "x=[2,0,4,4] kernel=2"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "x=[3,8,64,66]" STEM "@rows(65536) @dtypes(bf16)"),
    BENCHMARK("channels_last",
              "x=[{64},64,112,112]:strides(802816,1,7168,64)" STEM "out:strides(200704,1,3584,64)"),
    BENCHMARK("planes", "x=[{64},64,112,112]" STEM),
};

const dp_op_def dp_def_max_pool2d = {
    OPERATOR(max_pool2d, forward_args),
    .doc = "The largest element of each window. On each axis, window o has the places o·stride − "
           "before + k·dilation for k < kernel, without those outside the image. There are "
           "⌊(length + before + after − (kernel − 1)·dilation − 1)/stride⌋ + 1 windows. "
           "`ceil_mode` rounds up instead, and then drops the last if it would start past the "
           "image. No window is empty: an axis with padding before it needs a dilation of at most "
           "its length. The maximum is the first NaN in row-major order, or else the first of "
           "equal elements; but of zeros, `out` may have either sign.",
    .dtypes = dp_float_dtypes,
    .infer = forward_infer,
    .reference = forward_reference,
    .compose = dp_compose_max_pool2d,
    .tolerance = dp_pool_max_tolerance,
    CASES(forward_cases),
};

enum { DOUT, BWD_X, BWD_KERNEL, DX = BWD_KERNEL + 5 };

static const dp_arg_def backward_args[] = {
    [DOUT] = INPUT("dout", "as the result of `max_pool2d`"),
    [BWD_X] = INPUT("x", "[N, C, H, W]"),
    MAX_POOL_ARGS(BWD_KERNEL),
    [DX] = OUTPUT("dx", "as x"),
};

static dp_status backward_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[BWD_X].as.tensor;
    gpu_pool_window pool;
    outputs[DX] = dp_shaped_like(x, x->dtype);
    return dp_verdict(read_pool(x, &args[BWD_KERNEL], &pool) &&
                      dp_expect_pooled(&pool, args[DOUT].as.tensor, x));
}

static dp_status differentiate(const dp_value *args, const dp_tensor *dx, bool bounding)
{
    gpu_pool_window pool;
    if (!read_pool(args[BWD_X].as.tensor, &args[BWD_KERNEL], &pool))
        return DP_ERROR_INVALID_ARGUMENT;
    return dp_pool_gradient(&pool, args[DOUT].as.tensor, args[BWD_X].as.tensor, dx, bounding);
}

static dp_status backward_reference(const dp_call *call)
{
    return differentiate(call->args, call->args[DX].as.tensor, false);
}

static dp_status backward_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return differentiate(args, &bounds[DX], true);
}

static const dp_op_case backward_cases[] = {
    CASE("small", "dout=[2,3,5,6] x=[2,3,9,11]" STEM),
    CASE("channels_last", "dout=[2,24,4,3]:strides(288,1,72,24) "
                          "x=[2,24,7,6]:strides(1008,1,144,24)" STEM "dx:strides(1008,1,144,24)"),
    CASE("mixed_layouts", "dout=[1,19,2,3] x=[1,19,5,6]:strides(570,1,114,19) kernel=2 "
                          "dx:strides(570,1,114,19) @dtypes(f16)"),
    CASE("uneven", "dout=[1,2,8,8] x=[1,2,8,21] kernel=3,4 strides=1,3 paddings=0,2,3,1 "
                   "@dtypes(f32)"),
    CASE("dilated", "dout=[1,2,9,5] x=[1,2,9,10] kernel=3,2 strides=1,2 paddings=2,1 "
                    "dilations=2,3 @dtypes(f32,bf16)"),
    CASE("gaps", "dout=[1,2,3,2] x=[1,2,7,7] kernel=2 strides=3,4 ceil_mode=true @dtypes(f32)"),
    CASE("ties", "dout=[1,3,7,7] x=[1,3,7,7]:integers(0,2) kernel=3 strides=1 paddings=1"),
    CASE("first_nan", "dout=[1,1,1,2]:values(3,5) x=[1,1,2,4]:values(9,nan,1,7,nan,0,7,2) "
                      "kernel=2 dx:expect(0,3,0,5,0,0,0,0)"),
    CASE("many_images", "dout=[33,4,8,9] x=[33,4,16,17]" STEM "@dtypes(bf16)"),
    CASE("empty_lists",
         "dout=[1,2,3,3] x=[1,2,6,7] kernel=2 strides= paddings= dilations= @dtypes(f32)"),
    CASE("no_images", "dout=[0,3,2,2] x=[0,3,4,4] kernel=2"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "dout=[3,8,32,33] x=[3,8,64,66]" STEM "@rows(65536) @dtypes(bf16)"),
    BENCHMARK("channels_last",
              "dout=[{64},64,56,56]:strides(200704,1,3584,64) "
              "x=[{64},64,112,112]:strides(802816,1,7168,64)" STEM "dx:strides(802816,1,7168,64)"),
    BENCHMARK("planes", "dout=[{64},64,56,56] x=[{64},64,112,112]" STEM),
};

const dp_op_def dp_def_max_pool2d_bwd = {
    OPERATOR(max_pool2d_bwd, backward_args),
    .doc = "The gradient of `max_pool2d`. An element of dx is the sum of dout over the windows "
           "whose `indices` name it, and 0 if there are none.",
    .dtype_arg = BWD_X,
    .dtypes = dp_float_dtypes,
    .infer = backward_infer,
    .reference = backward_reference,
    .compose = dp_compose_max_pool2d_bwd,
    .tolerance = backward_tolerance,
    CASES(backward_cases),
};
