/* The packed gradient of tensors with gaps, such as the slices of one projection. cuDNN takes them,
 * and gives a wrong dq, so it gets contiguous copies. */
#include "attention.h"

typedef struct gathered {
    dp_value args[DP_ATTENTION_VARLEN_BWD_ARG_COUNT];
    dp_tensor copies[DQ]; /* by role; without a dtype where the input serves as it is */
} gathered;

static void describe(const dp_call *call, gathered *out_gathered)
{
    const dnn_attention_schema *schema = call->kernel_data;
    memcpy(out_gathered->args, call->args, sizeof out_gathered->args);
    for (dnn_role role = Q; role < DQ; role++) {
        const dp_tensor *input = call->args[schema->tensors[role]].as.tensor;
        dp_tensor *copy = &out_gathered->copies[role];
        *copy = (dp_tensor){0};
        if (dp_tensor_is_contiguous(input))
            continue;
        *copy = dp_tensor_make(NULL, input->dtype, input->rank, input->shape);
        out_gathered->args[schema->tensors[role]] = dp_tensor_value(copy);
    }
}

const char *dnn_gathered_accepts(const dp_call *call)
{
    gathered dense;
    describe(call, &dense);
    dp_dtype copied = 0;
    for (dnn_role role = Q; role < DQ; role++)
        copied |= dense.copies[role].dtype;
    if (!copied)
        return "there is nothing to copy";
    dp_call on_copies = *call;
    on_copies.args = dense.args;
    return dnn_attention_accepts(&on_copies);
}

dp_status dnn_gathered_run(const dp_call *call)
{
    const dnn_attention_schema *schema = call->kernel_data;
    gathered dense;
    describe(call, &dense);
    dp_status status = DP_OK;
    for (dnn_role role = Q; role < DQ && status == DP_OK; role++) {
        dp_tensor *copy = &dense.copies[role];
        const dp_value args[] = {call->args[schema->tensors[role]], dp_tensor_value(copy)};
        if (!copy->dtype)
            continue;
        status = dp_call_scratch(call, dp_tensor_bytes(copy), &copy->data);
        if (status == DP_OK)
            status = dp_call_op(call, DP_OP_COPY, args, DP_COUNT_OF(args));
    }
    return status == DP_OK ? dp_call_op(call, call->op, dense.args, DP_COUNT_OF(dense.args))
                           : status;
}
