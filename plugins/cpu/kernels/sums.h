/* Adding values into a table by index. Each element gets its values in their order, whatever the
 * number of threads. */
#ifndef CPU_KERNELS_SUMS_H
#define CPU_KERNELS_SUMS_H

#include "lookup.h"
#include "vector/vector.h"

/* For values of `dtype`. The table has that dtype too, but is f32 for 16-bit floats. */
void PER_ISA(cpu_add_runs)(const cpu_lookup *lookup, dp_dtype dtype, const dp_value *alpha);

/* For a table and values of 16-bit floats: all runs of one target are summed in f32 together. */
dp_status PER_ISA(cpu_add_groups)(const cpu_lookup *lookup, dp_dtype dtype, float alpha);

#endif
