/* Finding sequences and keys in a paged cache. Lengths and tables come from the caller's memory, so
 * each is checked before an address is made from it. */
#ifndef GPU_PAGING_H
#define GPU_PAGING_H

#include "kernel.h"

/* The rows of q past the last sequence count as one more, which has no keys. */
typedef struct paged_sequence {
    int32_t index;
    int32_t begin, end; /* its rows of q; none if its lengths are wrong */
    int32_t keys;
    int32_t is_valid;
} paged_sequence;

GPU_FUNCTION int32_t first_token(const gpu_attention_args *args, int32_t sequence)
{
    return GPU_AT(int32_t, table_at(&args->cu_seqlens_q, sequence, 0));
}

GPU_FUNCTION paged_sequence read_sequence(const gpu_attention_args *args, int32_t index)
{
    const int is_real = index < args->sequences;
    const int32_t begin = first_token(args, index);
    const int32_t end = is_real ? first_token(args, index + 1) : args->tokens;
    const int32_t keys = is_real ? GPU_AT(int32_t, table_at(&args->kv_lens, index, 0)) : 0;
    const int is_valid =
        (index > 0 ? begin >= 0 : begin == 0) && begin <= end && end <= args->tokens &&
        (!is_real || begin == end || (keys >= end - begin && keys <= args->longest));
    const paged_sequence sequence = {index, is_valid ? begin : 0, is_valid ? end : 0, keys,
                                     is_valid};
    return sequence;
}

/* The first block looks at every sequence, since one with wrong lengths may get no block. */
GPU_FUNCTION void check_lengths(const gpu_attention_args *args)
{
    if (block_index(&args->space) != 0)
        return;
    for (int32_t index = gpu_thread(); index <= args->sequences; index += GPU_BLOCK)
        if (!read_sequence(args, index).is_valid)
            report_fault(&args->space, GPU_FAULT_LENGTH);
}

/* Where a sequence starts, counted in tokens, or in tiles with one to spare for each sequence. */
GPU_FUNCTION int64_t start_of(const gpu_attention_args *args, int32_t sequence, int in_tiles)
{
    const int64_t token = first_token(args, sequence);
    return in_tiles ? token / GPU_TILE + sequence : token;
}

/* The last sequence that starts at or before `place`. */
GPU_FUNCTION paged_sequence find_sequence(const gpu_attention_args *args, int64_t place,
                                          int in_tiles)
{
    int32_t low = 0;
    int32_t high = args->sequences;
    while (low < high) {
        const int32_t middle = high - (high - low) / 2;
        if (start_of(args, middle, in_tiles) <= place)
            low = middle;
        else
            high = middle - 1;
    }
    return read_sequence(args, low);
}

/* How many keys a row of q sees. */
GPU_FUNCTION int32_t visible_keys(const gpu_attention_args *args, paged_sequence sequence,
                                  int64_t token)
{
    const int is_inside = token >= sequence.begin && token < sequence.end;
    if (!is_inside || sequence.index == args->sequences)
        return 0;
    return sequence.keys - (int32_t)(sequence.end - 1 - token);
}

typedef struct paged_key {
    int32_t page, place;
    int32_t is_wanted;
} paged_key;

/* Starts reading the table; has_key then waits for it. */
GPU_FUNCTION paged_key look_up_key(const gpu_attention_args *args, int32_t sequence, uint32_t key,
                                   uint32_t end)
{
    const uint32_t column = key / (uint32_t)args->page_size;
    paged_key found = {0, (int32_t)(key - column * args->page_size), key < end};
    if (found.is_wanted)
        found.page = GPU_AT(int32_t, table_at(&args->block_tables, sequence, column));
    return found;
}

GPU_FUNCTION int has_key(const gpu_attention_args *args, paged_key key)
{
    return key.is_wanted && (uint32_t)key.page < (uint32_t)args->pages;
}

GPU_FUNCTION int is_outside(const gpu_attention_args *args, paged_key key)
{
    return key.is_wanted && !has_key(args, key);
}

GPU_FUNCTION gpu_row cached_row(const gpu_attention_args *args, const gpu_operand *cache,
                                paged_key key, int32_t kv_head)
{
    return row_at(&args->space, cache,
                  key.page * cache->strides[0] + kv_head * cache->strides[1] +
                      key.place * cache->strides[2]);
}

/* Of q or out. */
GPU_FUNCTION gpu_row head_row(const gpu_attention_args *args, const gpu_operand *operand,
                              int64_t token, int32_t head)
{
    return row_at(&args->space, operand, token * operand->strides[1] + head * operand->strides[2]);
}

/* GPU_HEAD_PART elements from `column` on; 0 where they are not wanted or past the head's end. */
GPU_FUNCTION void load_part(int wanted, int form, gpu_row row, int32_t column, float *values)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_HEAD_PART; i += width_of(form))
        unpack(form, fetch_if(wanted && column + i < row.space->columns, form, row, column + i),
               values + i);
}

GPU_FUNCTION void write_head_element(const gpu_attention_args *args, gpu_row out, int64_t column,
                                     float sum, float weight)
{
    write_float(args->out.dtype, out.address + column * args->out.strides[3],
                weight == 0.0f ? 0.0f : sum / weight);
}

#endif
