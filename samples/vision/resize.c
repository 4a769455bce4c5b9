#include "resize.h"

#include "tensors.h"

#include <math.h>
#include <stdlib.h>

/* Weights are fixed-point, and each axis's result is rounded to 8 bits. */
enum { WEIGHT_BITS = 22 };

static const double radii[] = {[FILTER_LANCZOS] = 3, [FILTER_BILINEAR] = 1, [FILTER_BICUBIC] = 2};

static double sinc(double x)
{
    return x == 0 ? 1 : sin(x * M_PI) / (x * M_PI);
}

static double filter_at(filter kind, double distance)
{
    const double x = fabs(distance);
    if (x >= radii[kind])
        return 0;
    if (kind == FILTER_BICUBIC)
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
    return kind == FILTER_LANCZOS ? sinc(x) * sinc(x / 3) : 1 - x;
}

/* The source pixels, from `first` up to `end`, that make one pixel of the result. */
typedef struct footprint {
    int64_t first, end;
    double centre, narrowing;
} footprint;

static footprint footprint_of(filter kind, int64_t source_length, int64_t length, int64_t index)
{
    const double scale = (double)source_length / (double)length, spread = fmax(scale, 1);
    const double centre = ((double)index + 0.5) * scale, radius = radii[kind] * spread;
    return (footprint){larger((int64_t)(centre - radius + 0.5), 0),
                       smaller((int64_t)(centre + radius + 0.5), source_length), centre,
                       1 / spread};
}

static double weight_at(filter kind, footprint under, int64_t index)
{
    return filter_at(kind, ((double)index - under.centre + 0.5) * under.narrowing);
}

static void find_weights(filter kind, footprint under, int32_t *weights)
{
    double total = 0;
    for (int64_t i = under.first; i < under.end; i++)
        total += weight_at(kind, under, i);
    for (int64_t i = under.first; i < under.end; i++) {
        const double weight = weight_at(kind, under, i) / total * (1 << WEIGHT_BITS);
        *weights++ = (int32_t)(weight + copysign(0.5, weight));
    }
}

static void blend(const uint8_t *from, int64_t step, const int32_t *weights, int64_t count,
                  uint8_t *pixel)
{
    int64_t sums[COLOURS] = {0};
    for (int64_t i = 0; i < count; i++)
        for (int colour = 0; colour < COLOURS; colour++)
            sums[colour] += (int64_t)from[i * step + colour] * weights[i];
    for (int colour = 0; colour < COLOURS; colour++) {
        const int64_t rounded = (sums[colour] + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS;
        pixel[colour] = (uint8_t)larger(0, smaller(rounded, UINT8_MAX));
    }
}

/* `source` holds a part of an axis of `source_length`, from `skipped` on. */
static bool resize_axis(const image *source, filter kind, int axis, int64_t source_length,
                        int64_t skipped, extent wanted, image *out_image)
{
    int64_t size[AXES] = {source->size[ROWS], source->size[COLUMNS]};
    size[axis] = wanted.count;
    int32_t *weights = allocate(source->size[axis], sizeof *weights);
    const bool good = weights && image_create(size[ROWS], size[COLUMNS], out_image);
    for (int64_t i = 0; good && i < wanted.count; i++) {
        const footprint under = footprint_of(kind, source_length, wanted.length, wanted.first + i);
        const uint8_t *from = source->corner + (under.first - skipped) * source->steps[axis];
        uint8_t *to = out_image->corner + i * out_image->steps[axis];
        find_weights(kind, under, weights);
        for (int64_t line = 0; line < size[!axis]; line++)
            blend(from + line * source->steps[!axis], source->steps[axis], weights,
                  under.end - under.first, to + line * out_image->steps[!axis]);
    }
    free(weights);
    return good;
}

bool resize(const image *source, filter kind, const extent extents[AXES], image *out_image)
{
    /* The order decides the rounding. Pillow 13 takes rows first if they shrink far more. */
    const int64_t lost_rows = source->size[ROWS] - extents[ROWS].length;
    const int64_t lost_columns = source->size[COLUMNS] - extents[COLUMNS].length;
    const int early = lost_rows > larger(0, 2 * lost_columns) ? ROWS : COLUMNS, late = !early;
    const extent kept = extents[late];
    const int64_t length = source->size[late];
    const int64_t skipped = footprint_of(kind, length, kept.length, kept.first).first;
    image needed = *source, half = {0};
    needed.corner += skipped * needed.steps[late];
    needed.size[late] =
        footprint_of(kind, length, kept.length, kept.first + kept.count - 1).end - skipped;
    const bool good =
        resize_axis(&needed, kind, early, source->size[early], 0, extents[early], &half) &&
        resize_axis(&half, kind, late, length, skipped, kept, out_image);
    free(half.memory);
    return good;
}
