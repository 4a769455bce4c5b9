/* The kernels of one chain, after the macros that source.c writes.
 *
 * Memory bounds them. A thread starts the reads of CHAIN_GROUPS groups before it uses one, and
 * neighbouring threads take neighbouring groups. Elements that fill no group, which there are only
 * if CHAIN_RAGGED, are taken singly. A reduction adds in an order that its sizes alone decide. */
#include "steps.cuh"

#include "groups.cuh"

template <int width>
GPU_FUNCTION void evaluate(const gpu_chain_args *args, const group *inputs, float *results)
{
#define INPUT(operand) input_at<operand>(args, inputs, i)
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        CHAIN_STEPS
        results[i] = CHAIN_RESULT;
    }
}

#define CHAIN_ENTRY(name, body)                                                                    \
    GPU_KERNEL(CHAIN_REGISTERS) name(GPU_PARAMETER(gpu_chain_args, parameter))                     \
    {                                                                                              \
        gpu_wait_for_earlier_work();                                                               \
        body(GPU_PARAMETER_ADDRESS(parameter));                                                    \
    }

#ifndef CHAIN_COMBINE

/* A group beyond `end` reads the first again, which keeps the reads free of branches. */
template <int width, int groups>
GPU_FUNCTION void map_groups(const gpu_chain_args *args, position first, position end)
{
    group inputs[groups];
    if (first >= end)
        return;
    GPU_UNROLL
    for (int i = 0; i < groups; i++) {
        const position at = first + i * GPU_BLOCK * width;
        fetch<width>(args, at < end ? at : first, &inputs[i]);
    }
    float results[groups][CHAIN_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < groups; i++)
        evaluate<width>(args, &inputs[i], results[i]);
    GPU_UNROLL
    for (int i = 0; i < groups; i++) {
        const position at = first + i * GPU_BLOCK * width;
        if (at < end)
            put<width>(args, at, results[i]);
    }
}

GPU_FUNCTION void map(const gpu_chain_args *args)
{
    const position block = block_index(&args->space), count = args->count;
    const position whole = count - count % CHAIN_WIDTH;
    map_groups<CHAIN_WIDTH, CHAIN_GROUPS>(
        args, (block * CHAIN_GROUPS * GPU_BLOCK + gpu_thread()) * CHAIN_WIDTH, whole);
#if CHAIN_RAGGED
    if (block == 0)
        map_groups<1, 1>(args, whole + gpu_thread(), count);
#endif
}

CHAIN_ENTRY(chain, map)

#else

#define sum_of __fadd_rn

template <int width, int groups>
GPU_FUNCTION float fold_groups(const gpu_chain_args *args, position first, position step)
{
    group inputs[groups];
    float totals[groups];
    GPU_UNROLL
    for (int i = 0; i < groups; i++)
        fetch<width>(args, first + i * step, &inputs[i]);
    GPU_UNROLL
    for (int i = 0; i < groups; i++) {
        float terms[CHAIN_WIDTH];
        evaluate<width>(args, &inputs[i], terms);
        totals[i] = i ? CHAIN_COMBINE(totals[i - 1], terms[0]) : terms[0];
        GPU_UNROLL
        for (int term = 1; term < width; term++)
            totals[i] = CHAIN_COMBINE(totals[i], terms[term]);
    }
    return totals[groups - 1];
}

/* One thread's share of the elements from `begin` up to `end`. */
GPU_FUNCTION float fold_range(const gpu_chain_args *args, position begin, position end,
                              uint32_t member, uint32_t team)
{
    float total = CHAIN_NEUTRAL;
    if constexpr (CHAIN_RAGGED) {
        const position head = min(end - begin, (0 - begin) % CHAIN_WIDTH);
        const position tail = (end - begin - head) % CHAIN_WIDTH;
        GPU_NO_UNROLL
        for (position i = member; i < head + tail; i += team)
            total = CHAIN_COMBINE(
                total, (fold_groups<1, 1>(args, i < head ? begin + i : end - 1 - (i - head), 0)));
        begin += head;
        end -= tail;
    }
    const position step = team * CHAIN_WIDTH;
    position at = begin + member * CHAIN_WIDTH;
    GPU_NO_UNROLL
    for (; at + (CHAIN_GROUPS - 1) * step < end; at += CHAIN_GROUPS * step)
        total = CHAIN_COMBINE(total, (fold_groups<CHAIN_WIDTH, CHAIN_GROUPS>(args, at, step)));
    GPU_NO_UNROLL
    for (; CHAIN_GROUPS > 1 && at < end; at += step)
        total = CHAIN_COMBINE(total, (fold_groups<CHAIN_WIDTH, 1>(args, at, step)));
    return total;
}

/* Every thread of the block calls it. A team's first thread gets the team's total. */
GPU_FUNCTION float fold_team(float total, uint32_t team)
{
    GPU_SHARED_ARRAY(shared, GPU_BLOCK / GPU_LANES);
    GPU_UNROLL
    for (uint32_t mask = 1; mask < GPU_LANES; mask *= 2)
        if (mask < team)
            total = CHAIN_COMBINE(
                total, gpu_float_from_bits(gpu_shuffle_xor(gpu_bits_from_float(total), mask)));
    if (team <= GPU_LANES)
        return total;
    const uint32_t warp = gpu_thread() / GPU_LANES;
    if (gpu_thread() % GPU_LANES == 0)
        shared[warp] = total;
    gpu_barrier();
    GPU_NO_UNROLL
    for (uint32_t other = 1; (gpu_thread() & team - 1) == 0 && other < team / GPU_LANES; other++)
        total = CHAIN_COMBINE(total, shared[warp + other]);
    return total;
}

GPU_FUNCTION position team_index(const gpu_chain_args *args)
{
    const uint32_t shift = args->space.team_shift;
    return (position)block_index(&args->space) * (GPU_BLOCK >> shift) + (gpu_thread() >> shift);
}

GPU_FUNCTION void conclude(const gpu_chain_args *args, position row, float total)
{
    total = CHAIN_DIVIDES ? total / args->divisor : total;
    put<1>(args, row, &total);
}

GPU_FUNCTION void reduce(const gpu_chain_args *args)
{
    const uint32_t team = 1 << args->space.team_shift, member = gpu_thread() & team - 1;
    const position index = team_index(args), row = quotient(index, &args->by_parts);
    const position length = args->row_length, part_length = args->part_length;
    const position skipped = (index - row * (position)args->parts) * part_length;
    const position begin = row * length + skipped;
    const bool is_live = row < (position)args->rows;
    float total = CHAIN_NEUTRAL;
    if (is_live)
        total = fold_range(args, begin, begin + min(part_length, length - skipped), member, team);
    total = fold_team(total, team);
    if (is_live && member == 0 && args->partials)
        CUDA_AT(float, args->partials)[index] = total;
    else if (is_live && member == 0)
        conclude(args, row, total);
}

GPU_FUNCTION void join(const gpu_chain_args *args)
{
    const uint32_t team = 1 << args->space.team_shift, member = gpu_thread() & team - 1;
    const position row = team_index(args), parts = row < (position)args->rows ? args->parts : 0;
    float total = CHAIN_NEUTRAL;
    GPU_UNROLL_SOME
    for (position part = member; part < parts; part += team)
        total = CHAIN_COMBINE(total, CUDA_AT(float, args->partials)[row * parts + part]);
    total = fold_team(total, team);
    if (parts && member == 0)
        conclude(args, row, total);
}

CHAIN_ENTRY(chain, reduce)
CHAIN_ENTRY(chain_join, join)

#endif
