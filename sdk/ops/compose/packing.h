/* Index arithmetic on the device that several compositions share. Every number is i64. */
#ifndef DP_OPS_COMPOSE_PACKING_H
#define DP_OPS_COMPOSE_PACKING_H

#include "composer.h"

/* Rows that B sequences fill one after the other. */
typedef struct dp_packing {
    dp_value lengths; /* [B] */
    dp_value owned;   /* bool, for each row: it lies before the last sequence's end */
    dp_value owners;  /* its sequence, or else 0 */
    dp_value places;  /* its place there */
} dp_packing;

/* Both take `starts` [B + 1]. It is a fault if they do not begin with 0, fall or pass `rows`. */
dp_value dp_compose_lengths(dp_composer *steps, dp_value starts, int64_t rows);
dp_packing dp_compose_packing(dp_composer *steps, dp_value starts, int64_t rows);

/* How many of its sequence's `key_counts` [B] each row sees, if the last one sees them all. */
dp_value dp_compose_causal_ends(dp_composer *steps, const dp_packing *rows, dp_value key_counts);

/* The call's argument `index`. It is a fault if an element is below `least`, or `end` or more. */
dp_value dp_compose_indices(dp_composer *steps, uint32_t index, int64_t least, int64_t end);

/* The running sums of `lengths`, from 0. */
dp_value dp_compose_starts(dp_composer *steps, dp_value lengths);

/* The `indices` of index_put: a row for each element of `shape`, to which `count` parts broadcast.
 */
dp_value dp_stack_indices(dp_composer *steps, const dp_value *parts, int32_t count, int32_t rank,
                          const int64_t *shape);

#endif
