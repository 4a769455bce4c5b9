/* The values that a recipe stands for. */
#include "data.h"
#include "random.h"

#include <devplug/numeric.h>

#include <math.h>

/* Two for the price of one. Single precision is several times as fast, and the products still fill
 * the low bits. */
static void normal_pair(uint64_t *random, double out_pair[2])
{
    const double radius = sqrtf(-2 * logf((float)dp_random_unit(random)));
    const float angle = (float)(2 * M_PI * dp_random_unit(random));
    out_pair[0] = radius * cosf(angle);
    out_pair[1] = radius * sinf(angle);
}

static double normal(uint64_t *random)
{
    double pair[2];
    normal_pair(random, pair);
    return pair[0];
}

/* Halfway between two neighbours in a float format with one of these precisions. */
static double tie(uint64_t *random, bool whole)
{
    static const int precisions[] = {3, 4, 8, 11, 24};
    const int bits = precisions[dp_random_below(random, DP_COUNT_OF(precisions))];
    const int64_t odd =
        (INT64_C(1) << bits) + 2 * dp_random_below(random, INT64_C(1) << (bits - 1)) + 1;
    const int64_t exponent =
        whole ? dp_random_below(random, 63 - bits) : dp_random_below(random, 46) - 28 - bits;
    return ldexp((double)odd, (int)exponent);
}

/* Where some dtype's range ends, or its rounding overflows or underflows. */
static double limit(uint64_t *random)
{
    static const double limits[] = {0,          0.5,
                                    1,          127,
                                    128,        255,
                                    256,        448,
                                    464,        32767,
                                    32768,      57344,
                                    61440,      65504,
                                    65520,      0x1p31,
                                    0x1p32,     0x1p53,
                                    0x1p63,     0x1.fep127,
                                    0x1.ffp127, 0x1.ffffffp127,
                                    0x1p-10,    0x1p-17,
                                    0x1p-25,    0x1p-126,
                                    0x1p-134,   0x1p-150,
                                    INFINITY,   NAN};
    return limits[dp_random_below(random, DP_COUNT_OF(limits))];
}

/* Adds to an element's bit pattern, which on a little-endian host moves it to a neighbour. */
static void add_to_bits(const dp_tensor *tensor, int64_t index, uint64_t amount)
{
    const size_t width = (size_t)dp_dtype_bytes(tensor->dtype);
    char *element = (char *)tensor->data + (size_t)index * width;
    uint64_t bits = 0;
    memcpy(&bits, element, width);
    bits += amount;
    memcpy(element, &bits, width);
}

static void store_edge(const dp_tensor *tensor, int64_t index, uint64_t *random)
{
    const double sign = dp_random_below(random, 2) ? 1 : -1;
    const int64_t kind = dp_random_below(random, 4);
    double value = sign > 0;
    if (tensor->dtype != DP_BOOL && kind == 1)
        value = sign * tie(random, !dp_dtype_is_float(tensor->dtype));
    else if (tensor->dtype != DP_BOOL)
        value = kind == 2 ? sign * limit(random) : 100 * normal(random);
    dp_store(tensor->dtype, tensor->data, index, value);
    if (tensor->dtype != DP_BOOL)
        add_to_bits(tensor, index,
                    kind == 0 ? dp_random_bits(random)
                              : (uint64_t)(dp_random_below(random, 3) - 1));
}

/* Ascending picks from equal parts of the range, then shuffled. */
static void fill_distinct(const dp_tensor *tensor, int64_t low, int64_t choices, uint64_t *random)
{
    const int64_t count = dp_tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        const int64_t part = choices / count;
        const int64_t value = low + i * part + dp_random_below(random, part);
        const int64_t place = dp_random_below(random, i + 1);
        dp_store(tensor->dtype, tensor->data, i, dp_load(tensor->dtype, tensor->data, place));
        dp_store(tensor->dtype, tensor->data, place, (double)value);
    }
}

static void fill_normal(const dp_tensor *tensor, double mean, double spread, uint64_t *random)
{
    const int64_t count = dp_tensor_count(tensor);
    double pair[2];
    for (int64_t i = 0; i < count; i++) {
        if (i % 2 == 0)
            normal_pair(random, pair);
        dp_store(tensor->dtype, tensor->data, i, mean + spread * pair[i % 2]);
    }
}

static double draw(const dp_recipe *recipe, int64_t index, uint64_t *random)
{
    const double *given = recipe->parameters.at;
    switch (recipe->fill) {
    case DP_FILL_UNIFORM:
        return given[0] + (given[1] - given[0]) * dp_random_unit(random);
    case DP_FILL_INTEGERS:
        return given[0] + (double)dp_random_below(random, (int64_t)(given[1] - given[0]) + 1);
    case DP_FILL_VALUES:
        return given[index % recipe->parameters.count];
    default:
        return given[0] + given[1] * (double)index;
    }
}

void dp_data_fill(const dp_tensor *tensor, const dp_recipe *recipe, uint64_t *random)
{
    const double *given = recipe->parameters.at;
    const int64_t count = dp_tensor_count(tensor);
    if (recipe->fill == DP_FILL_DISTINCT)
        fill_distinct(tensor, (int64_t)given[0], (int64_t)(given[1] - given[0]) + 1, random);
    else if (recipe->fill == DP_FILL_NORMAL)
        fill_normal(tensor, given[0], given[1], random);
    else if (recipe->fill == DP_FILL_EDGES)
        for (int64_t i = 0; i < count; i++)
            store_edge(tensor, i, random);
    else
        for (int64_t i = 0; i < count; i++)
            dp_store(tensor->dtype, tensor->data, i, draw(recipe, i, random));
    for (const dp_patch *patch = recipe->patches; patch < recipe->patches + recipe->patch_count;
         patch++)
        for (int64_t i = patch->begin; i < patch->end; i++)
            dp_store(tensor->dtype, tensor->data, i, patch->value);
}
