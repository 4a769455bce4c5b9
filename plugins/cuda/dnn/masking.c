/* Attention with a mask: cuDNN's graph, between the kernels of masking.cu. */
#include "attention_plan.h"
#include "masking_args.h"
#include "plan.h"

enum { WRITE_BIAS, TAME_LSE, FINISH_ROWS };

static int32_t type_of(dp_dtype dtype)
{
    switch (dtype) {
    case DP_BOOL:
        return DNN_BOOL;
    case DP_F16:
        return DNN_F16;
    case DP_BF16:
        return DNN_BF16;
    default:
        return DNN_F32;
    }
}

static dnn_masking_args arguments_of(const dp_call *call, const dnn_attention *of)
{
    const dnn_attention_plan *plan = call->plan;
    const dp_tensor *lse = dp_call_tensor(call, of->schema->lse);
    const dp_tensor *out = &of->views[OUT];
    dnn_masking_args args = {.mask = of->mask.data,
                             .bias = dnn_attention_scratch(call, plan->tables.bias),
                             .mask_type = type_of(of->mask.dtype),
                             .bias_type = type_of(of->bias.dtype),
                             .lse = lse ? lse->data : NULL,
                             .own_lse = dnn_attention_scratch(call, plan->tables.lse),
                             .out = out->data,
                             .width = (int32_t)out->shape[COLUMNS],
                             .is_causal = of->is_causal};
    memcpy(args.mask_strides, of->mask.strides, sizeof args.mask_strides);
    memcpy(args.out_strides, out->strides, sizeof args.out_strides);
    for (int32_t axis = BATCH; axis <= COLUMNS; axis++) {
        args.shape[axis] = (uint32_t)of->mask.shape[axis];
        args.bias_shape[axis] = of->mask.strides[axis] ? args.shape[axis] : 1;
    }
    args.bias_shape[COLUMNS] = (args.shape[COLUMNS] + DNN_BIAS_RUN - 1) / DNN_BIAS_RUN;
    return args;
}

static dp_status run(const dp_call *call)
{
    const dnn_attention_plan *plan = call->plan;
    const dnn_attention of = dnn_attention_read(call);
    dnn_masking_args args = arguments_of(call, &of);
    const int64_t rows = dp_tensor_count(&of.mask) / of.mask.shape[COLUMNS];
    const int64_t runs = of.bias.shape[BATCH] * of.bias.strides[BATCH] / DNN_BIAS_RUN;

    dp_status status = DNN_LAUNCH(call, WRITE_BIAS, runs, &args);
    if (status == DP_OK && of.schema->is_backward)
        status = DNN_LAUNCH(call, TAME_LSE, rows, &args);
    if (status == DP_OK)
        status = dnn_run_plan(call, plan->shared);
    if (status == DP_OK && !of.schema->is_backward)
        status = DNN_LAUNCH(call, FINISH_ROWS, rows, &args);
    return status;
}

const dnn_frame dnn_masking = {
    .module = "dnn_masking",
    .names = {[WRITE_BIAS] = "write_bias", [TAME_LSE] = "tame_lse", [FINISH_ROWS] = "finish_rows"},
    .run = run};
