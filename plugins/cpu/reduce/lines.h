/* What reductions, cumsum and sort share: their view of the axes, and elements as 64-bit words. */
#ifndef CPU_REDUCE_LINES_H
#define CPU_REDUCE_LINES_H

#include "rows.h"
#include "vector/vector.h"

enum {
    CPU_CHUNK = 256,       /* elements that are widened at once */
    CPU_STRIP = 2048,      /* the most lines that are walked side by side */
    CPU_SHORT_LINE = 512,  /* elements, for which starting a line is much of the work */
    CPU_SHORT_LINES = 128, /* the most short lines that are taken together */
    CPU_LINE_GRAIN = 32768 /* elements that are worth a task */
};

/* A line is all the elements that one result, or one running sum, comes from. Each view has rank 1
 * or more. Lines are taken in strips, of `width` at most. */
typedef struct {
    dp_tensor x, out; /* the first element of each line */
    dp_tensor terms;  /* the first line of x */
    int64_t length;
    bool across;   /* neighbouring lines lie nearer to each other than a line's elements */
    bool is_short; /* or else lines have no gaps, and are too short to be taken one by one */
    int64_t width, strips, strips_per_row;
    int64_t parts; /* into which a line is cut, so that all threads have work */
} cpu_lines;

/* `out` has x's axes. Bit i of `along` puts axis i into the lines, whose elements may be reordered
 * unless `in_order`. Lines of up to `short_length` elements may be taken together. */
cpu_lines cpu_lines_of(const dp_tensor *x, const dp_tensor *out, uint32_t along, bool in_order,
                       int64_t short_length);

/* `count` lines, and the range of their elements that is one part. */
typedef struct {
    cpu_row x, out; /* the first elements of those lines */
    int64_t first, count;
    int64_t part, begin, end;
} cpu_strip;

typedef void cpu_strip_function(const void *job, const cpu_strip *strip);

/* Calls `function` for each of `parts` equal parts of each strip, on all threads. */
void cpu_walk_strips(const cpu_lines *lines, int64_t parts, cpu_strip_function *function,
                     const void *job);

/* Reads up to CPU_CHUNK elements, and may fill the rest of `words` with anything. An integer gives
 * its value, and a float its bits or, with `as_keys`, a number that orders it: 0 for both zeros,
 * and cpu_nan_key for NaN. */
void PER_ISA(cpu_widen)(cpu_row row, int64_t count, bool as_keys, int64_t *restrict words);

static inline int64_t cpu_nan_key(dp_dtype dtype)
{
    return INT64_MAX >> (64 - 8 * cpu_max(1, dp_dtype_bytes(dtype)));
}

/* The bits, in the low end, of an element that has the key. */
static inline uint64_t cpu_bits_of_key(bool is_float, int64_t nan_key, int64_t key)
{
    return is_float && key < 0 ? (uint64_t)nan_key + 1 - (uint64_t)key : (uint64_t)key;
}

INLINE void cpu_put_bits(void *target, int64_t bytes, uint64_t bits)
{
    if (bytes == 4)
        memcpy(target, &bits, 4);
    else if (bytes == 2)
        memcpy(target, &bits, 2);
    else if (bytes == 8)
        memcpy(target, &bits, 8);
    else
        memcpy(target, &bits, 1);
}

/* Whether a dtype is computed in 64 bits. */
static inline bool cpu_is_wide(dp_dtype dtype)
{
    return dtype != DP_F32 && dtype != DP_F16 && dtype != DP_BF16;
}

extern const dp_dtype cpu_ordered_dtypes[], cpu_averaged_dtypes[];

#endif
