#include "problem.h"

#include <math.h>
#include <stdbool.h>

#include <host/plan.h>

enum {
    LARGEST_COUNT = 1 << 30, /* leaves the kernels' 32-bit counters room to step past an end */
    MOST_SEQUENCES = 4096,   /* every block reads all their lengths */
    WIDEST_HEAD = 256,
    NARROWEST_SHIFT = 6,
    PACK_ELEMENTS = GPU_PACK_BYTES / 2
};

static const dp_tensor *tensor_of(const dp_call *call, uint32_t index)
{
    return call->args[index].as.tensor;
}

static int64_t stride_of(const dp_tensor *tensor, int32_t axis)
{
    return tensor->shape[axis] > 1 ? gpu_byte_stride(tensor, axis) : 0;
}

static bool has_packed_heads(const dp_tensor *tensor)
{
    const int32_t last = tensor->rank - 1;
    uint64_t steps = (uintptr_t)tensor->data;
    for (int32_t axis = 0; axis < last; axis++)
        steps |= (uint64_t)stride_of(tensor, axis);
    return tensor->strides[last] == 1 && tensor->shape[last] % PACK_ELEMENTS == 0 &&
           steps % GPU_PACK_BYTES == 0;
}

/* The kernels find a key and its value by one count of packs, in 32 bits. */
static const char *check_caches(const dp_tensor *keys, const dp_tensor *values)
{
    double bytes = 2 * WIDEST_HEAD;
    for (int32_t axis = 0; axis < keys->rank - 1; axis++) {
        if (stride_of(keys, axis) != stride_of(values, axis) || stride_of(keys, axis) < 0)
            return "the caches' strides differ or are negative";
        bytes += (double)(keys->shape[axis] - 1) * (double)stride_of(keys, axis);
    }
    return bytes / GPU_PACK_BYTES < UINT32_MAX ? NULL : "a cache spans 64 GiB or more";
}

const char *paged_accepts(const dp_call *call)
{
    const dp_tensor *q = tensor_of(call, DP_PAGED_ATTENTION_Q);
    const dp_tensor *keys = tensor_of(call, DP_PAGED_ATTENTION_K_CACHE);
    const dp_tensor *values = tensor_of(call, DP_PAGED_ATTENTION_V_CACHE);
    const int64_t *tables = tensor_of(call, DP_PAGED_ATTENTION_BLOCK_TABLES)->shape;
    if (tables[0] == 0 || tables[1] == 0 || dp_tensor_count(keys) == 0)
        return "there are no keys";
    if (q->shape[2] > WIDEST_HEAD)
        return "a head has more than 256 elements";
    if (!has_packed_heads(q) || !has_packed_heads(keys) || !has_packed_heads(values) ||
        !has_packed_heads(tensor_of(call, DP_PAGED_ATTENTION_OUT)))
        return "heads are not dense, aligned multiples of 16 bytes";
    if (tables[0] > MOST_SEQUENCES)
        return "there are more than 4096 sequences";
    if ((q->shape[0] + tables[0]) > LARGEST_COUNT / q->shape[1] ||
        tables[1] > LARGEST_COUNT / keys->shape[2] || keys->shape[0] > LARGEST_COUNT)
        return "there are more than 2^30 queries, pages, or keys in a table's row";
    return check_caches(keys, values);
}

static gpu_table table_of(const dp_call *call, uint32_t index)
{
    const dp_tensor *tensor = tensor_of(call, index);
    return (gpu_table){
        .strides = {stride_of(tensor, 0), tensor->rank > 1 ? stride_of(tensor, 1) : 0}};
}

paged_args paged_read(const dp_call *call)
{
    const dp_tensor *q = tensor_of(call, DP_PAGED_ATTENTION_Q);
    const dp_tensor *cache = tensor_of(call, DP_PAGED_ATTENTION_K_CACHE);
    const int64_t *tables = tensor_of(call, DP_PAGED_ATTENTION_BLOCK_TABLES)->shape;
    const dp_value *given = &call->args[DP_PAGED_ATTENTION_SCALE];
    const double scale =
        given->kind == DP_VALUE_NONE ? 1 / sqrt((double)q->shape[2]) : given->as.real;
    const int64_t group = q->shape[1] / cache->shape[1];
    uint32_t width_shift = NARROWEST_SHIFT;
    while (1 << width_shift < q->shape[2])
        width_shift++;
    return (paged_args){.q = table_of(call, DP_PAGED_ATTENTION_Q),
                        .out = table_of(call, DP_PAGED_ATTENTION_OUT),
                        .block_tables = table_of(call, DP_PAGED_ATTENTION_BLOCK_TABLES),
                        .cu_seqlens_q = table_of(call, DP_PAGED_ATTENTION_CU_SEQLENS_Q),
                        .kv_lens = table_of(call, DP_PAGED_ATTENTION_KV_LENS),
                        .page_stride = (uint32_t)(stride_of(cache, 0) / GPU_PACK_BYTES),
                        .head_stride = (uint32_t)(stride_of(cache, 1) / GPU_PACK_BYTES),
                        .place_stride = (uint32_t)(stride_of(cache, 2) / GPU_PACK_BYTES),
                        .tokens = (int32_t)q->shape[0],
                        .sequences = (int32_t)tables[0],
                        .kv_heads = (int32_t)cache->shape[1],
                        .group = (int32_t)group,
                        .head_size = (int32_t)q->shape[2],
                        .pages = (int32_t)cache->shape[0],
                        .page_size = (int32_t)cache->shape[2],
                        .longest = (int32_t)(tables[1] * cache->shape[2]),
                        .by_group = gpu_divider_of(group),
                        .by_page_size = gpu_divider_of(cache->shape[2]),
                        .by_kv_heads = gpu_divider_of(cache->shape[1]),
                        .dtype = gpu_dtype(q->dtype),
                        .width_shift = width_shift,
                        .scale = (float)(scale * M_LOG2E)};
}
