/* From tokens to routed rows: moe_permute's copies and moe_unpermute_bwd's dx, bound by writing. A
 * thread reads its packs of a token once, and writes them to each of its rows. It also clears those
 * packs in the unnamed rows that are a multiple of the space's rows from its token, which deals the
 * padding out evenly. The space may have more rows than there are tokens, for that alone. */
#include "items.h"
#include "moe_rows.h"

/* A copy keeps the bits of any dtype. Otherwise the items are floats, and are weighted. */
enum { SPREAD_COPY, SPREAD_WEIGHTED };

GPU_FUNCTION int item_bytes(const gpu_moe_args *args, int form)
{
    return form == GPU_ANY ? bytes_of(args->routed.first.dtype) : GPU_PACK_BYTES;
}

GPU_FUNCTION void write_copies(const gpu_moe_args *args, int form, moe_segment segment, int64_t row,
                               const gpu_words *items)
{
    GPU_UNROLL
    for (int i = 0; i < items_of_thread(form, GPU_SPREAD_PACKS); i++)
        if (segment_has(segment, i))
            write_item(item_bytes(args, form), segment_item(&args->routed, segment, row, i),
                       items[i]);
}

GPU_FUNCTION void write_weighted(const gpu_moe_args *args, int form, moe_segment segment,
                                 int64_t row, const gpu_words *items, float weight)
{
    GPU_UNROLL
    for (int i = 0; i < items_of_thread(form, GPU_SPREAD_PACKS); i++) {
        float values[GPU_MAX_WIDTH];
        unpack(form, items[i], values);
        GPU_UNROLL
        for (int j = 0; j < width_of(form); j++)
            values[j] *= weight;
        if (segment_has(segment, i))
            store_at(form, &args->routed, segment_item(&args->routed, segment, row, i), values);
    }
}

GPU_FUNCTION void spread_token(const gpu_moe_args *args, int form, int how, moe_segment segment)
{
    gpu_words items[GPU_SPREAD_PACKS];
    GPU_UNROLL
    for (int i = 0; i < items_of_thread(form, GPU_SPREAD_PACKS); i++) {
        const uint64_t address = segment_item(&args->tokens, segment, segment.token, i);
        items[i] = how == SPREAD_COPY
                       ? read_item_if(segment_has(segment, i), item_bytes(args, form), address)
                       : fetch_at(segment_has(segment, i), form, &args->tokens, address);
    }
    GPU_NO_UNROLL
    for (int64_t first = 0; first < args->k; first += GPU_MOE_CHOICES) {
        const moe_choices choices = read_choices(args, segment.token, first);
        GPU_UNROLL
        for (int i = 0; i < GPU_MOE_CHOICES; i++) {
            if (!is_routed(args, choices.rows[i]))
                continue;
            if (how == SPREAD_COPY)
                write_copies(args, form, segment, choices.rows[i], items);
            else
                write_weighted(args, form, segment, choices.rows[i], items, choices.weights[i]);
        }
    }
}

GPU_FUNCTION void clear_padding(const gpu_moe_args *args, int form, moe_segment segment)
{
    const gpu_words zero = {0, 0, 0, 0};
    const int64_t step = args->space.rows;
    gpu_words zeros[GPU_SPREAD_PACKS];
    GPU_UNROLL
    for (int i = 0; i < GPU_SPREAD_PACKS; i++)
        zeros[i] = zero;
    GPU_NO_UNROLL
    for (int64_t row = segment.token; row < args->row_count; row += GPU_MOE_CHOICES * step) {
        int32_t marks[GPU_MOE_CHOICES];
        GPU_UNROLL
        for (int i = 0; i < GPU_MOE_CHOICES; i++)
            marks[i] = row + i * step < args->row_count
                           ? GPU_AT(int32_t, matrix_at(&args->marks, row + i * step, 0))
                           : 0;
        GPU_UNROLL
        for (int i = 0; i < GPU_MOE_CHOICES; i++)
            if (marks[i] < 0)
                write_copies(args, form, segment, row + i * step, zeros);
    }
}

GPU_FUNCTION void spread(const gpu_moe_args *args, int form, int how)
{
    moe_segment segment;
    if (!take_segment(args, items_of_thread(form, GPU_SPREAD_PACKS), &segment))
        return;
    if (segment.token < args->token_count)
        spread_token(args, form, how, segment);
    clear_padding(args, form, segment);
}

/* The form GPU_F32 stands for packs of any dtype. */
GPU_FUNCTION void copy_rows(const gpu_moe_args *args, GPU_SHARED float *shared, int form)
{
    spread(args, form, SPREAD_COPY);
}
GPU_ENTRY(copy_rows_f32, copy_rows, gpu_moe_args, 1, 64, GPU_F32)
GPU_ANY_ENTRY(copy_rows, gpu_moe_args, 1, 48)

GPU_FUNCTION void weigh_rows(const gpu_moe_args *args, GPU_SHARED float *shared, int form)
{
    spread(args, form, SPREAD_WEIGHTED);
}
GPU_ENTRIES(weigh_rows, gpu_moe_args, 1, 80)

GPU_FUNCTION void clear_marks(const gpu_moe_args *args, GPU_SHARED float *shared, int form)
{
    const int64_t row = block_index(&args->space) * GPU_BLOCK + gpu_thread();
    if (row < args->row_count)
        GPU_AT(int32_t, matrix_at(&args->marks, row, 0)) = -1;
}
GPU_ANY_ENTRY(clear_marks, gpu_moe_args, 1, 32)

/* A thread checks a choice, and marks its row. */
GPU_FUNCTION void mark_rows(const gpu_moe_args *args, GPU_SHARED float *shared, int form)
{
    int64_t token, place;
    if (!take_columns(&args->space, 1, &token, &place))
        return;
    const int64_t row = index_at(&args->rows, token, place);
    if (is_out_of_range(args, row))
        report_fault(&args->space, GPU_FAULT_INDEX);
    else if (row >= 0 && gpu_atomic_cas32(matrix_at(&args->marks, row, 0), ~0u, 0u) == 0)
        report_fault(&args->space, GPU_FAULT_GROUPING);
}
GPU_ANY_ENTRY(mark_rows, gpu_moe_args, 1, 32)
