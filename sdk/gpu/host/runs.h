/* Launches that take each element of one view to the same place of another. */
#ifndef GPU_RUNS_H
#define GPU_RUNS_H

#include "grid.h"

#include <kernels/make_args.h>

/* Two views of one shape, and the arguments that they are views of. Where nothing is read, `x` is
 * `out` again. */
typedef struct gpu_pair {
    dp_tensor x, out;
    uint32_t x_source, out_source;
    int reads;
} gpu_pair;

/* Of two arguments, which are the same if nothing is read. */
gpu_pair gpu_pair_of(const gpu_plan *plan, uint32_t x, uint32_t out);

/* Orders the axes as out lies in memory, and joins those that both views allow. At least one
 * remains. */
void gpu_simplify(gpu_pair *pair);

/* The most elements, up to a pack of the wider dtype, that divide the last axis into items which
 * lie without gaps and are aligned in both views. */
int64_t gpu_item_width(const gpu_pair *pair);

/* If the last few columns keep long rows from having wider items, moves them to *out_rest and
 * returns true. */
int gpu_split_ragged(gpu_pair *pair, gpu_pair *out_rest);

/* Begins a launch with items of `width` elements. */
gpu_runs_args *gpu_begin_runs(gpu_plan *plan, const gpu_pair *pair, int64_t width);

/* The same for a larger parameter, which starts with a gpu_runs_args. */
void *gpu_begin_runs_in(gpu_plan *plan, uint32_t args_bytes, const gpu_pair *pair, int64_t width);

/* Shares the launch's rows among teams, and returns how many blocks those are. */
int64_t gpu_divide_runs(gpu_plan *plan);

/* Does that, and ends the launch. The kernel is `kernel`_`size`, or without a size `kernel`. */
dp_status gpu_end_runs(gpu_plan *plan, const char *kernel, int64_t size);

/* gpu_end for the entry point `kernel`_`size`. */
dp_status gpu_end_sized(gpu_plan *plan, const char *kernel, int64_t size, int64_t blocks);

/* Adds the launches of a copy, by whichever kernel suits the strides. */
dp_status gpu_add_copy(gpu_plan *plan, gpu_pair pair);

#endif
