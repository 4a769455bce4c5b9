/* conv2d and fused_conv2d_add_act. */
#include "conv.h"
#include "activation.h"
#include "conv_cases.h"

enum { X, WEIGHT, BIAS, STRIDES, PADDINGS, DILATIONS, GROUPS, OUT };

#define CONV_INPUTS                                                                                \
    [X] = INPUT("x", "[N, C, H, W]"), [WEIGHT] = INPUT("weight", "[O, C/groups, KH, KW]"),         \
    [BIAS] = OPTIONAL_INPUT("bias", "[O]")

static const dp_arg_def conv_args[] = {
    CONV_INPUTS,
    [STRIDES] = CONV_STRIDES,
    [PADDINGS] = CONV_PADDINGS,
    [DILATIONS] = CONV_DILATIONS,
    [GROUPS] = CONV_GROUPS,
    [OUT] = OUTPUT("out", "[N, O, H', W'], where H' is ⌊(H + top + bottom − dilation·(KH − 1) − "
                          "1) / stride⌋ + 1"),
};

static dp_status conv_infer(const dp_value *args, dp_tensor *outputs)
{
    return dp_verdict(dp_expect_conv(args[X].as.tensor, args[WEIGHT].as.tensor,
                                     args[BIAS].as.tensor, &args[STRIDES], &outputs[OUT]));
}

static dp_conv_sums describe(const dp_value *args, uint32_t strides, const dp_tensor *out,
                             bool bound)
{
    return (dp_conv_sums){.conv = gpu_conv_shape_of(args[X].as.tensor, args[WEIGHT].as.tensor, out,
                                                    &args[strides], &args[strides + 2]),
                          .result = DP_CONV_FEATURES,
                          .bias = args[BIAS].as.tensor,
                          .bound = bound};
}

static dp_status conv_reference(const dp_call *call)
{
    const dp_conv_sums sums = describe(call->args, STRIDES, call->args[OUT].as.tensor, false);
    return dp_conv_compute(&sums);
}

static dp_status conv_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const dp_conv_sums sums = describe(args, STRIDES, &bounds[OUT], true);
    return dp_conv_compute(&sums);
}

static void conv_cost(const dp_value *args, dp_op_cost *cost)
{
    const dp_conv_sums sums = describe(args, STRIDES, args[OUT].as.tensor, false);
    cost->operations = dp_conv_operations(&sums.conv);
}

const dp_op_def dp_def_conv2d = {
    OPERATOR(conv2d, conv_args),
    .doc = "The cross-correlation of x, padded with zeros, with weight, plus bias. The shape is "
           "always NCHW: channels-last is a matter of each tensor's strides. Products are summed "
           "in f32, without TF32, and the result is rounded once. Values in lists are below 2³¹. "
           "It is left open whether a weight that is not finite makes NaN of the padding.",
    .dtypes = dp_float_dtypes,
    .infer = conv_infer,
    .reference = conv_reference,
    .compose = dp_compose_conv2d,
    .tolerance = conv_tolerance,
    .cost = conv_cost,
    CASES(conv_cases),
};

enum {
    RESIDUAL = BIAS + 1,
    FUSED_STRIDES,
    FUSED_PADDINGS,
    FUSED_DILATIONS,
    FUSED_GROUPS,
    ACTIVATION,
    FUSED_OUT
};

static const dp_arg_def fused_args[] = {
    CONV_INPUTS,
    [RESIDUAL] = OPTIONAL_INPUT("residual", "like out"),
    [FUSED_STRIDES] = CONV_STRIDES,
    [FUSED_PADDINGS] = CONV_PADDINGS,
    [FUSED_DILATIONS] = CONV_DILATIONS,
    [FUSED_GROUPS] = CONV_GROUPS,
    [ACTIVATION] = CHOICE_OPTION("activation", "activation", dp_activation_names, "applied last"),
    [FUSED_OUT] = OUTPUT("out", "as conv2d's", .may_alias = BIT(RESIDUAL)),
};

static dp_status fused_infer(const dp_value *args, dp_tensor *outputs)
{
    dp_tensor *out = &outputs[FUSED_OUT];
    return dp_verdict(dp_expect_conv(args[X].as.tensor, args[WEIGHT].as.tensor,
                                     args[BIAS].as.tensor, &args[FUSED_STRIDES], out) &&
                      dp_expect_like("residual", args[RESIDUAL].as.tensor, "the result", out));
}

static dp_status compute_fused(const dp_value *args, const dp_tensor *out, bool bound)
{
    dp_conv_sums sums = describe(args, FUSED_STRIDES, out, bound);
    sums.residual = args[RESIDUAL].as.tensor;
    sums.activation = args[ACTIVATION].as.integer;
    return dp_conv_compute(&sums);
}

static dp_status fused_reference(const dp_call *call)
{
    return compute_fused(call->args, call->args[FUSED_OUT].as.tensor, false);
}

static dp_status fused_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return compute_fused(args, &bounds[FUSED_OUT], true);
}

static void fused_cost(const dp_value *args, dp_op_cost *cost)
{
    const dp_conv_sums sums = describe(args, FUSED_STRIDES, args[FUSED_OUT].as.tensor, false);
    cost->operations = dp_conv_operations(&sums.conv);
}

const dp_op_def dp_def_fused_conv2d_add_act = {
    OPERATOR(fused_conv2d_add_act, fused_args),
    .doc = "activation(conv2d(x, weight, bias) + residual), rounded once, after the activation. A "
           "weight that was packed for this operator or for conv2d serves both, at any size of "
           "batch and image.",
    .dtypes = dp_float_dtypes,
    .infer = fused_infer,
    .reference = fused_reference,
    .compose = dp_compose_fused_conv2d_add_act,
    .tolerance = fused_tolerance,
    .cost = fused_cost,
    CASES(fused_cases),
};
