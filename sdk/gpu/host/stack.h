/* Binding vectors, matrices and stacks of matrices that a kernel indexes by itself, through
 * kernels/matrices.h. */
#ifndef GPU_STACK_H
#define GPU_STACK_H

#include "grid.h"

/* A vector is one column, and a single matrix serves every index of a stack. Both do nothing for a
 * tensor that was left out. A `view` starts where argument `source` does, or is of GPU_SCRATCH. */
void gpu_bind_stack(gpu_plan *plan, gpu_matrices *stack, uint32_t source);
void gpu_bind_stack_view(gpu_plan *plan, gpu_matrices *stack, uint32_t source,
                         const dp_tensor *view);

/* Whether every row is dense, and is whole, aligned items of `width` elements. */
int gpu_has_items(const dp_tensor *view, int64_t width);

/* A space of the given lengths, for GPU_BEGIN. */
#define GPU_SPACE(...)                                                                             \
    (&(const dp_tensor){.rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),                \
                        .shape = {__VA_ARGS__}})

#endif
