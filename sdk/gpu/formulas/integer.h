/* The formulas for integers and bool, as functions formula_NAME. The includer defines
 * FORMULA_FUNCTION, IF_TAKEN as IF_INTEGER or IF_BOOL, a signed type `integral` that holds every
 * element, and an unsigned type `natural` at least as wide as one. Results are cut down when they
 * are stored, and a bool is 0 or 1. With INTEGER_OWN_QUOTIENT it supplies floor_quotient. */
#ifndef FORMULAS_INTEGER_H
#define FORMULAS_INTEGER_H

#include "forms.h"

#define WRAPPED(x, operation, y) ((integral)(natural)((1U * (natural)(x)) operation(natural)(y)))

FORMULA_FUNCTION integral larger_of(integral x, integral y)
{
    return (integral)(x > y ? x : y);
}

FORMULA_FUNCTION integral smaller_of(integral x, integral y)
{
    return (integral)(x < y ? x : y);
}

#ifndef INTEGER_OWN_QUOTIENT
/* C's quotient, without the divisors 0 and -1, which can trap. A float divides 16 bits exactly, and
 * unlike an integer it does so in vectors. */
FORMULA_FUNCTION integral truncated_quotient(integral x, integral y)
{
    if (sizeof(natural) <= 2)
        return (integral)(int32_t)((float)x / (float)(y | (y == 0)));
    return (integral)(y == 0 || y == -1 ? WRAPPED(0, -, x) : x / y);
}

FORMULA_FUNCTION integral floor_quotient(integral x, integral y)
{
    const integral quotient = truncated_quotient(x, y);
    const integral rest = WRAPPED(x, -, WRAPPED(quotient, *, y));
    return WRAPPED(quotient, -, (rest != 0) & ((rest ^ y) < 0));
}
#endif

FORMULA_FUNCTION integral floor_remainder(integral x, integral y)
{
    return WRAPPED(x, -, WRAPPED(floor_quotient(x, y), *, y));
}

FORMULA_FUNCTION integral power(integral x, integral y)
{
    integral result = (integral)(y >= 0 || x == 1 || x == -1);
    for (natural left = (natural)(y < 0 ? y & 1 : y); left != 0; left >>= 1) {
        result = WRAPPED(result, *, left & 1 ? x : 1);
        x = WRAPPED(x, *, x);
    }
    return result;
}

#define FORMULA(name, form, dtypes, unused, expression)                                            \
    IF_TAKEN(                                                                                      \
        dtypes, FORMULA_FUNCTION integral formula_##name(integral x, integral y, integral z) {     \
            (void)x, (void)y, (void)z;                                                             \
            return expression;                                                                     \
        })
#include "list.h"

#endif
