/* The words of the shared kernels, in OpenCL C 2.0 with Intel's sub-groups and 64-bit atomics.
 * ../../README.md says what each must do. The build may define GPU_LANES and GPU_HAS_F64. */
#ifndef GPU_DIALECT_H
#define GPU_DIALECT_H

#ifndef GPU_LANES
#define GPU_LANES 16
#endif
#ifndef GPU_HAS_F64
#define GPU_HAS_F64 1
#endif

typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
typedef uint4 gpu_words;

#define GPU_KERNEL(registers)                                                                      \
    __kernel __attribute__((reqd_work_group_size(GPU_BLOCK, 1, 1),                                 \
                            intel_reqd_sub_group_size(GPU_LANES))) void
#define GPU_PARAMETER(type, name) const type name
#define GPU_PARAMETER_ADDRESS(name) (&(name))
#define GPU_FUNCTION static inline __attribute__((always_inline, unused))
#define GPU_SHARED_ARRAY(name, words) __local float name[words] __attribute__((aligned(16)))
#define GPU_SHARED __local
#define GPU_GLOBAL __global

/* clang's own header leaves these out. */
uint __attribute__((overloadable, convergent)) intel_sub_group_shuffle(uint, uint);
uint __attribute__((overloadable, convergent)) intel_sub_group_shuffle_xor(uint, uint);

#define gpu_thread() ((uint)get_local_id(0))
#define gpu_block() ((uint)get_group_id(0))
#define gpu_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define gpu_fence()                                                                                \
    atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_seq_cst, memory_scope_device)
#define gpu_ballot(truth) sub_group_reduce_add((ulong)(truth) << gpu_thread() % GPU_LANES)
#define gpu_shuffle(value, lane) intel_sub_group_shuffle((uint)(value), (uint)(lane))
#define gpu_shuffle_xor(value, mask) intel_sub_group_shuffle_xor((uint)(value), (uint)(mask))
#define gpu_wait_for_earlier_work() ((void)0)

#define OPENCL_AT(type, address) ((__global type *)(address))
#define gpu_read(address) (*OPENCL_AT(const uint4, address))
#define gpu_read_once gpu_read
#define gpu_write(address, words) ((void)(*OPENCL_AT(uint4, address) = (words)))

#define gpu_atomic_add32(address, term) atomic_add(OPENCL_AT(uint, address), term)
#define gpu_atomic_add64(address, term) atom_add(OPENCL_AT(ulong, address), term)
#define gpu_atomic_cas32(address, old, next) atomic_cmpxchg(OPENCL_AT(uint, address), old, next)
#define gpu_atomic_cas64(address, old, next) atom_cmpxchg(OPENCL_AT(ulong, address), old, next)
/* Intel's GPUs serve a volatile load from the core's own cache. */
#define gpu_atomic_load64(address)                                                                 \
    atomic_load_explicit(OPENCL_AT(atomic_ulong, address), memory_order_relaxed,                   \
                         memory_scope_device)
#define gpu_atomic_store64(address, value)                                                         \
    atomic_store_explicit(OPENCL_AT(atomic_ulong, address), value, memory_order_relaxed,           \
                          memory_scope_device)
#define gpu_shared_add32 atomic_add
#define gpu_shared_cas32 atomic_cmpxchg

GPU_FUNCTION void gpu_atomic_add_f32(ulong address, float term)
{
    uint old, seen = *OPENCL_AT(volatile uint, address);
    do {
        old = seen;
        seen = gpu_atomic_cas32(address, old, as_uint(as_float(old) + term));
    } while (seen != old);
}

#define gpu_float_from_bits(bits) as_float((uint)(bits))
#define gpu_bits_from_float(value) as_uint((float)(value))
#define gpu_double_from_bits(bits) as_double((ulong)(bits))
#define gpu_bits_from_double(value) as_ulong((double)(value))

GPU_FUNCTION float gpu_float_from_f16(ushort bits)
{
    return vload_half(0, (__private const half *)&bits);
}

GPU_FUNCTION uint gpu_f16_pair(float low, float high)
{
    uint pair;
    vstore_half2_rte((float2)(low, high), 0, (__private half *)&pair);
    return pair;
}

GPU_FUNCTION uint opencl_bf16(float value)
{
    const uint bits = as_uint(value);
    return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define gpu_bf16_pair(low, high) (opencl_bf16(low) | opencl_bf16(high) << 16)

#define gpu_leading_zeros(bits) ((int)clz((ulong)(bits)))
#define gpu_popcount(bits) ((int)popcount((ulong)(bits)))
#define gpu_multiply_high32(a, b) mul_hi((uint)(a), (uint)(b))
#define gpu_multiply_high64(a, b) mul_hi((ulong)(a), (ulong)(b))

/* PoCL's tanh stays one unit short of 1, even at infinity. From 20 on, a double's rounds to 1. */
#define OPENCL_TANH(type)                                                                          \
    GPU_FUNCTION __attribute__((overloadable)) type opencl_tanh(type x)                            \
    {                                                                                              \
        return fabs(x) > 20 ? copysign((type)1, x) : tanh(x);                                      \
    }
OPENCL_TANH(float)
#if GPU_HAS_F64
OPENCL_TANH(double)
#endif
#define tanh opencl_tanh

/* OpenCL promises no accuracy for its native_ functions. */
#define GPU_MATH(name, ...) name(__VA_ARGS__)
#define gpu_quick_exp exp
#define gpu_quick_exp2 exp2
#define gpu_quick_log log
#define gpu_quick_tanh tanh
#define gpu_quick_divide(x, y) ((x) / (y))

#endif
