/* What a chain's generated steps are written in. Every value is a float, and a bool is 0 or 1.
 *
 * A step must give the bits of its plain kernel, so the formulas are those of map_float.h, once for
 * each dtype that the program needs. Its "map.h" is empty here. */
#ifndef CUDA_CHAIN_STEPS_CUH
#define CUDA_CHAIN_STEPS_CUH

#define MAP_OWN_ENTRY(name, form)

#define MAP_DTYPE GPU_F32
#include "map_float.h"

#undef real_acos
#undef real_asin
#undef real_atan
#undef real_cos
#undef real_erf
#undef real_exp
#undef real_expm1
#undef real_log
#undef real_log1p
#undef real_pow
#undef real_sin
#undef real_tan
#undef real_tanh
#define MAP_QUICK

namespace bf16
{
#undef GPU_MAP_FLOAT_H
#undef FORMULAS_REAL_H
#undef MAP_DTYPE
#define MAP_DTYPE GPU_BF16
#include "map_float.h"
} // namespace bf16

namespace f16
{
#undef GPU_MAP_FLOAT_H
#undef FORMULAS_REAL_H
#undef MAP_DTYPE
#define MAP_DTYPE GPU_F16
#include "map_float.h"
} // namespace f16

#define FORMULA(name, form, dtypes, unused, expression)                                            \
    IF_BOOL(                                                                                       \
        dtypes, GPU_FUNCTION float logic_##name(int x, int y, int z) { return expression; })
#include "list.h"

/* Unlike an operator, it is never contracted with a sum. */
GPU_FUNCTION float product(float x, float y, float)
{
    return __fmul_rn(x, y);
}

GPU_FUNCTION float identity(float x, float, float)
{
    return x;
}

/* An input that only step `value` has. If two steps shared a product, the compiler would contract
 * it with neither's sum, unlike in their plain kernels. */
template <int value> GPU_FUNCTION float own(float x)
{
    asm("// %1" : "+f"(x) : "n"(value));
    return x;
}

/* These finish a step. */

GPU_FUNCTION float truth(float answer)
{
    return gpu_bits_from_float(answer) != 0;
}

GPU_FUNCTION float to_f16(float x)
{
    return gpu_float_from_f16((uint16_t)gpu_f16_pair(x, 0.0f));
}

GPU_FUNCTION float to_bf16(float x)
{
    return gpu_float_from_bits(gpu_bf16_pair(0.0f, x));
}

/* Keeps a formula's last product out of the next step's first sum. */
#define fenced(x) __fadd_rn(x, args->minus_zero)

/* Both pass NaN on. */
GPU_FUNCTION float greater_of(float x, float y)
{
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}

GPU_FUNCTION float lesser_of(float x, float y)
{
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
}

/* A quick sine may pass 1 by a hair, which its plain kernel rounds away. */
GPU_FUNCTION float within_one(float x)
{
    return lesser_of(greater_of(x, -1.0f), 1.0f);
}

#endif
