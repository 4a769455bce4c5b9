/* Finding sequences and keys in a paged cache. Lengths and tables come from the caller's memory, so
 * each is checked before an address is made from it. */
#ifndef GPU_PAGING_H
#define GPU_PAGING_H

#include "kernel.h"
#include "paging_args.h"

/* The rows of q past the last sequence count as one more, which has no keys. */
typedef struct paged_sequence {
    int32_t index;
    int32_t begin, end; /* its rows of q; none if its lengths are wrong */
    int32_t keys;
    int32_t is_valid;
} paged_sequence;

GPU_FUNCTION int32_t first_token(const gpu_paged_args *args, int32_t sequence)
{
    return GPU_AT(int32_t, table_at(&args->cu_seqlens_q, sequence, 0));
}

GPU_FUNCTION paged_sequence read_sequence(const gpu_paged_args *args, int32_t index)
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

GPU_FUNCTION int is_tiled(const gpu_paged_args *args, paged_sequence sequence)
{
    return sequence.end - sequence.begin >= args->tiled_tokens;
}

GPU_FUNCTION GPU_GLOBAL gpu_paged_share *share_of(const gpu_paged_args *args, int32_t sequence)
{
    return (GPU_GLOBAL gpu_paged_share *)args->schedule + sequence;
}

/* By fields, since HIP copies no struct between address spaces. */
GPU_FUNCTION gpu_paged_share read_share(const gpu_paged_args *args, int32_t sequence)
{
    GPU_GLOBAL const gpu_paged_share *kept = share_of(args, sequence);
    const gpu_paged_share share = {kept->first_task, kept->first_slot, kept->splits};
    return share;
}

enum { IN_TILES, IN_TASKS, IN_SLOTS };

/* Where a sequence starts. Tiles are counted with one to spare for each sequence. */
GPU_FUNCTION int64_t start_of(const gpu_paged_args *args, int32_t sequence, int unit)
{
    if (unit == IN_TILES)
        return (int64_t)first_token(args, sequence) / GPU_TILE + sequence;
    return unit == IN_TASKS ? share_of(args, sequence)->first_task
                            : share_of(args, sequence)->first_slot;
}

/* The last sequence that starts at or before `place`. */
GPU_FUNCTION paged_sequence find_sequence(const gpu_paged_args *args, int64_t place, int unit)
{
    int32_t low = 0;
    int32_t high = args->sequences;
    while (low < high) {
        const int32_t middle = high - (high - low) / 2;
        if (start_of(args, middle, unit) <= place)
            low = middle;
        else
            high = middle - 1;
    }
    return read_sequence(args, low);
}

/* How many keys a row of q sees. */
GPU_FUNCTION int32_t visible_keys(const gpu_paged_args *args, paged_sequence sequence,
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
GPU_FUNCTION paged_key look_up_key(const gpu_paged_args *args, int32_t sequence, uint32_t key,
                                   uint32_t end)
{
    const uint32_t column = narrow_quotient(key, &args->by_page_size);
    paged_key found = {0, (int32_t)(key - column * args->page_size), key < end};
    if (found.is_wanted)
        found.page = GPU_AT(int32_t, table_at(&args->block_tables, sequence, column));
    return found;
}

GPU_FUNCTION int has_key(const gpu_paged_args *args, paged_key key)
{
    return key.is_wanted && (uint32_t)key.page < (uint32_t)args->pages;
}

GPU_FUNCTION int is_outside(const gpu_paged_args *args, paged_key key)
{
    return key.is_wanted && !has_key(args, key);
}

GPU_FUNCTION gpu_row cached_row(const gpu_paged_args *args, const gpu_operand *cache, paged_key key,
                                int32_t kv_head)
{
    return row_at(&args->space, cache,
                  key.page * cache->strides[0] + kv_head * cache->strides[1] +
                      key.place * cache->strides[2]);
}

/* Of q or out. */
GPU_FUNCTION gpu_row head_row(const gpu_paged_args *args, const gpu_operand *operand, int64_t token,
                              int32_t head)
{
    return row_at(&args->space, operand, token * operand->strides[1] + head * operand->strides[2]);
}

/* GPU_HEAD_PART elements of a head, as they lie in memory. */
typedef struct head_part {
    gpu_words packs[GPU_HEAD_PART];
} head_part;

/* From `column` on; 0 where they are not wanted or past the head's end. */
GPU_FUNCTION void fetch_part(int wanted, int form, gpu_row row, int32_t column, head_part *part)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_HEAD_PART; i += width_of(form))
        part->packs[i] = fetch_if(wanted && column + i < row.space->columns, form, row, column + i);
}

GPU_FUNCTION void unpack_part(int form, const head_part *part, float *values)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_HEAD_PART; i += width_of(form))
        unpack(form, part->packs[i], values + i);
}

GPU_FUNCTION void load_part(int wanted, int form, gpu_row row, int32_t column, float *values)
{
    head_part part;
    fetch_part(wanted, form, row, column, &part);
    unpack_part(form, &part, values);
}

/* The sums, then `most` and `weight`. */
GPU_FUNCTION GPU_GLOBAL float *partial_of(const gpu_paged_args *args, int64_t slot, int32_t head)
{
    return (GPU_GLOBAL float *)args->partial +
           (slot * args->heads + head) * (args->space.columns + 2);
}

GPU_FUNCTION void write_head_element(const gpu_paged_args *args, gpu_row out, int64_t column,
                                     float sum, float weight)
{
    write_float(args->out.dtype, out.address + column * args->out.strides[3],
                weight == 0.0f ? 0.0f : sum / weight);
}

#endif
