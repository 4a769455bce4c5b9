/* What the kernels do with q: finding it, widening it, multiplying and finishing. */
#ifndef CUDA_WEIGHTS_CODES_CUH
#define CUDA_WEIGHTS_CODES_CUH

#include <kernels/functions.h>

#include "../hopper/ptx.cuh"
#include "args.h"

DEVICE uint64_t codes_at(const weights_args &args, int bits, uint32_t row, uint32_t k)
{
    return args.q + (uint64_t)row * args.q_stride + k / (8 / bits);
}

DEVICE uint64_t scale_at(const weights_args &args, uint32_t row, uint32_t k)
{
    return args.scale + (uint64_t)row * args.scale_stride + 4 * narrow_quotient(k, &args.by_group);
}

DEVICE float read_scale(const weights_args &args, uint32_t row, uint32_t k)
{
    return *CUDA_AT(const float, scale_at(args, row, k));
}

/* Each weight is read once, so it should be the first to leave the caches. */
DEVICE void read_once(uint64_t address, uint32_t (&words)[4])
{
    asm volatile("{\n"
                 ".reg .b64 policy;\n"
                 "createpolicy.fractional.L2::evict_first.b64 policy;\n"
                 "ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], policy;\n"
                 "}"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(address));
}

DEVICE uint32_t masked_xor(uint32_t word, uint32_t mask, uint32_t flips)
{
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask), "r"(flips));
    return word;
}

template <int FORM> DEVICE uint32_t subtract(uint32_t pair, uint32_t other)
{
    if constexpr (FORM == GPU_F16)
        asm("sub.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(other));
    else if constexpr (__CUDA_ARCH__ >= 900)
        asm("sub.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(other));
    else
        asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(pair) : "r"(other), "r"(0xbf80bf80));
    return pair;
}

/* The codes in the low bits of each half of `halves`, as two 16-bit floats, exactly. They become
 * the last bits of 1024 or 128, which is then subtracted. bf16 has room for only seven, so the sign
 * of a byte goes into what is subtracted. */
template <int FORM, int BITS> DEVICE uint32_t widen(uint32_t halves)
{
    constexpr uint32_t BOTH = 0x10001, BASE = (FORM == GPU_F16 ? 0x6400 : 0x4300) * BOTH;
    constexpr uint32_t SIGN = BOTH << (BITS - 1), REST = SIGN - BOTH;
    constexpr bool FITS = FORM == GPU_F16 || BITS == 4;
    const uint32_t raised =
        FITS ? masked_xor(halves, SIGN | REST, BASE | SIGN) : masked_xor(halves, REST, BASE);
    const uint32_t offset = FITS ? BASE | SIGN : masked_xor(halves, SIGN, BASE);
    return subtract<FORM>(raised, offset);
}

#define MMA(type)                                                                                  \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, "           \
        "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                            \
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(low), "r"(high))

/* Adds 16 rows of q by 8 columns of x, 16 deep. Lane 4g + t holds rows g and g + 8 of q, column g
 * of x, and in d[2h + i] the sum of row g + 8h and column 2t + i. */
template <int FORM> DEVICE void mma(float *d, const uint32_t (&a)[4], uint32_t low, uint32_t high)
{
    if constexpr (FORM == GPU_F16)
        MMA("f16");
    else
        MMA("bf16");
}

GPU_LONG_FUNCTION float activate(int activation, float sum)
{
    return activated(GPU_ANY, activation, sum);
}

DEVICE float bias_of(const weights_args &args, int row)
{
    return args.bias ? read_float(args.dtype, args.bias + row * args.bias_stride) : 0.0f;
}

/* `sum` includes the bias. */
DEVICE void write_result(const weights_args &args, int form, int token, int row, float sum)
{
    if (args.activation != GPU_IDENTITY)
        sum = activate(args.activation, sum);
    GPU_AT(uint16_t, args.out + token * args.out_strides[0] + row * args.out_strides[1]) =
        (uint16_t)narrow_pair(form, sum, 0.0f);
}

/* Defines the entry points of one tiling, for each dtype and width of codes. */
#define FOR_EACH_TYPE(ENTRY, ...)                                                                  \
    ENTRY(f16, GPU_F16, 4, __VA_ARGS__)                                                            \
    ENTRY(f16, GPU_F16, 8, __VA_ARGS__)                                                            \
    ENTRY(bf16, GPU_BF16, 4, __VA_ARGS__)                                                          \
    ENTRY(bf16, GPU_BF16, 8, __VA_ARGS__)

#endif
