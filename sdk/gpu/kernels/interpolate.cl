/* interpolate. A thread finds its pixel's sources and weights once, and uses them for a bundle in
 * each of several images. */
#include "pixel.h"

#define MOST_TAPS 4

/* Where a place of out lies in x: at `base` plus `fraction`. */
typedef struct resize_source {
    int32_t base;
    float fraction;
} resize_source;

/* The product is an fma, which no compiler joins with the subtraction. */
GPU_FUNCTION resize_source source_of(const gpu_resize_axis *axis, uint32_t place)
{
    const float product = gpu_fma((float)place + axis->shift, axis->ratio, 0.0f);
    const float at = gpu_max(product - axis->back, axis->lowest);
    const int32_t below = (int32_t)gpu_floor(gpu_min(at, 1073741824.0f));
    resize_source source;
    source.base = below < axis->last ? below : axis->last;
    source.fraction = gpu_min(at - (float)source.base, 1.0f);
    return source;
}

GPU_FUNCTION uint32_t place_of(const gpu_resize_axis *axis, resize_source source, int taps, int tap)
{
    const int32_t place = source.base + tap + 1 - taps / 2;
    return place < 0 ? 0 : place < axis->last ? place : axis->last;
}

/* Linear with two taps, and Keys' cubic with four. */
GPU_FUNCTION float weight_of(resize_source source, int taps, int tap)
{
    const float near = 2 * tap < taps ? source.fraction : 1.0f - source.fraction;
    const float far = 2 * tap < taps ? 1.0f - source.fraction : source.fraction;
    if (taps == 2)
        return far;
    return tap == 0 || tap == 3 ? -0.75f * near * far * far
                                : (1.25f * near - 2.25f) * near * near + 1.0f;
}

GPU_FUNCTION gpu_pixel own_pixel(const gpu_resize_args *args, int form)
{
    return take_pixel(&args->pixels, form, 1,
                      block_index(&args->pixels.space) * GPU_BLOCK + gpu_thread());
}

/* It only moves bits, so bf16's entries serve f16 too. */
GPU_FUNCTION void nearest(const gpu_resize_args *args, GPU_SHARED float *shared, int form)
{
    const gpu_pixel pixel = own_pixel(args, form);
    gpu_pixel source = pixel;
    source.depth = source_of(&args->deep, pixel.depth).base;
    source.row = source_of(&args->down, pixel.row).base;
    source.column = source_of(&args->across, pixel.column).base;
    gpu_bundle x = bundle_of(&args->pixels, &args->x, source);
    gpu_bundle out = bundle_of(&args->pixels, &args->out, pixel);
    gpu_words held[GPU_GROUP];
    GPU_NO_UNROLL
    for (int32_t left = pixel.images; left > 0; left -= GPU_GROUP) {
        fetch_group(form, &x, args->x.strides[GPU_IMAGES], left, held);
        GPU_UNROLL
        for (int i = 0; i < GPU_GROUP; i++) {
            if (i < left)
                put_bundle(form, out, held[i]);
            out.address += args->out.strides[GPU_IMAGES];
        }
    }
}
BUNDLE_ENTRIES_OF(nearest, f32, GPU_F32, gpu_resize_args, 1, 48)
BUNDLE_ENTRIES_OF(nearest, bf16, GPU_BF16, gpu_resize_args, 1, 48)

/* The four bundles that a thread has in flight: a linear square, or one row of a cubic's. */
typedef struct resize_taps {
    int64_t offsets[MOST_TAPS];
    float weights[MOST_TAPS];
    int32_t count; /* 2 on a line */
} resize_taps;

GPU_FUNCTION resize_taps taps_of(const gpu_resize_args *args, gpu_pixel pixel, int taps)
{
    const resize_source down = source_of(&args->down, pixel.row);
    const resize_source across = source_of(&args->across, pixel.column);
    resize_taps inner;
    GPU_UNROLL
    for (int i = 0; i < MOST_TAPS; i++) {
        const uint32_t row = taps == 2 ? place_of(&args->down, down, taps, i / taps) : 0;
        inner.offsets[i] =
            offset_in_plane(&args->x, row, place_of(&args->across, across, taps, i % taps));
        inner.weights[i] = (taps == 2 ? weight_of(down, taps, i / taps) : 1.0f) *
                           weight_of(across, taps, i % taps);
    }
    inner.count = taps == 2 && !args->down.blends ? 2 : MOST_TAPS;
    return inner;
}

GPU_FUNCTION void add_taps(int form, gpu_bundle x, const resize_taps *inner, float share,
                           float *sums)
{
    gpu_words held[MOST_TAPS];
    float values[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < MOST_TAPS; i++)
        held[i] = fetch_bundle(i < 2 || i < inner->count, form, moved(x, inner->offsets[i]));
    GPU_UNROLL
    for (int i = 0; i < MOST_TAPS; i++) {
        const float weight = inner->weights[i] * share;
        unpack_bundle(form, held[i], values);
        GPU_UNROLL
        for (int j = 0; j < channels_of(form); j++)
            sums[j] += values[j] * weight;
    }
}

/* The outer axis is the one that `taps_of` leaves: the depth, or a cubic's rows. */
GPU_FUNCTION void blend(const gpu_resize_args *args, int form, int taps)
{
    const gpu_pixel pixel = own_pixel(args, form);
    const gpu_resize_axis *axis = taps == 2 ? &args->deep : &args->down;
    const resize_source outer = source_of(axis, taps == 2 ? pixel.depth : pixel.row);
    const int64_t stride = args->x.strides[taps == 2 ? GPU_DEPTH : GPU_ROWS];
    const resize_taps inner = taps_of(args, pixel, taps);
    gpu_bundle x = origin_of(&args->pixels, &args->x, pixel);
    gpu_bundle out = bundle_of(&args->pixels, &args->out, pixel);
    GPU_NO_UNROLL
    for (int32_t image = 0; image < pixel.images; image++) {
        float sums[GPU_MAX_WIDTH] = {0};
        GPU_NO_UNROLL
        for (int tap = 0; tap < (axis->blends ? taps : 1); tap++) {
            add_taps(form, moved(x, place_of(axis, outer, taps, tap) * stride), &inner,
                     weight_of(outer, taps, tap), sums);
        }
        store_bundle(form, out, sums);
        x.address += args->x.strides[GPU_IMAGES];
        out.address += args->out.strides[GPU_IMAGES];
    }
}

GPU_FUNCTION void linear(const gpu_resize_args *args, GPU_SHARED float *shared, int form)
{
    blend(args, form, 2);
}
BUNDLE_ENTRIES(linear, gpu_resize_args, 1, 64)

GPU_FUNCTION void cubic(const gpu_resize_args *args, GPU_SHARED float *shared, int form)
{
    blend(args, form, MOST_TAPS);
}
BUNDLE_ENTRIES(cubic, gpu_resize_args, 1, 64)
