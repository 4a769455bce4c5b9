/* Reads and writes rows of f32, f16 and bf16 as vectors of f32.
 *
 * `dense` is a constant: a dtype promises that the row has it and has no gaps, and 0 takes any row.
 * A kernel is an INLINE function of `dense`, and `specialize` compiles it for each value.
 * `length` is where the row ends: lanes beyond it are read as 0 and are not written. */
#ifndef CPU_VECTOR_ACCESS_H
#define CPU_VECTOR_ACCESS_H

#include "rows.h"
#include "vector/vector.h"

/* For rows with gaps. `count` is at most LANES. */
vfloat PER_ISA(cpu_gather)(const void *data, dp_dtype dtype, int64_t stride, int64_t count);
void PER_ISA(cpu_scatter)(void *data, dp_dtype dtype, int64_t stride, int64_t count, vfloat value);

/* Converts `length` elements from one row to another. */
void PER_ISA(cpu_convert_row)(const cpu_row *target, const cpu_row *source, int64_t length);

INLINE bool is_whole(int64_t count)
{
    return __builtin_expect(count >= LANES, 1);
}

INLINE vfloat load_dense(dp_dtype dtype, const void *data, int64_t index, int64_t count)
{
    if (dtype == DP_F32) {
        const float *source = (const float *)data + index;
        return is_whole(count) ? vload(source) : vload_part(source, count);
    }
    const uint16_t *source = (const uint16_t *)data + index;
    if (dtype == DP_BF16 && is_whole(count))
        return vload_bf16(source);
    vshort bits;
    if (is_whole(count))
        memcpy(&bits, source, sizeof bits);
    else
        bits = vload_short_part(source, count);
    return dtype == DP_BF16 ? vfrom_bf16(bits) : vfrom_f16(bits);
}

INLINE void store_dense(dp_dtype dtype, cpu_row row, int64_t index, int64_t count, vfloat value)
{
    if (dtype == DP_F32) {
        float *target = (float *)row.data + index;
        if (!is_whole(count))
            vstore_part(target, value, count);
        else if (row.streamed)
            vstream(target, value);
        else
            vstore(target, value);
        return;
    }
    uint16_t *target = (uint16_t *)row.data + index;
    const vshort bits = dtype == DP_BF16 ? vto_bf16(value) : vto_f16(value);
    if (!is_whole(count))
        vstore_short_part(target, bits, count);
    else if (row.streamed)
        vstream_short(target, bits);
    else
        memcpy(target, &bits, sizeof bits);
}

INLINE vfloat load(dp_dtype dense, cpu_row row, int64_t index, int64_t length)
{
    if (dense)
        return load_dense(dense, row.data, index, length - index);
    if (row.stride == 1 && is_whole(length - index))
        return load_dense(row.dtype, row.data, index, LANES);
    return PER_ISA(cpu_gather)(cpu_row_from(row, index).data, row.dtype, row.stride,
                               cpu_min(length - index, LANES));
}

/* In a streamed row, `index` is a multiple of LANES. */
INLINE void store(dp_dtype dense, cpu_row row, int64_t index, int64_t length, vfloat value)
{
    if (dense)
        store_dense(dense, row, index, length - index, value);
    else if (row.stride == 1 && is_whole(length - index))
        store_dense(row.dtype, row, index, LANES, value);
    else
        PER_ISA(cpu_scatter)
    (cpu_row_from(row, index).data, row.dtype, row.stride, cpu_min(length - index, LANES), value);
}

/* The first element of a row. */
INLINE float load_scalar(cpu_row row)
{
    return PER_ISA(cpu_gather)(row.data, row.dtype, 1, 1)[0];
}

/* Does nothing to an operand that was left out. */
INLINE void store_scalar(cpu_row row, float value)
{
    if (row.data)
        PER_ISA(cpu_scatter)(row.data, row.dtype, 1, 1, vsplat(value));
}

/* Asks for an element of a dense row that is needed soon, and may lie beyond the tensor. */
INLINE void prefetch(dp_dtype dense, cpu_row row, int64_t index)
{
    if (dense)
        __builtin_prefetch(row.data + index * dp_dtype_bytes(dense), 0, 2);
}

INLINE void specialize(void (*kernel)(dp_dtype dense, const cpu_rows *rows), const cpu_rows *rows)
{
    switch (rows->dense) {
    case DP_F32:
        kernel(DP_F32, rows);
        break;
    case DP_F16:
        kernel(DP_F16, rows);
        break;
    case DP_BF16:
        kernel(DP_BF16, rows);
        break;
    default:
        kernel(0, rows);
    }
}

/* A sum along a row. Short runs are added in f32 and the runs in double, so that the error does not
 * grow with the length. */
typedef struct {
    vfloat run;
    double total;
} row_sum;

INLINE void sum_add(row_sum *sum, vfloat term, int64_t index, int64_t length)
{
    enum { RUN = 32 * LANES };
    sum->run += vfirst(term, length - index, 0);
    if (__builtin_expect((index & (RUN - 1)) == RUN - LANES, 0)) {
        sum->total += vsum(sum->run);
        sum->run = vsplat(0);
    }
}

INLINE double sum_total(const row_sum *sum)
{
    return sum->total + vsum(sum->run);
}

#endif
