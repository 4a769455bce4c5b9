/* Functions for results that are rounded to 16 bits. At full bandwidth such an element has time for
 * some twenty instructions, so these are good to a relative 2^-18 only. The hardware's
 * approximations have absolute errors, and give way to a series where the result is small. */
#ifndef GPU_QUICK_H
#define GPU_QUICK_H

#include "../formulas/normal.h"
#include "map_words.h"

#define QUICK_LOG2_E 1.44269504f
#define QUICK_ANGLE 65536.0f    /* the largest that quick_sin, quick_cos and quick_tan take */
#define QUICK_ROUNDER 0x1.8p23f /* adding it leaves a whole number in the lowest bits */

GPU_FUNCTION float quick_exp(float x)
{
    return gpu_quick_exp2(x * QUICK_LOG2_E);
}

GPU_FUNCTION float quick_expm1(float x)
{
    const float series[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f};
    const float near = x * polynomial(x, series, 5), far = quick_exp(x) - 1.0f;
    return gpu_abs(x) < 0.25f ? near : far;
}

/* `excess` is x - 1. */
GPU_FUNCTION float quick_log(float x, float excess)
{
    const float series[] = {-1.0f / 6, 0.2f, -0.25f, 1.0f / 3, -0.5f, 1.0f};
    const float near = excess * polynomial(excess, series, 6), far = gpu_quick_log(x);
    return gpu_abs(excess) < 0.14f ? near : far;
}

GPU_FUNCTION float quick_tanh(float x)
{
    const float series[] = {-17.0f / 315, 2.0f / 15, -1.0f / 3, 1.0f};
    const float near = x * polynomial(x * x, series, 4);
    const float far = 1.0f - gpu_quick_divide(2.0f, gpu_quick_exp2(x * (2 * QUICK_LOG2_E)) + 1.0f);
    return gpu_abs(x) < 0.25f ? near : far;
}

/* Precise enough for f32 too. */
GPU_FUNCTION float normal_tail(float x)
{
    const float fit[] = {NORMAL_TAIL_FIT};
    return gpu_quick_exp2(polynomial(x, fit, 9));
}

GPU_FUNCTION float quick_normal(float x)
{
    const float tail = normal_tail(gpu_abs(x));
    return x < 0.0f ? tail : 1.0f - tail;
}

GPU_FUNCTION float quick_erf(float x)
{
    const float series[] = {0.112837917f, -0.376126389f, 1.12837917f};
    const float near = x * polynomial(x * x, series, 3);
    const float far = gpu_copysign(1.0f - 2.0f * normal_tail(gpu_abs(x) * 1.41421356f), x);
    return gpu_abs(x) < 0.15f ? near : far;
}

GPU_FUNCTION float quick_atan(float x)
{
    const float fit[] = {0.00786316175f, -0.0370124249f, 0.0838706224f, -0.134871663f,
                         0.198814777f,   -0.333265147f,  0.999999348f};
    const float size = gpu_abs(x), small = gpu_min(size, gpu_quick_inverse(size));
    const float angle = small * polynomial(small * small, fit, 7);
    return gpu_copysign(size > 1.0f ? 1.57079633f - angle : angle, x);
}

/* Above 1/2 it is pi/2 less twice the inverse sine of sqrt((1 - x) / 2). */
GPU_FUNCTION float quick_asin(float x)
{
    const float fit[] = {0.0505919346f, 0.0396779273f, 0.07547153f, 0.166651302f, 1.00000008f};
    const float size = gpu_abs(x), root = gpu_quick_sqrt(gpu_fma(size, -0.5f, 0.5f));
    const float small = size > 0.5f ? root : size;
    const float angle = small * polynomial(small * small, fit, 5);
    return gpu_copysign(size > 0.5f ? gpu_fma(angle, -2.0f, 1.57079633f) : angle, x);
}

GPU_FUNCTION float quick_acos(float x)
{
    const float fit[] = {-0.00430701198f, 0.0192732367f, -0.0448920076f,
                         0.0878525572f,   -0.214509421f, 1.57079515f};
    const float angle = gpu_quick_sqrt(1.0f - gpu_abs(x)) * polynomial(gpu_abs(x), fit, 6);
    return x < 0.0f ? 3.14159265f - angle : angle;
}

/* x - turns * pi * unit, where `unit` is a power of two. Two positive parts of pi keep -0, and
 * are enough for every 16-bit float up to QUICK_ANGLE. */
GPU_FUNCTION float reduced_angle(float x, float turns, float unit)
{
    x = gpu_fma(turns, -0x1.921fb4p1f * unit, x);
    return gpu_fma(turns, -0x1.4442d2p-23f * unit, x);
}

/* The sine of an angle of at most pi/2, negated if the whole number in `rounded` is odd. */
GPU_FUNCTION float signed_sine(float angle, float rounded)
{
    const float fit[] = {2.6052248e-6f, -1.9809075e-4f, 8.3330511e-3f, -0.16666658f, 1.0f};
    const float sine = angle * polynomial(angle * angle, fit, 5);
    return gpu_float_from_bits(gpu_bits_from_float(sine) + (gpu_bits_from_float(rounded) << 31));
}

GPU_FUNCTION float quick_sin(float x)
{
    const float rounded = gpu_fma(x, 0.318309886f, QUICK_ROUNDER);
    return signed_sine(reduced_angle(x, rounded - QUICK_ROUNDER, 1.0f), rounded);
}

GPU_FUNCTION float quick_cos(float x)
{
    const float rounded = gpu_fma(x, 0.318309886f, 0.5f) + QUICK_ROUNDER;
    return signed_sine(reduced_angle(x, rounded - QUICK_ROUNDER - 0.5f, 1.0f), rounded);
}

/* A Pade approximant, turned over in the odd quarters. */
GPU_FUNCTION float quick_tan(float x)
{
    const float rounded = gpu_fma(x, 0.636619772f, QUICK_ROUNDER);
    const float angle = reduced_angle(x, rounded - QUICK_ROUNDER, 0.5f), square = angle * angle;
    const float top = angle * gpu_fma(gpu_fma(square, 1.0f / 945, -1.0f / 9), square, 1.0f);
    const float bottom = gpu_fma(gpu_fma(square, 1.0f / 63, -4.0f / 9), square, 1.0f);
    const int is_odd = gpu_bits_from_float(rounded) & 1;
    return (is_odd ? -bottom : top) * gpu_quick_inverse(is_odd ? top : bottom);
}

#endif
