/* The words of the shared kernels, for AMD's GPUs. ../../README.md says what each must do. It needs
 * clang and ROCm's device libraries, but none of HIP's headers. */
#ifndef GPU_DIALECT_H
#define GPU_DIALECT_H

#include <stdint.h>

#ifdef __GFX9__
#define GPU_LANES 64
#else
#define GPU_LANES 32
#endif
#define GPU_HAS_F64 1
#define GPU_KERNEL(registers)                                                                      \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(GPU_BLOCK, GPU_BLOCK))) void
#define GPU_PARAMETER(type, name) const type name
#define GPU_PARAMETER_ADDRESS(name) (&(name))
#define GPU_FUNCTION static inline __attribute__((device, always_inline, unused))
#define GPU_SHARED_ARRAY(name, words) __attribute__((shared, aligned(16))) float name[words]
#define GPU_SHARED
#define GPU_GLOBAL __attribute__((address_space(1)))

typedef uint32_t gpu_words __attribute__((ext_vector_type(4)));

#define gpu_thread() ((uint32_t)__builtin_amdgcn_workitem_id_x())
#define gpu_block() ((uint32_t)__builtin_amdgcn_workgroup_id_x())
#define gpu_fence() __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent")
#define gpu_ballot(truth) ((uint64_t)__builtin_amdgcn_uicmp(truth, 0, 33 /* not equal */))
#define gpu_shuffle(value, lane) ((uint32_t)__builtin_amdgcn_ds_bpermute((lane) << 2, value))
#define gpu_shuffle_xor(value, mask) gpu_shuffle(value, gpu_thread() % GPU_LANES ^ (mask))
#define gpu_wait_for_earlier_work() ((void)0)

GPU_FUNCTION void gpu_barrier(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#define HIP_AT(type, address) ((GPU_GLOBAL type *)(address))
#define gpu_read(address) (*HIP_AT(const gpu_words, address))
#define gpu_read_once(address) __builtin_nontemporal_load(HIP_AT(const gpu_words, address))
#define gpu_write(address, words) ((void)(*HIP_AT(gpu_words, address) = (words)))

#define HIP_ATOMICS(add, cas, type, pointer, scope)                                                \
    GPU_FUNCTION type add(pointer place, type term)                                                \
    {                                                                                              \
        return __hip_atomic_fetch_add((type *)place, term, __ATOMIC_RELAXED, scope);               \
    }                                                                                              \
    GPU_FUNCTION type cas(pointer place, type old, type next)                                      \
    {                                                                                              \
        __hip_atomic_compare_exchange_strong((type *)place, &old, next, __ATOMIC_RELAXED,          \
                                             __ATOMIC_RELAXED, scope);                             \
        return old;                                                                                \
    }
HIP_ATOMICS(gpu_atomic_add32, gpu_atomic_cas32, uint32_t, uint64_t, __HIP_MEMORY_SCOPE_AGENT)
HIP_ATOMICS(gpu_atomic_add64, gpu_atomic_cas64, uint64_t, uint64_t, __HIP_MEMORY_SCOPE_AGENT)
HIP_ATOMICS(gpu_shared_add32, gpu_shared_cas32, uint32_t, uint32_t *, __HIP_MEMORY_SCOPE_WORKGROUP)
#define gpu_atomic_add_f32(address, term)                                                          \
    __hip_atomic_fetch_add(HIP_AT(float, address), term, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)

#define gpu_float_from_bits(bits) __builtin_bit_cast(float, (uint32_t)(bits))
#define gpu_bits_from_float(value) __builtin_bit_cast(uint32_t, (float)(value))
#define gpu_double_from_bits(bits) __builtin_bit_cast(double, (uint64_t)(bits))
#define gpu_bits_from_double(value) __builtin_bit_cast(uint64_t, (double)(value))
#define gpu_float_from_f16(bits) ((float)__builtin_bit_cast(_Float16, (uint16_t)(bits)))

#define HIP_NARROW(type, value) ((uint32_t) __builtin_bit_cast(uint16_t, (type)(float)(value)))
#define gpu_f16_pair(low, high) (HIP_NARROW(_Float16, low) | HIP_NARROW(_Float16, high) << 16)
#define gpu_bf16_pair(low, high) (HIP_NARROW(__bf16, low) | HIP_NARROW(__bf16, high) << 16)

#define gpu_leading_zeros __builtin_clzll
#define gpu_popcount __builtin_popcountll
#define gpu_multiply_high32(a, b) ((uint32_t)((uint64_t)(uint32_t)(a) * (uint32_t)(b) >> 32))
#define gpu_multiply_high64(a, b)                                                                  \
    ((uint64_t)((unsigned __int128)(uint64_t)(a) * (uint64_t)(b) >> 64))

/* Overloads hip_NAME on the library's __ocml_NAME_f32 and __ocml_NAME_f64. */
#define HIP_OVERLOAD(name, type, suffix, ...)                                                      \
    extern "C" __attribute__((device, const)) type __ocml_##name##_##suffix(__VA_ARGS__);          \
    template <typename... rest> GPU_FUNCTION type hip_##name(type x, rest... others)               \
    {                                                                                              \
        return __ocml_##name##_##suffix(x, others...);                                             \
    }
#define HIP_UNARY(name)                                                                            \
    HIP_OVERLOAD(name, float, f32, float) HIP_OVERLOAD(name, double, f64, double)
#define HIP_BINARY(name)                                                                           \
    HIP_OVERLOAD(name, float, f32, float, float) HIP_OVERLOAD(name, double, f64, double, double)
/* clang-format off */
HIP_UNARY(acos) HIP_UNARY(asin) HIP_UNARY(atan) HIP_UNARY(ceil) HIP_UNARY(cos) HIP_UNARY(erf)
HIP_UNARY(erfc) HIP_UNARY(exp) HIP_UNARY(expm1) HIP_UNARY(fabs) HIP_UNARY(floor) HIP_UNARY(log)
HIP_UNARY(log1p) HIP_UNARY(rint) HIP_UNARY(rsqrt) HIP_UNARY(sin) HIP_UNARY(sqrt) HIP_UNARY(tan)
HIP_UNARY(tanh) HIP_UNARY(trunc)
HIP_BINARY(copysign) HIP_BINARY(fmax) HIP_BINARY(fmin) HIP_BINARY(fmod) HIP_BINARY(pow)
HIP_OVERLOAD(fma, float, f32, float, float, float)
HIP_OVERLOAD(fma, double, f64, double, double, double)
/* clang-format on */
#define GPU_MATH(name, ...) hip_##name(__VA_ARGS__)

/* __builtin_exp2f and __builtin_log2f are the hardware's, scaled for subnormals. */
#define gpu_quick_exp(x) __builtin_exp2f((x)*1.44269504f)
#define gpu_quick_exp2 __builtin_amdgcn_exp2f
#define gpu_quick_log(x) (__builtin_log2f(x) * 0.693147181f)
#define gpu_quick_tanh __ocml_tanh_f32
#define gpu_quick_divide(x, y) ((x)*__builtin_amdgcn_rcpf(y))

#endif
