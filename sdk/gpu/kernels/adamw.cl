/* adamw. A thread updates one pack of each tensor, and memory bounds it. */
#include "kernel.h"
#include "train_args.h"

/* `moments` is the form of the two moments: GPU_F32, or `form`. As a constant, it lets all reads
 * start together. */
GPU_FUNCTION void update(const gpu_adamw_args *args, int form, int moments, int64_t row,
                         int64_t column)
{
    const gpu_space *space = &args->space;
    const gpu_row params = row_of(space, &args->param, row);
    const gpu_row grads = row_of(space, &args->grad, row);
    const gpu_row firsts = row_of(space, &args->exp_avg, row);
    const gpu_row seconds = row_of(space, &args->exp_avg_sq, row);
    float param[GPU_MAX_WIDTH], grad[GPU_MAX_WIDTH], m[GPU_MAX_WIDTH], v[GPU_MAX_WIDTH];
    load(form, params, column, param);
    load(form, grads, column, grad);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i += width_of(moments)) {
        load(moments, firsts, column + i, m + i);
        load(moments, seconds, column + i, v + i);
    }
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i++) {
        m[i] = args->beta1 * m[i] + args->rest1 * grad[i];
        v[i] = args->beta2 * v[i] + args->rest2 * grad[i] * grad[i];
        const float spread = gpu_sqrt(v[i]) * args->correction + args->eps;
        param[i] = param[i] * args->kept - args->step_size * gpu_quick_divide(m[i], spread);
    }
    store(form, params, column, param);
    GPU_UNROLL
    for (int i = 0; i < width_of(form); i += width_of(moments)) {
        store(moments, firsts, column + i, m + i);
        store(moments, seconds, column + i, v + i);
    }
}

GPU_FUNCTION void adamw(const gpu_adamw_args *args, GPU_SHARED float *shared, int form)
{
    int64_t row, column;
    if (!take_columns(&args->space, width_of(form), &row, &column))
        return;
    if (width_of(form) == 8 && args->exp_avg.dtype == GPU_F32)
        update(args, form, GPU_F32, row, column);
    else
        update(args, form, form, row, column);
}
GPU_ENTRIES(adamw, gpu_adamw_args, 1, 64)
