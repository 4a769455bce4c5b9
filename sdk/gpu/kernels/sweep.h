/* Where a block of attention or of its gradient works. It owns a tile of lines of one key head of
 * one sequence, and sweeps over the lines that those meet. One side's lines are keys. The other's
 * are the queries that read the head: all heads of the group for one token, then for the next.
 *
 * `by_key` is a constant: whether the block owns keys. Running sums come from the caller's memory,
 * so they are checked before an address is made from them. */
#ifndef GPU_SWEEP_H
#define GPU_SWEEP_H

#include "kernel.h"
#include "sweep_args.h"

typedef struct sweep {
    int32_t batch, head, split;
    int32_t column;                 /* its first of the results */
    int32_t first_query, first_key; /* tokens before the sequence */
    int32_t lead;                   /* a query sees keys up to its token plus this */
    int32_t own, own_end;           /* lines of the sequence */
    int32_t met, met_end;
} sweep;

typedef struct token_span {
    int32_t first, count; /* the count is negative if the sums are wrong */
} token_span;

GPU_FUNCTION int32_t least(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

GPU_FUNCTION int32_t sum_at(const gpu_sweep_args *args, int of_keys, int32_t sequence)
{
    return GPU_AT(int32_t, table_at(of_keys ? &args->key_sums : &args->query_sums, sequence, 0));
}

/* The tokens past the last packed sequence count as one more. */
GPU_FUNCTION token_span span_of(const gpu_sweep_args *args, int of_keys, int32_t sequence)
{
    const int32_t tokens = of_keys ? args->keys : args->queries;
    token_span span = {0, tokens};
    if (args->query_sums.address) {
        const int32_t end =
            sequence < args->sequences ? sum_at(args, of_keys, sequence + 1) : tokens;
        span.first = sum_at(args, of_keys, sequence);
        const int starts_well = sequence > 0 ? span.first >= 0 : span.first == 0;
        span.count = starts_well && span.first <= end && end <= tokens ? end - span.first : -1;
        if (sequence < args->sequences &&
            span.count > (of_keys ? args->most_keys : args->most_queries))
            span.count = -1;
    }
    return span;
}

/* The first block looks at every sequence, since one with wrong sums may get no block. */
GPU_FUNCTION void check_sums(const gpu_sweep_args *args)
{
    if (block_index(&args->space) != 0 || !args->query_sums.address)
        return;
    GPU_NO_UNROLL
    for (int32_t sequence = gpu_thread(); sequence <= args->sequences; sequence += GPU_BLOCK)
        if (span_of(args, 0, sequence).count < 0 || span_of(args, 1, sequence).count < 0)
            report_fault(&args->space, GPU_FAULT_LENGTH);
}

/* Where a packed sequence's tiles start, with one to spare for each earlier sequence. */
GPU_FUNCTION int64_t first_place(const gpu_sweep_args *args, int by_key, int tile, int32_t sequence)
{
    return (int64_t)sum_at(args, by_key, sequence) * (by_key ? 1 : args->group) / tile + sequence;
}

/* Returns the sequence that a place belongs to, and makes it a place within that. */
GPU_FUNCTION int32_t find_place(const gpu_sweep_args *args, int by_key, int tile, int64_t *place)
{
    if (!args->query_sums.address) {
        const int32_t tiles = ((by_key ? args->keys : args->queries * args->group) - 1) / tile + 1;
        const int32_t batch = (int32_t)(*place / tiles);
        *place -= (int64_t)batch * tiles;
        return batch;
    }
    int32_t low = 0;
    GPU_NO_UNROLL
    for (int32_t high = args->sequences + 1; high - low > 1;) {
        const int32_t middle = low + (high - low) / 2;
        if (first_place(args, by_key, tile, middle) <= *place)
            low = middle;
        else
            high = middle;
    }
    *place -= first_place(args, by_key, tile, low);
    return low;
}

GPU_FUNCTION int32_t token_of(const gpu_sweep_args *args, int32_t line)
{
    return (int32_t)narrow_quotient(line, &args->by_group);
}

/* Cuts the `lines` that the block might meet down to those it sees, then to its split's share. */
GPU_FUNCTION void narrow_sweep(const gpu_sweep_args *args, int by_key, int tile, int32_t lines,
                               sweep *at)
{
    const int32_t first = by_key && at->own > at->lead ? (at->own - at->lead) * args->group : 0;
    const int32_t end =
        by_key ? lines : least(lines, token_of(args, at->own_end - 1) + at->lead + 1);
    const int32_t tiles = end > first ? (end - first - 1) / tile + 1 : 0;
    at->met = first + tiles * at->split / args->splits * tile;
    at->met_end = least(end, first + tiles * (at->split + 1) / args->splits * tile);
}

/* The tiles are counted in lines. False, in all threads, for a block with nothing to own. Late
 * queries and early keys meet the most lines, so they go first. */
GPU_FUNCTION int find_sweep(const gpu_sweep_args *args, int by_key, int own_tile, int met_tile,
                            sweep *at)
{
    const int64_t sharing = (int64_t)args->heads * args->chunks * args->splits;
    const int64_t order = block_index(&args->space) / sharing;
    const uint32_t share = (uint32_t)(block_index(&args->space) - order * sharing);
    int64_t place = by_key ? order : args->places - 1 - order;
    check_sums(args);
    const int32_t sequence = find_place(args, by_key, own_tile, &place);
    const token_span queries = span_of(args, 0, sequence);
    const token_span keys = span_of(args, 1, sequence);
    const int32_t query_lines = queries.count * args->group;
    const int32_t lines = by_key ? keys.count : query_lines;
    if (queries.count < 0 || keys.count < 0 || place < 0 || place * own_tile >= lines)
        return 0;
    at->batch = args->query_sums.address ? 0 : sequence;
    at->head = share % args->heads;
    at->split = share / args->heads % args->splits;
    at->column = share / args->heads / args->splits * SWEEP_COLUMNS;
    at->first_query = queries.first;
    at->first_key = keys.first;
    at->lead = keys.count - (args->causal ? queries.count : 0);
    at->own = (int32_t)place * own_tile;
    at->own_end = least(at->own + own_tile, lines);
    narrow_sweep(args, by_key, met_tile,
                 sequence == args->sequences ? 0
                 : by_key                    ? query_lines
                                             : keys.count,
                 at);
    return 1;
}

/* The address of a line of an operand that has one for each key, or else for each query. */
GPU_FUNCTION uint64_t line_at(const gpu_sweep_args *args, const sweep *at,
                              const gpu_operand *operand, int of_keys, int32_t line)
{
    const int32_t token = of_keys ? line : token_of(args, line);
    const int32_t head = of_keys ? at->head : (at->head - token) * args->group + line;
    return operand->address + at->batch * operand->strides[0] +
           ((of_keys ? at->first_key : at->first_query) + token) * operand->strides[1] +
           head * operand->strides[2];
}

/* The same in a result, of which each split has its own. */
GPU_FUNCTION uint64_t result_at(const gpu_sweep_args *args, const sweep *at,
                                const gpu_operand *result, int of_keys, int32_t line)
{
    return line_at(args, at, result, of_keys, line) +
           (int64_t)at->split * args->batches * result->strides[0];
}

#endif
