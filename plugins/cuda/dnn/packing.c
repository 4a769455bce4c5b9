/* Packed attention: cuDNN's graph, between the kernels of packing.cu. */
#include <stdlib.h>

#include "../launch.h"
#include "attention.h"
#include "plan.h"

enum { FILL_TABLES, CLEAR_IDLE_ROWS, EXPORT_LSE, IMPORT_LSE, FUNCTION_COUNT };

_Static_assert(DNN_MAX_PACKED == DNN_ROLES + 1, "lse has offsets too");

typedef struct packed_plan {
    void *shared; /* the device's */
    dnn_attention_tables tables;
    gpu_function functions[FUNCTION_COUNT];
} packed_plan;

static dp_status find_functions(const dp_call *call, packed_plan *plan)
{
    static const char *const names[] = {[FILL_TABLES] = "fill_tables",
                                        [CLEAR_IDLE_ROWS] = "clear_idle_rows",
                                        [EXPORT_LSE] = "export_lse",
                                        [IMPORT_LSE] = "import_lse"};
    dp_status status = DP_OK;
    for (int i = 0; i < FUNCTION_COUNT && status == DP_OK; i++) {
        status = cuda_find_kernel(call->context, "dnn_packing", names[i], &plan->functions[i]);
        /* They do not wait for earlier work by themselves, so they must not start early. */
        plan->functions[i].flags = 0;
    }
    return status;
}

dp_status dnn_packed_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const dnn_attention of = dnn_attention_read(call);
    dnn_graph graph = {0};
    packed_plan plan = {.tables = dnn_attention_graph(&of, &graph)};
    dp_status status = find_functions(call, &plan);
    if (status == DP_OK)
        status = dnn_prepare(call, &graph, &plan.shared, out_scratch_bytes);
    if (status != DP_OK)
        return status;
    *out_plan = malloc(sizeof plan);
    if (!*out_plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    memcpy(*out_plan, &plan, sizeof plan);
    return DP_OK;
}

void dnn_packed_release(void *context, void *plan)
{
    (void)context;
    free(plan);
}

static void *scratch_of(const dp_call *call, dnn_id id)
{
    return dnn_scratch_address(call, ((const packed_plan *)call->plan)->shared, id);
}

static dnn_side side_of(const dp_call *call, dnn_role role)
{
    const dnn_attention_schema *schema = call->kernel_data;
    const packed_plan *plan = call->plan;
    const dp_tensor *sums = dp_call_tensor(call, schema->sums[dnn_side_of(role)]);
    return (dnn_side){.sums = sums->data,
                      .sum_stride = sums->strides[0],
                      .rows = dp_call_tensor(call, schema->tensors[role])->shape[0],
                      .lengths = scratch_of(call, plan->tables.lengths[dnn_side_of(role)])};
}

static void bind_lse(const dp_call *call, const dnn_attention *of, dnn_packing_args *args)
{
    const packed_plan *plan = call->plan;
    const dp_tensor *lse = dp_call_tensor(call, of->schema->lse);
    args->tensors[args->tensor_count++] =
        (dnn_packed){.offsets = scratch_of(call, plan->tables.lse_offsets),
                     .row_stride = of->views[Q].shape[HEADS],
                     .side = DNN_QUERIES};
    args->lse = lse->data;
    memcpy(args->lse_strides, lse->strides, sizeof args->lse_strides);
    args->lse_by_row = scratch_of(call, plan->tables.lse);
    args->lse_rows = of->views[Q].shape[ROWS];
}

static dnn_packing_args arguments_of(const dp_call *call, const dnn_attention *of)
{
    const packed_plan *plan = call->plan;
    dnn_packing_args args = {
        .sides = {[DNN_QUERIES] = side_of(call, Q), [DNN_KEYS] = side_of(call, K)},
        .sequences = (int32_t)dp_call_tensor(call, of->schema->sums[DNN_QUERIES])->shape[0] - 1,
        .slots = (int32_t)of->views[Q].shape[BATCH],
        .is_causal = of->is_causal,
        .status = call->status,
        .fault = call->ticket | DP_FAULT_LENGTH};
    for (dnn_role role = Q; role < of->role_count; role++) {
        const dp_tensor *view = &of->views[role];
        const int is_result = of->schema->is_backward ? role >= DQ : role == OUT;
        args.tensors[args.tensor_count++] =
            (dnn_packed){.offsets = scratch_of(call, plan->tables.offsets[role]),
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

static dp_status launch(const dp_call *call, int function, int64_t threads, dnn_packing_args *args)
{
    const packed_plan *plan = call->plan;
    return cuda_launch_kernel(call->context, call->stream, &plan->functions[function],
                              (uint32_t)((threads + GPU_BLOCK - 1) / GPU_BLOCK), args,
                              sizeof *args);
}

dp_status dnn_packed_run(const dp_call *call)
{
    const packed_plan *plan = call->plan;
    const dnn_attention of = dnn_attention_read(call);
    dnn_packing_args args = arguments_of(call, &of);
    const int64_t lse_count = args.lse_rows * of.views[Q].shape[HEADS];
    const int64_t queries = args.sides[DNN_QUERIES].rows;
    const int64_t keys = args.sides[DNN_KEYS].rows;

    dp_status status = launch(call, FILL_TABLES, GPU_BLOCK, &args);
    if (status == DP_OK && of.schema->is_backward)
        status = launch(call, IMPORT_LSE, lse_count, &args);
    if (status == DP_OK)
        status = dnn_run_plan(call, plan->shared);
    if (status == DP_OK && !of.schema->is_backward && of.has_lse)
        status = launch(call, EXPORT_LSE, lse_count, &args);
    if (status == DP_OK)
        status = launch(call, CLEAR_IDLE_ROWS, queries > keys ? queries : keys, &args);
    return status;
}
