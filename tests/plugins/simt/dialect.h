/* The words of sdk/gpu's kernels, in C for the executor. The build defines GPU_LANES and
 * GPU_HAS_F64. The quick functions are made as coarse as a GPU's may be. */
#ifndef GPU_DIALECT_H
#define GPU_DIALECT_H

#include <math.h>
#include <stdint.h>

#include "thread.h"

#define GPU_KERNEL(registers) void
#define GPU_PARAMETER(type, name) const type *name
#define GPU_PARAMETER_ADDRESS(name) (name)
#define GPU_FUNCTION static inline __attribute__((unused))
#define GPU_SHARED_ARRAY(name, words) float *const name = simt_self()->services->shared(words)
#define GPU_SHARED
#define GPU_GLOBAL

typedef struct __attribute__((aligned(16))) gpu_words {
    uint32_t x, y, z, w;
} gpu_words;

#define SIMT_QUOTE(text) #text
#define SIMT_LINE(line) SIMT_QUOTE(line)
#define SIMT_PLACE __FILE__ ":" SIMT_LINE(__LINE__)

#define gpu_thread() (+simt_self()->thread)
#define gpu_block() (+simt_self()->block)
#define gpu_barrier() simt_self()->services->barrier(SIMT_PLACE)
#define gpu_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define gpu_shuffle(value, lane) simt_self()->services->shuffle(SIMT_PLACE, value, lane)
#define gpu_shuffle_xor(value, mask) gpu_shuffle(value, gpu_thread() % GPU_LANES ^ (mask))
#define gpu_ballot(truth) simt_self()->services->ballot(SIMT_PLACE, truth)
#define gpu_wait_for_earlier_work() ((void)0)

GPU_FUNCTION void *simt_aligned(const char *place, uint64_t address, uint64_t bytes)
{
    if (address % bytes)
        simt_self()->services->misaligned(place, address);
    return (void *)address;
}

#define SIMT_AT(type, address) ((type *)simt_aligned(SIMT_PLACE, address, sizeof(type)))
#define gpu_read(address) (*SIMT_AT(const gpu_words, address))
#define gpu_read_once gpu_read
#define gpu_write(address, words) ((void)(*SIMT_AT(gpu_words, address) = (words)))

#define gpu_shared_add32 __sync_fetch_and_add
#define gpu_shared_cas32 __sync_val_compare_and_swap
#define gpu_atomic_add32(address, term) __sync_fetch_and_add(SIMT_AT(uint32_t, address), term)
#define gpu_atomic_add64(address, term) __sync_fetch_and_add(SIMT_AT(uint64_t, address), term)
#define gpu_atomic_cas32(address, old, next)                                                       \
    __sync_val_compare_and_swap(SIMT_AT(uint32_t, address), old, next)
#define gpu_atomic_cas64(address, old, next)                                                       \
    __sync_val_compare_and_swap(SIMT_AT(uint64_t, address), old, next)

#define SIMT_CAST(name, to, from)                                                                  \
    GPU_FUNCTION to name(from value)                                                               \
    {                                                                                              \
        to result;                                                                                 \
        __builtin_memcpy(&result, &value, sizeof result);                                          \
        return result;                                                                             \
    }
SIMT_CAST(gpu_float_from_bits, float, uint32_t)
SIMT_CAST(gpu_bits_from_float, uint32_t, float)
#if GPU_HAS_F64
SIMT_CAST(gpu_double_from_bits, double, uint64_t)
SIMT_CAST(gpu_bits_from_double, uint64_t, double)
#endif

GPU_FUNCTION float simt_flushed(float x)
{
    return fabsf(x) < 0x1p-126f ? copysignf(0.0f, x) : x;
}

GPU_FUNCTION void gpu_atomic_add_f32(uint64_t address, float term)
{
    uint32_t old, seen = gpu_atomic_add32(address, 0);
    do {
        old = seen;
        const float sum = simt_flushed(gpu_float_from_bits(old)) + simt_flushed(term);
        seen = gpu_atomic_cas32(address, old, gpu_bits_from_float(simt_flushed(sum)));
    } while (seen != old);
}

GPU_FUNCTION float gpu_float_from_f16(uint16_t bits)
{
    const uint32_t moved = (bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13;
    return (bits & 0x7c00) == 0x7c00 ? gpu_float_from_bits(moved | 0x7f800000)
                                     : gpu_float_from_bits(moved) * 0x1p112f;
}

/* Drops the low `count` bits, rounding to nearest even. */
GPU_FUNCTION uint32_t simt_rounded(uint32_t bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

GPU_FUNCTION uint32_t simt_f16(float value)
{
    const uint32_t sign = gpu_bits_from_float(value) >> 16 & 0x8000;
    const float size = fabsf(value);
    if (!(size < 65520.0f))
        return isnan(size) ? 0x7fff : sign | 0x7c00;
    if (size < 0x1p-14f) /* the last place of 0.5f is an f16 subnormal's */
        return sign | (gpu_bits_from_float(size + 0.5f) & 0x7ff);
    return sign | simt_rounded(gpu_bits_from_float(size * 0x1p-112f), 13);
}

GPU_FUNCTION uint32_t simt_bf16(float value)
{
    return isnan(value) ? 0x7fff : simt_rounded(gpu_bits_from_float(value), 16);
}

#define gpu_f16_pair(low, high) (simt_f16(low) | simt_f16(high) << 16)
#define gpu_bf16_pair(low, high) (simt_bf16(low) | simt_bf16(high) << 16)

#define gpu_leading_zeros __builtin_clzll
#define gpu_popcount __builtin_popcountll
#define gpu_multiply_high32(a, b) ((uint32_t)((uint64_t)(uint32_t)(a) * (uint32_t)(b) >> 32))
#define gpu_multiply_high64(a, b)                                                                  \
    ((uint64_t)((unsigned __int128)(uint64_t)(a) * (uint64_t)(b) >> 64))

/* Newer C libraries declare these two. */
#define rsqrtf simt_rsqrtf
#define rsqrt simt_rsqrt

GPU_FUNCTION float rsqrtf(float x)
{
    return 1.0f / sqrtf(x);
}

GPU_FUNCTION double rsqrt(double x)
{
    return 1.0 / sqrt(x);
}

/* As in OpenCL, an integer is refused. */
#define SIMT_FIRST(first, ...) (first)
#if GPU_HAS_F64
#define GPU_MATH(name, ...)                                                                        \
    _Generic(SIMT_FIRST(__VA_ARGS__, 0), float : name##f, double : name)(__VA_ARGS__)
#else
#define GPU_MATH(name, ...) _Generic(SIMT_FIRST(__VA_ARGS__, 0), float : name##f)(__VA_ARGS__)
#pragma GCC poison double
#endif

/* Keeps `bits` bits of the significand, the leading one among them. */
GPU_FUNCTION float simt_coarse(float x, int bits)
{
    if (!isnormal(x))
        return x;
    return gpu_float_from_bits(simt_rounded(gpu_bits_from_float(x), 24 - bits) << (24 - bits));
}

#define gpu_quick_exp(x) simt_coarse(expf(x), 20)
#define gpu_quick_exp2(x) simt_flushed(simt_coarse(exp2f(x), 22))
#define gpu_quick_log(x) simt_coarse(logf(x), 22)
#define gpu_quick_tanh(x) simt_coarse(tanhf(x), 11)

GPU_FUNCTION float gpu_quick_divide(float x, float y)
{
    return fabsf(y) < 0x1p-126f ? x / y : x * simt_flushed(1.0f / y);
}

#endif
