/* The product of a span, the elements of a stage that share their scales. Warp w multiplies rows
 * 16w to 16w + 15 of q, from registers, by all tokens. Its sums lie as in wgmma.cuh. */
#ifndef CUDA_WEIGHTS_SPAN_CUH
#define CUDA_WEIGHTS_SPAN_CUH

#include "../hopper/wgmma.cuh"
#include "ring.cuh"

constexpr int SLICE = 16; /* elements of K in one instruction */

DEVICE uint32_t own_row(int half)
{
    return threadIdx.x / LANES * 16 + lane_index() / 4 + 8 * half;
}

DEVICE uint4 load_pack(uint32_t address)
{
    uint4 pack;
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pack.x), "=r"(pack.y), "=r"(pack.z), "=r"(pack.w)
                 : "r"(address));
    return pack;
}

/* Of each 8 elements in a pack, lane 4g + t takes 2t and 2t + 1. */
template <int FORM, int BITS> DEVICE uint32_t pair_of(const uint4 &pack, int eight)
{
    const uint32_t quarter = lane_index() % 4, words[] = {pack.x, pack.y, pack.z, pack.w};
    if constexpr (BITS == 4)
        return widen<FORM, BITS>(__byte_perm(words[eight], 0, 0x4440 + quarter) * 0x1001);
    else
        return widen<FORM, BITS>(
            __byte_perm(words[2 * eight], words[2 * eight + 1], 0x100 + quarter * 0x202));
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
/* As WGMMA, with the left side in registers. `adds_name` is the number that follows the sums'. */
#define WGMMA_HELD(columns, type, count, adds_name)                                                \
    asm volatile("{\n"                                                                             \
                 ".reg .b32 a<4>;\n"                                                               \
                 ".reg .pred adds;\n"                                                              \
                 "mov.b64 {a0, a1}, %0;\n"                                                         \
                 "mov.b64 {a2, a3}, %1;\n"                                                         \
                 "setp.ne.b32 adds, " adds_name ", 0;\n"                                           \
                 "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type             \
                 " {" NAMES_##count "}, {a0, a1, a2, a3}, %2, adds, 1, 1, 0;\n"                    \
                                    "}"                                                            \
                 : "+l"(low), "+l"(high), "+l"(b), SUMS_##count                                    \
                 : "r"(adds))
#define WGMMA_OF_TYPE(type)                                                                        \
    if constexpr (COUNT == 16)                                                                     \
        WGMMA_HELD(32, type, 16, "%19");                                                           \
    else if constexpr (COUNT == 32)                                                                \
        WGMMA_HELD(64, type, 32, "%35");                                                           \
    else                                                                                           \
        WGMMA_HELD(128, type, 64, "%67")

/* They run on until await_sums. */
template <int FORM, int SLICES, int BITS, int COUNT>
DEVICE void multiply_slices(stage<BITS, 2 * COUNT> source, int first, uint32_t (&a)[SLICES][4],
                            float (&d)[COUNT])
{
#pragma unroll
    for (int i = 0; i < 4 * SLICES; i++)
        asm volatile("" : "+r"(a[i / 4][i % 4]));
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < SLICES; i++) {
        uint64_t low = (uint64_t)a[i][1] << 32 | a[i][0], high = (uint64_t)a[i][3] << 32 | a[i][2];
        uint64_t b = describe_rows(source.start / 16 + source.x_offset(0, 2 * (first + i)) / 16);
        const uint32_t adds = i > 0;
        if constexpr (FORM == GPU_F16) {
            WGMMA_OF_TYPE("f16");
        } else {
            WGMMA_OF_TYPE("bf16");
        }
    }
    wgmma_commit();
}

template <int COUNT> DEVICE void await_sums(float (&d)[COUNT])
{
    wgmma_wait<0>();
    pin(d);
}
#else
template <int FORM, int SLICES, int BITS, int COUNT>
DEVICE void multiply_slices(stage<BITS, 2 * COUNT> source, int first, uint32_t (&a)[SLICES][4],
                            float (&d)[COUNT])
{
    const uint32_t lane = lane_index();
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        d[i] = 0.0f;
#pragma unroll
    for (int i = 0; i < SLICES; i++) {
        const uint32_t x = source.start + source.x_offset(lane / 16 * 8 + lane % 8,
                                                          2 * (first + i) + lane / 8 % 2);
#pragma unroll
        for (int token = 0; token < 2 * COUNT; token += 16) {
            uint32_t b[4];
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                         : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                         : "r"(x + token * 128));
            mma<FORM>(d + token / 2, a[i], b[0], b[1]);
            mma<FORM>(d + token / 2 + 4, a[i], b[2], b[3]);
        }
    }
}

template <int COUNT> DEVICE void await_sums(float (&)[COUNT])
{
}
#endif

template <int FORM, int SPAN, int BITS, int COUNT>
DEVICE void multiply_span(stage<BITS, 2 * COUNT> source, int span, float (&sums)[COUNT])
{
    constexpr int SLICES = SPAN / SLICE, PACK_SLICES = 8 / BITS;
    const int first = span * SLICES;
    uint32_t a[SLICES][4];
#pragma unroll
    for (int i = 0; i < 2 * SLICES / PACK_SLICES; i++) {
        const int half = i % 2, slice = i / 2 * PACK_SLICES;
        const uint4 pack = load_pack(source.q_at(own_row(half), (first + slice) / PACK_SLICES));
#pragma unroll
        for (int eight = 0; eight < 2 * PACK_SLICES; eight++)
            a[slice + eight / 2][eight % 2 * 2 + half] = pair_of<FORM, BITS>(pack, eight);
    }
    multiply_slices<FORM>(source, first, a, sums);
}

#endif
