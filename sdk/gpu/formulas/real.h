/* The formulas for floats, as functions formula_NAME. The includer defines FORMULA_FUNCTION, the
 * type `real`, which may be a vector, and the words that ../README.md lists. */
#ifndef FORMULAS_REAL_H
#define FORMULAS_REAL_H

#include "forms.h"

#define IS_NAN(x) ((x) != (x)) /* NOLINT(misc-redundant-expression): true of NaN alone */
#define REAL_NAN (REAL_INFINITY * 0)
#ifndef real_inverse
#define real_inverse(x) (1 / (x))
#endif

FORMULA_FUNCTION real sign_of(real x)
{
    return pick(real_abs(x) > 0, real_copysign(REAL(1.0), x), real_abs(x));
}

#ifndef REAL_OWN_EXTREMES
FORMULA_FUNCTION real larger_of(real x, real y)
{
    return pick((x <= y) | IS_NAN(y), y, x);
}

FORMULA_FUNCTION real smaller_of(real x, real y)
{
    return pick((x >= y) | IS_NAN(y), y, x);
}
#endif

FORMULA_FUNCTION real like_sign_of(real value, real model)
{
    return value * real_copysign(REAL(1.0), model);
}

/* The whole number nearest to x / y is the floor or one more, and the sign of the exact rest says
 * which. */
FORMULA_FUNCTION real lower_to_floor(real nearest, real x, real y)
{
    const real rest = pick(nearest == 0, x, real_fma(-nearest, y, x));
    return pick(like_sign_of(rest, y) < 0, nearest - 1, nearest);
}

FORMULA_FUNCTION real floor_quotient(real x, real y)
{
    const real quotient = lower_to_floor(real_rint(x / y), x, y);
    return pick((real_abs(x) == REAL_INFINITY) & (y != 0), REAL_NAN, quotient);
}

FORMULA_FUNCTION real rest_after(real nearest, real x, real y)
{
    return real_copysign(real_fma(-lower_to_floor(nearest, x, y), y, x), y);
}

/* fmod is slow, and is needed only where the quotient is too large to be exact or y is infinite. */
FORMULA_FUNCTION real floor_remainder(real x, real y)
{
    const real nearest = real_rint(x / y);
    if (in_all_lanes((real_abs(nearest) < REAL_EXACT_QUOTIENT) & (real_abs(y) < REAL_INFINITY)))
        return rest_after(nearest, x, y);
    const real rest = real_fmod(x, y);
    return real_copysign(pick(like_sign_of(rest, y) < 0, rest + y, rest), y);
}

/* For a `real_pow` that has only `size`, which is |x| to the power y unless that is 1 by rule. */
FORMULA_FUNCTION real signed_power(real x, real y, real size)
{
    const real rest = real_abs(real_fma(real_rint(y * REAL(0.5)), REAL(-2.0), y));
    size = pick((y == 0) | (real_abs(x) == 1), REAL(1.0), size);
    const real result = pick(rest == 1, real_copysign(size, x), size);
    return pick((x < 0) & (x > -REAL_INFINITY) & (real_rint(y) != y), REAL_NAN, result);
}

/* Unlike sqrt, pow takes -0 and -infinity as positive. */
FORMULA_FUNCTION real root_base(real x)
{
    return pick((x == 0) | (x == -REAL_INFINITY), real_abs(x), x);
}

FORMULA_FUNCTION real silu_slope(real x)
{
    const real sigma = real_sigmoid(x);
    return sigma * (1 + x * (1 - sigma));
}

FORMULA_FUNCTION real gelu_slope(real x)
{
    return real_normal(x) + x * REAL(0.3989422804014327) * real_exp(x * x * REAL(-0.5));
}

#define GELU_LINEAR REAL(1.5957691216057308) /* twice the root of 2 / pi */
#define GELU_CUBIC REAL(0.07135481627260025) /* 0.044715 times that */

/* (1 + tanh u) / 2 is the sigmoid of 2u, which does not cancel for negative u. */
FORMULA_FUNCTION real gelu_logit(real x)
{
    return x * (GELU_LINEAR + GELU_CUBIC * (x * x));
}

/* The small factors come first, so that the powers of a large x do not overflow. */
FORMULA_FUNCTION real gelu_tanh_slope(real x)
{
    const real sigma = real_sigmoid(gelu_logit(x));
    const real bell = sigma * (1 - sigma) * x;
    return sigma + GELU_LINEAR * bell + 3 * GELU_CUBIC * (bell * x * x);
}

#define FORMULA(name, form, dtypes, expression, unused)                                            \
    IF_REAL(                                                                                       \
        dtypes, FORMULA_FUNCTION real formula_##name(real x, real y, real z) {                     \
            (void)x, (void)y, (void)z;                                                             \
            return expression;                                                                     \
        })
#include "list.h"

#endif
