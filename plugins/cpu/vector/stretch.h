/* Walks a row several vectors at a time, for kernels with much arithmetic for each byte. One
 * vector's steps then fill the waits of another's, and a branch serves many elements. */
#ifndef CPU_VECTOR_STRETCH_H
#define CPU_VECTOR_STRETCH_H

#include "vector/access.h"
#include "vector/functions.h"

enum { STRETCH_VECTORS = MOST_AT_ONCE, STRETCH = STRETCH_VECTORS * LANES };

/* STRETCH_VECTORS whole vectors of a dense row, or one vector of any, which may be cut short. */
typedef struct {
    dp_dtype dense; /* this and the next are constants */
    int vectors;
    int64_t index, end;
} stretch;

#define EACH_VECTOR(v, at) UNROLLED for (int64_t v = 0; (v) < (at).vectors; (v)++)

/* Calls step(stretch, state), which is INLINE. At -Og, gcc would not inline it through a pointer
 * inside `specialize`. */
#define WALK_STRETCHES(dense, length, step, state)                                                 \
    do {                                                                                           \
        const int64_t end_ = (length);                                                             \
        int64_t index_ = 0;                                                                        \
        for (; (dense) && index_ + STRETCH <= end_; index_ += STRETCH)                             \
            step((stretch){dense, STRETCH_VECTORS, index_, index_ + STRETCH}, state);              \
        for (; index_ < end_; index_ += LANES)                                                     \
            step((stretch){dense, 1, index_, end_}, state);                                        \
    } while (0)

INLINE vfloat load_at(stretch at, cpu_row row, int64_t vector)
{
    return at.vectors == 1 ? load(at.dense, row, at.index, at.end)
                           : load_dense(at.dense, row.data, at.index + vector * LANES, LANES);
}

INLINE void load_stretch(stretch at, cpu_row row, vfloat *values)
{
    EACH_VECTOR (v, at)
        values[v] = load_at(at, row, v);
}

/* Asks for the stretch that is `distance` elements further. */
INLINE void prefetch_stretch(stretch at, cpu_row row, int64_t distance)
{
    const int64_t step = at.dense == DP_F32 ? 16 : 32;
    UNROLLED
    for (int64_t offset = 0; offset < (int64_t)at.vectors * LANES; offset += step)
        prefetch(at.dense, row, at.index + distance + offset);
}

INLINE vfloat add_vectors(stretch at, const vfloat *values)
{
    vfloat sums[STRETCH_VECTORS];
    EACH_VECTOR (v, at)
        sums[v] = values[v];
    UNROLLED
    for (int last = at.vectors - 1; last > 0; last--)
        sums[(last - 1) / 2] += sums[last];
    return sums[0];
}

/* Rounding could carry a NaN's low bits into its exponent. One test of the sum finds them all. */
INLINE void round_to_bf16(stretch at, const vfloat *values, vfloat *packed)
{
    vuint bits[STRETCH_VECTORS];
    EACH_VECTOR (v, at)
        bits[v] = vround_upper_half(values[v]);
    if (__builtin_expect(vbits(visnan(add_vectors(at, values))) != 0, 0))
        EACH_VECTOR (v, at)
            bits[v] = vwiden(vto_bf16(values[v])) << 16;
    UNROLLED
    for (int64_t pair = 0; pair < STRETCH_VECTORS / 2; pair++)
        packed[pair] = vjoin_upper_halves(bits[2 * pair], bits[2 * pair + 1]);
}

INLINE void store_vectors(cpu_row row, int64_t offset, const vfloat *values, int64_t count)
{
    if (row.streamed) {
        UNROLLED
        for (int64_t v = 0; v < count; v++)
            vstream(row.data + offset + v * sizeof(vfloat), values[v]);
    } else {
        UNROLLED
        for (int64_t v = 0; v < count; v++)
            vstore(row.data + offset + v * sizeof(vfloat), values[v]);
    }
}

INLINE void store_stretch(stretch at, cpu_row row, const vfloat *values)
{
    vfloat packed[STRETCH_VECTORS / 2];
    if (at.vectors == 1 || at.dense == DP_F16) {
        EACH_VECTOR (v, at)
            store(at.dense, row, at.index + v * LANES, at.end, values[v]);
    } else if (at.dense == DP_BF16) {
        round_to_bf16(at, values, packed);
        store_vectors(row, 2 * at.index, packed, DP_COUNT_OF(packed));
    } else {
        store_vectors(row, 4 * at.index, values, STRETCH_VECTORS);
    }
}

INLINE void sum_add_stretch(row_sum *sum, stretch at, const vfloat *terms)
{
    if (at.vectors == 1)
        sum_add(sum, terms[0], at.index, at.end);
    else
        sum_add(sum, add_vectors(at, terms), at.end - LANES, at.end);
}

#endif
