#include "reduce.h"

#include "core/util.h"
#include "halves.h"

#include <math.h>

enum { BLOCK = 512 };

/* Every dtype is computed as one of these. */
typedef union block {
    float f32[BLOCK];
    double f64[BLOCK];
    int64_t i64[BLOCK];
} block;

/* A NaN wins over every number. */
static void fold_f32(dp_reduction how, float *out, const float *a, const float *b, size_t count)
{
    if (how == DP_REDUCE_PRODUCT)
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] * b[i];
    else if (how == DP_REDUCE_MIN)
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] <= b[i] || isnan(a[i]) ? a[i] : b[i];
    else if (how == DP_REDUCE_MAX)
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] >= b[i] || isnan(a[i]) ? a[i] : b[i];
    else
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] + b[i];
}

static void fold_f64(dp_reduction how, double *out, const double *a, const double *b, size_t count)
{
    if (how == DP_REDUCE_PRODUCT)
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] * b[i];
    else if (how == DP_REDUCE_MIN)
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] <= b[i] || isnan(a[i]) ? a[i] : b[i];
    else if (how == DP_REDUCE_MAX)
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] >= b[i] || isnan(a[i]) ? a[i] : b[i];
    else
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] + b[i];
}

static void fold_i64(dp_reduction how, int64_t *out, const int64_t *a, const int64_t *b,
                     size_t count)
{
    if (how == DP_REDUCE_PRODUCT)
        for (size_t i = 0; i < count; i++)
            out[i] = (int64_t)((uint64_t)a[i] * (uint64_t)b[i]);
    else if (how == DP_REDUCE_MIN)
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] < b[i] ? a[i] : b[i];
    else if (how == DP_REDUCE_MAX)
        for (size_t i = 0; i < count; i++)
            out[i] = a[i] > b[i] ? a[i] : b[i];
    else
        for (size_t i = 0; i < count; i++)
            out[i] = (int64_t)((uint64_t)a[i] + (uint64_t)b[i]);
}

static dp_dtype computed_as(dp_dtype dtype)
{
    if (dtype == DP_F16 || dtype == DP_BF16 || dtype == DP_F32)
        return DP_F32;
    return dtype == DP_F64 ? DP_F64 : DP_I64;
}

static void fold(dp_reduction how, dp_dtype wide, void *out, const void *a, const void *b,
                 size_t count)
{
    if (wide == DP_F32)
        fold_f32(how, out, a, b, count);
    else if (wide == DP_F64)
        fold_f64(how, out, a, b, count);
    else
        fold_i64(how, out, a, b, count);
}

static void divide(dp_dtype wide, void *sums, int32_t divisor, size_t count)
{
    if (wide == DP_F32)
        for (size_t i = 0; i < count; i++)
            ((float *)sums)[i] /= (float)divisor;
    else
        for (size_t i = 0; i < count; i++)
            ((double *)sums)[i] /= divisor;
}

/* Gives `source` itself if it is wide already. */
static const void *widen(dp_dtype dtype, block *room, const void *source, size_t count)
{
    if (dtype == DP_F16)
        for (size_t i = 0; i < count; i++)
            room->f32[i] = widen_f16(((const uint16_t *)source)[i]);
    else if (dtype == DP_BF16)
        for (size_t i = 0; i < count; i++)
            room->f32[i] = widen_bf16(((const uint16_t *)source)[i]);
    else if (dtype == DP_U8 || dtype == DP_BOOL)
        for (size_t i = 0; i < count; i++)
            room->i64[i] = ((const uint8_t *)source)[i];
    else if (dtype == DP_I8)
        for (size_t i = 0; i < count; i++)
            room->i64[i] = (int64_t)((const int8_t *)source)[i];
    else if (dtype == DP_I16)
        for (size_t i = 0; i < count; i++)
            room->i64[i] = ((const int16_t *)source)[i];
    else if (dtype == DP_I32)
        for (size_t i = 0; i < count; i++)
            room->i64[i] = ((const int32_t *)source)[i];
    else
        return source;
    return room;
}

static void narrow(dp_dtype dtype, void *target, const block *wide, size_t count)
{
    if (dtype == DP_F16)
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)target)[i] = narrow_f16(wide->f32[i]);
    else if (dtype == DP_BF16)
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)target)[i] = narrow_bf16(wide->f32[i]);
    else if (dtype == DP_I32)
        for (size_t i = 0; i < count; i++)
            ((uint32_t *)target)[i] = (uint32_t)wide->i64[i];
    else if (dtype == DP_I16)
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)target)[i] = (uint16_t)wide->i64[i];
    else
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)target)[i] = (uint8_t)wide->i64[i];
}

void reduce(const dp_collective *call, char *target, const char *const *parts, int32_t part_count,
            uint64_t bytes)
{
    const dp_dtype dtype = call->dtype;
    const dp_dtype wide = computed_as(dtype);
    const uint64_t width = (uint64_t)dp_dtype_bytes(dtype);
    block folded = {0};
    block next;
    for (uint64_t at = 0; at < bytes; at += BLOCK * width) {
        const size_t count = dpi_min(BLOCK, (bytes - at) / width);
        void *last = dtype == wide ? (void *)(target + at) : &folded;
        const void *so_far = widen(dtype, &folded, parts[0] + at, count);
        for (int32_t part = 1; part < part_count - 1; part++) {
            fold(call->reduction, wide, &folded, so_far,
                 widen(dtype, &next, parts[part] + at, count), count);
            so_far = &folded;
        }
        fold(call->reduction, wide, last, so_far,
             widen(dtype, &next, parts[part_count - 1] + at, count), count);
        if (call->reduction == DP_REDUCE_MEAN)
            divide(wide, last, part_count, count);
        if (dtype != wide)
            narrow(dtype, target + at, &folded, count);
    }
}
