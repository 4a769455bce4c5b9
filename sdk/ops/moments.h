/* The statistics of layer_norm and batch_norm. */
#ifndef DP_OPS_MOMENTS_H
#define DP_OPS_MOMENTS_H

#include "tolerance.h"

typedef struct dp_moments {
    double mean;
    double variance;
} dp_moments;

static inline dp_moments dp_measure(const dp_tensor *x, int64_t first, int64_t length)
{
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < length; i++)
        sum += dp_get(x, first + i);
    const double mean = sum / (double)length;
    for (int64_t i = 0; i < length; i++) {
        const double deviation = dp_get(x, first + i) - mean;
        squares += deviation * deviation;
    }
    return (dp_moments){mean, squares / (double)length};
}

/* The variance may inherit the error of the mean, as it does in two passes or by Welford's
 * method. The error of mean(x²) - mean(x)² grows with the square of the mean, and is too large. */
static inline dp_moments dp_moments_error(dp_moments of, int64_t length)
{
    const double deviation = sqrt(of.variance);
    const double mean_error = dp_sum_error(length) * (fabs(of.mean) + deviation);
    return (dp_moments){mean_error, 2 * dp_sum_error(length) * of.variance +
                                        mean_error * (mean_error + deviation)};
}

#endif
