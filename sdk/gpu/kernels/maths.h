/* C's mathematical functions, for a float or a double. The arguments of one call have one type. */
#ifndef GPU_MATHS_H
#define GPU_MATHS_H

#include <dialect.h>

#define GPU_INFINITY gpu_float_from_bits(0x7f800000)
#define GPU_NAN gpu_float_from_bits(0x7fc00000)

/* Exact, or correctly rounded. gpu_max and gpu_min pass over NaN. */
#define gpu_abs(x) GPU_MATH(fabs, x)
#define gpu_ceil(x) GPU_MATH(ceil, x)
#define gpu_copysign(x, y) GPU_MATH(copysign, x, y)
#define gpu_floor(x) GPU_MATH(floor, x)
#define gpu_fma(x, y, z) GPU_MATH(fma, x, y, z)
#define gpu_fmod(x, y) GPU_MATH(fmod, x, y)
#define gpu_max(x, y) GPU_MATH(fmax, x, y)
#define gpu_min(x, y) GPU_MATH(fmin, x, y)
#define gpu_rint(x) GPU_MATH(rint, x)
#define gpu_sqrt(x) GPU_MATH(sqrt, x)
#define gpu_trunc(x) GPU_MATH(trunc, x)

/* Within a few units in the last place. */
#define gpu_acos(x) GPU_MATH(acos, x)
#define gpu_asin(x) GPU_MATH(asin, x)
#define gpu_atan(x) GPU_MATH(atan, x)
#define gpu_cos(x) GPU_MATH(cos, x)
#define gpu_erf(x) GPU_MATH(erf, x)
#define gpu_erfc(x) GPU_MATH(erfc, x)
#define gpu_exp(x) GPU_MATH(exp, x)
#define gpu_expm1(x) GPU_MATH(expm1, x)
#define gpu_log(x) GPU_MATH(log, x)
#define gpu_log1p(x) GPU_MATH(log1p, x)
#define gpu_pow(x, y) GPU_MATH(pow, x, y)
#define gpu_rsqrt(x) GPU_MATH(rsqrt, x)
#define gpu_sin(x) GPU_MATH(sin, x)
#define gpu_tan(x) GPU_MATH(tan, x)
#define gpu_tanh(x) GPU_MATH(tanh, x)

/* 2^x for |x| <= 1/2, with the highest power first. */
#define GPU_EXP2_FIT_F64                                                                           \
    4.4549983631048684e-10, 7.072656799362923e-09, 1.0178062256646543e-07, 1.3215442232969344e-06, \
        1.5252733830147138e-05, 0.00015403530442319546, 0.001333355814641675,                      \
        0.009618129107606541, 0.0555041086648216, 0.240226506959101, 0.6931471805599453, 1.0

#ifndef gpu_quick_inverse
#define gpu_quick_inverse(x) gpu_quick_divide(1.0f, x)
#endif
#ifndef gpu_quick_sqrt
#define gpu_quick_sqrt gpu_sqrt
#endif

#endif
