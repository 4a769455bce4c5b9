/* The integers in which top_p_sampling sums. */
#ifndef DP_OPS_TOP_P_H
#define DP_OPS_TOP_P_H

#include <stdint.h>

/* The bits of u that count. */
enum { DP_TOP_P_U_BITS = 31 };

/* A probability of 1 weighs 2 to this power, so that no row's sum passes 2^62. */
static inline int dp_top_p_bits(int64_t vocabulary)
{
    int bits = 62;
    while (INT64_C(1) << (62 - bits) < vocabulary)
        bits--;
    return bits;
}

#endif
