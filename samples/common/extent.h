/* The part of an axis that one rank holds. */
#ifndef SAMPLES_EXTENT_H
#define SAMPLES_EXTENT_H

#include "tensors.h"

typedef struct extent {
    int64_t whole;
    int64_t first, count;
} extent;

static inline extent all_of(int64_t whole)
{
    return (extent){whole, 0, whole};
}

/* The first holders get what does not divide, and the last may get nothing. */
static inline extent share_of(int64_t whole, int64_t holders, int64_t holder)
{
    const int64_t each = whole / holders, left = whole % holders;
    return (extent){whole, holder * each + smaller(holder, left), each + (holder < left)};
}

/* Whose share has `index`. */
static inline int64_t holder_of(int64_t whole, int64_t holders, int64_t index)
{
    const int64_t each = whole / holders, left = whole % holders;
    return index < left * (each + 1) ? index / (each + 1) : (index - left) / each;
}

/* For an axis that has `size` elements for each of this one's. */
static inline extent times(extent part, int64_t size)
{
    return (extent){part.whole * size, part.first * size, part.count * size};
}

#endif
