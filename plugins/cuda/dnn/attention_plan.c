#include "attention_plan.h"

#include <stdlib.h>

#include "plan.h"

/* Before this, the gradients are wrong unless the keys come in multiples of 128. */
enum { OLDEST_VERSION = 91501 };
#define OLDEST_NAME "9.15.1"

static void warn_of_age(void)
{
    const size_t version = dnn.cudnnGetVersion();
    dp_log(DP_LOG_WARN,
           "cuda: cuDNN %zu.%zu.%zu is too old; install cuDNN " OLDEST_NAME
           " or later for much faster attention",
           version / 10000, version / 100 % 100, version % 100);
}

static const char *check_library(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const char *problem = dnn_library_open();
    if (problem || dnn.cudnnGetVersion() >= OLDEST_VERSION)
        return problem;
    pthread_once(&once, warn_of_age);
    return "cuDNN before " OLDEST_NAME " is too old";
}

static dp_status find_functions(const dp_call *call, dnn_attention_plan *plan)
{
    const dnn_frame *frame = plan->frame;
    dp_status status = DP_OK;
    for (int i = 0; i < DNN_MAX_FUNCTIONS && frame->names[i] && status == DP_OK; i++) {
        status =
            cuda_find_kernel(call->context, frame->module, frame->names[i], &plan->functions[i]);
        /* They do not wait for earlier work by themselves, so they must not start early. */
        plan->functions[i].flags = 0;
    }
    return status;
}

static dp_status make_plan(const dp_call *call, const dnn_attention *of, dnn_attention_plan *plan)
{
    dnn_graph graph = {0};
    plan->tables = dnn_attention_graph(of, &graph);
    if (of->schema->is_packed || of->mask.rank)
        plan->frame = of->schema->is_packed ? &dnn_packing : &dnn_masking;
    const dp_status status = plan->frame ? find_functions(call, plan) : DP_OK;
    return status == DP_OK ? dnn_prepare(call, &graph, &plan->shared, &plan->scratch_bytes)
                           : status;
}

dp_status dnn_attention_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const char *problem = check_library();
    if (problem)
        return dp_fail(DP_ERROR_UNSUPPORTED, "%s", problem);
    dnn_attention of = dnn_attention_read(call);
    dnn_attention_plan *plans = calloc(2, sizeof *plans);
    if (!plans)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    dp_status status = make_plan(call, &of, &plans[0]);
    of.is_square = of.schema->is_packed && of.schema->is_backward && of.is_causal &&
                   of.rows[DNN_QUERIES] == of.rows[DNN_KEYS] &&
                   of.longest[DNN_QUERIES] == of.longest[DNN_KEYS];
    if (status == DP_OK && of.is_square) {
        plans[0].square = &plans[1];
        status = make_plan(call, &of, &plans[1]);
    }
    if (status != DP_OK) {
        free(plans);
        return status;
    }
    *out_plan = plans;
    *out_scratch_bytes = plans[plans[1].scratch_bytes > plans[0].scratch_bytes].scratch_bytes;
    return DP_OK;
}

static int has_one_sum(const dp_call *call)
{
    const dnn_attention_schema *schema = call->kernel_data;
    const dp_tensor *queries = dp_call_tensor(call, schema->sums[DNN_QUERIES]);
    const dp_tensor *keys = dp_call_tensor(call, schema->sums[DNN_KEYS]);
    return queries->data == keys->data && queries->strides[0] == keys->strides[0];
}

dp_status dnn_attention_run(const dp_call *call)
{
    const dnn_attention_plan *plan = call->plan;
    if (plan->square && has_one_sum(call)) {
        dp_call square = *call;
        square.plan = plan->square;
        return plan->frame->run(&square);
    }
    return plan->frame ? plan->frame->run(call) : dnn_run_plan(call, plan->shared);
}

void dnn_attention_release(void *context, void *plan)
{
    (void)context;
    free(plan);
}

void *dnn_attention_scratch(const dp_call *call, dnn_id id)
{
    return dnn_scratch_address(call, ((const dnn_attention_plan *)call->plan)->shared, id);
}

dp_status dnn_attention_launch(const dp_call *call, int function, int64_t threads, void *args,
                               uint32_t args_bytes)
{
    const dnn_attention_plan *plan = call->plan;
    return cuda_launch_kernel(call->context, call->stream, &plan->functions[function],
                              (uint32_t)((threads + GPU_BLOCK - 1) / GPU_BLOCK), args, args_bytes);
}
