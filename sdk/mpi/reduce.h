/* The arithmetic of reductions. */
#ifndef DP_MPI_REDUCE_H
#define DP_MPI_REDUCE_H

#include <devplug/collectives.h>

/* Folds two or more arrays in their order, into one that may be among them. 16-bit floats are
 * summed in f32 and rounded once. */
void reduce(const dp_collective *call, char *target, const char *const *parts, int32_t part_count,
            uint64_t bytes);

#endif
