/* conv2d_bwd. */
#include "conv.h"
#include "conv_bwd_cases.h"

enum { DOUT, X, WEIGHT, STRIDES, PADDINGS, DILATIONS, GROUPS, DX, DWEIGHT, DBIAS };

static const dp_arg_def bwd_args[] = {
    [DOUT] = INPUT("dout", "like conv2d's out"),
    [X] = INPUT("x", "[N, C, H, W]; read only for dweight"),
    [WEIGHT] = INPUT("weight", "[O, C/groups, KH, KW]; read only for dx"),
    [STRIDES] = CONV_STRIDES,
    [PADDINGS] = CONV_PADDINGS,
    [DILATIONS] = CONV_DILATIONS,
    [GROUPS] = CONV_GROUPS,
    [DX] = OPTIONAL_OUTPUT("dx", "like x"),
    [DWEIGHT] = OPTIONAL_OUTPUT("dweight", "like weight"),
    [DBIAS] = OPTIONAL_OUTPUT("dbias", "[O]"),
};

static dp_status bwd_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *weight = args[WEIGHT].as.tensor;
    dp_tensor out;
    if (!dp_expect_conv(x, weight, NULL, &args[STRIDES], &out) ||
        !dp_expect_like("dout", args[DOUT].as.tensor, "the convolution's result", &out))
        return DP_ERROR_INVALID_ARGUMENT;
    outputs[DX] = dp_shaped_like(x, x->dtype);
    outputs[DWEIGHT] = dp_shaped_like(weight, x->dtype);
    outputs[DBIAS] = dp_tensor_make(NULL, x->dtype, SHAPE(weight->shape[0]));
    return DP_OK;
}

static gpu_conv_shape shape_of(const dp_value *args, const dp_tensor *x, const dp_tensor *weight)
{
    return gpu_conv_shape_of(x, weight, args[DOUT].as.tensor, &args[STRIDES], &args[DILATIONS]);
}

static void sum_channels(const dp_tensor *dout, const dp_tensor *dbias, bool bound)
{
    const int64_t places = dp_count_axes(dout, 2, dout->rank);
    for (int64_t channel = 0; channel < dout->shape[1]; channel++) {
        double sum = 0;
        for (int64_t sample = 0; sample < dout->shape[0]; sample++) {
            const int64_t first = (sample * dout->shape[1] + channel) * places;
            for (int64_t i = first; i < first + places; i++)
                sum += bound ? fabs(dp_get(dout, i)) : dp_get(dout, i);
        }
        dp_set(dbias, channel, bound ? sum * dp_sum_error(dout->shape[0] * places) : sum);
    }
}

/* Writes the gradients that the call asks for, or their `bounds` if those are given. */
static dp_status compute(const dp_value *args, const dp_tensor *bounds)
{
    dp_conv_sums sums = {.bound = bounds != NULL};
    dp_status status = DP_OK;
    if (args[DX].as.tensor) {
        sums.conv =
            shape_of(args, bounds ? &bounds[DX] : args[DX].as.tensor, args[WEIGHT].as.tensor);
        sums.result = DP_CONV_IMAGE;
        status = dp_conv_compute(&sums);
    }
    if (args[DWEIGHT].as.tensor && status == DP_OK) {
        sums.conv =
            shape_of(args, args[X].as.tensor, bounds ? &bounds[DWEIGHT] : args[DWEIGHT].as.tensor);
        sums.result = DP_CONV_WEIGHT;
        status = dp_conv_compute(&sums);
    }
    if (args[DBIAS].as.tensor)
        sum_channels(args[DOUT].as.tensor, bounds ? &bounds[DBIAS] : args[DBIAS].as.tensor,
                     sums.bound);
    return status;
}

static dp_status bwd_reference(const dp_call *call)
{
    return compute(call->args, NULL);
}

static dp_status bwd_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return compute(args, bounds);
}

static void bwd_cost(const dp_value *args, dp_op_cost *cost)
{
    const gpu_conv_shape conv = shape_of(args, args[X].as.tensor, args[WEIGHT].as.tensor);
    const uint64_t product = dp_conv_operations(&conv);
    cost->operations = (args[DX].as.tensor ? product : 0) + (args[DWEIGHT].as.tensor ? product : 0);
    cost->bytes -= args[DX].as.tensor ? 0 : dp_tensor_bytes(&conv.weight);
    cost->bytes -= args[DWEIGHT].as.tensor ? 0 : dp_tensor_bytes(&conv.image);
}

const dp_op_def dp_def_conv2d_bwd = {
    OPERATOR(conv2d_bwd, bwd_args),
    .doc = "The gradients of conv2d, each summed in f32 and rounded once. It is left open whether "
           "an input that is not finite makes NaN of results that meet it only through padding, "
           "or through the gaps that strides leave.",
    .flags = DP_OP_UNORDERED,
    .dtypes = dp_float_dtypes,
    .infer = bwd_infer,
    .reference = bwd_reference,
    .compose = dp_compose_conv2d_bwd,
    .tolerance = bwd_tolerance,
    .cost = bwd_cost,
    CASES(bwd_cases),
};
