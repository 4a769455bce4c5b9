/* How a token chooses its experts. */
#ifndef DP_OPS_MOE_ROUTE_H
#define DP_OPS_MOE_ROUTE_H

#include "fp8.h"

#define MOE_K_ARG ARG(DP_VALUE_INT, 0, "k", "experts for each token, from 0 to E")
#define MOE_RENORMALIZE_OPTION BOOL_OPTION("renormalize", false, "a token's k weights sum to 1")

/* Checks that `logits` is [T, E] and that k of them can be chosen. */
bool dp_moe_expect_logits(const char *name, const dp_tensor *logits, int64_t k);

/* The rows that `choices` may need. At worst each expert starts a tile with one row, and all
 * further rows go to one of them. */
static inline int64_t dp_moe_most_rows(int64_t choices, int64_t experts)
{
    const int64_t used = choices < experts ? choices : experts;
    return DP_BLOCK * (used + (choices - used) / DP_BLOCK);
}

/* The expert that comes after `previous` for a vector of logits. −1 asks for the first. */
int64_t dp_moe_next_expert(const dp_tensor *logits, int64_t previous);

/* The denominator of the weights: a weight is exp(logit − largest)/sum. */
typedef struct dp_moe_norm {
    double largest;
    double sum;
} dp_moe_norm;

/* Over the first `count` experts in that order. */
dp_moe_norm dp_moe_find_norm(const dp_tensor *logits, int64_t count);

static inline double dp_moe_weight(dp_moe_norm norm, double logit)
{
    return exp(logit - norm.largest) / norm.sum;
}

/* The relative error of a weight in f32, as softmax's. */
static inline double dp_moe_weight_error(dp_moe_norm norm, double logit, int64_t experts)
{
    const double exponent = isinf(logit) ? 0 : fabs(logit - norm.largest) + fabs(logit);
    return dp_exp_error(exponent + fabs(norm.largest)) + 4 * dp_sum_error(experts);
}

#endif
