/* Other views of a composition's tensors. Only dp_reshape and dp_flatten may queue work. An axis
 * may count from the end, and a value that is no tensor is passed on. */
#ifndef DP_OPS_COMPOSE_VIEWS_H
#define DP_OPS_COMPOSE_VIEWS_H

#include "composer.h"

/* The same elements in row-major order, copied if they have gaps. */
dp_value dp_reshape(dp_composer *steps, dp_value value, int32_t rank, const int64_t *shape);

/* The same, as a vector. */
dp_value dp_flatten(dp_composer *steps, dp_value value);

/* Broadcast to that shape. */
dp_value dp_expand(dp_composer *steps, dp_value value, int32_t rank, const int64_t *shape);

dp_value dp_slice(dp_composer *steps, dp_value value, int32_t axis, int64_t first, int64_t count);

/* Those places of the first axis. */
static inline dp_value dp_rows(dp_composer *steps, dp_value value, dp_band band)
{
    return dp_slice(steps, value, 0, band.first, band.count);
}

/* One place of the first axis, without that axis. */
dp_value dp_pick(dp_composer *steps, dp_value value, int64_t place);

/* `axis` becomes two, of which the second has `inner` elements. */
dp_value dp_split(dp_composer *steps, dp_value value, int32_t axis, int64_t outer, int64_t inner);

/* With a new axis of length 1, which is `axis` of the result. */
dp_value dp_insert(dp_composer *steps, dp_value value, int32_t axis);

/* With axis `from` moved to place `to`, and the others in their order. */
dp_value dp_move_axis(dp_composer *steps, dp_value value, int32_t from, int32_t to);

/* A vector as `axis` of a tensor of `rank` whose other axes have length 1. */
dp_value dp_along(dp_composer *steps, dp_value vector, int32_t axis, int32_t rank);

/* The same bits as another dtype of the same size. */
dp_value dp_reinterpret(dp_composer *steps, dp_value value, dp_dtype dtype);

/* An f8 tensor as the u8 of its bits, which operators that compute can move. */
dp_value dp_plain_bits(dp_composer *steps, dp_value value);

#endif
