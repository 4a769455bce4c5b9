/* The units in which operators state how far a correct f32 kernel may stray. */
#ifndef DP_OPS_TOLERANCE_H
#define DP_OPS_TOLERANCE_H

#include "elements.h"

#include <math.h>

/* The largest relative error of one f32 operation. */
#define F32_ROUNDING 0x1p-24

/* The same for the precision in which a call in `dtype` computes. */
static inline double dp_rounding(dp_dtype dtype)
{
    return dtype == DP_F64 ? 0x1p-53 : F32_ROUNDING;
}

/* The error of an f32 sum in any order, as a share of the sum of its terms' magnitudes. The
 * roundings are as good as independent, so they grow with the root of their number; but one long
 * chain of additions also drops its smallest terms, which errs one way. */
static inline double dp_sum_error(int64_t terms)
{
    return (4 + sqrt((double)terms) + (double)terms / 128) * F32_ROUNDING;
}

/* The relative error of exp(x) or sigmoid(x), and of a few products with it. A fast exp rounds
 * x·log2(e) first, which costs in proportion to x. */
static inline double dp_exp_error(double x)
{
    return (16 + 4 * fabs(x)) * F32_ROUNDING;
}

/* The absolute error of an activation. gelu cancels for negative x, so it goes by x. */
static inline double dp_activation_error(double x)
{
    return 8 * F32_ROUNDING * fabs(x);
}

/* Lets element `index` of a result be off by a share of itself. */
static inline void dp_allow_share(const dp_tensor *bound, const dp_tensor *result, int64_t index,
                                  double share)
{
    dp_set(bound, index, fabs(dp_get(result, index)) * share);
}

#endif
