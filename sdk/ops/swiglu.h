/* What the SwiGLU operators and their gradients share. */
#ifndef DP_OPS_SWIGLU_H
#define DP_OPS_SWIGLU_H

#include "define.h"

#define SWIGLU_SCALE_DOC "[R] or [R, 1], in f32 or x's dtype"

/* Checks that x is [..., 2H], and makes *out_half the [..., H] of the same dtype. */
bool dp_swiglu_expect_halves(const dp_tensor *x, dp_tensor *out_half);
/* Checks that x is [R, 2H] and that `scale` has a value for each row. */
bool dp_swiglu_expect_scale(const dp_tensor *x, const dp_tensor *scale);

/* The index in x[..., 2H] of the gate for element `index` of [..., H]. Its value is H later. */
static inline int64_t dp_swiglu_gate_index(int64_t index, int64_t half)
{
    return index + index / half * half;
}

#endif
