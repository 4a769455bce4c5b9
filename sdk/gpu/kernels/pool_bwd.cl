/* The gradients of pooling. A thread gathers a bundle of dx from the windows that span it, 2 by 2
 * at a time, so no atomics are needed. It does so in several images, since finding those windows
 * takes more instructions than one bundle's bytes pay for. */
#include "reach.h"

#define TILE 2

/* The windows of a tile, from its corner on. One that does not span the pixel has a share of 0. */
typedef struct window_tile {
    int64_t dout, winners; /* offsets */
    float shares[TILE * TILE];
} window_tile;

GPU_FUNCTION window_tile tile_at(const gpu_pool_args *args, int is_max, gpu_span rows,
                                 gpu_span columns)
{
    float heights[TILE] = {args->divisor, args->divisor}, widths[TILE] = {1.0f, 1.0f};
    window_tile tile;
    tile.dout = offset_in_plane(&args->pooled, rows.first, columns.first);
    tile.winners = offset_in_plane(&args->winners, rows.first, columns.first);
    if (!is_max && args->divisor == 0.0f) {
        GPU_UNROLL
        for (int i = 0; i < TILE; i++) {
            heights[i] = counted_places(&args->down, rows.first + i);
            widths[i] = counted_places(&args->across, columns.first + i);
        }
    }
    GPU_UNROLL
    for (int i = 0; i < TILE * TILE; i++) {
        const int spans =
            rows.first + i / TILE < rows.end && columns.first + i % TILE < columns.end;
        tile.shares[i] = !spans   ? 0.0f
                         : is_max ? 1.0f
                                  : gpu_quick_inverse(heights[i / TILE] * widths[i % TILE]);
    }
    return tile;
}

GPU_FUNCTION gpu_bundle window_in(const gpu_operand *operand, gpu_bundle corner, int i)
{
    return moved(corner, (i / TILE ? operand->strides[GPU_ROWS] : 0) +
                             (i % TILE ? operand->strides[GPU_COLUMNS] : 0));
}

GPU_FUNCTION void add_won(int form, gpu_words winners, uint32_t place, const float *terms,
                          float *sums)
{
    const uint32_t words[4] = {winners.x, winners.y, winners.z, winners.w};
    GPU_UNROLL
    for (int i = 0; i < channels_of(form); i++) {
        const uint32_t differs = channels_of(form) == 4 ? words[i % 4] ^ place
                                                        : (words[i / 2] ^ place << i % 2 * 16) &
                                                              (i % 2 ? 0xffff0000 : 0xffff);
        if (!differs)
            sums[i] += terms[i];
    }
}

GPU_FUNCTION void add_tile(const gpu_pool_args *args, int form, int is_max, gpu_bundle dout,
                           gpu_bundle winners, const window_tile *tile, uint32_t place, float *sums)
{
    gpu_words held[TILE * TILE], places[TILE * TILE];
    float terms[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < TILE * TILE; i++) {
        const int spans = i == 0 || tile->shares[i] != 0.0f;
        held[i] = fetch_bundle(spans, form, window_in(&args->pooled, moved(dout, tile->dout), i));
        places[i] = fetch_bundle(spans && is_max, GPU_F32,
                                 window_in(&args->winners, moved(winners, tile->winners), i));
    }
    GPU_UNROLL
    for (int i = 0; i < TILE * TILE; i++) {
        if (i > 0 && tile->shares[i] == 0.0f)
            continue;
        unpack_bundle(form, held[i], terms);
        if (is_max)
            add_won(form, places[i], place, terms, sums);
        GPU_UNROLL
        for (int j = 0; !is_max && j < channels_of(form); j++)
            sums[j] += terms[j] * tile->shares[i];
    }
}

GPU_FUNCTION void gather(const gpu_pool_args *args, int form, int is_max)
{
    const gpu_pixels *pixels = &args->pixels;
    const gpu_pixel pixel =
        take_pixel(pixels, form, 0, block_index(&pixels->space) * GPU_BLOCK + gpu_thread());
    const gpu_span rows = span_of(&args->down.users, pixel.row);
    const gpu_span columns = span_of(&args->across.users, pixel.column);
    const int has_many_tiles = rows.end - rows.first > TILE || columns.end - columns.first > TILE;
    const uint32_t place = pixel.row * args->pitch + pixel.column;
    gpu_bundle dout = origin_of(pixels, &args->pooled, pixel);
    gpu_bundle winners = origin_of(pixels, &args->winners, pixel);
    gpu_bundle dx = bundle_of(pixels, &args->image, pixel);
    window_tile tile = {0, 0, {0}};
    GPU_NO_UNROLL
    for (int32_t image = 0; image < pixel.images; image++) {
        float sums[GPU_MAX_WIDTH] = {0};
        GPU_NO_UNROLL
        for (gpu_span strip = rows; strip.first < strip.end; strip.first += TILE) {
            GPU_NO_UNROLL
            for (gpu_span rest = columns; rest.first < rest.end; rest.first += TILE) {
                if (image == 0 || has_many_tiles)
                    tile = tile_at(args, is_max, strip, rest);
                add_tile(args, form, is_max, dout, winners, &tile, place, sums);
            }
        }
        store_bundle(form, dx, sums);
        dout.address += args->pooled.strides[GPU_IMAGES];
        winners.address += args->winners.strides[GPU_IMAGES];
        dx.address += args->image.strides[GPU_IMAGES];
    }
}

GPU_FUNCTION void average(const gpu_pool_args *args, GPU_SHARED float *shared, int form)
{
    gather(args, form, 0);
}
BUNDLE_ENTRIES(average, gpu_pool_args, 1, 64)

GPU_FUNCTION void maximum(const gpu_pool_args *args, GPU_SHARED float *shared, int form)
{
    gather(args, form, 1);
}
BUNDLE_ENTRIES(maximum, gpu_pool_args, 1, 64)
