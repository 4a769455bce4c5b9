/* The gradients of batch_norm. */
#include "batch_norm.h"

enum { DOUT, X, WEIGHT, MEAN, VARIANCE, TRAINING, EPS, DX, DWEIGHT, DBIAS };

static const dp_arg_def backward_args[] = {
    [DOUT] = INPUT("dout", "as x"),
    [X] = INPUT("x", "[N, C, ...]"),
    [WEIGHT] = OPTIONAL_INPUT("weight", "[C], in x's dtype or f32"),
    [MEAN] = INPUT("mean", "f32 [C], from `batch_norm`"),
    [VARIANCE] = INPUT("variance", "as mean"),
    [TRAINING] = BOOL_OPTION("training", false, "the statistics were the batch's"),
    [EPS] = FLOAT_OPTION("eps", 1e-5, "not negative"),
    [DX] = OPTIONAL_OUTPUT("dx", "as x", .may_alias = BIT(DOUT)),
    [DWEIGHT] = OPTIONAL_OUTPUT("dweight", "[C], in weight's dtype, or else f32"),
    [DBIAS] = OPTIONAL_OUTPUT("dbias", "as dweight"),
};

static dp_status backward_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *weight = args[WEIGHT].as.tensor;
    const dp_tensor *mean = args[MEAN].as.tensor;
    if (!dp_expect_rank("x", x, 2, DP_MAX_RANK))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[DX] = dp_shaped_like(x, x->dtype);
    outputs[DWEIGHT] = outputs[DBIAS] =
        dp_tensor_make(NULL, weight ? weight->dtype : DP_F32, SHAPE(x->shape[1]));
    return dp_verdict(dp_expect_like("dout", args[DOUT].as.tensor, "x", x) &&
                      dp_expect_channel_vector("weight", weight, x) &&
                      dp_expect_dtype("mean", mean, DP_F32, DP_F32) &&
                      dp_expect_channel_vector("mean", mean, x) &&
                      dp_expect_like("variance", args[VARIANCE].as.tensor, "mean", mean) &&
                      dp_expect_epsilon(args[EPS].as.real));
}

/* Where result `index` goes: to its tensor, or to its bound if there are `bounds`. */
static const dp_tensor *target(const dp_value *args, const dp_tensor *bounds, uint32_t index)
{
    return bounds && args[index].as.tensor ? &bounds[index] : args[index].as.tensor;
}

/* A tolerance is the same formula over magnitudes, times the share by which each term may err. */
static void differentiate(const dp_value *args, const dp_tensor *bounds, int64_t channel)
{
    const dp_tensor dout = dp_view_channel(args[DOUT].as.tensor, channel);
    const dp_tensor x = dp_view_channel(args[X].as.tensor, channel);
    const dp_tensor *whole_dx = target(args, bounds, DX);
    const dp_tensor dx = whole_dx ? dp_view_channel(whole_dx, channel) : x;
    const int64_t count = dp_tensor_count(&x);
    const double mean = dp_get(args[MEAN].as.tensor, channel);
    const double inverse = 1 / sqrt(dp_get(args[VARIANCE].as.tensor, channel) + args[EPS].as.real);
    const double scale = inverse * dp_get_or(args[WEIGHT].as.tensor, channel, 1);
    const double step_error = 8 * F32_ROUNDING;
    double sum = 0;
    double projection = 0;
    for (int64_t i = 0; i < count; i++) {
        const double term = dp_get(&dout, i);
        const double product = term * (dp_get(&x, i) - mean) * inverse;
        sum += bounds ? fabs(term) : term;
        projection += bounds ? fabs(product) : product;
    }
    for (int64_t i = 0; whole_dx && i < count; i++) {
        const double normal = (dp_get(&x, i) - mean) * inverse;
        const double along = (bounds ? fabs(normal) : normal) * projection;
        const double shared = args[TRAINING].as.integer ? (sum + along) / (double)count : 0;
        const double error =
            fabs(dp_get(&dout, i)) * step_error + shared * (dp_sum_error(count) + 3 * step_error);
        dp_set(&dx, i, bounds ? fabs(scale) * error : scale * (dp_get(&dout, i) - shared));
    }
    dp_set(target(args, bounds, DWEIGHT), channel,
           projection * (bounds ? dp_sum_error(count) + step_error : 1));
    dp_set(target(args, bounds, DBIAS), channel, sum * (bounds ? dp_sum_error(count) : 1));
}

static dp_status backward_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    for (int64_t channel = 0; channel < args[X].as.tensor->shape[1]; channel++)
        differentiate(args, bounds, channel);
    return DP_OK;
}

static dp_status backward_reference(const dp_call *call)
{
    for (int64_t channel = 0; channel < call->args[X].as.tensor->shape[1]; channel++)
        differentiate(call->args, NULL, channel);
    return DP_OK;
}

#define GIVEN(image, vector)                                                                       \
    "dout=" image " x=" image " mean=f32" vector ":normal(0,0.2) variance=f32" vector              \
    ":uniform(0.5,2):no_infinity "
#define TRAIN " training=true dweight dbias dx"
#define RESNET_STRIDES ":strides(802816,1,14336,256)"

static const dp_op_case backward_cases[] = {
    CASE("small", GIVEN("[3,5,6,7]", "[5]") "weight=[5]" TRAIN),
    CASE("channels_last", GIVEN("[2,24,9,5]:strides(1080,1,120,24)",
                                "[24]") "weight=f32[24]" TRAIN ":strides(1080,1,120,24)"),
    CASE("mixed_layouts", GIVEN("[2,19,2,3]", "[19]") TRAIN ":strides(114,1,57,19) @dtypes(f16)"),
    CASE("frozen", GIVEN("[2,3,16]", "[3]") "weight=[3] eps=0.1 dx dweight dbias"),
    CASE("frozen_dx", GIVEN("[7,37]", "[37]") "dx @dtypes(f32,bf16)"),
    CASE("dx_only", GIVEN("[2,3,2,4,8]", "[3]") "training=true dx @dtypes(f32,bf16)"),
    CASE("dweight_only", GIVEN("[7,37]", "[37]") "training=true dweight @dtypes(f16)"),
    CASE("many_values", GIVEN("[5,2,4100]", "[2]") TRAIN " @dtypes(bf16)"),
    CASE("many_rows", GIVEN("[2100,8]", "[8]") TRAIN " @dtypes(f32)"),
    CASE("large_mean", "dout=[4,2,64] x=[4,2,64]:normal(10000,1) mean=f32[2]:normal(10000,0.1) "
                       "variance=f32[2]:uniform(0.5,2):no_infinity @dtypes(f32)" TRAIN),
    CASE("no_images", GIVEN("[0,3,4]", "[3]") "training=true dx dweight:expect(0) dbias:expect(0)"),
    CASE("no_statistics", "dout=[0,3] x=[0,3] mean=f32[3]:values(nan) variance=f32[3]:values(nan) "
                          "training=true dweight:expect(0) dbias:expect(0)"),
    CASE("no_channels", GIVEN("[2,0,4]", "[0]") TRAIN),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 GIVEN("[3,8,64,66]", "[8]") "dx @rows(65536) @dtypes(bf16)"),
    BENCHMARK("channels_last", GIVEN("[{64},256,56,56]" RESNET_STRIDES,
                                     "[256]") "weight=f32[256]" TRAIN RESNET_STRIDES),
    BENCHMARK("planes", GIVEN("[{64},256,56,56]", "[256]") "weight=f32[256]" TRAIN),
};

const dp_op_def dp_def_batch_norm_bwd = {
    OPERATOR(batch_norm_bwd, backward_args),
    .doc = "The gradients of `batch_norm`. With r = 1/√(variance + eps) and y = (x − mean)·r, over "
           "a channel's n values: dbias = Σ dout, dweight = Σ dout·y, and dx = weight·r·dout, or "
           "in training weight·r·(dout − dbias/n − y·dweight/n) with those sums in f32.",
    .dtype_arg = X,
    .dtypes = dp_float_dtypes,
    .infer = backward_infer,
    .reference = backward_reference,
    .compose = dp_compose_batch_norm_bwd,
    .tolerance = backward_tolerance,
    CASES(backward_cases),
};
