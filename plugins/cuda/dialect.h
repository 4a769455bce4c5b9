/* The words of sdk/gpu's kernels, in CUDA. sdk/gpu/README.md says what each must do. */
#ifndef GPU_DIALECT_H
#define GPU_DIALECT_H

#include <stdint.h>

#define GPU_LANES 32
#define GPU_KERNEL(registers)                                                                      \
    extern "C" __global__ __launch_bounds__(GPU_BLOCK, 65536 / GPU_BLOCK / (registers)) void
#define GPU_BY_VALUE const __grid_constant__
#define GPU_FUNCTION static __device__ __forceinline__
#define GPU_SHARED_VARIABLE __shared__ __align__(16)
#define GPU_SHARED
#define GPU_GLOBAL

typedef uint4 gpu_words;

GPU_FUNCTION uint32_t gpu_thread(void)
{
    return threadIdx.x;
}

GPU_FUNCTION uint32_t gpu_block(void)
{
    return blockIdx.x;
}

GPU_FUNCTION void gpu_barrier(void)
{
    __syncthreads();
}

GPU_FUNCTION uint32_t gpu_shuffle_xor(uint32_t value, uint32_t mask)
{
    return __shfl_xor_sync(0xffffffff, value, mask);
}

/* On Hopper a kernel may start while the one ahead of it runs (launch.c). It first lets the next
 * one start too, then waits until the one ahead has ended and its writes can be seen. That one
 * waited in the same way, so all earlier work has ended. */
GPU_FUNCTION void gpu_wait_for_earlier_work(void)
{
#if __CUDA_ARCH__ == 900
    asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

GPU_FUNCTION gpu_words gpu_read(uint64_t address)
{
    return *(const gpu_words *)__cvta_global_to_generic(address);
}

GPU_FUNCTION gpu_words gpu_read_once(uint64_t address)
{
    return __ldcs((const gpu_words *)address);
}

GPU_FUNCTION void gpu_write(uint64_t address, gpu_words words)
{
    *(gpu_words *)__cvta_global_to_generic(address) = words;
}

GPU_FUNCTION float gpu_float_from_bits(uint32_t bits)
{
    return __uint_as_float(bits);
}

GPU_FUNCTION uint32_t gpu_bits_from_float(float value)
{
    return __float_as_uint(value);
}

GPU_FUNCTION float gpu_float_from_f16(uint16_t bits)
{
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

GPU_FUNCTION uint32_t gpu_f16_pair(float low, float high)
{
    uint32_t pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

GPU_FUNCTION uint32_t gpu_bf16_pair(float low, float high)
{
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

#define gpu_leading_zeros __clzll
#define gpu_exp expf
#define gpu_quick_exp __expf
#define gpu_quick_divide __fdividef
#define gpu_erfc erfcf
#define gpu_tanh tanhf
#define gpu_rsqrt rsqrtf
#define gpu_max fmaxf

#endif
