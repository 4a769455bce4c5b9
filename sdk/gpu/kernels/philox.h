/* devplug/philox.h in the dialect, bit for bit. */
#ifndef GPU_PHILOX_H
#define GPU_PHILOX_H

#include "kernel.h"

GPU_FUNCTION gpu_words philox(uint64_t seed, uint64_t counter)
{
    gpu_words words = {(uint32_t)counter, (uint32_t)(counter >> 32), 0, 0};
    GPU_UNROLL
    for (uint32_t round = 0; round < 10; round++) {
        const uint32_t first = words.x, second = words.z;
        words.x = gpu_multiply_high32(second, 0xcd9e8d57u) ^ words.y ^
                  ((uint32_t)seed + round * 0x9e3779b9u);
        words.y = second * 0xcd9e8d57u;
        words.z = gpu_multiply_high32(first, 0xd2511f53u) ^ words.w ^
                  ((uint32_t)(seed >> 32) + round * 0xbb67ae85u);
        words.w = first * 0xd2511f53u;
    }
    return words;
}

GPU_FUNCTION uint64_t philox_long_word(uint64_t seed, uint64_t offset, uint64_t index)
{
    const gpu_words words = philox(seed, offset + index / 2);
    return index % 2 ? (uint64_t)words.w << 32 | words.z : (uint64_t)words.y << 32 | words.x;
}

GPU_FUNCTION float horner(const float *coefficients, int count, float x)
{
    float sum = coefficients[0];
    GPU_UNROLL
    for (int i = 1; i < count; i++)
        sum = gpu_fma(sum, x, coefficients[i]);
    return sum;
}

/* No product here feeds a plain sum, so a compiler has nothing to fuse. */
GPU_FUNCTION void normal_pair(uint32_t first, uint32_t second, float *pair)
{
    const float logarithm[9] = {-0x1.6fcc32p-3f, 0x1.277634p-2f,  -0x1.30d174p-2f,
                                0x1.52fb12p-2f,  -0x1.98da1cp-2f, 0x1.0006c6p-1f,
                                -0x1.5556e8p-1f, 0x1.fffff4p-1f,  -2.0f};
    const float sine[5] = {0x1.3e17cap-13f, -0x1.32535ap-8f, 0x1.4668f2p-4f, -0x1.4abbc4p-1f,
                           0x1.921fb6p+0f};
    const float cosine[5] = {0x1.c2b9ap-11f, -0x1.55041ap-6f, 0x1.03bdaap-2f, -0x1.3bd3bp+0f, 1.0f};
    const uint32_t bits = gpu_bits_from_float((float)(int32_t)(first >> 1 | 1));
    const uint32_t exponent = (bits - 0x3f3504f3) >> 23;
    const float x = gpu_float_from_bits(bits - (exponent << 23)) - 1.0f;
    const float root =
        gpu_sqrt(gpu_fma(x, horner(logarithm, 9, x), (float)(31 - exponent) * 0x1.62e43p+0f));
    const float radius = gpu_float_from_bits(gpu_bits_from_float(root) ^ first << 31);
    const float t = (float)(int32_t)second * 0x1p-31f;
    pair[0] = radius * horner(cosine, 5, t * t);
    pair[1] = radius * (t * horner(sine, 5, t * t));
}

#endif
