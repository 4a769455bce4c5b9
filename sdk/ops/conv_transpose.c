/* conv_transpose. */
#include "conv.h"
#include "conv_transpose_cases.h"

enum { X, WEIGHT, BIAS, STRIDES, PADDINGS, OUTPUT_PADDINGS, DILATIONS, GROUPS, OUT };

static const dp_arg_def transpose_args[] = {
    [X] = INPUT("x", "[N, C, H, W] or [N, C, D, H, W]"),
    [WEIGHT] = INPUT("weight", "[C, O/groups, KH, KW] or [C, O/groups, KD, KH, KW]"),
    [BIAS] = OPTIONAL_INPUT("bias", "[O]"),
    [STRIDES] = CONV_STRIDES,
    [PADDINGS] = CONV_LIST("paddings", "cut from the result; as strides, or two for each axis, "
                                       "before and after; 0 by default"),
    [OUTPUT_PADDINGS] = CONV_LIST("output_paddings", "added at the end of each axis; as strides, "
                                                     "and below the stride or the dilation; 0 by "
                                                     "default"),
    [DILATIONS] = CONV_DILATIONS,
    [GROUPS] = CONV_GROUPS,
    [OUT] = OUTPUT("out", "[N, O, ...], where H becomes (H − 1)·stride + dilation·(KH − 1) + 1 − "
                          "before − after + output_padding"),
};

static dp_status transpose_infer(const dp_value *args, dp_tensor *outputs)
{
    return dp_verdict(dp_expect_conv_transpose(args[X].as.tensor, args[WEIGHT].as.tensor,
                                               args[BIAS].as.tensor, &args[STRIDES],
                                               &outputs[OUT]));
}

static dp_conv_sums describe(const dp_value *args, const dp_tensor *out, bool bound)
{
    return (dp_conv_sums){.conv = gpu_conv_shape_of(out, args[WEIGHT].as.tensor, args[X].as.tensor,
                                                    &args[STRIDES], &args[DILATIONS]),
                          .result = DP_CONV_IMAGE,
                          .bias = args[BIAS].as.tensor,
                          .bound = bound};
}

static dp_status transpose_reference(const dp_call *call)
{
    const dp_conv_sums sums = describe(call->args, call->args[OUT].as.tensor, false);
    return dp_conv_compute(&sums);
}

static dp_status transpose_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    const dp_conv_sums sums = describe(args, &bounds[OUT], true);
    return dp_conv_compute(&sums);
}

static void transpose_cost(const dp_value *args, dp_op_cost *cost)
{
    const dp_conv_sums sums = describe(args, args[OUT].as.tensor, false);
    cost->operations = dp_conv_operations(&sums.conv);
}

const dp_op_def dp_def_conv_transpose = {
    OPERATOR(conv_transpose, transpose_args),
    .doc = "A transposed convolution in two or three dimensions, plus bias: each element of x adds "
           "its product with a kernel to a window of the result. Products are summed in f32 and "
           "rounded once. It is left open how far a weight that is not finite spreads NaN within "
           "its channel, and such an x among its neighbours.",
    .flags = DP_OP_UNORDERED,
    .dtypes = dp_float_dtypes,
    .infer = transpose_infer,
    .reference = transpose_reference,
    .compose = dp_compose_conv_transpose,
    .tolerance = transpose_tolerance,
    .cost = transpose_cost,
    CASES(transpose_cases),
};
