/* The elementwise kernels of f32, f16 or bf16, which is MAP_DTYPE. */
#ifndef GPU_MAP_FLOAT_H
#define GPU_MAP_FLOAT_H

#include "kernel.h"

typedef float real;
typedef uint32_t map_bits;
#define map_from_bits gpu_float_from_bits
#define map_to_bits gpu_bits_from_float
#define REAL(constant) (constant##f)
#define REAL_EXACT_QUOTIENT 0x1p21f
#define REAL_IS_DOUBLE 0

#include "map_words.h"
#include "quick.h"

MAP_LONG_UNARY(sin)
MAP_LONG_UNARY(cos)
MAP_LONG_UNARY(tan)

#define real_normal quick_normal
/* An f16 and its inverse are normal floats. */
#define real_inverse(x) (MAP_DTYPE == GPU_F16 ? gpu_quick_inverse(x) : 1 / (x))
#define real_sigmoid(x) gpu_quick_divide(1.0f, 1.0f + real_exp(-(x)))

#ifdef MAP_QUICK
#define real_acos quick_acos
#define real_asin quick_asin
#define real_atan quick_atan
#define real_cos(x) (real_abs(x) > QUICK_ANGLE ? long_cos(x) : quick_cos(x))
#define real_erf quick_erf
#define real_exp quick_exp
#define real_expm1 quick_expm1
#define real_log(x) quick_log((x), (x)-1.0f)
#define real_log1p(x) quick_log((x) + 1.0f, (x))
#define real_pow(x, y) signed_power(x, y, quick_exp(gpu_quick_log(real_abs(x)) * (y)))
#define real_sin(x) (real_abs(x) > QUICK_ANGLE ? long_sin(x) : quick_sin(x))
#define real_tan(x) (real_abs(x) > QUICK_ANGLE ? long_tan(x) : quick_tan(x))
#define real_tanh quick_tanh
#else
#include "plain.h"

#define real_acos gpu_acos
#define real_asin gpu_asin
#define real_atan gpu_atan
#define real_cos long_cos
#define real_erf gpu_erf
#define real_exp gpu_exp
#define real_expm1 gpu_expm1
#define real_log gpu_log
#define real_log1p gpu_log1p
#define real_pow any_power
#define real_sin long_sin
#define real_tan long_tan
#define real_tanh gpu_tanh
#endif

#include "../formulas/real.h"

#ifdef MAP_QUICK
GPU_FUNCTION int has_shortcut(uint32_t row)
{
    return row == ROW_REMAINDER || row == ROW_SIN || row == ROW_COS || row == ROW_TAN;
}

/* The shortcut is right if this is below QUICK_ANGLE. It is never negative. */
GPU_FUNCTION float difficulty_of(uint32_t row, float x, float y)
{
    if (row == ROW_REMAINDER)
        return gpu_fma(gpu_abs(y), 0x1p-100f, gpu_abs(x * gpu_quick_inverse(y)));
    return gpu_abs(x);
}

GPU_FUNCTION float shortcut(uint32_t row, float x, float y)
{
    if (row == ROW_REMAINDER) {
        const float nearest = gpu_fma(x, gpu_quick_inverse(y), QUICK_ROUNDER) - QUICK_ROUNDER;
        const float rest = gpu_fma(-nearest, y, x);
        return gpu_copysign(like_sign_of(rest, y) < 0 ? rest + y : rest, y);
    }
    return row == ROW_SIN ? quick_sin(x) : row == ROW_COS ? quick_cos(x) : quick_tan(x);
}

GPU_FUNCTION int take_shortcut(uint32_t row, int count, const float *x, const float *y,
                               float *results)
{
    if (!has_shortcut(row))
        return 0;
    float total = 0.0f;
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        total += difficulty_of(row, x[i], y[i]);
    if (!(total < QUICK_ANGLE))
        return 0;
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        results[i] = shortcut(row, x[i], y[i]);
    return 1;
}
#endif

#include "map.h"

#define FORMULA(name, form, dtypes, ...) IF_REAL(dtypes, MAP_OWN_ENTRY(name, form))
#include "../formulas/list.h"

#endif
