/* quantize_linear and dequantize_linear, bound by memory. They move runs as `cast` does. The form
 * is the dtype of the floats, of which an item is one pack; the other dtypes are chosen for each
 * item. An item has one scale, read together with it, or a pack of them, which many rows share. */
#include "f8.h"
#include "items.h"
#include "keys.h"

#include "quantize_args.h"

/* Adding it rounds to an integer, which is left in the sum's low bits. */
#define ROUNDER 0x1.8p23f

/* Sets each of an item's `width` elements to an expression in `i`. */
#define SET_ITEM(array, expression)                                                                \
    do {                                                                                           \
        GPU_UNROLL                                                                                 \
        for (int i = 0; i < width; i++)                                                            \
            (array)[i] = (expression);                                                             \
    } while (0)

/* Of any quantised dtype but i32. */
GPU_FUNCTION void decode(uint32_t dtype, int width, gpu_words item, float *values)
{
    if (dtype == GPU_I8)
        SET_ITEM(values, (float)(int8_t)element_of(1, item, i));
    else if (dtype == GPU_U8)
        SET_ITEM(values, (float)(uint8_t)element_of(1, item, i));
    else if (dtype == GPU_I16)
        SET_ITEM(values, (float)(int16_t)element_of(2, item, i));
    else if (dtype == GPU_F8E4M3)
        SET_ITEM(values, from_e4m3_pair((uint32_t)element_of(2, item, i / 2), i % 2));
    else
        SET_ITEM(values, gpu_float_from_f16((uint16_t)(element_of(1, item, i) << 8)));
}

/* A thread's items, and where their scales and zero points are. */
typedef struct gpu_share {
    gpu_run run;
    uint64_t scales[GPU_RUN_ITEMS], zeros[GPU_RUN_ITEMS]; /* addresses if they vary, else bits */
    gpu_words items[GPU_RUN_ITEMS];
} gpu_share;

GPU_FUNCTION void locate_parameters(const gpu_quantize_args *args, int width, gpu_share *share)
{
    const gpu_space *space = &args->runs.space;
    const int last = space->row_rank;
    uint64_t scale = args->scale.address, zero = args->zero.address, index = share->run.row;
    GPU_NO_UNROLL
    for (int axis = last - 1; axis >= 0; axis--) {
        const uint64_t outer = quotient_of(index, &space->by_shape[axis]);
        const int64_t block =
            quotient_of(index - outer * space->shape[axis], &args->by_block[axis]);
        scale += block * args->scale.strides[axis];
        zero += block * args->zero.strides[axis];
        index = outer;
    }
    GPU_UNROLL
    for (int i = 0; i < GPU_RUN_ITEMS; i++) {
        const int64_t item =
            share->run.column + (has_item(share->run, i) ? i * share->run.step : 0);
        const int64_t block = quotient_of(args->first_column + item * width, &args->by_block[last]);
        share->scales[i] = scale + block * args->scale.strides[last];
        share->zeros[i] = zero + block * args->zero.strides[last];
    }
}

/* Replaces addresses by what they hold. All are read before the first is needed. */
GPU_FUNCTION void read_each(int bytes, uint64_t *places)
{
    const int width = GPU_RUN_ITEMS;
    if (bytes == 4)
        SET_ITEM(places, GPU_AT(uint32_t, places[i]));
    else if (bytes == 2)
        SET_ITEM(places, GPU_AT(uint16_t, places[i]));
    else
        SET_ITEM(places, GPU_AT(uint8_t, places[i]));
}

/* False for a thread without items. */
GPU_FUNCTION int read_share(const gpu_quantize_args *args, int width, int bytes, gpu_share *share)
{
    share->run = join_run(&args->runs);
    if (!has_item(share->run, 0))
        return 0;
    if (bytes == 4 && width <= 4)
        read_run(share->run, 4 * width, share->items);
    else if (bytes == 2)
        read_run(share->run, 2 * width, share->items);
    else
        read_run(share->run, width, share->items);
    locate_parameters(args, width, share);
    if (width > 1 && args->varies)
        return 1;
    read_each(bytes_of(args->scale.dtype), share->scales);
    if (args->zero.address)
        read_each(bytes_of(args->zero.dtype), share->zeros);
    return 1;
}

GPU_FUNCTION gpu_words word_as_item(uint64_t bits)
{
    const gpu_words item = {(uint32_t)bits, 0, 0, 0};
    return item;
}

GPU_FUNCTION void get_scales(const gpu_quantize_args *args, int width, uint64_t place,
                             float *scales)
{
    const uint32_t dtype = args->scale.dtype;
    if (width == 1 || !args->varies) {
        const float scale = float_from(dtype, place);
        SET_ITEM(scales, scale);
    } else if (dtype == GPU_F32) {
        GPU_UNROLL
        for (int i = 0; i < width; i += 4)
            unpack(GPU_F32, gpu_read(place + 4 * i), scales + i);
    } else {
        const gpu_words item = read_item(2 * width, place);
        if (dtype == GPU_F16)
            SET_ITEM(scales, float_from(GPU_F16, element_of(2, item, i)));
        else
            SET_ITEM(scales, float_from(GPU_BF16, element_of(2, item, i)));
    }
}

GPU_FUNCTION void get_zeros(const gpu_quantize_args *args, int width, uint64_t place, float absent,
                            float *zeros)
{
    const uint32_t dtype = args->zero.dtype;
    if (args->zero.address && width > 1 && args->varies) {
        decode(dtype, width,
               dtype == GPU_I16 ? read_item(2 * width, place) : read_item(width, place), zeros);
        return;
    }
    float zero = absent;
    if (args->zero.address)
        decode(dtype, 1, word_as_item(place), &zero);
    SET_ITEM(zeros, zero);
}

/* Markstein's correction of a product with the inverse gives the bits of a division, unless a step
 * underflows or overflows. With a scale of moderate size, only quotients that become 0 or saturate
 * either way do that. The signs are placed to keep -0. */
GPU_FUNCTION void divide(const gpu_quantize_args *args, int width, const float *scales,
                         float *values)
{
    if (width == 1 || args->varies || !(scales[0] > 0x1p-40f && scales[0] < 0x1p40f)) {
        SET_ITEM(values, values[i] / scales[i]);
        return;
    }
    const float inverse = 1.0f / scales[0];
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        const float guess = values[i] * inverse;
        const float exact = gpu_fma(gpu_fma(guess, scales[0], -values[i]), -inverse, guess);
        values[i] = gpu_abs(guess) > 0x1p30f ? guess : exact;
    }
}

GPU_FUNCTION void write_integers(uint32_t dtype, int width, const float *quotients,
                                 const float *zeros, uint64_t address)
{
    const float low = ROUNDER - (dtype == GPU_I16 ? 32768.0f : dtype == GPU_I8 ? 128.0f : 0.0f);
    const float high = low + (dtype == GPU_I16 ? 65535.0f : 255.0f);
    uint64_t codes[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        const float sum = quotients[i] + ROUNDER + zeros[i];
        codes[i] = sum != sum ? 0 : gpu_bits_from_float(gpu_min(gpu_max(sum, low), high));
    }
    if (dtype == GPU_I16)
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
    SET_ITEM(sums, quotients[i] + zeros[i]);
    if (args->runs.out.dtype == GPU_F8E4M3) {
        if (!args->saturate)
            SET_ITEM(sums, gpu_abs(sums[i]) > 464.0f ? GPU_NAN : sums[i]);
        GPU_UNROLL
        for (int i = 0; i < pairs; i++)
            codes[i] = float_pair(GPU_F8E4M3, sums[2 * i], sums[2 * i + 1]);
    } else {
        if (args->saturate)
            SET_ITEM(sums, gpu_abs(sums[i]) > 57344.0f ? gpu_copysign(57344.0f, sums[i]) : sums[i]);
        GPU_UNROLL
        for (int i = 0; i < pairs; i++)
            codes[i] = float_pair(GPU_F8E5M2, sums[2 * i], sums[2 * i + 1]);
    }
    write_item(width, address, item_of(2, codes, pairs));
}

GPU_FUNCTION void quantize(const gpu_quantize_args *args, GPU_SHARED float *shared, int form)
{
    const uint32_t from = form == GPU_ANY ? args->runs.x.dtype : form, to = args->runs.out.dtype;
    const int width = width_of(form);
    gpu_share share;
    if (!read_share(args, width, from == GPU_F32 ? 4 : 2, &share))
        return;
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
        get_scales(args, width, share.scales[item], scales);
        divide(args, width, scales, values);
        get_zeros(args, width, share.zeros[item], -0.0f, zeros);
        if (is_integer(to))
            write_integers(to, width, values, zeros, address);
        else
            write_f8(args, width, values, zeros, address);
    }
}
GPU_ENTRIES(quantize, gpu_quantize_args, 1, 64)

/* i32 comes in single elements. */
GPU_FUNCTION void subtract_zeros(const gpu_quantize_args *args, int width, gpu_words item,
                                 uint64_t zero_place, float *values)
{
    float zeros[GPU_MAX_WIDTH];
    if (width == 1 && args->runs.x.dtype == GPU_I32) {
        const int32_t zero = args->zero.address ? (int32_t)zero_place : 0;
        values[0] = (float)((int64_t)(int32_t)item.x - zero);
        return;
    }
    decode(args->runs.x.dtype, width, item, values);
    get_zeros(args, width, zero_place, 0.0f, zeros);
    SET_ITEM(values, values[i] - zeros[i]);
}

GPU_FUNCTION void dequantize(const gpu_quantize_args *args, GPU_SHARED float *shared, int form)
{
    const int width = width_of(form);
    gpu_share share;
    if (!read_share(args, width, bytes_of(args->runs.x.dtype), &share))
        return;
    GPU_UNROLL
    for (int item = 0; item < GPU_RUN_ITEMS; item++) {
        const gpu_row out = {share.run.out + item * share.run.out_step, &args->runs.space,
                             &args->runs.out};
        float values[GPU_MAX_WIDTH], scales[GPU_MAX_WIDTH];
        if (!has_item(share.run, item))
            return;
        get_scales(args, width, share.scales[item], scales);
        subtract_zeros(args, width, share.items[item], share.zeros[item], values);
        SET_ITEM(values, values[i] * scales[i]);
        if (form == GPU_ANY)
            write_float(args->runs.out.dtype, out.address, values[0]);
        else
            store(form, out, 0, values);
    }
}
GPU_ENTRIES(dequantize, gpu_quantize_args, 1, 64)
