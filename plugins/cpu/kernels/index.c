/* Operators that move rows by index: embedding and kv_cache_write. */
#include "kernels/kernels.h"
#include "lookup.h"
#include "matmul/product.h"
#include "move.h"
#include "views.h"

#include <devplug/numeric.h>

/* A row of a table that was packed for matmul is one column of a panel. */
static void unpack_row(const cpu_row *target, const dp_tensor *table, int64_t index)
{
    const dp_dtype dtype = table->dtype;
    const int64_t width = table->shape[1], per_step = cpu_step_depth(dtype);
    const cpu_row panel = {(char *)table->data + index / PANEL * cpu_panel_bytes(dtype, width), 1,
                           dtype, false};
    for (int64_t side = 0; side < per_step; side++) {
        cpu_row from = cpu_row_from(panel, index % PANEL * per_step + side);
        cpu_row to = cpu_row_from(*target, side);
        from.stride = PANEL * per_step;
        to.stride *= per_step;
        cpu_copy_row(&to, &from, cpu_divide_up(width - side, per_step));
    }
}

static void embed_packed_rows(const cpu_rows *rows)
{
    const dp_tensor *table = dp_call_tensor(rows->call, DP_EMBEDDING_WEIGHT);
    const int64_t index = dp_load_int(rows->row[1].dtype, rows->row[1].data, 0);
    if (index < 0 || index >= table->shape[0])
        dp_call_fault(rows->call, DP_FAULT_INDEX);
    else
        unpack_row(&rows->row[0], table, index);
}

static const char *accepts_embedding(const dp_call *call)
{
    const uint64_t layout = dp_call_tensor(call, DP_EMBEDDING_WEIGHT)->layout;
    return layout == 0 || layout == LAYOUT_ROW_PANELS
               ? NULL
               : "weight is packed, but not for matmul with transpose_b";
}

static dp_status run_embedding(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, DP_EMBEDDING_OUT);
    const dp_tensor *table = dp_call_tensor(call, DP_EMBEDDING_WEIGHT);
    const dp_tensor *x = dp_call_tensor(call, DP_EMBEDDING_X);
    if (table->layout == LAYOUT_ROW_PANELS) {
        const dp_tensor indices = cpu_view_padded(x, out->rank);
        cpu_walk_rows(
            &(cpu_walk){.call = call, .function = embed_packed_rows, .operands = {out, &indices}});
        return DP_OK;
    }
    cpu_lookup lookup = cpu_lookup_slices(call, table, x, 0, out);
    lookup.from_end = false;
    cpu_lookup_merge(&lookup);
    cpu_lookup_gather(&lookup);
    return DP_OK;
}

enum { KEY, VALUE, SLOT, HEAD };

/* Rows HEAD + KEY and HEAD + VALUE are the row's head in slot 0 of each cache. */
static void write_rows(const cpu_rows *rows)
{
    const int64_t slot = dp_load_int(rows->row[SLOT].dtype, rows->row[SLOT].data, 0);
    const int64_t *shape = rows->call->args[DP_KV_CACHE_WRITE_K_CACHE].as.tensor->shape;
    if (slot < -1 || slot >= shape[0] * shape[2]) {
        dp_call_fault(rows->call, DP_FAULT_INDEX);
        return;
    }
    for (int which = KEY; slot >= 0 && rows->length > 0 && which <= VALUE; which++) {
        const dp_tensor *cache = dp_call_tensor(rows->call, DP_KV_CACHE_WRITE_K_CACHE + which);
        cpu_row target = rows->row[HEAD + which];
        target.data += (slot / shape[2] * cache->strides[0] + slot % shape[2] * cache->strides[2]) *
                       dp_dtype_bytes(cache->dtype);
        cpu_copy_row(&target, &rows->row[which], rows->length);
    }
}

/* The first slot of a cache, [Hkv, D]. */
static dp_tensor view_first_slot(const dp_tensor *cache)
{
    return (dp_tensor){.data = cache->data,
                       .dtype = cache->dtype,
                       .rank = 2,
                       .shape = {cache->shape[1], cache->shape[3]},
                       .strides = {cache->strides[1], cache->strides[3]}};
}

static dp_status run_cache_write(const dp_call *call)
{
    const dp_tensor slots = cpu_view_padded(dp_call_tensor(call, DP_KV_CACHE_WRITE_SLOTS), 3);
    const dp_tensor keys = view_first_slot(dp_call_tensor(call, DP_KV_CACHE_WRITE_K_CACHE));
    const dp_tensor values = view_first_slot(dp_call_tensor(call, DP_KV_CACHE_WRITE_V_CACHE));
    cpu_walk_rows(&(cpu_walk){.call = call,
                              .function = write_rows,
                              .operands = {dp_call_tensor(call, DP_KV_CACHE_WRITE_K),
                                           dp_call_tensor(call, DP_KV_CACHE_WRITE_V), &slots, &keys,
                                           &values}});
    return DP_OK;
}

const dp_kernel cpu_index_kernels[] = {
    DP_KERNEL(EMBEDDING, .dtypes = cpu_all_dtypes, .accepts = accepts_embedding,
              .run = run_embedding, .packed_args = 1 << DP_EMBEDDING_WEIGHT),
    DP_KERNEL(KV_CACHE_WRITE, .dtypes = cpu_float_dtypes, .run = run_cache_write),
    {0},
};
