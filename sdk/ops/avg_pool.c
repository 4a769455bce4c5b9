/* avg_pool2d and its gradient. */
#include "pooling.h"

#define AVERAGE_POOL_ARGS(first)                                                                   \
    POOL_WINDOW_ARGS(first), POOL_CEIL_ARG,                                                        \
        BOOL_OPTION("count_include_pad", true, "the divisor counts places in the padding"),        \
        INT_OPTION("divisor", 0, "replaces the count, unless it is 0")

enum { X, KERNEL, OUT = KERNEL + 6 };

static const dp_arg_def forward_args[] = {
    [X] = INPUT("x", "[N, C, H, W], with H and W not 0"),
    AVERAGE_POOL_ARGS(KERNEL),
    [OUT] = OUTPUT("out", "[N, C, OH, OW]"),
};

static bool read_forward(const dp_value *args, gpu_pool_window *pool)
{
    const dp_tensor *x = args[X].as.tensor;
    return dp_expect_rank("x", x, 4, 4) && dp_pool_read_average(&args[KERNEL], x->shape + 2, pool);
}

static dp_status forward_infer(const dp_value *args, dp_tensor *outputs)
{
    gpu_pool_window pool;
    if (!read_forward(args, &pool))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = dp_pool_output(&pool, args[X].as.tensor);
    return DP_OK;
}

static dp_status average(const dp_value *args, const dp_tensor *out, bool bounding)
{
    gpu_pool_window pool;
    if (!read_forward(args, &pool))
        return DP_ERROR_INVALID_ARGUMENT;
    dp_pool_average(&pool, args[X].as.tensor, out, bounding);
    return DP_OK;
}

static dp_status forward_reference(const dp_call *call)
{
    return average(call->args, call->args[OUT].as.tensor, false);
}

static dp_status forward_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return average(args, &bounds[OUT], true);
}

#define HALVE " kernel=3 strides=2 paddings=1 "
#define UNEVEN " kernel=3,4 strides=1,3 paddings=0,2,3,1 "

static const dp_op_case forward_cases[] = {
    CASE("small", "x=[2,3,9,11]" HALVE),
    CASE("channels_last", "x=[2,24,7,6]:strides(1008,1,144,24)" HALVE
                          "count_include_pad=false out:strides(288,1,72,24)"),
    CASE("mixed_layouts", "x=[1,19,5,6] kernel=2 out:strides(114,1,57,19) @dtypes(f16)"),
    CASE("wide", "x=[1,2,4,75]" HALVE "count_include_pad=false @dtypes(f32,bf16)"),
    CASE("uneven", "x=[1,2,8,21]" UNEVEN "@dtypes(f32)"),
    CASE("divisor", "x=[1,2,6,8]" HALVE "divisor=5 @dtypes(f32)"),
    CASE("ceil", "x=[1,2,6,8]" HALVE "ceil_mode=true @dtypes(f32)"),
    CASE("ceil_drops", "x=[1,2,5,3] kernel=2 paddings=1 ceil_mode=true @dtypes(f32)"),
    CASE("known", "x=[1,1,1,4]:values(3,6,9,12) kernel=1,3 strides=2 paddings=0,1 ceil_mode=true "
                  "out:expect(3,9,6)"),
    CASE("large_sum", "x=[1,2,12,12]:uniform(3e4,6e4) kernel=12 @dtypes(f16)"),
    CASE("empty_lists", "x=[1,2,6,7] kernel=2 strides= paddings= @dtypes(f32)"),
    CASE("no_images", "x=[0,3,4,4] kernel=2"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31", "x=[3,8,64,66] kernel=2 @rows(65536) @dtypes(bf16)"),
    BENCHMARK("channels_last", "x=[{64},256,56,56]:strides(802816,1,14336,256) kernel=2 "
                               "out:strides(200704,1,7168,256)"),
    BENCHMARK("planes", "x=[{64},256,56,56] kernel=2"),
};

const dp_op_def dp_def_avg_pool2d = {
    OPERATOR(avg_pool2d, forward_args),
    .doc = "The sum of each window, over the number of its places that are in the image or, with "
           "`count_include_pad`, in the padded image. What `ceil_mode` lets overhang the padding "
           "never counts. The windows are those of `max_pool2d`.",
    .dtypes = dp_float_dtypes,
    .infer = forward_infer,
    .reference = forward_reference,
    .compose = dp_compose_avg_pool2d,
    .tolerance = forward_tolerance,
    CASES(forward_cases),
};

enum { DOUT, INPUT_SIZE, BWD_KERNEL, DX = BWD_KERNEL + 6 };

static const dp_arg_def backward_args[] = {
    [DOUT] = INPUT("dout", "as the result of `avg_pool2d`"),
    [INPUT_SIZE] = ARG(DP_VALUE_INTS, 0, "input_size", "x's H and W, or one for both"),
    AVERAGE_POOL_ARGS(BWD_KERNEL),
    [DX] = OUTPUT("dx", "[N, C, H, W]"),
};

static dp_status backward_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *dout = args[DOUT].as.tensor;
    dp_tensor *dx = &outputs[DX];
    gpu_pool_window pool;
    *dx = dp_shaped_like(dout, dout->dtype);
    return dp_verdict(dp_expect_rank("dout", dout, 4, 4) &&
                      dp_pool_read_size("input_size", &args[INPUT_SIZE], dx->shape + 2) &&
                      dp_pool_read_average(&args[BWD_KERNEL], dx->shape + 2, &pool) &&
                      dp_expect_pooled(&pool, dout, dx));
}

static dp_status differentiate(const dp_value *args, const dp_tensor *dx, bool bounding)
{
    gpu_pool_window pool;
    if (!dp_pool_read_average(&args[BWD_KERNEL], dx->shape + 2, &pool))
        return DP_ERROR_INVALID_ARGUMENT;
    return dp_pool_gradient(&pool, args[DOUT].as.tensor, NULL, dx, bounding);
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
    CASE("small", "dout=[2,3,5,6] input_size=9,11" HALVE),
    CASE("channels_last", "dout=[2,24,4,3]:strides(288,1,72,24) input_size=7,6" HALVE
                          "count_include_pad=false dx:strides(1008,1,144,24)"),
    CASE("mixed_layouts", "dout=[1,19,2,3] input_size=5,6 kernel=2 dx:strides(570,1,114,19) "
                          "@dtypes(f16)"),
    CASE("uneven", "dout=[1,2,8,8] input_size=8,21" UNEVEN "@dtypes(f32)"),
    CASE("divisor", "dout=[1,2,3,3] input_size=6" HALVE "divisor=5 @dtypes(f32)"),
    CASE("ceil", "dout=[1,2,4,5] input_size=6,8" HALVE "ceil_mode=true @dtypes(f32)"),
    CASE("gaps", "dout=[1,2,3,2] input_size=7 kernel=2 strides=3,4 ceil_mode=true @dtypes(f32)"),
    CASE("many_images",
         "dout=[33,4,8,9] input_size=16,17" HALVE "count_include_pad=false @dtypes(bf16)"),
    CASE("empty_lists", "dout=[1,2,3,3] input_size=6,7 kernel=2 strides= paddings= @dtypes(f32)"),
    CASE("no_images", "dout=[0,3,2,2] input_size=4 kernel=2"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "dout=[3,8,32,33] input_size=64,66 kernel=2 @rows(65536) @dtypes(bf16)"),
    BENCHMARK("channels_last",
              "dout=[{64},256,28,28]:strides(200704,1,7168,256) input_size=56 kernel=2 "
              "dx:strides(802816,1,14336,256)"),
    BENCHMARK("planes", "dout=[{64},256,28,28] input_size=56 kernel=2"),
};

const dp_op_def dp_def_avg_pool2d_bwd = {
    OPERATOR(avg_pool2d_bwd, backward_args),
    .doc = "The gradient of `avg_pool2d`. An element of dx is the sum, over the windows that hold "
           "it, of dout over that window's divisor.",
    .dtypes = dp_float_dtypes,
    .infer = backward_infer,
    .reference = backward_reference,
    .compose = dp_compose_avg_pool2d_bwd,
    .tolerance = backward_tolerance,
    CASES(backward_cases),
};
