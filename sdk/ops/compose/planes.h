/* Bands of the planes of [N, C, ...], for operators that treat each plane by itself. */
#ifndef DP_OPS_COMPOSE_PLANES_H
#define DP_OPS_COMPOSE_PLANES_H

#include "views.h"

/* How many planes a round may take, if the axes of `x` become those of `y` one after another. */
static inline int64_t dp_plane_band(const dp_tensor *x, const dp_tensor *y)
{
    enum { VALUES_PER_ELEMENT = 4 };
    int64_t band = dp_compose_band(VALUES_PER_ELEMENT);
    for (int32_t axis = 2; axis < x->rank; axis++)
        band /= x->shape[axis] > y->shape[axis] ? x->shape[axis] : y->shape[axis];
    return band ? band : 1;
}

static inline int64_t dp_image_band(const dp_tensor *x, const dp_tensor *y)
{
    const int64_t planes = dp_plane_band(x, y);
    return planes / dp_clamp_int(x->shape[1], 1, planes);
}

/* Runs the statement that follows with the bands `images` and `channels`. */
#define FOR_EACH_PLANE_BAND(x, y)                                                                  \
    FOR_EACH_BAND (images, (x)->shape[0], dp_image_band(x, y))                                     \
        FOR_EACH_BAND (channels, (x)->shape[1], dp_plane_band(x, y))

/* Those planes of the call's argument `index`. */
#define PLANES(index)                                                                              \
    dp_slice(steps, dp_rows(steps, steps->call->args[index], images), 1, channels.first,           \
             channels.count)

#endif
