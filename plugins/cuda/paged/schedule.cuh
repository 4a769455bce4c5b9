/* Which part of which tile a block takes. The lengths are on the device, so the host launches
 * enough blocks for any lengths, and each works out the same schedule by itself. */
#ifndef CUDA_PAGED_SCHEDULE_CUH
#define CUDA_PAGED_SCHEDULE_CUH

#include <kernels/kernel.h>

#include "../hopper/ptx.cuh"
#include "args.h"

extern __shared__ __align__(1024) char shared[];

DEVICE void report(const paged_args &args, uint32_t fault)
{
    if (*args.status == 0)
        *args.status = args.ticket | fault;
}

DEVICE int32_t read_entry(const gpu_table &table, uint32_t row, uint32_t column = 0)
{
    return *(const int32_t *)__cvta_global_to_generic(table_at(&table, row, column));
}

/* For what all lanes hold alike. The compiler then keeps it out of the threads' registers. */
DEVICE int32_t uniform(int32_t value)
{
    return __shfl_sync(ALL_LANES, value, 0);
}

DEVICE uint32_t divide_up(uint32_t count, uint32_t unit)
{
    return (count + unit - 1) / unit;
}

struct sequence {
    int32_t token, keys;
    int32_t rows; /* 0 if its lengths are wrong, or another launch takes it */
    bool is_valid;
};

DEVICE sequence read_sequence(const paged_args &args, int32_t index)
{
    const int32_t begin = read_entry(args.cu_seqlens_q, index);
    const int32_t end = read_entry(args.cu_seqlens_q, index + 1);
    const int32_t keys = read_entry(args.kv_lens, index);
    const bool is_valid = (index > 0 ? begin >= 0 : begin == 0) && begin <= end &&
                          end <= args.tokens &&
                          (begin == end || (keys >= end - begin && keys <= args.longest));
    const int32_t rows = is_valid ? (end - begin) * args.group : 0;
    const bool is_taken = rows >= args.fewest_rows && rows <= args.most_rows;
    return {begin, is_taken ? keys : 0, is_taken ? rows : 0, is_valid};
}

struct task {
    int32_t sequence;
    paged_part part; /* `count` is 0 if the block has none; `token` and `rows` are still unknown */
};

DEVICE task task_in_cluster(const paged_args &args)
{
    const int32_t tile = blockIdx.x >> (__ffs(args.cluster) - 1);
    const int32_t sequence = narrow_quotient(tile, &args.by_kv_heads);
    return {sequence,
            {0, 0, 0, tile - sequence * args.kv_heads, (int32_t)blockIdx.x & (args.cluster - 1),
             args.cluster, (int32_t)blockIdx.x}};
}

struct running_sum {
    uint64_t before, total;
};

/* Over the block's threads. `sums` has room for each warp's. */
template <int WARPS> DEVICE running_sum add_up(uint64_t term, uint64_t *sums)
{
    uint64_t sum = term;
#pragma unroll
    for (uint32_t distance = 1; distance < LANES; distance *= 2) {
        const uint64_t lower = __shfl_up_sync(ALL_LANES, sum, distance);
        sum += lane_index() >= distance ? lower : 0;
    }
    if (lane_index() == LANES - 1)
        sums[threadIdx.x / LANES] = sum;
    __syncthreads();
    running_sum result = {sum - term, 0};
#pragma unroll
    for (uint32_t warp = 0; warp < WARPS; warp++) {
        result.before += warp < threadIdx.x / LANES ? sums[warp] : 0;
        result.total += sums[warp];
    }
    return result;
}

/* What a sequence takes, over all cache heads. */
struct demand {
    uint32_t tiles, steps, parts;

    /* Blocks in the low half and slots in the high one, so that one sum counts both. */
    __device__ uint64_t places() const
    {
        const uint64_t blocks = tiles * parts;
        return parts > 1 ? blocks << 32 | blocks : blocks;
    }
};

template <int ROWS> DEVICE demand demand_of(const paged_args &args, sequence of, uint32_t share)
{
    const uint32_t steps = divide_up(of.keys, PAGED_STEP_KEYS);
    return {divide_up(of.rows, ROWS) * args.kv_heads, steps, max(1u, steps / share)};
}

/* Later tiles see more keys, so they go first. */
template <int ROWS>
DEVICE task task_within(const paged_args &args, int32_t sequence, demand of, uint64_t before)
{
    const uint32_t block = blockIdx.x - (uint32_t)before;
    const uint32_t outer = narrow_quotient(block, &args.by_kv_heads);
    const int32_t kv_head = block - outer * args.kv_heads;
    const int32_t index = outer % of.parts, later = outer / of.parts;
    const int32_t tile = narrow_quotient(of.tiles, &args.by_kv_heads) - 1 - later;
    const int32_t slot = (before >> 32) + (later * args.kv_heads + kv_head) * of.parts + index;
    return {sequence, {0, tile * ROWS, 0, kv_head, index, (int32_t)of.parts, slot}};
}

/* A tile is cut into parts of about one share of all steps. After a length fault, nothing is. */
template <int ROWS> DEVICE task find_task(const paged_args &args)
{
    constexpr int WARPS = ROWS / PAGED_WARP_ROWS;
    struct board {
        uint64_t steps[WARPS], places[WARPS];
        task found;
    } &common = *(board *)shared;
    const int32_t run = divide_up(args.sequences, WARPS * LANES);
    const int32_t first = threadIdx.x * run, end = min(first + run, args.sequences);

    uint64_t steps = 0;
    bool is_valid = true;
#pragma unroll 1
    for (int32_t index = first; index < end; index++) {
        const sequence of = read_sequence(args, index);
        const demand whole = demand_of<ROWS>(args, of, 1);
        steps += (uint64_t)whole.tiles * whole.steps;
        is_valid &= of.is_valid;
    }
    steps = add_up<WARPS>(steps, common.steps).total;
    const uint32_t share = smaller(steps / args.shares + 1, 1 << 28);
    const uint32_t least = max(share, args.least_steps);

    uint64_t places = 0;
#pragma unroll 1
    for (int32_t index = first; index < end; index++)
        places += demand_of<ROWS>(args, read_sequence(args, index), least).places();
    const running_sum all = add_up<WARPS>(places, common.places);
    is_valid = __syncthreads_and(is_valid);
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        *args.used_slots = is_valid ? all.total >> 32 : 0;
        if (!is_valid)
            report(args, GPU_FAULT_LENGTH);
    }
    if (uniform(!is_valid || blockIdx.x >= (uint32_t)all.total))
        return {};

    uint64_t before = all.before;
#pragma unroll 1
    for (int32_t index = first; blockIdx.x - (uint32_t)before < (uint32_t)places; index++) {
        const demand of = demand_of<ROWS>(args, read_sequence(args, index), least);
        if (blockIdx.x - (uint32_t)before < (uint32_t)of.places()) {
            common.found = task_within<ROWS>(args, index, of, before);
            break;
        }
        before += of.places();
    }
    __syncthreads();
    const task found = common.found;
    __syncthreads();
    return {uniform(found.sequence),
            {0, uniform(found.part.first_row), 0, uniform(found.part.kv_head),
             uniform(found.part.index), uniform(found.part.count), uniform(found.part.slot)}};
}

/* A part with its lengths. */
struct work {
    paged_part part;
    int32_t first_visible; /* the keys that the sequence's first new token sees */
    int32_t keys;          /* that the tile's last row sees */
};

DEVICE int32_t token_of(const paged_args &args, const paged_part &part, int32_t row)
{
    return narrow_quotient(part.first_row + row, &args.by_group);
}

template <int ROWS> DEVICE work read_work(const paged_args &args, task given)
{
    const sequence of = read_sequence(args, given.sequence);
    if (!of.is_valid)
        report(args, GPU_FAULT_LENGTH);
    paged_part part = given.part;
    part.token = of.token;
    part.rows = min(of.rows - part.first_row, ROWS);
    const int32_t first_visible = of.keys - narrow_quotient(of.rows, &args.by_group) + 1;
    return {part, first_visible, first_visible + token_of(args, part, part.rows - 1)};
}

/* Where a tile's row starts in q or out. */
DEVICE uint64_t row_address(const paged_args &args, const gpu_table &tensor, const paged_part &part,
                            int32_t row)
{
    const int32_t token = token_of(args, part, row);
    const int32_t head = (part.kv_head - token) * args.group + part.first_row + row;
    return table_at(&tensor, part.token + token, head);
}

#endif
