/* The reference and the tolerance of every operator that writes or adds by index. */
#ifndef DP_OPS_SCATTER_H
#define DP_OPS_SCATTER_H

#include "lookup.h"

#define SCATTER_SUM_DOC                                                                            \
    "Sums may use atomics, and so any order; those of 16-bit floats are kept in f32 and rounded "  \
    "once."

typedef struct dp_scatter {
    dp_lookup lookup;
    const dp_tensor *start; /* what the result is before; NULL for zeros */
    const dp_tensor *out;
    dp_tensor values; /* in the lookup's shape */
    bool accumulate;
    dp_value alpha;          /* multiplies what is added */
    const dp_value *skipped; /* NULL, or an index whose values are left out */
    /* Room for `values` to point at, where the call gives a number. */
    union {
        double f64;
        float f32;
        int64_t i64;
        int32_t i32;
        uint16_t small;
    } number;
} dp_scatter;

dp_status dp_scatter_run(const dp_call *call, const dp_scatter *scatter);

dp_status dp_scatter_bound(const dp_scatter *scatter, dp_dtype dtype, const dp_tensor *bound);

#endif
