/* Packed attention: cuDNN's graph, between the kernels of packing.cu. */
#include "../stream.h"
#include "attention_plan.h"
#include "plan.h"

enum { FILL_TABLES, CLEAR_IDLE_ROWS, EXPORT_LSE, IMPORT_LSE };

_Static_assert(DNN_MAX_PACKED == DNN_ROLES + 1, "lse has offsets too");

static dnn_side side_of(const dp_call *call, const dnn_attention *of, dnn_role role)
{
    const dnn_attention_schema *schema = of->schema;
    const dnn_attention_plan *plan = call->plan;
    const dp_tensor *sums = dp_call_tensor(call, schema->sums[dnn_side_of(role)]);
    return (dnn_side){.sums = sums->data,
                      .sum_stride = sums->strides[0],
                      .rows = dp_call_tensor(call, schema->tensors[role])->shape[0],
                      .longest = of->longest[dnn_side_of(role)],
                      .lengths =
                          dnn_attention_scratch(call, plan->tables.lengths[dnn_side_of(role)])};
}

static void bind_lse(const dp_call *call, const dnn_attention *of, dnn_packing_args *args)
{
    const dnn_attention_plan *plan = call->plan;
    const dp_tensor *lse = dp_call_tensor(call, of->schema->lse);
    args->tensors[args->tensor_count++] =
        (dnn_packed){.offsets = dnn_attention_scratch(call, plan->tables.lse_offsets),
                     .row_stride = of->views[Q].shape[HEADS],
                     .side = DNN_QUERIES};
    args->lse = lse->data;
    memcpy(args->lse_strides, lse->strides, sizeof args->lse_strides);
    args->lse_by_row = dnn_attention_scratch(call, plan->tables.lse);
    args->lse_rows = of->rows[DNN_QUERIES];
}

static dnn_packing_args arguments_of(const dp_call *call, const dnn_attention *of)
{
    const dnn_attention_plan *plan = call->plan;
    dnn_packing_args args = {
        .sides = {[DNN_QUERIES] = side_of(call, of, Q), [DNN_KEYS] = side_of(call, of, K)},
        .sequences = (int32_t)dp_call_tensor(call, of->schema->sums[DNN_QUERIES])->shape[0] - 1,
        .slots = (int32_t)of->views[Q].shape[BATCH],
        .is_causal = of->is_causal,
        .status = call->status,
        .fault = call->ticket | DP_FAULT_LENGTH};
    for (dnn_role role = Q; role < of->role_count; role++) {
        const dp_tensor *view = &of->views[role];
        const int is_result = of->schema->is_backward ? role >= DQ : role == OUT;
        args.tensors[args.tensor_count++] =
            (dnn_packed){.offsets = dnn_attention_scratch(call, plan->tables.offsets[role]),
                         .row_stride = view->strides[ROWS],
                         .head_stride = view->strides[HEADS],
                         .result = is_result ? view->data : NULL,
                         .heads = (int32_t)view->shape[HEADS],
                         .width = (int32_t)view->shape[COLUMNS],
                         .side = dnn_side_of(role)};
    }
    if (of->has_lse)
        bind_lse(call, of, &args);
    return args;
}

/* The gradient's tiles reach past a sequence's end, into rows of scratch memory that cuDNN never
 * wrote. It multiplies those by 0, which does not help against a NaN that an earlier call left. */
static dp_status clear_scratch(const dp_call *call)
{
    const cuda_device *device = call->context;
    const dnn_attention_plan *plan = call->plan;
    cuda_scope scope;
    return cuda_check(
        CUDA_WITHIN(device, scope,
                    cuda.cuMemsetD8Async((CUdeviceptr)(uintptr_t)call->scratch, 0,
                                         plan->scratch_bytes, gpu_stream_handle(call->stream))),
        "clearing scratch memory");
}

static dp_status run(const dp_call *call)
{
    const dnn_attention_plan *plan = call->plan;
    const dnn_attention of = dnn_attention_read(call);
    dnn_packing_args args = arguments_of(call, &of);
    const int64_t lse_count = args.lse_rows * of.views[Q].shape[HEADS];
    const int64_t queries = args.sides[DNN_QUERIES].rows;
    const int64_t keys = args.sides[DNN_KEYS].rows;

    dp_status status = of.schema->is_backward ? clear_scratch(call) : DP_OK;
    if (status == DP_OK)
        status = DNN_LAUNCH(call, FILL_TABLES, GPU_BLOCK, &args);
    if (status == DP_OK && of.schema->is_backward)
        status = DNN_LAUNCH(call, IMPORT_LSE, lse_count, &args);
    if (status == DP_OK)
        status = dnn_run_plan(call, plan->shared);
    if (status == DP_OK && !of.schema->is_backward && of.has_lse)
        status = DNN_LAUNCH(call, EXPORT_LSE, lse_count, &args);
    if (status == DP_OK)
        status = DNN_LAUNCH(call, CLEAR_IDLE_ROWS, queries > keys ? queries : keys, &args);
    return status;
}

const dnn_frame dnn_packing = {.module = "dnn_packing",
                               .names = {[FILL_TABLES] = "fill_tables",
                                         [CLEAR_IDLE_ROWS] = "clear_idle_rows",
                                         [EXPORT_LSE] = "export_lse",
                                         [IMPORT_LSE] = "import_lse"},
                               .run = run};
