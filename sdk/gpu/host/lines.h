/* What the planners of reductions, cumsum and sort share. */
#ifndef GPU_LINES_H
#define GPU_LINES_H

#include "grid.h"

#include <kernels/reduce_args.h>

/* An input and an output of the same axes, with those that are reduced or summed along last. Axes
 * of length 1 are gone, the others go from the widest step in x to the narrowest, and neighbours
 * are joined where both tensors allow it. */
typedef struct gpu_lines {
    dp_tensor x, out;
    uint32_t x_source, out_source;
    int32_t row_rank;
} gpu_lines;

/* Arranges `x` and `out`, given in x's shape. Bit i of `along` makes axis i one of the last, which
 * stay in their order if `in_order`. */
void gpu_arrange_lines(gpu_lines *lines, uint32_t along, int in_order);

/* Whether neighbouring rows lie nearer to each other in x than neighbouring columns. */
int gpu_runs_across(const gpu_lines *lines);

/* Whether `axis` of the tensor has no gaps, and always starts at an aligned pack. */
int gpu_starts_at_packs(const dp_tensor *tensor, int32_t axis);

/* The form in which `axis` of the tensor is read in aligned packs from its start, or GPU_ANY. */
uint32_t gpu_form_along(const dp_tensor *tensor, int32_t axis);

/* How many threads of 64 registers the device holds. */
static inline int64_t gpu_wave_threads(const gpu_plan *plan)
{
    return 2 * gpu_full_threads(plan);
}

/* The least team shift for which threads hold `count` items, `held` in each, widened while the
 * device is not full and there are items to share. */
uint32_t gpu_shift_along(const gpu_plan *plan, int64_t rows, int64_t count, int64_t held);

/* Adds the launches of the reduction `op`, for lines that are arranged. */
dp_status gpu_add_reduction(gpu_plan *plan, dp_op op, gpu_lines lines);

/* Adds the launches that fill `order`, in scratch memory, with the indices of a descending sort of
 * the vector `source`, which is not empty. */
dp_status gpu_add_falling_order(gpu_plan *plan, uint32_t source, const dp_tensor *order);

/* Adds the launches of a cumsum. `out` may also be i32, for an x of integers. */
dp_status gpu_plan_running_sums(gpu_plan *plan, gpu_lines lines, int32_t axis);

#endif
