/* quantize_linear and dequantize_linear, bound by memory. They move runs as `cast` does. The form
 * is the dtype of the floats, of which an item is one pack; the other dtypes are chosen at run
 * time. */
#include "quantize.h"

/* Markstein's correction of a product with the inverse gives the bits of a division, unless a step
 * underflows or overflows. With a moderate scale, only quotients that become 0 or saturate either
 * way do that. The signs are placed to keep -0. */
GPU_FUNCTION float quick_quotient(float x, float scale, float inverse)
{
    const float guess = x * inverse;
    return gpu_abs(guess) > 0x1p30f ? guess : gpu_fma(gpu_fma(guess, scale, -x), -inverse, guess);
}

GPU_FUNCTION int are_moderate(const float *scales, int count)
{
    int all = 1;
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        all &= (scales[i] > 0x1p-40f) & (scales[i] < 0x1p40f);
    return all;
}

GPU_FUNCTION void write_integers(const gpu_quantize_args *args, int width, const float *quotients,
                                 const float *zeros, uint64_t address)
{
    uint64_t codes[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        const float sum = quotients[i] + GPU_ROUNDER + zeros[i];
        const float within = gpu_min(gpu_max(sum, args->lowest), args->highest);
        codes[i] = gpu_bits_from_float(sum != sum ? GPU_ROUNDER : within);
    }
    if (args->runs.out.dtype == GPU_I16)
        write_item(2 * width, address, item_of(2, codes, width));
    else
        write_item(width, address, item_of(1, codes, width));
}

/* float_pair saturates to e4m3, and overflows to e5m2. */
GPU_FUNCTION void write_f8(const gpu_quantize_args *args, int width, const float *quotients,
                           const float *zeros, uint64_t address)
{
    const int pairs = (width + 1) / 2;
    float sums[GPU_MAX_WIDTH] = {0.0f};
    uint64_t codes[GPU_MAX_WIDTH / 2];
    SET_FIRST(width, sums, quotients[i] + zeros[i]);
    if (args->runs.out.dtype == GPU_F8E4M3) {
        if (!args->saturate)
            SET_FIRST(width, sums, gpu_abs(sums[i]) > 464.0f ? GPU_NAN : sums[i]);
        GPU_UNROLL
        for (int i = 0; i < pairs; i++)
            codes[i] = float_pair(GPU_F8E4M3, sums[2 * i], sums[2 * i + 1]);
    } else {
        if (args->saturate)
            SET_FIRST(width, sums,
                      gpu_abs(sums[i]) > 57344.0f ? gpu_copysign(57344.0f, sums[i]) : sums[i]);
        GPU_UNROLL
        for (int i = 0; i < pairs; i++)
            codes[i] = float_pair(GPU_F8E5M2, sums[2 * i], sums[2 * i + 1]);
    }
    write_item(width, address, item_of(2, codes, pairs));
}

GPU_FUNCTION void quantize_share(const gpu_quantize_args *args, int form, int by_columns)
{
    const uint32_t from = form == GPU_ANY ? args->runs.x.dtype : form, to = args->runs.out.dtype;
    const int width = width_of(form), count = by_columns ? width : GPU_RUN_ITEMS;
    float inverses[GPU_MAX_WIDTH];
    gpu_share share;
    if (!read_share(args, width, by_columns, from == GPU_F32 ? 4 : 2, -0.0f, &share))
        return;
    const int is_quick = form != GPU_ANY && are_moderate(share.scales, count);
    SET_FIRST(count, inverses, 1.0f / share.scales[i]);
    GPU_UNROLL
    for (int item = 0; item < GPU_RUN_ITEMS; item++) {
        const uint64_t address = share.run.out + item * share.run.out_step;
        float values[GPU_MAX_WIDTH], scales[GPU_MAX_WIDTH], zeros[GPU_MAX_WIDTH];
        if (!has_item(share.run, item))
            return;
        if (form == GPU_ANY)
            values[0] = float_from(from, share.items[item].x);
        else
            unpack(form, share.items[item], values);
        SET_FIRST(width, scales, share.scales[by_columns ? i : item]);
        SET_FIRST(width, zeros, share.zeros[by_columns ? i : item]);
        if (is_quick)
            SET_FIRST(width, values,
                      quick_quotient(values[i], scales[i], inverses[by_columns ? i : item]));
        else
            SET_FIRST(width, values, values[i] / scales[i]);
        if (is_integer(to))
            write_integers(args, width, values, zeros, address);
        else
            write_f8(args, width, values, zeros, address);
    }
}

GPU_FUNCTION void quantize(const gpu_quantize_args *args, GPU_SHARED float *shared, int form)
{
    if (form != GPU_ANY && args->height)
        quantize_share(args, form, 1);
    else
        quantize_share(args, form, 0);
}
GPU_ENTRIES(quantize, gpu_quantize_args, 1, 64)

/* i32 comes in single elements. */
GPU_FUNCTION void dequantize_share(const gpu_quantize_args *args, int form, int by_columns)
{
    const uint32_t from = args->runs.x.dtype;
    const int width = width_of(form);
    gpu_share share;
    if (!read_share(args, width, by_columns, bytes_of(from), 0.0f, &share))
        return;
    GPU_UNROLL
    for (int item = 0; item < GPU_RUN_ITEMS; item++) {
        const gpu_row out = {share.run.out + item * share.run.out_step, &args->runs.space,
                             &args->runs.out};
        float values[GPU_MAX_WIDTH];
        if (!has_item(share.run, item))
            return;
        if (form == GPU_ANY && from == GPU_I32)
            values[0] =
                (float)((int64_t)(int32_t)share.items[item].x - (int32_t)share.zero_bits[item]);
        else
            decode(from, width, share.items[item], values);
        SET_FIRST(width, values, values[i] - share.zeros[by_columns ? i : item]);
        SET_FIRST(width, values, values[i] * share.scales[by_columns ? i : item]);
        if (form == GPU_ANY)
            write_float(args->runs.out.dtype, out.address, values[0]);
        else
            store(form, out, 0, values);
    }
}

GPU_FUNCTION void dequantize(const gpu_quantize_args *args, GPU_SHARED float *shared, int form)
{
    if (form != GPU_ANY && args->height)
        dequantize_share(args, form, 1);
    else
        dequantize_share(args, form, 0);
}
GPU_ENTRIES(dequantize, gpu_quantize_args, 1, 48)
