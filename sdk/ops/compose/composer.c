#include "composer.h"

#include "../../core/builtins.h"
#include "views.h"

const dp_op_def *dp_compose_definition(dp_op op)
{
    return dp_builtins.defs[op - 1];
}

dp_value dp_compose_decline(dp_composer *steps, const char *reason)
{
    if (steps->status == DP_OK)
        steps->status = dp_fail(DP_ERROR_UNSUPPORTED, "%s", reason);
    return dp_none();
}

dp_value dp_compose_keep(dp_composer *steps, dp_tensor view)
{
    if (steps->status != DP_OK || steps->used.tensors == DP_COMPOSER_ROOM)
        return dp_compose_decline(steps, "the composition has too many steps");
    steps->tensors[steps->used.tensors] = view;
    return dp_tensor_value(&steps->tensors[steps->used.tensors++]);
}

/* A loop's rounds ask for their blocks in one order, so only the next free one is tried. */
dp_value dp_compose_empty(dp_composer *steps, dp_dtype dtype, int32_t rank, const int64_t *shape)
{
    dp_tensor tensor = dp_tensor_make(NULL, dtype, rank, shape);
    if (steps->status != DP_OK || steps->used.tensors == DP_COMPOSER_ROOM)
        return dp_compose_keep(steps, tensor);
    struct dp_composer_block *block = &steps->blocks[steps->used.blocks++];
    if (block->bytes < dp_tensor_bytes(&tensor)) {
        block->bytes = dp_tensor_bytes(&tensor);
        steps->status = dp_call_scratch(steps->call, block->bytes, &block->data);
    }
    tensor.data = block->data;
    return dp_compose_keep(steps, tensor);
}

dp_value dp_compose_step(dp_composer *steps, dp_op op, uint32_t wanted, const dp_value *args,
                         uint32_t count)
{
    if (steps->status != DP_OK)
        return dp_none();
    const dp_op_def *def = dp_compose_definition(op);
    dp_value values[DP_MAX_ARGS];
    dp_tensor outputs[DP_MAX_ARGS];
    for (uint32_t i = 0; i < def->arg_count; i++)
        values[i] = i < count && dp_given(args[i]) ? args[i] : def->args[i].default_value;
    memset(outputs, 0, def->arg_count * sizeof *outputs);
    if (def->infer(values, outputs) != DP_OK) {
        steps->status = DP_ERROR_UNSUPPORTED;
        return dp_none();
    }
    for (uint32_t i = 0; i < def->arg_count; i++) {
        const uint32_t flags = def->args[i].flags;
        if (!(flags & DP_ARG_OUTPUT))
            continue;
        wanted = wanted == DP_OP_OUTPUT_FIRST ? i : wanted;
        if (!dp_given(values[i]) && (i == wanted || !(flags & DP_ARG_OPTIONAL)))
            values[i] =
                dp_compose_empty(steps, outputs[i].dtype, outputs[i].rank, outputs[i].shape);
    }
    if (steps->status == DP_OK)
        steps->status = dp_call_op(steps->call, op, values, def->arg_count);
    return steps->status == DP_OK && wanted < def->arg_count ? values[wanted] : dp_none();
}

bool dp_compose_next_band(dp_composer *steps, dp_band *band)
{
    steps->used = band->mark;
    band->first += band->count;
    band->count = dp_clamp_int(band->length - band->first, 0, band->most);
    return band->count > 0 && steps->status == DP_OK;
}

dp_value dp_compose_as(dp_composer *steps, dp_value value, dp_dtype dtype)
{
    if (value.kind != DP_VALUE_TENSOR || value.as.tensor->dtype == dtype)
        return value;
    return DO(CAST, value, dp_dtype_value(dtype));
}

dp_value dp_compose_input(dp_composer *steps, uint32_t index)
{
    const dp_value value = steps->call->args[index];
    return dp_compose_as(steps, value, dp_widened(dp_of(value).dtype));
}

dp_value dp_compose_full(dp_composer *steps, dp_value number, dp_dtype dtype, int32_t rank,
                         const int64_t *shape)
{
    return DO(FULL, number, dp_ints(shape, (uint32_t)rank), dp_dtype_value(dtype));
}

dp_value dp_compose_count(dp_composer *steps, int64_t count)
{
    return DO(ARANGE, dp_float(0), dp_float((double)count), dp_float(1), dp_dtype_value(DP_I64));
}

dp_value dp_compose_join(dp_composer *steps, dp_value x, dp_value y)
{
    return DO(CONCAT, x, y, [DP_CONCAT_AXIS] = dp_int(-1));
}

dp_value dp_compose_activate(dp_composer *steps, int64_t activation, dp_value x)
{
    switch (activation) {
    case DP_ACTIVATION_RELU:
        return DO(RELU, x);
    case DP_ACTIVATION_RELU6:
        return DO(CLIP, x, dp_int(0), dp_int(6));
    case DP_ACTIVATION_SIGMOID:
        return DO(SIGMOID, x);
    case DP_ACTIVATION_TANH:
        return DO(TANH, x);
    case DP_ACTIVATION_SILU:
        return DO(SILU, x);
    case DP_ACTIVATION_GELU:
        return DO(GELU, x);
    case DP_ACTIVATION_GELU_TANH:
        return DO(GELU, x, dp_int(DP_GELU_TANH));
    default:
        return x;
    }
}

dp_status dp_compose_put(dp_composer *steps, dp_value value, dp_value target)
{
    if (!dp_given(target))
        return steps->status;
    const dp_tensor source = dp_of(value);
    const dp_tensor *out = target.as.tensor;
    value = dp_tensor_count(&source) == dp_tensor_count(out)
                ? dp_reshape(steps, value, out->rank, out->shape)
                : dp_expand(steps, value, out->rank, out->shape);
    if (source.dtype == out->dtype)
        DO(COPY, value, target);
    else
        DO(CAST, value, dp_dtype_value(out->dtype), target);
    return steps->status;
}

dp_status dp_compose_store(dp_composer *steps, dp_value value, uint32_t index)
{
    return dp_compose_put(steps, value, steps->call->args[index]);
}

/* Looks up the number of wrong elements in a table that has only an entry 0. */
void dp_compose_fault_if(dp_composer *steps, dp_value wrong)
{
    const dp_value count = dp_reshape(steps, DO(SUM, wrong), SHAPE(1));
    DO(TAKE_ALONG_AXIS, count, count);
}
