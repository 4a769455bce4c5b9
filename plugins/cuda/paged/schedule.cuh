/* Which tasks a block takes, in each of the three schedules of args.h. Every block works the whole
 * schedule out from the lengths, in shared memory that is free again afterwards. If any length is
 * wrong, no block gets a task. */
#ifndef CUDA_PAGED_SCHEDULE_CUH
#define CUDA_PAGED_SCHEDULE_CUH

#include "task.cuh"

/* What starting a tile costs, in steps. */
constexpr uint32_t START_STEPS = 2;

/* Of `count` parts, one takes every count-th step. */
DEVICE task interleaved(int32_t sequence, paged_part part)
{
    return {sequence,  part, part.index * PAGED_STEP_KEYS, part.count * PAGED_STEP_KEYS, INT32_MAX,
            part.slot, 0};
}

DEVICE task task_in_cluster(const paged_args &args)
{
    const int32_t tile = blockIdx.x >> (__ffs(args.cluster) - 1);
    const int32_t sequence = narrow_quotient(tile, &args.by_kv_heads);
    const int32_t rank = blockIdx.x & (args.cluster - 1);
    return interleaved(sequence, {0, 0, 0, tile - sequence * args.kv_heads, rank, args.cluster, 0});
}

struct running_sum {
    uint64_t before, total;
};

/* A sequence's tiles, over all cache heads, and the steps of its last. */
struct demand {
    uint32_t tiles, steps;
};

/* Each thread looks after a run of the sequences. */
template <int ROWS> struct survey {
    static constexpr int WARPS = ROWS / PAGED_WARP_ROWS;
    struct board {
        uint64_t sums[2][WARPS];
        task found;
    };

    const paged_args &args;
    int32_t first, end;
    bool is_valid = true;

    __device__ survey(const paged_args &given) : args(given)
    {
        const int32_t run = divide_up(args.sequences, WARPS * LANES);
        first = threadIdx.x * run;
        end = min(first + run, args.sequences);
    }

    DEVICE board &common()
    {
        return *(board *)shared;
    }

    __device__ demand demand_of(int32_t sequence)
    {
        const lengths of = read_lengths<through::l1>(args, sequence);
        is_valid &= are_valid(args, sequence, of);
        const int32_t rows = is_valid ? (of.end - of.begin) * args.group : 0;
        if (rows < args.fewest_rows || rows > args.most_rows)
            return {};
        return {divide_up(rows, ROWS) * args.kv_heads, divide_up(of.keys, PAGED_STEP_KEYS)};
    }

    /* Of `measure` over the sequences. Each of a block's sums has its own `turn`. */
    template <typename Measure> __device__ running_sum add_up(int turn, Measure measure)
    {
        uint64_t own = 0;
#pragma unroll 1
        for (int32_t sequence = first; sequence < end; sequence++)
            own += measure(demand_of(sequence));
        uint64_t sum = own;
#pragma unroll
        for (uint32_t distance = 1; distance < LANES; distance *= 2) {
            const uint64_t lower = __shfl_up_sync(ALL_LANES, sum, distance);
            sum += lane_index() >= distance ? lower : 0;
        }
        uint64_t *sums = common().sums[turn];
        if (lane_index() == LANES - 1)
            sums[threadIdx.x / LANES] = sum;
        is_valid = __syncthreads_and(is_valid);
        report_if(!is_valid && blockIdx.x == 0 && threadIdx.x == 0, args, GPU_FAULT_LENGTH);
        running_sum result = {sum - own, 0};
#pragma unroll
        for (uint32_t warp = 0; warp < WARPS; warp++) {
            result.before += warp < threadIdx.x / LANES ? sums[warp] : 0;
            result.total += is_valid ? sums[warp] : 0;
        }
        return result;
    }

    /* What one thread left on the board. */
    DEVICE task take_found()
    {
        __syncthreads();
        const task found = common().found;
        __syncthreads();
        return found;
    }
};

/* For what all lanes hold alike. The compiler then keeps it out of the threads' registers. */
DEVICE int32_t uniform(int32_t value)
{
    return __shfl_sync(ALL_LANES, value, 0);
}

/* `before` counts earlier sequences' blocks in its low half, and their slots in its high one. Later
 * tiles see more keys, so they go first. */
template <int ROWS>
DEVICE paged_part part_of_grid(const paged_args &args, demand of, int32_t parts, uint64_t before)
{
    const uint32_t block = blockIdx.x - (uint32_t)before;
    const uint32_t outer = narrow_quotient(block, &args.by_kv_heads);
    const int32_t kv_head = block - outer * args.kv_heads;
    const int32_t index = outer % parts, later = outer / parts;
    const int32_t tile = narrow_quotient(of.tiles, &args.by_kv_heads) - 1 - later;
    const int32_t slot = (before >> 32) + (later * args.kv_heads + kv_head) * parts + index;
    return {0, tile * ROWS, 0, kv_head, index, parts, slot};
}

/* A block that gets none ends here. */
template <int ROWS> DEVICE task task_in_grid(const paged_args &args)
{
    survey<ROWS> all(args);
    const uint64_t steps =
        all.add_up(0, [](demand of) { return (uint64_t)of.tiles * of.steps; }).total;
    const uint32_t share =
        max((uint32_t)smaller(steps / args.shares + 1, INT32_MAX), args.least_steps);
    const auto parts_of = [=](demand of) { return max(1u, of.steps / share); };
    const auto places_of = [=](demand of) {
        const uint64_t blocks = of.tiles * parts_of(of);
        return parts_of(of) > 1 ? blocks << 32 | blocks : blocks;
    };
    const running_sum places = all.add_up(1, places_of);
    if (blockIdx.x == 0 && threadIdx.x == 0)
        *args.used_records = places.total >> 32;
    if (blockIdx.x >= (uint32_t)places.total)
        asm volatile("exit;");

    uint64_t before = places.before;
#pragma unroll 1
    for (int32_t index = all.first; index < all.end && (uint32_t)before <= blockIdx.x; index++) {
        const demand of = all.demand_of(index);
        if (blockIdx.x < (uint32_t)(before + places_of(of)))
            all.common().found = {index, part_of_grid<ROWS>(args, of, parts_of(of), before)};
        before += places_of(of);
    }
    const task found = all.take_found();
    return interleaved(uniform(found.sequence),
                       {0, uniform(found.part.first_row), 0, uniform(found.part.kv_head),
                        uniform(found.part.index), uniform(found.part.count),
                        uniform(found.part.slot)});
}

/* The task at `place` of the line, in the sequence that starts at `before`. A tile that blocks a
 * to b share has the slots from 2a to a + b. Of a block's two records, the second is for a tile
 * that starts in its share. */
template <int ROWS>
DEVICE task task_at(const paged_args &args, int32_t sequence, demand of, uint64_t before,
                    uint64_t place, uint32_t share)
{
    const uint32_t cost = of.steps + START_STEPS, tile = (place - before) / cost;
    const uint32_t done = place - before - (uint64_t)tile * cost;
    const uint32_t used = place - (uint64_t)blockIdx.x * share, left = share - used;
    const uint32_t taken = min(left, cost - done);
    const int32_t earlier = done > used ? divide_up(done - used, share) : 0;
    const int32_t later = divide_up(cost - done - taken, share);
    const int32_t row_tile = narrow_quotient(tile, &args.by_kv_heads);
    const auto key_at = [](uint32_t spent) {
        return (int32_t)(max(spent, START_STEPS) - START_STEPS) * PAGED_STEP_KEYS;
    };
    return {sequence,
            {0, row_tile * ROWS, 0, (int32_t)tile - row_tile * args.kv_heads, earlier,
             earlier + 1 + later, 2 * (int32_t)blockIdx.x - earlier},
            key_at(done),
            PAGED_STEP_KEYS,
            key_at(done + taken),
            2 * (int32_t)blockIdx.x + (done == 0),
            taken < left ? used + taken : 0};
}

/* The task that follows the first `used` steps of the block's share. */
template <int ROWS> DEVICE task task_in_line(const paged_args &args, uint32_t used)
{
    survey<ROWS> all(args);
    const auto cost_of = [](demand of) { return (uint64_t)of.tiles * (of.steps + START_STEPS); };
    const running_sum line = all.add_up(0, cost_of);
    const uint32_t share =
        max((uint32_t)((line.total + gridDim.x - 1) / gridDim.x), args.least_steps);
    const uint64_t place = (uint64_t)blockIdx.x * share + used;
    if (used == 0 && threadIdx.x < 2) {
        args.parts[2 * blockIdx.x + threadIdx.x].count = 0;
        if (blockIdx.x == 0)
            *args.used_records = 2 * gridDim.x;
    }
    if (place >= line.total)
        return {};

    uint64_t before = line.before;
#pragma unroll 1
    for (int32_t index = all.first; index < all.end && before <= place; index++) {
        const demand of = all.demand_of(index);
        if (place < before + cost_of(of))
            all.common().found = task_at<ROWS>(args, index, of, before, place, share);
        before += cost_of(of);
    }
    return all.take_found();
}

#endif
