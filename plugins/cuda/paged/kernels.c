#include "kernels.h"

#include "../call.h"
#include "../launch.h"
#include "plan.h"

static dp_status run_pass(const dp_call *call, const paged_pass *pass)
{
    const paged_plan *plan = call->plan;
    char *scratch = call->scratch;
    paged_args args = pass->args;
    args.q.address = cuda_address_of(call, DP_PAGED_ATTENTION_Q);
    args.out.address = cuda_address_of(call, DP_PAGED_ATTENTION_OUT);
    args.block_tables.address = cuda_address_of(call, DP_PAGED_ATTENTION_BLOCK_TABLES);
    args.cu_seqlens_q.address = cuda_address_of(call, DP_PAGED_ATTENTION_CU_SEQLENS_Q);
    args.kv_lens.address = cuda_address_of(call, DP_PAGED_ATTENTION_KV_LENS);
    args.k_cache = cuda_address_of(call, DP_PAGED_ATTENTION_K_CACHE);
    args.v_cache = cuda_address_of(call, DP_PAGED_ATTENTION_V_CACHE);
    args.status = call->status;
    args.ticket = call->ticket;
    args.used_records = call->scratch;
    args.parts = (paged_part *)(scratch + plan->parts_offset);
    args.unfinished = (float *)(scratch + plan->unfinished_offset);

    void *parameter = &args;
    const dp_status status = cuda_launch_grid(call->context, call->stream, &pass->function,
                                              paged_grid(pass), &parameter);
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

static const dp_dtype halves[] = {DP_F16, DP_BF16, 0};

static const dp_kernel kernels[] = {
    DP_KERNEL(PAGED_ATTENTION, .name = "tensor cores", .dtypes = halves, .accepts = paged_accepts,
              .prepare = paged_prepare, .run = run, .release = cuda_free_plan),
};

void paged_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
}
