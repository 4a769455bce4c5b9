/* What batch_norm and its gradient share. */
#ifndef DP_OPS_BATCH_NORM_H
#define DP_OPS_BATCH_NORM_H

#include "define.h"

/* [C], in x's dtype or f32. */
static inline bool dp_expect_channel_vector(const char *name, const dp_tensor *vector,
                                            const dp_tensor *x)
{
    return dp_expect_dtype(name, vector, x->dtype, DP_F32) &&
           dp_expect_shape(name, vector, SHAPE(x->shape[1]), "one for each channel of x");
}

/* One channel of [N, C, ...]. */
static inline dp_tensor dp_view_channel(const dp_tensor *tensor, int64_t channel)
{
    dp_tensor swapped = *tensor;
    for (int axis = 0; axis < 2; axis++) {
        swapped.shape[axis] = tensor->shape[1 - axis];
        swapped.strides[axis] = tensor->strides[1 - axis];
    }
    return dp_view_at(&swapped, channel);
}

#endif
