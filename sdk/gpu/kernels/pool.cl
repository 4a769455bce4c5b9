/* Pooling, which memory bounds. A thread reads a window in tiles of 3 by 3 bundles, all in flight
 * at once. Where windows are large and few, the members of a crew take interleaved places. */
#include "crew.h"
#include "reach.h"

enum { AVERAGE, MAXIMUM, ARGMAX };

#define TILE GPU_POOL_TILE
#define POOL_WORDS(arrays) ((arrays)*GPU_MAX_WIDTH * GPU_BLOCK)

/* A value for each channel, and then a note for each. ARGMAX notes the bits of the place. MAXIMUM
 * notes the sum of the magnitudes, which is NaN just if a term is, and costs less than a test. */
typedef float pool_tally[2 * GPU_MAX_WIDTH];

GPU_FUNCTION void take_values(int how, int width, const float *values, uint32_t place,
                              pool_tally tally)
{
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        if (how == AVERAGE) {
            tally[i] += values[i];
        } else if (how == MAXIMUM) {
            tally[i] = gpu_max(tally[i], values[i]);
            tally[width + i] += gpu_abs(values[i]);
        } else {
            const int wins = !(values[i] <= tally[i]) & (tally[i] == tally[i]);
            tally[i] = wins ? values[i] : tally[i];
            tally[width + i] = wins ? gpu_float_from_bits(place) : tally[width + i];
        }
    }
}

/* A thread's places on one axis of its window. */
typedef struct pool_taps {
    uint32_t first, end, step;
} pool_taps;

GPU_FUNCTION pool_taps share_of(gpu_span span, uint32_t dilation, uint32_t member, uint32_t shift)
{
    const pool_taps taps = {span.first + member * dilation, (uint32_t)span.end, dilation << shift};
    return taps;
}

GPU_FUNCTION int has_tap(pool_taps taps, int tap)
{
    return tap == 0 || taps.first + tap * taps.step < taps.end;
}

/* In place of what lies beyond the window, an average takes zeros. A maximum takes a place again,
 * which needs no branch. */
GPU_FUNCTION void take_tile(const gpu_pool_args *args, int form, int how, gpu_bundle x,
                            pool_taps rows, pool_taps columns, pool_tally tally)
{
    gpu_words held[TILE * TILE];
    float values[GPU_MAX_WIDTH];
    x.address += offset_in_plane(&args->image, rows.first, columns.first);
    GPU_UNROLL
    for (int row = 0; row < TILE; row++) {
        gpu_bundle tap = x;
        GPU_UNROLL
        for (int column = 0; column < TILE; column++) {
            held[row * TILE + column] = fetch_bundle(
                how != AVERAGE || (has_tap(rows, row) && has_tap(columns, column)), form, tap);
            tap.address += has_tap(columns, column + 1) ? args->across_step : 0;
        }
        x.address += has_tap(rows, row + 1) ? args->down_step : 0;
    }
    GPU_UNROLL
    for (int i = 0; i < TILE * TILE; i++) {
        const uint32_t place = (rows.first + i / TILE * rows.step) * args->pitch + columns.first +
                               i % TILE * columns.step;
        unpack_bundle(form, held[i], values);
        take_values(how, channels_of(form), values, place, tally);
    }
}

/* ARGMAX must meet its places in order, so it takes a window wider than a tile row by row. */
GPU_FUNCTION void take_window(const gpu_pool_args *args, int form, int how, gpu_bundle x,
                              pool_taps rows, pool_taps columns, pool_tally tally)
{
    const int by_rows = how == ARGMAX && has_tap(columns, TILE);
    GPU_NO_UNROLL
    for (; rows.first < rows.end; rows.first += (by_rows ? 1 : TILE) * rows.step) {
        const pool_taps strip = {rows.first, by_rows ? rows.first + 1 : rows.end, rows.step};
        GPU_NO_UNROLL
        for (pool_taps rest = columns; rest.first < rest.end; rest.first += TILE * rest.step)
            take_tile(args, form, how, x, strip, rest, tally);
    }
}

GPU_FUNCTION void merge(int how, int width, pool_tally own, const pool_tally other)
{
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        const int is_nan = other[i] != other[i],
                  ties = own[i] != own[i] ? is_nan : own[i] == other[i];
        const int wins = how == ARGMAX && ties ? gpu_bits_from_float(other[width + i]) <
                                                     gpu_bits_from_float(own[width + i])
                                               : other[i] > own[i] || is_nan;
        own[i] = how == AVERAGE ? own[i] + other[i] : wins ? other[i] : own[i];
        if (how == ARGMAX && wins)
            own[width + i] = other[width + i];
    }
}

GPU_FUNCTION void write_indices(int form, gpu_bundle indices, const uint32_t *places)
{
    GPU_UNROLL
    for (int i = 0; i < channels_of(form); i++) {
        if (is_apart(form) && i < indices.count) {
            GPU_AT(int64_t, indices.address + i * indices.step) = places[i];
        } else if (!is_apart(form) && i % 2 == 1) {
            const gpu_words pair = {places[i - 1], 0, places[i], 0};
            gpu_write(indices.address + (i - 1) * 8, pair);
        }
    }
}

GPU_FUNCTION void write_places(const gpu_pool_args *args, int form, gpu_pixel pixel,
                               const float *notes)
{
    uint32_t places[GPU_MAX_WIDTH];
    GPU_UNROLL
    for (int i = 0; i < channels_of(form); i++)
        places[i] = gpu_bits_from_float(notes[i]);
    if (args->indices.address) {
        write_indices(form, bundle_of(&args->pixels, &args->indices, pixel), places);
        return;
    }
    GPU_UNROLL
    for (int i = 0; i < channels_of(form) - GPU_BUNDLE; i++)
        places[i] = (places[2 * i] & 0xffff) | places[2 * i + 1] << 16;
    const gpu_words winners = {places[0], places[1], places[2], places[3]};
    gpu_write(bundle_of(&args->pixels, &args->winners, pixel).address, winners);
}

/* A quotient from the inverse, which the channels share, and one correction. */
GPU_FUNCTION float mean_of(float sum, float count)
{
    const float inverse = gpu_quick_inverse(count), guess = sum * inverse;
    return gpu_abs(guess) < GPU_INFINITY ? gpu_fma(gpu_fma(-guess, count, sum), inverse, guess)
                                         : guess;
}

GPU_FUNCTION void write_result(const gpu_pool_args *args, int form, int how, gpu_pixel pixel,
                               float divisor, pool_tally tally)
{
    GPU_UNROLL
    for (int i = 0; how == AVERAGE && i < channels_of(form); i++)
        tally[i] = mean_of(tally[i], divisor);
    if (how != ARGMAX || args->pooled.address)
        store_bundle(form, bundle_of(&args->pixels, &args->pooled, pixel), tally);
    if (how == ARGMAX)
        write_places(args, form, pixel, tally + channels_of(form));
}

GPU_FUNCTION void begin_tally(int how, int width, uint32_t first_place, pool_tally tally)
{
    GPU_UNROLL
    for (int i = 0; i < width; i++) {
        tally[i] = how == AVERAGE ? 0.0f : -GPU_INFINITY;
        tally[width + i] = gpu_float_from_bits(how == ARGMAX ? first_place : 0);
    }
}

GPU_FUNCTION void end_tally(int how, int width, gpu_crew crew, GPU_SHARED float *shared,
                            pool_tally tally)
{
    pool_tally other;
    GPU_UNROLL
    for (int i = 0; how == MAXIMUM && i < width; i++)
        tally[i] = tally[width + i] != tally[width + i] ? GPU_NAN : tally[i];
    GPU_NO_UNROLL
    for (uint32_t step = crew.size / 2; step > 0; step /= 2)
        if (hand_down(crew, step, shared, how == ARGMAX ? 2 * width : width, tally, other))
            merge(how, width, tally, other);
}

/* Only a thread that has a window to itself takes more than one image. */
GPU_FUNCTION void pool(const gpu_pool_args *args, GPU_SHARED float *shared, int form, int how)
{
    const gpu_space *space = &args->pixels.space;
    const gpu_crew crew = join_crew(block_index(space), space->team_shift, args->gap_shift);
    gpu_pixel pixel = take_pixel(&args->pixels, form, 0, crew.number);
    const gpu_span rows = span_of(&args->down.window, pixel.row);
    const gpu_span columns = span_of(&args->across.window, pixel.column);
    const uint32_t shift = args->column_shift;
    const pool_taps own_rows =
        share_of(rows, args->down.window.step, crew.member >> shift, space->team_shift - shift);
    const pool_taps own_columns =
        share_of(columns, args->across.window.step, crew.member % (1u << shift), shift);
    float divisor = args->divisor;
    if (how == AVERAGE && divisor == 0.0f)
        divisor =
            counted_places(&args->down, pixel.row) * counted_places(&args->across, pixel.column);
    gpu_bundle x = origin_of(&args->pixels, &args->image, pixel);
    GPU_NO_UNROLL
    for (int32_t image = 0; image < (int32_t)args->pixels.repeats; image++, pixel.image++) {
        pool_tally tally;
        begin_tally(how, channels_of(form), rows.first * args->pitch + columns.first, tally);
        if (image < pixel.images)
            take_window(args, form, how, x, own_rows, own_columns, tally);
        end_tally(how, channels_of(form), crew, shared, tally);
        if (image < pixel.images && crew.member == 0)
            write_result(args, form, how, pixel, divisor, tally);
        x.address += args->image.strides[GPU_IMAGES];
    }
}

GPU_FUNCTION void average(const gpu_pool_args *args, GPU_SHARED float *shared, int form)
{
    pool(args, shared, form, AVERAGE);
}
BUNDLE_ENTRIES(average, gpu_pool_args, POOL_WORDS(1), 80)

GPU_FUNCTION void maximum(const gpu_pool_args *args, GPU_SHARED float *shared, int form)
{
    pool(args, shared, form, MAXIMUM);
}
BUNDLE_ENTRIES(maximum, gpu_pool_args, POOL_WORDS(1), 80)

GPU_FUNCTION void argmax(const gpu_pool_args *args, GPU_SHARED float *shared, int form)
{
    pool(args, shared, form, ARGMAX);
}
BUNDLE_ENTRIES(argmax, gpu_pool_args, POOL_WORDS(2), 80)
