/* The words of the shared kernels, in CUDA. ../../README.md says what each must do. */
#ifndef GPU_DIALECT_H
#define GPU_DIALECT_H

#include <stdint.h>

#define GPU_LANES 32
#define GPU_HAS_F64 1
#define GPU_KERNEL(registers)                                                                      \
    extern "C" __global__ __launch_bounds__(GPU_BLOCK, 65536 / GPU_BLOCK / (registers)) void
#define GPU_PARAMETER(type, name) const __grid_constant__ type name
#define GPU_PARAMETER_ADDRESS(name) (&(name))
#define GPU_FUNCTION static __device__ __forceinline__
#define GPU_LONG_FUNCTION static __device__ __noinline__
#define GPU_SHARED_ARRAY(name, words) __shared__ __align__(16) float name[words]
#define GPU_SHARED
#define GPU_GLOBAL

typedef uint4 gpu_words;

#define gpu_thread() threadIdx.x
#define gpu_block() blockIdx.x
#define gpu_barrier __syncthreads
#define gpu_fence __threadfence
#define gpu_ballot(truth) ((uint64_t)__ballot_sync(0xffffffff, truth))
#define gpu_shuffle(value, lane) __shfl_sync(0xffffffff, (uint32_t)(value), lane)
#define gpu_shuffle_xor(value, mask) __shfl_xor_sync(0xffffffff, (uint32_t)(value), mask)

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

/* nvcc splits a plain assignment into four stores where it loses track of the alignment. */
GPU_FUNCTION void gpu_write(uint64_t address, gpu_words words)
{
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(address), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
                 : "memory");
}

#define CUDA_AT(type, address) ((type *)__cvta_global_to_generic(address))
#define gpu_atomic_add32(address, term) atomicAdd(CUDA_AT(uint32_t, address), term)
#define gpu_atomic_add64(address, term) atomicAdd(CUDA_AT(unsigned long long, address), term)
#define gpu_atomic_add_f32(address, term) atomicAdd(CUDA_AT(float, address), term)
#if __CUDA_ARCH__ >= 900
#define gpu_atomic_add_f32x4(address, terms)                                                       \
    atomicAdd(CUDA_AT(float4, address), make_float4((terms)[0], (terms)[1], (terms)[2], (terms)[3]))
#endif
#define gpu_atomic_cas32(address, old, next) atomicCAS(CUDA_AT(uint32_t, address), old, next)
#define gpu_atomic_cas64(address, old, next)                                                       \
    atomicCAS(CUDA_AT(unsigned long long, address), old, next)
#define gpu_shared_add32 atomicAdd
#define gpu_shared_cas32 atomicCAS

#define gpu_float_from_bits __uint_as_float
#define gpu_bits_from_float __float_as_uint
#define gpu_double_from_bits(bits) __longlong_as_double((int64_t)(bits))
#define gpu_bits_from_double(value) ((uint64_t)__double_as_longlong(value))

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

#if __CUDA_ARCH__ >= 890
GPU_FUNCTION uint32_t cuda_e4m3_pair(float low, float high)
{
    uint16_t pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
}
#define gpu_e4m3_pair cuda_e4m3_pair

GPU_FUNCTION uint32_t cuda_f16_pair_from_e4m3(uint32_t pair)
{
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((uint16_t)pair));
    return pair;
}
#define gpu_f16_pair_from_e4m3 cuda_f16_pair_from_e4m3
#endif

#define gpu_leading_zeros __clzll
#define gpu_byte_of(word, index) __byte_perm(word, 0, 0x4440 + (index))
#define gpu_popcount __popcll
#define gpu_multiply_high32 __umulhi
#define gpu_multiply_high64 __umul64hi

#define GPU_MATH(name, ...) ::name(__VA_ARGS__)
#define gpu_quick_exp __expf
#define gpu_quick_log __logf
#define gpu_quick_divide __fdividef

GPU_FUNCTION float gpu_quick_exp2(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

GPU_FUNCTION float cuda_quick_inverse(float x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#define gpu_quick_inverse cuda_quick_inverse

GPU_FUNCTION float cuda_quick_sqrt(float x)
{
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#define gpu_quick_sqrt cuda_quick_sqrt

GPU_FUNCTION float gpu_quick_tanh(float x)
{
    asm("tanh.approx.f32 %0, %0;" : "+f"(x));
    return x;
}

#endif
