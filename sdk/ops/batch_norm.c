/* batch_norm. */
#include "batch_norm.h"
#include "moments.h"

enum { X, WEIGHT, BIAS, RUNNING_MEAN, RUNNING_VARIANCE, TRAINING, MOMENTUM, EPS, UNBIASED, OUT };
enum { MEAN = OUT + 1, VARIANCE, NEW_MEAN, NEW_VARIANCE };

static const dp_arg_def batch_norm_args[] = {
    [X] = INPUT("x", "[N, C, ...]"),
    [WEIGHT] = OPTIONAL_INPUT("weight", "[C], in x's dtype or f32"),
    [BIAS] = OPTIONAL_INPUT("bias", "[C], in x's dtype or f32, the same as weight"),
    [RUNNING_MEAN] = OPTIONAL_INPUT("running_mean", "[C], in x's dtype or f32; only training can "
                                                    "do without, and then takes 0 in f32"),
    [RUNNING_VARIANCE] = OPTIONAL_INPUT("running_variance", "as running_mean, and given with it; "
                                                            "training without it takes 1"),
    [TRAINING] = BOOL_OPTION("training", false, "uses the batch's statistics"),
    [MOMENTUM] = FLOAT_OPTION("momentum", 0.1, "the batch's share of the new values, from 0 to 1"),
    [EPS] = FLOAT_OPTION("eps", 1e-5, "not negative"),
    [UNBIASED] = BOOL_OPTION("unbiased", true, "of the batch's variance in new_running_variance"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
    [MEAN] = OPTIONAL_OUTPUT("mean", "f32 [C]: the one that was used"),
    [VARIANCE] = OPTIONAL_OUTPUT("variance", "f32 [C]: the one that was used, without eps"),
    [NEW_MEAN] =
        OPTIONAL_OUTPUT("new_running_mean", "as running_mean", .may_alias = BIT(RUNNING_MEAN)),
    [NEW_VARIANCE] = OPTIONAL_OUTPUT("new_running_variance", "as running_variance",
                                     .may_alias = BIT(RUNNING_VARIANCE)),
};

static bool expect_pair(const dp_value *args, uint32_t first)
{
    const char *one = batch_norm_args[first].name;
    const char *other = batch_norm_args[first + 1].name;
    return dp_expect_channel_vector(one, args[first].as.tensor, args[X].as.tensor) &&
           dp_expect_channel_vector(other, args[first + 1].as.tensor, args[X].as.tensor) &&
           dp_expect_same_dtype(other, args[first + 1].as.tensor, one, args[first].as.tensor);
}

static bool expect_running(const dp_value *args)
{
    const double momentum = args[MOMENTUM].as.real;
    if (!args[RUNNING_MEAN].as.tensor != !args[RUNNING_VARIANCE].as.tensor)
        return dp_refuse("running_mean and running_variance must be given together");
    if (!args[RUNNING_MEAN].as.tensor && !args[TRAINING].as.integer)
        return dp_refuse("running_mean and running_variance are required unless training");
    return (momentum >= 0 && momentum <= 1) ||
           dp_refuse("momentum is %g, but must be from 0 to 1", momentum);
}

static dp_status batch_norm_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *running = args[RUNNING_MEAN].as.tensor;
    if (!dp_expect_rank("x", x, 2, DP_MAX_RANK))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    outputs[MEAN] = outputs[VARIANCE] = dp_tensor_make(NULL, DP_F32, SHAPE(x->shape[1]));
    outputs[NEW_MEAN] = outputs[NEW_VARIANCE] =
        dp_shaped_like(&outputs[MEAN], running ? running->dtype : DP_F32);
    return dp_verdict(expect_pair(args, WEIGHT) && expect_pair(args, RUNNING_MEAN) &&
                      expect_running(args) && dp_expect_epsilon(args[EPS].as.real));
}

static dp_moments running_moments(const dp_value *args, int64_t channel)
{
    return (dp_moments){dp_get_or(args[RUNNING_MEAN].as.tensor, channel, 0),
                        dp_get_or(args[RUNNING_VARIANCE].as.tensor, channel, 1)};
}

/* The running moments after a batch with `count` values in each channel. */
static dp_moments blend(const dp_value *args, dp_moments old, dp_moments batch, int64_t count)
{
    const double share = args[MOMENTUM].as.real;
    if (!args[TRAINING].as.integer || count == 0)
        return old;
    if (args[UNBIASED].as.integer && count > 1)
        batch.variance *= (double)count / (double)(count - 1);
    return (dp_moments){(1 - share) * old.mean + share * batch.mean,
                        (1 - share) * old.variance + share * batch.variance};
}

static dp_status batch_norm_reference(const dp_call *call)
{
    const dp_value *args = call->args;
    for (int64_t channel = 0; channel < args[X].as.tensor->shape[1]; channel++) {
        const dp_tensor x = dp_view_channel(args[X].as.tensor, channel);
        const dp_tensor out = dp_view_channel(args[OUT].as.tensor, channel);
        const int64_t count = dp_tensor_count(&x);
        const dp_moments old = running_moments(args, channel);
        const dp_moments used = args[TRAINING].as.integer ? dp_measure(&x, 0, count) : old;
        const dp_moments updated = blend(args, old, used, count);
        const double spread = sqrt(used.variance + args[EPS].as.real);
        const double weight = dp_get_or(args[WEIGHT].as.tensor, channel, 1);
        const double bias = dp_get_or(args[BIAS].as.tensor, channel, 0);
        for (int64_t i = 0; i < count; i++)
            dp_set(&out, i, (dp_get(&x, i) - used.mean) / spread * weight + bias);
        dp_set(args[MEAN].as.tensor, channel, used.mean);
        dp_set(args[VARIANCE].as.tensor, channel, used.variance);
        dp_set(args[NEW_MEAN].as.tensor, channel, updated.mean);
        dp_set(args[NEW_VARIANCE].as.tensor, channel, updated.variance);
    }
    return DP_OK;
}

static void allow_moments(const dp_value *args, const dp_tensor *bounds, uint32_t first,
                          int64_t channel, dp_moments error)
{
    dp_set(args[first].as.tensor ? &bounds[first] : NULL, channel, error.mean);
    dp_set(args[first + 1].as.tensor ? &bounds[first + 1] : NULL, channel, error.variance);
}

/* The roundings of the mean in out's bound let a kernel compute x·scale + shift. */
static dp_status batch_norm_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const bool training = args[TRAINING].as.integer;
    const double few = 4 * F32_ROUNDING;
    for (int64_t channel = 0; channel < args[X].as.tensor->shape[1]; channel++) {
        const dp_tensor x = dp_view_channel(args[X].as.tensor, channel);
        const dp_tensor bound = dp_view_channel(&bounds[OUT], channel);
        const int64_t count = dp_tensor_count(&x);
        const dp_moments old = running_moments(args, channel);
        const dp_moments used = training ? dp_measure(&x, 0, count) : old;
        const dp_moments error = training ? dp_moments_error(used, count) : (dp_moments){0};
        const double spread = sqrt(used.variance + args[EPS].as.real);
        const double share = error.variance / (2 * spread * spread) + 2 * few;
        const double shift = error.mean + few * fabs(used.mean);
        const double weight = fabs(dp_get_or(args[WEIGHT].as.tensor, channel, 1));
        const double bias = fabs(dp_get_or(args[BIAS].as.tensor, channel, 0));
        for (int64_t i = 0; i < count; i++)
            dp_set(&bound, i,
                   (shift + fabs(dp_get(&x, i) - used.mean) * share) / spread * weight +
                       few * bias);
        allow_moments(args, bounds, MEAN, channel, error);
        const dp_moments inherited =
            blend(args, (dp_moments){0}, (dp_moments){shift, error.variance + few * used.variance},
                  count);
        if (training && count > 0)
            allow_moments(args, bounds, NEW_MEAN, channel,
                          (dp_moments){inherited.mean + few * fabs(old.mean),
                                       inherited.variance + few * fabs(old.variance)});
    }
    return DP_OK;
}

#define AFFINE(vector) " weight=" vector " bias=" vector
#define RUNNING(vector)                                                                            \
    " running_mean=" vector " running_variance=" vector ":uniform(0.5,2):no_infinity "
#define TRAIN " training=true mean variance "
#define UPDATE " new_running_mean new_running_variance "
#define RESNET "x=[{64},256,56,56]"
#define RESNET_STRIDES ":strides(802816,1,14336,256)"

static const dp_op_case batch_norm_cases[] = {
    CASE("small", "x=[2,5,3,7]" AFFINE("[5]") RUNNING("[5]")),
    CASE("training", "x=[3,5,6,7]" AFFINE("f32[5]") RUNNING("f32[5]") TRAIN UPDATE),
    CASE("channels_last", "x=[2,24,3,5]:strides(360,1,120,24)" AFFINE("f32[24]")
                              RUNNING("f32[24]") "out:strides(360,1,120,24)"),
    CASE("training_channels_last", "x=[2,24,9,5]:strides(1080,1,120,24)" AFFINE("[24]")
                                       RUNNING("[24]") TRAIN UPDATE "out:strides(1080,1,120,24)"),
    CASE("mixed_layouts", "x=[2,19,2,3]:strides(114,1,57,19) bias=[19] @dtypes(f16)" TRAIN),
    CASE("keeps_running", "x=[2,3,16] weight=[3] mean variance" RUNNING("[3]") UPDATE),
    CASE("biased", "x=[7,37] momentum=0.75 eps=0.1 unbiased=false" RUNNING("f32[37]") TRAIN UPDATE),
    CASE("volumes", "x=[2,3,2,4,8] @dtypes(f32,bf16)" TRAIN UPDATE),
    CASE("one_value", "x=[1,4,1,1] @dtypes(f32)" RUNNING("[4]") TRAIN UPDATE),
    CASE("many_values", "x=[5,2,4100] @dtypes(bf16)" TRAIN),
    CASE("many_rows", "x=[2100,8] @dtypes(f32)" TRAIN),
    CASE("large_mean", "x=[4,2,16,16]:normal(10000,1) @dtypes(f32)" TRAIN),
    CASE("large_mean_rows", "x=[600,4]:normal(10000,1) @dtypes(f32)" TRAIN),
    CASE("large_values", "x=[3,2,40]:uniform(-6e4,6e4) @dtypes(f16)" TRAIN),
    CASE("known", "x=[4,1]:ramp(40000,1) training=true momentum=0.5 @dtypes(f32) "
                  "out:expect(-1.34164,-0.44721,0.44721,1.34164):within(0.01) "
                  "new_running_mean:expect(20000.75) new_running_variance:expect(1.333333)"),
    CASE("no_images", "x=[0,3,4,4] training=true mean:expect(nan)" RUNNING("[3]") UPDATE),
    CASE("no_channels", "x=[2,0,4]" TRAIN),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[3,8,64,66] @rows(65536) @dtypes(bf16)" RUNNING("f32[8]")),
    BENCHMARK("channels_last",
              RESNET RESNET_STRIDES AFFINE("f32[256]") RUNNING("f32[256]") "out" RESNET_STRIDES),
    BENCHMARK("planes", RESNET AFFINE("f32[256]") RUNNING("f32[256]")),
    BENCHMARK("training_channels_last",
              RESNET RESNET_STRIDES AFFINE("f32[256]") TRAIN "out" RESNET_STRIDES),
    BENCHMARK("training_planes", RESNET AFFINE("f32[256]") TRAIN),
};

const dp_op_def dp_def_batch_norm = {
    OPERATOR(batch_norm, batch_norm_args),
    .doc = "(x − mean)/√(variance + eps)·weight + bias in each channel. In training these are the "
           "mean and the biased variance of the channel's n values, as stable at a large mean as "
           "in `layer_norm`, and each new running value is (1 − momentum)·old + momentum·batch's. "
           "There `unbiased` multiplies the variance by n/(n − 1), if n > 1. With n = 0 the "
           "statistics are NaN and the running values stay. Outside training the running values "
           "are used, and stay.",
    .dtypes = dp_float_dtypes,
    .infer = batch_norm_infer,
    .reference = batch_norm_reference,
    .compose = dp_compose_batch_norm,
    .tolerance = batch_norm_tolerance,
    CASES(batch_norm_cases),
};
