/* A team is a power of two of neighbouring threads that share a row. It may be part of a sub-group
 * or span several, so nothing here depends on the number of lanes.
 *
 * Every thread of the block must reach a reduction, outside any branch that only some take. Each
 * gets its team's result, summed in an order that depends on the team's size alone. */
#ifndef GPU_TEAM_H
#define GPU_TEAM_H

#include "kernel.h"

#define GPU_TEAM_WORDS (2 * GPU_BLOCK / GPU_LANES) /* shared memory that a reduction needs */

enum { TEAM_SUM, TEAM_MAX };

GPU_FUNCTION float combine(int how, float a, float b)
{
    return how == TEAM_SUM ? a + b : gpu_max(a, b);
}

GPU_FUNCTION float combine_lanes(int how, uint32_t lanes, float value)
{
    for (uint32_t step = 1; step < lanes; step *= 2)
        value = combine(how, value,
                        gpu_float_from_bits(gpu_shuffle_xor(gpu_bits_from_float(value), step)));
    return value;
}

/* TEAM_MAX passes over NaN. */
GPU_FUNCTION float team_reduce(int how, uint32_t size, GPU_SHARED float *shared, float value)
{
    if (size < GPU_LANES)
        return combine_lanes(how, size, value);
    value = combine_lanes(how, GPU_LANES, value);
    if (size == GPU_LANES)
        return value;
    if (gpu_thread() % GPU_LANES == 0)
        shared[gpu_thread() / GPU_LANES] = value;
    gpu_barrier();
    /* Such a team has an even number of sub-groups. */
    GPU_SHARED const float *parts = shared + (gpu_thread() & ~(size - 1)) / GPU_LANES;
    value = combine(how, parts[0], parts[1]);
    GPU_NO_UNROLL
    for (uint32_t i = 2; i < size / GPU_LANES; i += 2)
        value = combine(how, value, combine(how, parts[i], parts[i + 1]));
    gpu_barrier();
    return value;
}

GPU_FUNCTION int64_t combine_integers(int how, int64_t a, int64_t b)
{
    return how == TEAM_SUM ? a + b : a > b ? a : b;
}

GPU_FUNCTION int64_t team_reduce_integers(int how, uint32_t size, GPU_SHARED float *shared,
                                          int64_t value)
{
    GPU_SHARED int64_t *slots = (GPU_SHARED int64_t *)shared;
    for (uint32_t step = 1; step < GPU_LANES; step *= 2) {
        const uint64_t low = gpu_shuffle_xor((uint32_t)value, step);
        const uint64_t high = gpu_shuffle_xor((uint32_t)((uint64_t)value >> 32), step);
        value = step < size ? combine_integers(how, value, (int64_t)(high << 32 | low)) : value;
    }
    if (size <= GPU_LANES)
        return value;
    if (gpu_thread() % GPU_LANES == 0)
        slots[gpu_thread() / GPU_LANES] = value;
    gpu_barrier();
    const uint32_t first = (gpu_thread() & ~(size - 1)) / GPU_LANES;
    value = slots[first];
    for (uint32_t i = 1; i < size / GPU_LANES; i++)
        value = combine_integers(how, value, slots[first + i]);
    gpu_barrier();
    return value;
}

/* A thread's part of its team's row: the packs at `first`, `first + step` and so on below `end`. */
typedef struct gpu_team {
    int64_t row;
    int64_t end;
    int32_t first;
    int32_t step;
    uint32_t size;
    int32_t leads; /* true in one thread of each row */
} gpu_team;

/* Teams past the last row get that row with no columns, and so still reach every reduction. */
GPU_FUNCTION gpu_team join_team(const gpu_space *space, int form)
{
    const int64_t row = (block_index(space) * GPU_BLOCK + gpu_thread()) >> space->team_shift;
    gpu_team team;
    team.size = 1u << space->team_shift;
    team.row = smaller(row, space->rows - 1);
    team.end = row < space->rows ? space->columns : 0;
    team.first = (gpu_thread() & (team.size - 1)) * width_of(form);
    team.step = team.size * width_of(form);
    team.leads = team.first == 0 && row < space->rows;
    return team;
}

/* A group is GPU_GROUP of a thread's packs, from the column `start`. */
typedef float gpu_group[GPU_GROUP][GPU_MAX_WIDTH];

GPU_FUNCTION int64_t next_group(gpu_team team, int64_t start)
{
    return start + GPU_GROUP * team.step;
}

GPU_FUNCTION int has_pack(gpu_team team, int64_t start, int pack)
{
    return pack * team.step < team.end - start;
}

/* Whether the row is too long to stay in one group of registers between passes. */
GPU_FUNCTION int has_many_groups(gpu_team team)
{
    return team.end > GPU_GROUP * team.step;
}

/* Packs beyond the row's end are 0. */
GPU_FUNCTION void load_group(int form, gpu_row row, gpu_team team, int64_t start, gpu_group values)
{
    gpu_words packs[GPU_GROUP];
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++)
        packs[pack] = fetch_if(has_pack(team, start, pack), form, row, start + pack * team.step);
    GPU_UNROLL
    for (int pack = 0; pack < GPU_GROUP; pack++)
        unpack(form, packs[pack], values[pack]);
}

#endif
