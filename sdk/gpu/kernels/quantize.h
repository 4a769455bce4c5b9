/* A thread's items of quantize_linear or dequantize_linear, and their scales and zero points. An
 * item is `width` elements. Each item has one scale, or `by_columns` each element has one that the
 * items share. */
#ifndef GPU_QUANTIZE_H
#define GPU_QUANTIZE_H

#include "f8.h"
#include "items.h"
#include "keys.h"

#include "quantize_args.h"

/* Sets the first `count` elements of an array to an expression in `i`. */
#define SET_FIRST(count, array, expression)                                                        \
    do {                                                                                           \
        GPU_UNROLL                                                                                 \
        for (int i = 0; i < (count); i++)                                                          \
            (array)[i] = (expression);                                                             \
    } while (0)

/* Of any quantised dtype but i32. */
GPU_FUNCTION void decode(uint32_t dtype, int width, gpu_words item, float *values)
{
    if (dtype == GPU_I8)
        SET_FIRST(width, values, (float)(int8_t)element_of(1, item, i));
    else if (dtype == GPU_U8)
        SET_FIRST(width, values, (float)(uint8_t)element_of(1, item, i));
    else if (dtype == GPU_I16)
        SET_FIRST(width, values, (float)(int16_t)element_of(2, item, i));
    else if (dtype == GPU_F8E4M3)
        SET_FIRST(width, values, from_e4m3_pair((uint32_t)element_of(2, item, i / 2), i % 2));
    else
        SET_FIRST(width, values, gpu_float_from_f16((uint16_t)(element_of(1, item, i) << 8)));
}

GPU_FUNCTION gpu_run join_rows(const gpu_quantize_args *args)
{
    const gpu_runs_args *runs = &args->runs;
    const gpu_space *space = &runs->space;
    const int axis = space->row_rank - 1;
    int64_t row, column;
    const int exists = take_columns(space, 1, &row, &column);
    const int64_t group = row - quotient_of(row, &space->by_shape[axis]) * space->shape[axis];
    gpu_run run = run_from(runs, axis + 1, 1, row, column);
    run.x += offset_of(space, &runs->x, 0, axis, row);
    run.out += offset_of(space, &runs->out, 0, axis, row);
    run.x_step = args->x_step;
    run.out_step = args->out_step;
    run.left = exists ? (int32_t)smaller(args->height - group * GPU_RUN_ITEMS, GPU_RUN_ITEMS) : 0;
    return run;
}

typedef struct gpu_places {
    uint64_t scale, zero;
} gpu_places;

GPU_FUNCTION gpu_places places_moved(const gpu_quantize_args *args, gpu_places places, int axis,
                                     int64_t blocks)
{
    places.scale += blocks * args->scale.strides[axis];
    places.zero += blocks * args->zero.strides[axis];
    return places;
}

GPU_FUNCTION gpu_places places_of_row(const gpu_quantize_args *args, uint64_t row)
{
    const gpu_space *space = &args->runs.space;
    gpu_places places = {args->scale.address, args->zero.address};
    GPU_NO_UNROLL
    for (int axis = space->row_rank - 1; axis >= 0; axis--) {
        const uint64_t outer = axis ? quotient_of(row, &space->by_shape[axis]) : 0;
        const uint64_t index = row - outer * space->shape[axis];
        places = places_moved(args, places, axis, quotient_of(index, &args->by_block[axis]));
        row = outer;
    }
    return places;
}

typedef struct gpu_share {
    gpu_run run;
    gpu_words items[GPU_RUN_ITEMS];
    float scales[GPU_MAX_WIDTH], zeros[GPU_MAX_WIDTH];
    uint32_t zero_bits[GPU_RUN_ITEMS];
} gpu_share;

GPU_FUNCTION void read_item_scales(const gpu_quantize_args *args, const gpu_places *places,
                                   float *scales)
{
    uint32_t bits[GPU_RUN_ITEMS];
    if (args->scale.dtype == GPU_F32) {
        SET_FIRST(GPU_RUN_ITEMS, scales, GPU_AT(float, places[i].scale));
        return;
    }
    SET_FIRST(GPU_RUN_ITEMS, bits, GPU_AT(uint16_t, places[i].scale));
    if (args->scale.dtype == GPU_F16)
        SET_FIRST(GPU_RUN_ITEMS, scales, float_from(GPU_F16, bits[i]));
    else
        SET_FIRST(GPU_RUN_ITEMS, scales, float_from(GPU_BF16, bits[i]));
}

/* An i32 is kept in `zero_bits` alone. */
GPU_FUNCTION void read_item_zeros(const gpu_quantize_args *args, int width,
                                  const gpu_places *places, gpu_share *share)
{
    const uint32_t dtype = args->zero.dtype;
    uint64_t bits[GPU_RUN_ITEMS];
    if (width == 1 && dtype == GPU_I32) {
        SET_FIRST(GPU_RUN_ITEMS, share->zero_bits, GPU_AT(uint32_t, places[i].zero));
    } else if (dtype == GPU_I16) {
        SET_FIRST(GPU_RUN_ITEMS, share->zeros, (float)GPU_AT(int16_t, places[i].zero));
    } else {
        SET_FIRST(GPU_RUN_ITEMS, bits, GPU_AT(uint8_t, places[i].zero));
        decode(dtype, GPU_RUN_ITEMS, item_of(1, bits, GPU_RUN_ITEMS), share->zeros);
    }
}

GPU_FUNCTION void read_for_items(const gpu_quantize_args *args, int width, gpu_places row,
                                 gpu_share *share)
{
    const int last = args->runs.space.row_rank;
    const gpu_run run = share->run;
    gpu_places places[GPU_RUN_ITEMS];
    GPU_UNROLL
    for (int i = 0; i < GPU_RUN_ITEMS; i++) {
        const int64_t item = run.column + (has_item(run, i) ? i * run.step : 0);
        places[i] = places_moved(
            args, row, last,
            width == 1 ? quotient_of(args->first_column + item, &args->by_block[last])
                       : narrow_quotient((uint32_t)item * width, &args->by_block[last]));
    }
    if (args->zero.address)
        read_item_zeros(args, width, places, share);
    read_item_scales(args, places, share->scales);
}

GPU_FUNCTION void read_for_columns(const gpu_quantize_args *args, int width, gpu_places row,
                                   gpu_share *share)
{
    const gpu_places places =
        places_moved(args, row, args->runs.space.row_rank, share->run.column * width);
    if (args->scale.dtype == GPU_F32) {
        GPU_UNROLL
        for (int i = 0; i < width; i += 4)
            unpack(GPU_F32, gpu_read(places.scale + 4 * i), share->scales + i);
    } else {
        const gpu_words item = read_item(2 * width, places.scale);
        if (args->scale.dtype == GPU_F16)
            SET_FIRST(width, share->scales, float_from(GPU_F16, element_of(2, item, i)));
        else
            SET_FIRST(width, share->scales, float_from(GPU_BF16, element_of(2, item, i)));
    }
    if (args->zero.dtype == GPU_I16)
        decode(GPU_I16, width, read_item(2 * width, places.zero), share->zeros);
    else if (args->zero.address)
        decode(args->zero.dtype, width, read_item(width, places.zero), share->zeros);
}

/* x's elements have `bytes`, and a zero point that was left out is `absent`. False for a thread
 * without items. */
GPU_FUNCTION int read_share(const gpu_quantize_args *args, int width, int by_columns, int bytes,
                            float absent, gpu_share *share)
{
    share->run = by_columns ? join_rows(args) : join_run(&args->runs);
    if (!has_item(share->run, 0))
        return 0;
    if (bytes == 4 && width <= 4)
        read_run(share->run, 4 * width, share->items);
    else if (bytes == 2)
        read_run(share->run, 2 * width, share->items);
    else
        read_run(share->run, width, share->items);
    SET_FIRST(GPU_MAX_WIDTH, share->zeros, absent);
    SET_FIRST(GPU_RUN_ITEMS, share->zero_bits, 0);
    if (by_columns)
        read_for_columns(args, width, places_of_row(args, share->run.row), share);
    else
        read_for_items(args, width, places_of_row(args, share->run.row), share);
    return 1;
}

#endif
