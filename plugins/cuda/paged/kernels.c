#include "kernels.h"

#include <stdlib.h>

#include "../launch.h"
#include "../stream.h"
#include "plan.h"

static uint64_t address_of(const dp_call *call, uint32_t index)
{
    return (uintptr_t)call->args[index].as.tensor->data;
}

static dp_status run_pass(const dp_call *call, const paged_pass *pass)
{
    const paged_plan *plan = call->plan;
    char *scratch = call->scratch;
    paged_args args = pass->args;
    args.q.address = address_of(call, DP_PAGED_ATTENTION_Q);
    args.out.address = address_of(call, DP_PAGED_ATTENTION_OUT);
    args.block_tables.address = address_of(call, DP_PAGED_ATTENTION_BLOCK_TABLES);
    args.cu_seqlens_q.address = address_of(call, DP_PAGED_ATTENTION_CU_SEQLENS_Q);
    args.kv_lens.address = address_of(call, DP_PAGED_ATTENTION_KV_LENS);
    args.k_cache = address_of(call, DP_PAGED_ATTENTION_K_CACHE);
    args.v_cache = address_of(call, DP_PAGED_ATTENTION_V_CACHE);
    args.status = call->status;
    args.ticket = call->ticket;
    args.used_records = call->scratch;
    args.parts = (paged_part *)(scratch + plan->parts_offset);
    args.unfinished = (float *)(scratch + plan->unfinished_offset);

    CUlaunchAttribute attributes[PAGED_ATTRIBUTES];
    CUlaunchConfig config = paged_launch_config(pass, attributes);
    config.hStream = gpu_stream_handle(call->stream);
    void *parameter = &args;
    const dp_status status = cuda_launch(call->context, &config, pass->function.handle, &parameter);
    if (status != DP_OK || pass->slots == 0)
        return status;
    return cuda_launch_kernel(call->context, call->stream, &plan->merge, pass->slots, &args,
                              sizeof args);
}

static dp_status run(const dp_call *call)
{
    const paged_plan *plan = call->plan;
    dp_status status = DP_OK;
    for (uint32_t i = 0; i < plan->pass_count && status == DP_OK; i++)
        status = run_pass(call, &plan->passes[i]);
    return status;
}

static void release(void *context, void *plan)
{
    (void)context;
    free(plan);
}

static const dp_dtype halves[] = {DP_F16, DP_BF16, 0};

static const dp_kernel kernels[] = {
    DP_KERNEL(PAGED_ATTENTION, .name = "tensor cores", .dtypes = halves, .accepts = paged_accepts,
              .prepare = paged_prepare, .run = run, .release = release),
};

void paged_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
}
