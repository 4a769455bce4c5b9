/* The host's half of a kernel's quotient_of. */
#ifndef GPU_DIVIDER_H
#define GPU_DIVIDER_H

#include <kernels/args.h>

/* A divisor of 0 counts as 1. Granlund and Montgomery's method, for dividends of 63 and 31 bits. */
static inline gpu_divider gpu_divider_of(int64_t divisor)
{
    const uint64_t by = divisor > 1 ? (uint64_t)divisor : 1;
    const uint32_t shift = by > 1 ? 64 - (uint32_t)__builtin_clzll(by - 1) : 0;
    const uint64_t below = (uint64_t)(((unsigned __int128)1 << (63 + shift)) / by);
    return (gpu_divider){.multiplier = below + 1,
                         .narrow_multiplier = shift < 32 ? (uint32_t)(below >> 32) + 1 : 0,
                         .shift = shift};
}

#endif
