/* What log_softmax and cross_entropy share. */
#ifndef DP_OPS_LOG_SOFTMAX_H
#define DP_OPS_LOG_SOFTMAX_H

#include <devplug/types.h>

/* log Σ exp(x) over a row is largest + log_sum. Kept apart, since adding them loses digits. */
typedef struct dp_normaliser {
    double largest;
    double log_sum; /* NaN where softmax gives NaN */
    double error;   /* how far an f32 kernel's sum of the two may be off */
} dp_normaliser;

dp_normaliser dp_normaliser_of(const dp_tensor *row);

#endif
