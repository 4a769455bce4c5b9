/* Functions of one number that several kernels use. */
#ifndef GPU_FUNCTIONS_H
#define GPU_FUNCTIONS_H

#include "kernel.h"

/* The quick exponential's error is far below a 16-bit result's last place, but not an f32's. */
GPU_FUNCTION float exponential(int form, float x)
{
    return form == GPU_F16 || form == GPU_BF16 ? gpu_quick_exp(x) : gpu_exp(x);
}

GPU_FUNCTION float sigmoid(int form, float x)
{
    return gpu_quick_divide(1.0f, 1.0f + exponential(form, -x));
}

/* Both gelus are written so that nothing cancels at negative x. Comparisons let NaN through. */
GPU_FUNCTION float activated(int form, int activation, float x)
{
    switch (activation) {
    case GPU_RELU:
        return x < 0.0f ? 0.0f : x;
    case GPU_RELU6:
        return x < 0.0f ? 0.0f : x > 6.0f ? 6.0f : x;
    case GPU_SIGMOID:
        return sigmoid(form, x);
    case GPU_TANH:
        return gpu_tanh(x);
    case GPU_SILU:
        return x * sigmoid(form, x);
    case GPU_GELU:
        return 0.5f * x * gpu_erfc(-0.70710678f * x);
    case GPU_GELU_TANH:
        return x * sigmoid(form, 1.5957691f * x * (1.0f + 0.044715f * x * x));
    default:
        return x;
    }
}

#endif
