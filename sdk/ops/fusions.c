/* The patterns that a graph fuses, where its device runs the result. */
#include "../graph/patterns.h"
#include "compose/composer.h"

#include <devplug/op_ids.h>

/* The DP_ACTIVATION_* that a call applies to the link before it, or -1. */
static int64_t activation_of(const dp_link *link, uint32_t position)
{
    const dp_value *args = link->args;
    if (link->sources[0] != (int)position - 1)
        return -1;
    switch (link->op) {
    case DP_OP_RELU:
        return DP_ACTIVATION_RELU;
    case DP_OP_SIGMOID:
        return DP_ACTIVATION_SIGMOID;
    case DP_OP_TANH:
        return DP_ACTIVATION_TANH;
    case DP_OP_SILU:
        return DP_ACTIVATION_SILU;
    case DP_OP_GELU:
        return args[DP_GELU_APPROXIMATE].as.integer == DP_GELU_TANH ? DP_ACTIVATION_GELU_TANH
                                                                    : DP_ACTIVATION_GELU;
    case DP_OP_CLIP:
        return args[DP_CLIP_MIN].kind == DP_VALUE_FLOAT && args[DP_CLIP_MIN].as.real == 0 &&
                       args[DP_CLIP_MAX].kind == DP_VALUE_FLOAT && args[DP_CLIP_MAX].as.real == 6
                   ? DP_ACTIVATION_RELU6
                   : -1;
    default:
        return -1;
    }
}

/* Of an add or a multiply that takes the link before it on either side: *out_other is the operand
 * on the other side, in the result's shape. Returns why there is none, or NULL. */
static const char *other_operand(const dp_link *link, uint32_t position, dp_tensor *out_other)
{
    const uint32_t own = link->sources[DP_ADD_X] == (int)position - 1 ? DP_ADD_X : DP_ADD_Y;
    const uint32_t other = DP_ADD_X + DP_ADD_Y - own;
    const dp_tensor *before = link->args[own].as.tensor;
    const dp_tensor *out = link->args[DP_ADD_OUT].as.tensor;
    if (link->args[other].kind != DP_VALUE_TENSOR)
        return "the other operand is a number";
    if (link->sources[other] >= 0)
        return "both operands are results of these calls";
    if (before->rank != out->rank || dp_tensor_count(before) != dp_tensor_count(out))
        return "the other operand broadcasts the result to a larger shape";
    *out_other = dp_view_broadcast(link->args[other].as.tensor, out, 0);
    return NULL;
}

/* Whether the tensor's values change along that axis alone. If so, it becomes that vector. */
static bool narrow_to_axis(dp_tensor *tensor, int32_t axis)
{
    for (int32_t other = 0; other < tensor->rank; other++)
        if (other != axis && tensor->shape[other] > 1 && tensor->strides[other] != 0)
            return false;
    const int64_t length = tensor->shape[axis];
    const int64_t stride = length > 1 ? tensor->strides[axis] : 1;
    *tensor = dp_tensor_make(tensor->data, tensor->dtype, 1, &length);
    tensor->strides[0] = stride;
    return true;
}

static void set_view(dp_fused_call *call, uint32_t index, dp_tensor view)
{
    call->views[index] = view;
    call->args[index] = dp_tensor_value(&call->views[index]);
}

static bool is_set(const dp_fused_call *call, uint32_t index)
{
    return call->args[index].kind != DP_VALUE_NONE;
}

static dp_value output_of(const dp_link *link)
{
    return link->args[dp_compose_definition(link->op)->arg_count - 1];
}

/* Up to two adds, and then an activation. */
static bool continues_epilogue(const dp_link *links, uint32_t count)
{
    const dp_link *last = &links[count - 1];
    if (count > 2 && links[count - 2].op != DP_OP_ADD)
        return false;
    return (last->op == DP_OP_ADD && count <= 3) || activation_of(last, count - 1) >= 0;
}

/* Where an operator that ends with activation(... + bias + residual) has those arguments. */
typedef struct epilogue {
    int32_t bias_axis;
    uint32_t bias;
    uint32_t residual; /* 0 if it takes none */
    uint32_t activation;
    uint32_t out;
} epilogue;

static const char *add_epilogue(const dp_link *links, uint32_t count, epilogue at,
                                dp_fused_call *call)
{
    call->args[at.out] = output_of(&links[count - 1]);
    for (uint32_t i = 1; i < count; i++) {
        if (links[i].op != DP_OP_ADD) {
            call->args[at.activation] = dp_int(activation_of(&links[i], i));
            continue;
        }
        dp_tensor term;
        const char *refusal = other_operand(&links[i], i, &term);
        if (refusal)
            return refusal;
        if (!is_set(call, at.bias) && narrow_to_axis(&term, dp_axis_index(at.bias_axis, &term)))
            set_view(call, at.bias, term);
        else if (at.residual && !is_set(call, at.residual))
            set_view(call, at.residual, term);
        else
            return at.residual ? "only one bias and one residual can be added"
                               : "only one bias can be added, with a value for each column";
    }
    return NULL;
}

static const char *build_convolution(const dp_link *links, uint32_t count, dp_fused_call *call)
{
    const dp_value *args = links->args;
    call->op = DP_OP_FUSED_CONV2D_ADD_ACT;
#define FUSED(name) DP_FUSED_CONV2D_ADD_ACT_##name
    call->args[FUSED(X)] = args[DP_CONV2D_X];
    call->args[FUSED(WEIGHT)] = args[DP_CONV2D_WEIGHT];
    call->args[FUSED(BIAS)] = args[DP_CONV2D_BIAS];
    call->args[FUSED(STRIDES)] = args[DP_CONV2D_STRIDES];
    call->args[FUSED(PADDINGS)] = args[DP_CONV2D_PADDINGS];
    call->args[FUSED(DILATIONS)] = args[DP_CONV2D_DILATIONS];
    call->args[FUSED(GROUPS)] = args[DP_CONV2D_GROUPS];
    const epilogue at = {1, FUSED(BIAS), FUSED(RESIDUAL), FUSED(ACTIVATION), FUSED(OUT)};
#undef FUSED
    return add_epilogue(links, count, at, call);
}

static const char *build_matmul(const dp_link *links, uint32_t count, dp_fused_call *call)
{
    if (links->args[DP_MATMUL_ACTIVATION].as.integer != DP_ACTIVATION_IDENTITY)
        return "the product has an activation already";
    call->op = DP_OP_MATMUL;
    memcpy(call->args, links->args, DP_MATMUL_ARG_COUNT * sizeof *call->args);
    const epilogue at = {-1, DP_MATMUL_BIAS, 0, DP_MATMUL_ACTIVATION, DP_MATMUL_OUT};
    return add_epilogue(links, count, at, call);
}

static bool continues_norm(const dp_link *links, uint32_t count)
{
    return count == 2 && links[1].op == DP_OP_RMS_NORM && links[1].sources[DP_RMS_NORM_X] == 0;
}

static const char *build_norm(const dp_link *links, uint32_t count, dp_fused_call *call)
{
    (void)count;
    const dp_value *add = links[0].args;
    const dp_value *norm = links[1].args;
    const dp_tensor *sum = add[DP_ADD_OUT].as.tensor;
    if (add[DP_ADD_X].kind != DP_VALUE_TENSOR || add[DP_ADD_Y].kind != DP_VALUE_TENSOR)
        return "one operand of the sum is a number";
    if (links[1].sources[DP_RMS_NORM_WEIGHT] >= 0)
        return "the sum is the weight too";
    call->op = DP_OP_ADD_RMS_NORM;
    set_view(call, DP_ADD_RMS_NORM_X, dp_view_broadcast(add[DP_ADD_X].as.tensor, sum, 0));
    set_view(call, DP_ADD_RMS_NORM_RESIDUAL, dp_view_broadcast(add[DP_ADD_Y].as.tensor, sum, 0));
    call->args[DP_ADD_RMS_NORM_WEIGHT] = norm[DP_RMS_NORM_WEIGHT];
    call->args[DP_ADD_RMS_NORM_EPS] = norm[DP_RMS_NORM_EPS];
    call->args[DP_ADD_RMS_NORM_OUT] = norm[DP_RMS_NORM_OUT];
    call->args[DP_ADD_RMS_NORM_SUM] = add[DP_ADD_OUT];
    return NULL;
}

/* Whether the axes before the last can be seen as one. If so, the tensor becomes that matrix. */
static bool merge_rows(dp_tensor *tensor)
{
    const int32_t last = tensor->rank - 1;
    dp_tensor matrix = dp_tensor_make(tensor->data, tensor->dtype, SHAPE(1, tensor->shape[last]));
    matrix.strides[1] = tensor->strides[last];
    for (int32_t axis = last; axis-- > 0;) {
        if (tensor->shape[axis] == 1)
            continue;
        if (matrix.shape[0] == 1)
            matrix.strides[0] = tensor->strides[axis];
        if (tensor->strides[axis] != matrix.strides[0] * matrix.shape[0])
            return false;
        matrix.shape[0] *= tensor->shape[axis];
    }
    *tensor = matrix;
    return true;
}

static bool continues_swiglu(const dp_link *links, uint32_t count)
{
    return count == 2 && links[1].op == DP_OP_MULTIPLY;
}

static const char *build_swiglu(const dp_link *links, uint32_t count, dp_fused_call *call)
{
    (void)count;
    const dp_value *args = links->args;
    dp_tensor x = *args[DP_SWIGLU_X].as.tensor;
    dp_tensor out = *output_of(&links[1]).as.tensor;
    dp_tensor scale;
    if (args[DP_SWIGLU_Y].kind != DP_VALUE_NONE || args[DP_SWIGLU_BIAS].kind != DP_VALUE_NONE)
        return "fused_swiglu_scale takes neither y nor a bias";
    const char *refusal = other_operand(&links[1], 1, &scale);
    if (refusal)
        return refusal;
    if (!merge_rows(&x) || !merge_rows(&out) || !merge_rows(&scale))
        return "the rows are not evenly spaced";
    if (!narrow_to_axis(&scale, 0))
        return "the scale changes within a row";
    call->op = DP_OP_FUSED_SWIGLU_SCALE;
    set_view(call, DP_FUSED_SWIGLU_SCALE_X, x);
    set_view(call, DP_FUSED_SWIGLU_SCALE_SCALE, scale);
    set_view(call, DP_FUSED_SWIGLU_SCALE_OUT, out);
    return NULL;
}

const dp_pattern dp_patterns[] = {
    {DP_OP_CONV2D, false, continues_epilogue, build_convolution},
    {DP_OP_MATMUL, false, continues_epilogue, build_matmul},
    {DP_OP_ADD, true, continues_norm, build_norm},
    {DP_OP_SWIGLU, false, continues_swiglu, build_swiglu},
    {0},
};
