/* The maximum and the sum of exponentials behind softmax and cross_entropy. */
#ifndef CPU_VECTOR_WEIGHTS_H
#define CPU_VECTOR_WEIGHTS_H

#include "vector/access.h"
#include "vector/functions.h"

#include <math.h>

/* Passes over NaN, which then spoils the sum. Two running maxima hide each other's latency. */
INLINE float row_largest(dp_dtype dense, cpu_row x, int64_t length)
{
    vfloat even = vsplat(-INFINITY), odd = even;
    int64_t i = 0;
    for (; i + LANES + LANES <= length; i += LANES + LANES) {
        even = vmax(load(dense, x, i, i + LANES), even);
        odd = vmax(load(dense, x, i + LANES, i + LANES + LANES), odd);
    }
    for (; i < length; i += LANES)
        even = vmax(vfirst(load(dense, x, i, length), length - i, -INFINITY), even);
    return vlargest(vmax(even, odd));
}

/* Σ exp(x - largest). The terms go to `kept`, in whole vectors, unless it is NULL. Meanwhile the
 * next row is fetched. */
INLINE double row_weight(dp_dtype dense, cpu_row x, int64_t length, float largest, float *kept)
{
    row_sum sum = {0};
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat weight = vexp(load(dense, x, i, length) - largest);
        prefetch(dense, x, length + i);
        if (kept)
            vstore(kept + i, weight);
        sum_add(&sum, weight, i, length);
    }
    return sum_total(&sum);
}

#endif
