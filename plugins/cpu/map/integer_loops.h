/* The table INTEGER_LOOPS, for tensors of `element` that are computed as `integral`. The compiler
 * vectorises each step. ELEMENT_VALUE gives an element's value, if that is not the element. */
#ifndef CPU_MAP_INTEGER_LOOPS_H
#define CPU_MAP_INTEGER_LOOPS_H

#include "map/map.h"
#include "vector/vector.h"

#define FORMULA_FUNCTION INLINE
#ifndef IF_TAKEN
#define IF_TAKEN IF_INTEGER
#define ELEMENT_VALUE(element) (element)
#endif

#include <formulas/integer.h>

INLINE integral input_at(uint32_t form, uint32_t input, const char *step, int index)
{
    if (input >= (form & FORM_INPUTS))
        return 0;
    if (input == 0 && form & FORM_TAKES_BOOL)
        return (integral)((const uint8_t *)step)[index];
    return ELEMENT_VALUE(((const element *)step)[index]);
}

INLINE const char *step_at(uint32_t form, const map_span *span, uint32_t input, int64_t start)
{
    return input < (form & FORM_INPUTS) ? span->in[input].data + start * span->in[input].bytes
                                        : NULL;
}

/* A step of powers, bit by bit in all lanes. False, with nothing done, if an exponent is negative.
 */
INLINE bool raise_step(const element *x, const element *y, element *out)
{
    natural bases[MAP_STEP], results[MAP_STEP];
    integral bits = 0;
    for (int i = 0; i < MAP_STEP; i++) {
        bases[i] = (natural)x[i];
        results[i] = 1;
        bits = (integral)(bits | y[i]);
    }
    if (bits < 0)
        return false;
    for (natural bit = 1; bit != 0 && bit <= (natural)bits; bit = (natural)(bit << 1)) {
        for (int i = 0; i < MAP_STEP; i++) {
            const natural factor = bases[i];
            results[i] = (natural)WRAPPED(results[i], *, (natural)y[i] & bit ? factor : 1);
            bases[i] = (natural)WRAPPED(factor, *, factor);
        }
    }
    for (int i = 0; i < MAP_STEP; i++)
        out[i] = (element)results[i];
    return true;
}

/* Adding it to a double below 2^51 leaves the nearest whole number in the lowest bits. */
#define ROUNDER 0x1.8p52
#define ROUNDER_BITS UINT64_C(0x4338000000000000)

INLINE double double_of(int64_t value)
{
    const union {
        uint64_t bits;
        double real;
    } shifted = {(uint64_t)value + ROUNDER_BITS};
    return shifted.real - ROUNDER;
}

INLINE int64_t integer_of(double value)
{
    const union {
        double real;
        uint64_t bits;
    } shifted = {value + ROUNDER};
    return (int64_t)(shifted.bits - ROUNDER_BITS);
}

/* A step of floor quotients or remainders through doubles, which divide in vectors and, up to 2^49,
 * exactly. False, with nothing done, if an operand is larger or a divisor is 0. */
INLINE bool divide_step(uint32_t row, const element *x, const element *y, element *out)
{
    const uint64_t limit = UINT64_C(1) << 49;
    uint64_t beyond = 0;
    for (int i = 0; i < MAP_STEP; i++)
        beyond |= ((uint64_t)x[i] + limit) | ((uint64_t)y[i] + limit) | -(uint64_t)(y[i] == 0);
    if (beyond >= 2 * limit)
        return false;
#pragma omp simd
    for (int i = 0; i < MAP_STEP; i++) {
        const double top = double_of(x[i]), bottom = double_of(y[i]), quotient = top / bottom;
        const double nearest = quotient + ROUNDER - ROUNDER;
        const double floor = nearest + (nearest > quotient ? -1.0 : 0.0);
        out[i] = (element)integer_of(row == ROW_REMAINDER ? top - floor * bottom : floor);
    }
    return true;
}

INLINE bool loop(uint32_t row, uint32_t form, integral (*formula)(integral, integral, integral),
                 const map_span *given)
{
    const map_span span = *given;
    int by_zero = 0;
    for (int64_t start = 0; start < span.count; start += MAP_STEP) {
        const char *x = step_at(form, &span, 0, start), *y = step_at(form, &span, 1, start),
                   *z = step_at(form, &span, 2, start);
        char *out = span.out.data + start * span.out.bytes;
        if (row == ROW_POW && raise_step((const element *)x, (const element *)y, (element *)out))
            continue;
        if (form & FORM_DIVIDES && sizeof(element) >= 4 &&
            divide_step(row, (const element *)x, (const element *)y, (element *)out))
            continue;
        for (int i = 0; form & FORM_DIVIDES && i < MAP_STEP; i++)
            by_zero |= input_at(form, 1, y, i) == 0;
#pragma omp simd
        for (int i = 0; i < MAP_STEP; i++) {
            const integral result =
                formula(input_at(form, 0, x, i), input_at(form, 1, y, i), input_at(form, 2, z, i));
            if (form & FORM_GIVES_BOOL)
                ((uint8_t *)out)[i] = (uint8_t)result;
            else
                ((element *)out)[i] = (element)result;
        }
    }
    return by_zero;
}

#define FORMULA(name, form, dtypes, ...)                                                           \
    IF_TAKEN(                                                                                      \
        dtypes, static bool loop_##name(const map_span *span) {                                    \
            return loop(ROW_##name, FORM_##form, formula_##name, span);                            \
        })
#include <formulas/list.h>

map_loop *const INTEGER_LOOPS[ROW_COUNT] = {
#define FORMULA(name, form, dtypes, ...) IF_TAKEN(dtypes, [ROW_##name] = loop_##name, )
#include <formulas/list.h>
};

#endif
