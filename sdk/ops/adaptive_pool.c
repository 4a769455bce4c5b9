/* Pooling to a given size, by average and by maximum, and their gradients. */
#include "pooling.h"

enum { X, SIZE, OUT, INDICES };

#define FORWARD_ARGS                                                                               \
    [X] = INPUT("x", "[N, C, H, W], with H and W not 0"),                                          \
    [SIZE] = ARG(DP_VALUE_INTS, 0, "size", "OH and OW, or one for both; not 0"),                   \
    [OUT] = OUTPUT("out", "[N, C, OH, OW]")

static const dp_arg_def average_args[] = {FORWARD_ARGS};

static const dp_arg_def max_args[] = {
    FORWARD_ARGS,
    [INDICES] = OPTIONAL_OUTPUT("indices", "i64, shaped as out: h·W + w of each maximum"),
};

/* The first argument at the height and width of the second. */
static bool resize(const dp_arg_def *defs, const dp_value *args, dp_tensor *resized)
{
    const dp_tensor *image = args[X].as.tensor;
    *resized = dp_shaped_like(image, image->dtype);
    return dp_expect_rank(defs[X].name, image, 4, 4) &&
           dp_pool_read_size(defs[SIZE].name, &args[SIZE], resized->shape + 2);
}

static bool adapt(const dp_tensor *image, const dp_tensor *pooled, gpu_pool_window *pool)
{
    return dp_pool_adapt(image->shape + 2, pooled->shape + 2, pool);
}

static dp_status average_infer(const dp_value *args, dp_tensor *outputs)
{
    gpu_pool_window pool;
    return dp_verdict(resize(average_args, args, &outputs[OUT]) &&
                      adapt(args[X].as.tensor, &outputs[OUT], &pool));
}

static dp_status average(const dp_tensor *x, const dp_tensor *out, bool bounding)
{
    gpu_pool_window pool;
    if (!adapt(x, out, &pool))
        return DP_ERROR_INVALID_ARGUMENT;
    dp_pool_average(&pool, x, out, bounding);
    return DP_OK;
}

static dp_status average_reference(const dp_call *call)
{
    return average(call->args[X].as.tensor, call->args[OUT].as.tensor, false);
}

static dp_status average_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return average(args[X].as.tensor, &bounds[OUT], true);
}

#define FORWARD_CASES(more)                                                                        \
    CASE("small", "x=[2,3,9,11] size=4,3" more),                                                   \
        CASE("channels_last",                                                                      \
             "x=[2,24,7,6]:strides(1008,1,144,24) size=4,3 out:strides(288,1,72,24)"),             \
        CASE("global", "x=[2,5,7,7] size=1" more),                                                 \
        CASE("global_channels_last", "x=[2,83,3,4]:strides(996,1,332,83) size=1" more),            \
        CASE("global_large", "x=[1,2,50,47] size=1 @dtypes(f32,bf16)" more),                       \
        CASE("enlarges", "x=[1,2,3,2] size=7,5 @dtypes(f32)" more),                                \
        CASE("no_images", "x=[0,3,4,4] size=2" more),                                              \
        FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",                                                   \
                     "x=[3,688,7,7] size=1 @rows(65536) @dtypes(bf16)"),                           \
        BENCHMARK("global_channels_last",                                                          \
                  "x=[{256},2048,7,7]:strides(100352,1,14336,2048) size=1"),                       \
        BENCHMARK("global_planes", "x=[{256},2048,7,7] size=1")

static const dp_op_case average_cases[] = {
    FORWARD_CASES(""),
    CASE("global_packs", "x=[2,24,7,7]:strides(1176,1,168,24) size=1"),
    CASE("known", "x=[1,1,1,5]:values(1,2,6,10,20) size=1,2 out:expect(3,12)"),
};

const dp_op_def dp_def_adaptive_avg_pool2d = {
    OPERATOR(adaptive_avg_pool2d, average_args),
    .doc = "The mean of each window. On an axis of n places that becomes m, window o runs from "
           "⌊o·n/m⌋ up to, but without, ⌈(o + 1)·n/m⌉.",
    .dtypes = dp_float_dtypes,
    .infer = average_infer,
    .reference = average_reference,
    .compose = dp_compose_adaptive_avg_pool2d,
    .tolerance = average_tolerance,
    CASES(average_cases),
};

static dp_status max_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_status status = average_infer(args, outputs);
    outputs[INDICES] = outputs[OUT];
    outputs[INDICES].dtype = DP_I64;
    return status;
}

static dp_status max_reference(const dp_call *call)
{
    const dp_value *args = call->args;
    gpu_pool_window pool;
    if (!adapt(args[X].as.tensor, args[OUT].as.tensor, &pool))
        return DP_ERROR_INVALID_ARGUMENT;
    dp_pool_max(&pool, args[X].as.tensor, args[OUT].as.tensor, args[INDICES].as.tensor);
    return DP_OK;
}

static const dp_op_case max_cases[] = {
    FORWARD_CASES(" indices"),
    CASE("ties", "x=[1,3,13,20]:integers(0,2) size=1,2 indices"),
    CASE("first_nan", "x=[1,1,2,4]:values(9,nan,-inf,-inf,nan,0,-inf,-inf) size=1,2 "
                      "out:expect(nan,-inf) indices:expect(1,2)"),
};

const dp_op_def dp_def_adaptive_max_pool2d = {
    OPERATOR(adaptive_max_pool2d, max_args),
    .doc = "The maximum, as in `max_pool2d`, of each window of `adaptive_avg_pool2d`.",
    .dtypes = dp_float_dtypes,
    .infer = max_infer,
    .reference = max_reference,
    .compose = dp_compose_adaptive_max_pool2d,
    .tolerance = dp_pool_max_tolerance,
    CASES(max_cases),
};

enum { DOUT, BWD_X, DX };

static const dp_arg_def average_bwd_args[] = {
    [DOUT] = INPUT("dout", "[N, C, OH, OW]"),
    [SIZE] = ARG(DP_VALUE_INTS, 0, "input_size", "x's H and W, or one for both"),
    [DX] = OUTPUT("dx", "[N, C, H, W]"),
};

static dp_status average_bwd_infer(const dp_value *args, dp_tensor *outputs)
{
    gpu_pool_window pool;
    return dp_verdict(resize(average_bwd_args, args, &outputs[DX]) &&
                      adapt(&outputs[DX], args[DOUT].as.tensor, &pool));
}

/* Of both operators: only the maximum's second argument is a tensor. */
static dp_status differentiate(const dp_value *args, const dp_tensor *dx, bool bounding)
{
    const dp_tensor *dout = args[DOUT].as.tensor;
    gpu_pool_window pool;
    if (!adapt(dx, dout, &pool))
        return DP_ERROR_INVALID_ARGUMENT;
    return dp_pool_gradient(&pool, dout, dp_value_tensor(&args[BWD_X]), dx, bounding);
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

static const dp_op_case average_bwd_cases[] = {
    CASE("small", "dout=[2,3,4,3] input_size=9,11"),
    CASE("channels_last", "dout=[2,24,4,3]:strides(288,1,72,24) input_size=7,6 "
                          "dx:strides(1008,1,144,24)"),
    CASE("global", "dout=[2,5,1,1] input_size=7"),
    CASE("global_channels_last", "dout=[2,83,1,1] input_size=3,4 dx:strides(996,1,332,83)"),
    CASE("enlarges", "dout=[1,2,7,5] input_size=3,2 @dtypes(f32)"),
    CASE("no_images", "dout=[0,3,2,2] input_size=4"),
    BENCHMARK("global_channels_last",
              "dout=[{256},2048,1,1] input_size=7 dx:strides(100352,1,14336,2048)"),
    BENCHMARK("global_planes", "dout=[{256},2048,1,1] input_size=7"),
};

const dp_op_def dp_def_adaptive_avg_pool2d_bwd = {
    OPERATOR(adaptive_avg_pool2d_bwd, average_bwd_args),
    .doc = "The gradient of `adaptive_avg_pool2d`. An element of dx is the sum, over the windows "
           "that hold it, of dout over that window's area.",
    .dtypes = dp_float_dtypes,
    .infer = average_bwd_infer,
    .reference = backward_reference,
    .compose = dp_compose_adaptive_avg_pool2d_bwd,
    .tolerance = backward_tolerance,
    CASES(average_bwd_cases),
};

static const dp_arg_def max_bwd_args[] = {
    [DOUT] = INPUT("dout", "[N, C, OH, OW]"),
    [BWD_X] = INPUT("x", "[N, C, H, W]"),
    [DX] = OUTPUT("dx", "as x"),
};

static dp_status max_bwd_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *dout = args[DOUT].as.tensor;
    const dp_tensor *x = args[BWD_X].as.tensor;
    gpu_pool_window pool;
    outputs[DX] = dp_shaped_like(x, x->dtype);
    return dp_verdict(dp_expect_rank("x", x, 4, 4) && dp_expect_rank("dout", dout, 4, 4) &&
                      adapt(x, dout, &pool) && dp_expect_pooled(&pool, dout, x));
}

static const dp_op_case max_bwd_cases[] = {
    CASE("small", "dout=[2,3,4,3] x=[2,3,9,11]"),
    CASE("channels_last", "dout=[2,24,4,3]:strides(288,1,72,24) "
                          "x=[2,24,7,6]:strides(1008,1,144,24) dx:strides(1008,1,144,24)"),
    CASE("global", "dout=[2,5,1,1] x=[2,5,7,7]"),
    CASE("enlarges", "dout=[1,2,7,5] x=[1,2,3,2] @dtypes(f32)"),
    CASE("ties", "dout=[1,3,3,2] x=[1,3,7,9]:integers(0,2)"),
    CASE("no_images", "dout=[0,3,2,2] x=[0,3,4,4]"),
    FLAGGED_CASE(DP_CASE_LARGE, "window_past_2_16",
                 "dout=[1,8,1,1] x=[1,8,300,256]:strides(614400,1,2048,8) "
                 "dx:strides(614400,1,2048,8) @dtypes(bf16)"),
    BENCHMARK("global_planes", "dout=[{256},2048,1,1] x=[{256},2048,7,7]"),
};

const dp_op_def dp_def_adaptive_max_pool2d_bwd = {
    OPERATOR(adaptive_max_pool2d_bwd, max_bwd_args),
    .doc = "The gradient of `adaptive_max_pool2d`, formed as in `max_pool2d_bwd`.",
    .dtype_arg = BWD_X,
    .dtypes = dp_float_dtypes,
    .infer = max_bwd_infer,
    .reference = backward_reference,
    .compose = dp_compose_adaptive_max_pool2d_bwd,
    .tolerance = backward_tolerance,
    CASES(max_bwd_cases),
};
