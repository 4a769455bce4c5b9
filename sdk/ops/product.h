/* The references and tolerances of block-scaled and grouped matrix products. */
#ifndef DP_OPS_PRODUCT_H
#define DP_OPS_PRODUCT_H

#include "fp8.h"

/* out = c + a·bᵀ, in host memory. A tensor whose dtype is 0 is left out. */
typedef struct dp_product {
    dp_tensor a;       /* [M, K] */
    dp_tensor a_scale; /* [M, ⌈K/128⌉] */
    dp_tensor b;       /* [N, K] */
    dp_tensor b_scale; /* [N, ⌈K/128⌉] or [⌈N/128⌉, ⌈K/128⌉] */
    dp_tensor c;
    dp_tensor out;
    /* [K]. Only the terms whose element is `chosen` count, and only their blocks' scales. */
    dp_tensor term_group;
    int64_t chosen;
} dp_product;

typedef enum dp_product_goal { DP_PRODUCT_RESULT, DP_PRODUCT_BOUND } dp_product_goal;

/* Writes the result, or how far a kernel's may be from it, to `out`. */
dp_status dp_product_compute(const dp_product *product, dp_product_goal goal);

/* The cost of products with that many rows, columns and terms in all. */
static inline uint64_t dp_product_operations(int64_t rows, int64_t columns, int64_t depth)
{
    return 2 * (uint64_t)rows * (uint64_t)columns * (uint64_t)depth;
}

/* Pieces of cases. With WHOLE operands and POWERS as scales, no step of a product rounds. */
#define SCALES ":uniform(0.25,2):no_infinity"
#define WHOLE ":integers(-3,3):fixed"
#define POWERS ":values(1,2,0.5,4,0.25,-1,8)"
#define EXACT(name, text) FLAGGED_CASE(DP_CASE_EXACT, name, text)

#endif
