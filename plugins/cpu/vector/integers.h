/* Reads and writes rows of integers as vectors of i32, in the manner of access.h. `dtype` is a
 * constant of up to four bytes. An f8 counts as u8. */
#ifndef CPU_VECTOR_INTEGERS_H
#define CPU_VECTOR_INTEGERS_H

#include "vector/e4m3.h"

INLINE vint widen_integers(dp_dtype dtype, const void *source)
{
    if (dtype == DP_I32)
        return (vint)vload(source);
    vshort halves;
    if (dtype == DP_I16)
        memcpy(&halves, source, sizeof halves);
    else
        halves = vwiden_bytes(source);
    const vuint words = vwiden(halves);
    return dtype == DP_I8 || dtype == DP_I16 ? (vint)(words << 16) >> 16 : (vint)words & 0xff;
}

INLINE vint load_integers(dp_dtype dtype, cpu_row row, int64_t index, int64_t length)
{
    const int64_t width = dp_dtype_bytes(dtype);
    const char *source = row.data + index * row.stride * width;
    if (row.stride == 1 && is_whole(length - index))
        return widen_integers(dtype, source);
    char gathered[sizeof(vint)] = {0};
    for (int64_t lane = 0; lane < cpu_min(length - index, LANES); lane++)
        memcpy(gathered + lane * width, source + lane * row.stride * width, (size_t)width);
    return widen_integers(dtype, gathered);
}

/* Keeps the low one or two bytes of each lane. */
INLINE void store_integers(dp_dtype dtype, cpu_row row, int64_t index, int64_t length, vint value)
{
    const int64_t width = dp_dtype_bytes(dtype);
    char *target = row.data + index * row.stride * width;
    const vshort halves = vupper_halves((vuint)value << 16);
    const vbyte bytes = vlow_bytes(value);
    if (row.stride != 1 || !is_whole(length - index))
        for (int64_t lane = 0; lane < cpu_min(length - index, LANES); lane++)
            dp_store_int(width == 1 ? DP_U8 : DP_I16, target, lane * row.stride,
                         width == 1 ? (uint8_t)value[lane] : (int16_t)value[lane]);
    else if (width == 1)
        memcpy(target, &bytes, sizeof bytes);
    else
        memcpy(target, &halves, sizeof halves);
}

/* To nearest even, for magnitudes below 2^22. Larger ones stay large. */
INLINE vfloat round_small(vfloat value)
{
    const float rounder = 0x1.8p23F;
    return (value + rounder) - rounder;
}

#endif
