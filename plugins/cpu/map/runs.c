#include "map/runs.h"

#define INLINE static inline __attribute__((always_inline))

INLINE void move_as(int64_t bytes, map_runs target, map_runs source, int64_t count, int64_t width)
{
    for (int64_t run = 0; run < count; run++) {
        char *to = target.data + run * target.between * bytes;
        const char *from = source.data + run * source.between * bytes;
#pragma GCC unroll 4
        for (int64_t i = 0; i < width; i++)
            memcpy(to + i * target.within * bytes, from + i * source.within * bytes, (size_t)bytes);
    }
}

/* The longer axis goes innermost, unless it crosses rows that can be copied whole. */
void cpu_move_runs(int64_t bytes, map_runs target, map_runs source, int64_t count, int64_t width)
{
    if (target.within == 1 && source.within == 1 && width * bytes >= 16) {
        for (int64_t run = 0; run < count; run++)
            memcpy(target.data + run * target.between * bytes,
                   source.data + run * source.between * bytes, (size_t)(width * bytes));
    } else if (count > width) {
        cpu_move_runs(bytes, (map_runs){target.data, target.within, target.between},
                      (map_runs){source.data, source.within, source.between}, width, count);
    } else if (bytes == 1) {
        move_as(1, target, source, count, width);
    } else if (bytes == 2) {
        move_as(2, target, source, count, width);
    } else if (bytes == 4) {
        move_as(4, target, source, count, width);
    } else {
        move_as(8, target, source, count, width);
    }
}

/* Writes `count` copies of an element, and up to MAP_SPILL bytes more. */
INLINE void fill(int64_t bytes, const void *element, char *target, int64_t count)
{
    typedef uint64_t words __attribute__((vector_size(16)));
    uint64_t word = 0;
    memcpy(&word, element, (size_t)bytes);
    const words copies = word * (UINT64_MAX / (UINT64_MAX >> (64 - 8 * bytes))) + (words){0};
    const char *end = target + count * bytes;
    memcpy(target, &copies, sizeof copies);
    target += -(uintptr_t)target % sizeof copies;
    for (; target < end; target += MAP_SPILL) {
#pragma GCC unroll 4
        for (size_t at = 0; at < MAP_SPILL; at += sizeof copies)
            memcpy(target + at, &copies, sizeof copies);
    }
}

INLINE void spread_as(int64_t bytes, map_runs source, int64_t first, int64_t width, char *target,
                      int64_t count)
{
    for (int64_t at = 0, length = first; at < count; at += length, length = width) {
        fill(bytes, source.data, target + at * bytes, cpu_min(length, count - at));
        source.data += source.between * bytes;
    }
}

void cpu_spread_runs(int64_t bytes, map_runs source, int64_t first, int64_t width, char *target,
                     int64_t count)
{
    if (bytes == 1)
        spread_as(1, source, first, width, target, count);
    else if (bytes == 2)
        spread_as(2, source, first, width, target, count);
    else if (bytes == 4)
        spread_as(4, source, first, width, target, count);
    else
        spread_as(8, source, first, width, target, count);
}
