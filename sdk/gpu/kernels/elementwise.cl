/* A thread does one pack; memory bounds it. */
#include "functions.h"

/* The end of a matmul: activation(x + y), where x may be f32 and y is an optional row. */
GPU_FUNCTION void activate(const gpu_map_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_space *space = &args->space;
    int64_t row, column;
    float x[GPU_MAX_WIDTH];
    if (!take_columns(space, width_of(form), &row, &column))
        return;
    load_mixed(form, row_of(space, &args->x, row), column, x);
    add_optional(form, row_at(space, &args->y, 0), column, x);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++)
        x[i] = activated(form, (int)args->activation, x[i]);
    store(form, row_of(space, &args->out, row), column, x);
}
GPU_ENTRIES(activate, gpu_map_args, 1, 40)
