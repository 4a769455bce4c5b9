/* Operators that look something up for each token, and so may report a fault. */
#include "operators.h"
#include "view.h"

/* Binds a matrix whose row the kernel picks, and returns the bytes from one row to the next. */
static int64_t bind_lookup(gpu_plan *plan, gpu_operand *operand, uint32_t source)
{
    const dp_tensor *matrix = gpu_tensor(plan, source);
    const dp_tensor row = gpu_view_without(matrix, 0);
    gpu_bind_view(plan, operand, source, &row);
    return gpu_byte_stride(matrix, 0);
}

/* The first head of every `heads`. */
static dp_tensor view_head_groups(const dp_tensor *tensor, int32_t heads)
{
    dp_tensor view = *tensor;
    view.shape[1] /= heads;
    view.strides[1] *= heads;
    return view;
}

/* rope_bwd has its arguments in the same places. */
static dp_status plan_rotation(gpu_plan *plan, float direction)
{
    const int is_small = dp_tensor_count(gpu_tensor(plan, DP_ROPE_X)) <= gpu_full_threads(plan);
    int32_t heads = is_small ? 1 : GPU_GROUP;
    while (gpu_tensor(plan, DP_ROPE_X)->shape[1] % heads != 0)
        heads--;
    const dp_tensor x = view_head_groups(gpu_tensor(plan, DP_ROPE_X), heads);
    const dp_tensor out = view_head_groups(gpu_tensor(plan, DP_ROPE_OUT), heads);
    const dp_tensor pairs = gpu_view_columns(&x, 0, x.shape[2] / 2);
    gpu_rope_args *args = GPU_BEGIN(plan, rope, &pairs, 2);
    args->heads = heads;
    args->direction = direction;
    args->x_step = heads > 1 ? gpu_byte_stride(&x, 1) / heads : 0;
    args->out_step = heads > 1 ? gpu_byte_stride(&out, 1) / heads : 0;
    args->interleaved = plan->call->args[DP_ROPE_STYLE].as.integer == DP_ROPE_INTERLEAVED;
    args->position_count = gpu_tensor(plan, DP_ROPE_COS)->shape[0];
    args->cos_stride = bind_lookup(plan, &args->cos, DP_ROPE_COS);
    args->sin_stride = bind_lookup(plan, &args->sin, DP_ROPE_SIN);
    gpu_bind_rows(plan, &args->positions, DP_ROPE_POSITIONS);
    gpu_bind_view(plan, &args->x, DP_ROPE_X, &x);
    gpu_bind_view(plan, &args->out, DP_ROPE_OUT, &out);
    const int64_t steps = args->cos_stride | args->sin_stride | args->x_step | args->out_step;
    return gpu_end_packs(plan, "rope/rope", x.dtype, (uint64_t)steps);
}

dp_status gpu_plan_rope(gpu_plan *plan)
{
    return plan_rotation(plan, 1);
}

dp_status gpu_plan_rope_bwd(gpu_plan *plan)
{
    return plan_rotation(plan, -1);
}

/* Returns the steps that the kernel takes through the cache. */
static uint64_t bind_side(gpu_plan *plan, gpu_cache_side *side, uint32_t source, uint32_t target)
{
    const dp_tensor *cache = gpu_tensor(plan, target);
    const dp_tensor page = gpu_view_without(cache, 0);
    const dp_tensor slot = gpu_view_without(&page, 1);
    gpu_bind(plan, &side->source, source);
    gpu_bind_view(plan, &side->cache, target, &slot);
    side->page_stride = gpu_byte_stride(cache, 0);
    side->slot_stride = gpu_byte_stride(cache, 2);
    return (uint64_t)(side->page_stride | side->slot_stride);
}

dp_status gpu_plan_kv_cache_write(gpu_plan *plan)
{
    const dp_tensor *cache = gpu_tensor(plan, DP_KV_CACHE_WRITE_K_CACHE);
    gpu_cache_write_args *args =
        GPU_BEGIN(plan, cache_write, gpu_tensor(plan, DP_KV_CACHE_WRITE_K), 2);
    args->page_size = cache->shape[2];
    args->slot_count = cache->shape[0] * cache->shape[2];
    gpu_bind_rows(plan, &args->slots, DP_KV_CACHE_WRITE_SLOTS);
    uint64_t steps = bind_side(plan, &args->key, DP_KV_CACHE_WRITE_K, DP_KV_CACHE_WRITE_K_CACHE);
    steps |= bind_side(plan, &args->value, DP_KV_CACHE_WRITE_V, DP_KV_CACHE_WRITE_V_CACHE);
    return gpu_end_items(plan, "move/kv_cache_write", cache->dtype, steps);
}

dp_status gpu_plan_speculate_pre_process(gpu_plan *plan)
{
    const dp_tensor *input_ids = gpu_tensor(plan, DP_SPECULATE_PRE_PROCESS_INPUT_IDS);
    gpu_speculate_args *args = GPU_BEGIN(plan, speculate, input_ids, 1);
    gpu_table *const tables[] = {
        [DP_SPECULATE_PRE_PROCESS_INPUT_IDS] = &args->input_ids,
        [DP_SPECULATE_PRE_PROCESS_SEQ_LENS] = &args->seq_lens,
        [DP_SPECULATE_PRE_PROCESS_DRAFT_TOKENS] = &args->draft_tokens,
        [DP_SPECULATE_PRE_PROCESS_SEQ_LENS_ENCODER] = &args->seq_lens_encoder,
        [DP_SPECULATE_PRE_PROCESS_IDS_REMOVE_PADDING] = &args->ids,
        [DP_SPECULATE_PRE_PROCESS_BATCH_ID_PER_TOKEN] = &args->token_rows,
        [DP_SPECULATE_PRE_PROCESS_CU_SEQLENS_Q] = &args->cu_seqlens_q,
        [DP_SPECULATE_PRE_PROCESS_CU_SEQLENS_K] = &args->cu_seqlens_k,
        [DP_SPECULATE_PRE_PROCESS_CU_SEQ_LENS_Q_OUTPUT] = &args->cu_outputs,
        [DP_SPECULATE_PRE_PROCESS_BATCH_ID_PER_TOKEN_OUTPUT] = &args->output_rows,
        [DP_SPECULATE_PRE_PROCESS_REAL_OUTPUT_TOKEN_NUM] = &args->output_count,
    };
    for (uint32_t i = 0; i < DP_COUNT_OF(tables); i++)
        if (tables[i])
            gpu_bind_table(plan, tables[i], i);
    args->batch = input_ids->shape[0];
    args->input_width = input_ids->shape[1];
    args->draft_width = gpu_tensor(plan, DP_SPECULATE_PRE_PROCESS_DRAFT_TOKENS)->shape[1];
    args->token_num = plan->call->args[DP_SPECULATE_PRE_PROCESS_TOKEN_NUM].as.integer;
    return gpu_end(plan, "speculate/speculate_pre_process", GPU_ANY, args->batch + 1);
}
