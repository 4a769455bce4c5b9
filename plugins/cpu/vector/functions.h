/* Elementary functions and activations on vectors, good to a few units in the last place of f32.
 * NaN gives NaN. The polynomials are minimax fits of relative error, highest power first. */
#ifndef CPU_VECTOR_FUNCTIONS_H
#define CPU_VECTOR_FUNCTIONS_H

#include "vector/vector.h"

#include <devplug/types.h>

enum { MOST_AT_ONCE = 4 };

INLINE vfloat vpolynomial(vfloat x, const float *coefficients, int count)
{
    vfloat sum = vsplat(coefficients[0]);
    UNROLLED
    for (int index = 1; index < count; index++)
        sum = vfma(sum, x, vsplat(coefficients[index]));
    return sum;
}

/* e^x = 2^n e^r with |r| <= ln(2) / 2. The first part of ln(2) is short, so n times it is exact.
 * n is rounded into the low bits of a sum, from where one shift makes it an exponent. That gives 0
 * below 8e-39 and infinity above 2.4e38, a little before f32 does, and spares the masked weights of
 * a softmax the slowness of subnormal numbers.
 *
 * It takes up to MOST_AT_ONCE vectors in step. */
INLINE void vexp_each(vfloat *x, int count)
{
    static const float series[] = {
        0.00139505218F, 0.00836890843F, 0.041666206F, 0.166665182F, 0.5F, 1, 1};
    const float rounder = 0x1.8p23F + 127;
    vfloat rounded[MOST_AT_ONCE], r[MOST_AT_ONCE];
    UNROLLED
    for (int v = 0; v < count; v++) {
        x[v] = vmin(vsplat(89), vmax(vsplat(-88), x[v]));
        rounded[v] = vfma(x[v], vsplat(1.44269504F), vsplat(rounder));
    }
    UNROLLED
    for (int v = 0; v < count; v++) {
        const vfloat n = rounded[v] - rounder;
        r[v] = vfma(n, vsplat(-1.42860677e-6F), vfma(n, vsplat(-0x1.62e4p-1F), x[v]));
        x[v] = vsplat(series[0]);
    }
    UNROLLED
    for (size_t term = 1; term < DP_COUNT_OF(series); term++) {
        UNROLLED
        for (int v = 0; v < count; v++)
            x[v] = vfma(x[v], r[v], vsplat(series[term]));
    }
    UNROLLED
    for (int v = 0; v < count; v++)
        x[v] *= (vfloat)((vuint)rounded[v] << 23);
}

INLINE vfloat vexp(vfloat x)
{
    vexp_each(&x, 1);
    return x;
}

INLINE vfloat vsigmoid(vfloat x)
{
    return 1.0F / (1.0F + vexp(-x));
}

INLINE vfloat vsilu(vfloat x)
{
    return x / (1.0F + vexp(-x));
}

INLINE vfloat vtanh(vfloat x)
{
    static const float series[] = {-0.00571703678F, 0.0206505787F, -0.0537434965F,
                                   0.133314908F,    -0.333332837F, 1};
    const vfloat size = vabs(x);
    const vfloat near = size * vpolynomial(x * x, series, DP_COUNT_OF(series));
    const vfloat far = 1.0F - 2.0F / (vexp(size + size) + 1.0F);
    return (vfloat)((vint)vselect(size < 0.625F, near, far) | ((vint)x & INT32_MIN));
}

/* x times the normal distribution function. The tail beyond |x| is e^(-x²/2) t P(t) with
 * t = 1 / (1 + |x| / 4), which keeps its precision where 1 + erf would cancel. */
INLINE vfloat vgelu(vfloat x)
{
    static const float series[] = {0.0246493313F, -0.147538185F, 0.28511104F,
                                   -0.193024501F, 0.192809075F,  0.0368099473F,
                                   0.102731802F,  0.0986627862F, 0.0997886509F};
    const vfloat t = 1.0F / vfma(vabs(x), vsplat(0.25F), vsplat(1));
    const vfloat tail = vexp(x * x * -0.5F) * t * vpolynomial(t, series, DP_COUNT_OF(series));
    return x * vselect(x < 0.0F, tail, 1.0F - tail);
}

/* (1 + tanh u) / 2 is the sigmoid of 2u. */
INLINE vfloat vgelu_tanh(vfloat x)
{
    const float twice_root = 1.59576912F;
    const vfloat factor = vfma(x * x, vsplat(-twice_root * 0.044715F), vsplat(-twice_root));
    return x / (1.0F + vexp(x * factor));
}

INLINE vfloat vrelu(vfloat x)
{
    return vmax(vsplat(0), x);
}

#endif
