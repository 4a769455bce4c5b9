#include "conv/finish.h"
#include "matmul/block.h"
#include "vector/access.h"

#include <math.h>

/* The activations that only clamp are applied on the way. */
typedef struct {
    vfloat low, high;
    const float *bias;
    int64_t length;
} row_form;

INLINE void finish_vector(dp_dtype to, char *out, dp_dtype dtype, const char *residual,
                          const float *sums, const row_form *form, int64_t index, int64_t count)
{
    vfloat sum =
        load_dense(DP_F32, sums, index, count) + load_dense(DP_F32, form->bias, index, count);
    if (residual)
        sum += load_dense(dtype, residual, index, count);
    store_dense(to, (cpu_row){.data = out}, index, count, vmin(form->high, vmax(form->low, sum)));
}

INLINE void finish_row(dp_dtype to, char *out, dp_dtype dtype, const char *residual,
                       const float *sums, const row_form *form)
{
    int64_t index = 0;
    for (; index + LANES <= form->length; index += LANES)
        finish_vector(to, out, dtype, residual, sums, form, index, LANES);
    if (index < form->length)
        finish_vector(to, out, dtype, residual, sums, form, index, form->length - index);
}

INLINE void finish(dp_dtype dtype, const cpu_conv *conv, const cpu_conv_sums *sums)
{
    const int64_t activation = conv->activation, width = dp_dtype_bytes(dtype);
    const bool rectifies = activation == DP_ACTIVATION_RELU || activation == DP_ACTIVATION_RELU6;
    const row_form form = {vsplat(rectifies ? 0 : -INFINITY),
                           vsplat(activation == DP_ACTIVATION_RELU6 ? 6 : INFINITY),
                           (const float *)conv->bias.data + sums->channel, sums->channels};
    float *row = sums->data;
    cpu_run run = cpu_first_run(&conv->out, sums->pixel, sums->pixels);
    for (run.at[CHANNEL] = sums->channel; run.count > 0; cpu_next_run(&conv->out, &run)) {
        char *out = cpu_element(&conv->out, run.at);
        const char *residual = conv->residual.data ? cpu_element(&conv->residual, run.at) : NULL;
        for (int64_t left = run.count; left > 0; left--, row += sums->pitch) {
            if (rectifies || activation == DP_ACTIVATION_IDENTITY) {
                finish_row(dtype, out, dtype, residual, row, &form);
            } else {
                const cpu_block block = {.out = {out, dtype, 1, form.length, 0, 1},
                                         .activation = activation};
                finish_row(DP_F32, (char *)row, dtype, residual, row, &form);
                PER_ISA(cpu_finish_row)(&block, row, 0);
            }
            out = cpu_moved(out, conv->out.strides[WIDTH] * width);
            residual = residual ? cpu_moved(residual, conv->residual.strides[WIDTH] * width) : NULL;
        }
    }
}

void PER_ISA(cpu_finish_pixels)(const cpu_conv *conv, const cpu_conv_sums *sums)
{
    if (conv->out.dtype == DP_F32)
        finish(DP_F32, conv, sums);
    else if (conv->out.dtype == DP_F16)
        finish(DP_F16, conv, sums);
    else
        finish(DP_BF16, conv, sums);
}

void PER_ISA(cpu_widen_bias)(cpu_conv *conv, float *room)
{
    const cpu_row wide = cpu_float_row(room);
    if (conv->bias.data)
        PER_ISA(cpu_convert_row)(&wide, &conv->bias, conv->out.shape[CHANNEL]);
    else
        memset(room, 0, (size_t)conv->out.shape[CHANNEL] * sizeof *room);
    conv->bias = wide;
}
