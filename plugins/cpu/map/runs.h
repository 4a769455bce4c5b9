/* Moves elements between tensors with gaps and the spans that the loops take. */
#ifndef CPU_MAP_RUNS_H
#define CPU_MAP_RUNS_H

#include "map/map.h"

/* The bytes that spreading may write beyond its end. */
enum { MAP_SPILL = 64 };

/* Runs of elements. Both strides count elements. */
typedef struct {
    char *data;
    int64_t between, within;
} map_runs;

/* Copies `count` runs of `width` elements, which have `bytes` each. */
void cpu_move_runs(int64_t bytes, map_runs target, map_runs source, int64_t count, int64_t width);

/* Writes `count` elements of runs that each repeat one. The first run has only `first` left. */
void cpu_spread_runs(int64_t bytes, map_runs source, int64_t first, int64_t width, char *target,
                     int64_t count);

/* Writes MAP_STEP copies of an element. */
static inline map_operand map_repeat(dp_dtype dtype, const void *element, char *target)
{
    cpu_spread_runs(dp_dtype_bytes(dtype), (map_runs){.data = (char *)element}, MAP_STEP, 0, target,
                    MAP_STEP);
    return (map_operand){target, dtype, 0};
}

#endif
