/* The elementwise kernels of an integer dtype or bool, MAP_DTYPE. MAP_BYTES says that it has 8
 * bits, MAP_SHORT that it divides and has at most 16, and MAP_WIDE that it has 64. */
#ifndef GPU_MAP_INTEGER_H
#define GPU_MAP_INTEGER_H

#include "number.h"

#ifdef MAP_WIDE
typedef int64_t integral;
typedef uint64_t natural;
#else
typedef int32_t integral;
typedef uint32_t natural;
#endif

typedef integral map_value;
typedef natural map_bits;
#define map_from_bits(bits) ((integral)(bits))
#define map_to_bits(value) ((natural)(value))

#define FORMULA_FUNCTION GPU_FUNCTION
#ifndef IF_TAKEN
#define IF_TAKEN IF_INTEGER
#endif

#ifdef MAP_SHORT
#define INTEGER_OWN_QUOTIENT

/* For at most 16 bits. x / y + 1 / |2y| is too far from a whole number for the error to matter. */
GPU_FUNCTION integral floor_quotient(integral x, integral y)
{
    const float rounder = 0x1.8p23f, inverse = gpu_quick_inverse((float)y);
    const float shifted = gpu_fma((float)x, inverse, gpu_fma(gpu_abs(inverse), 0.5f, -0.5f));
    return (integral)(gpu_bits_from_float(shifted + rounder) - gpu_bits_from_float(rounder));
}
#endif

#include "../formulas/integer.h"

/* Powers of bytes go bit by bit through eight elements at once. Negative exponents are left out. */
GPU_FUNCTION int take_shortcut(uint32_t row, int count, const integral *x, const integral *y,
                               integral *results)
{
    integral signs = 0;
    if (row != ROW_POW || bytes_of(MAP_DTYPE) != 1)
        return 0;
    GPU_UNROLL
    for (int first = 0; first < count; first += 8) {
        integral bases[8], bits = 0;
        GPU_UNROLL
        for (int i = 0; i < 8; i++) {
            bases[i] = x[first + i];
            results[first + i] = y[first + i] & 1 ? bases[i] : 1;
            bits |= y[first + i];
        }
        signs |= bits;
        GPU_NO_UNROLL
        for (integral bit = 2; bit <= bits; bit *= 2) {
            GPU_UNROLL
            for (int i = 0; i < 8; i++) {
                bases[i] = WRAPPED(bases[i], *, bases[i]);
                if (y[first + i] & bit)
                    results[first + i] = WRAPPED(results[first + i], *, bases[i]);
            }
        }
    }
    return MAP_DTYPE == GPU_U8 || signs >= 0;
}

#include "map.h"

#ifdef MAP_BYTES
#define FORMULA(name, form, dtypes, ...) IF_TAKEN(dtypes, MAP_OWN_ENTRY(name, form))
#include "../formulas/list.h"
#else
MAP_SHARED_ENTRIES(packed, 1)
#endif

#endif
