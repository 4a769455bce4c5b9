/* What gathers and scatters share: which element of a table each of their elements stands for. */
#ifndef DP_OPS_LOOKUP_H
#define DP_OPS_LOOKUP_H

#include "define.h"

#define INDEX_RULE_DOC                                                                             \
    "A negative index counts from the end, and one out of range is an index fault."

typedef struct dp_lookup {
    /* Has the shape of what is gathered or scattered, and no data. Its offsets count the table's
     * elements in row-major order, with every index taken as 0. */
    dp_tensor places;
    dp_tensor indices; /* in that shape too: the first of an element's `keys` indices */
    int64_t key_stride;
    int32_t keys;
    int32_t axis; /* the first of the table's axes that they index */
    bool from_end;
    const dp_tensor *table;
} dp_lookup;

/* Each checks `indices` and `axis` against the table x, and returns false after dp_fail. */

/* The axes of `indices` take the place of `axis`. */
bool dp_lookup_slices(const dp_tensor *x, const dp_tensor *indices, int64_t axis,
                      dp_lookup *out_lookup);
/* `indices` broadcasts with x, except along `axis`. */
bool dp_lookup_along(const dp_tensor *x, const dp_tensor *indices, int64_t axis,
                     dp_lookup *out_lookup);
/* Each row of `indices` names a place in x's first axes. */
bool dp_lookup_leading(const dp_tensor *x, const dp_tensor *indices, dp_lookup *out_lookup);

/* The table's element for element `index`, or -1 if an index is out of range. */
int64_t dp_lookup_find(const dp_lookup *lookup, int64_t index);

#endif
