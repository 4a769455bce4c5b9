/* A warpgroup's products of 64 rows by N columns, 32 bytes deep. Thread t of warp w holds, in
 * d[4j + 2h + i], row 16w + 8h + t/4 and column 8j + 2(t%4) + i. */
#ifndef CUDA_HOPPER_WGMMA_CUH
#define CUDA_HOPPER_WGMMA_CUH

#include "ptx.cuh"

enum class element { e4m3, f16, bf16 };

constexpr uint32_t WGMMA_BYTES = 32;

/* Rows of 128 bytes with the 128-byte swizzle, so that groups of 8 lie 1024 bytes apart. `start`
 * counts 16 bytes from the beginning of the block's shared memory. */
DEVICE uint64_t describe_rows(uint32_t start)
{
    return 1ULL << 62 | (1024ULL / 16) << 32 | start;
}

DEVICE void wgmma_begin()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void wgmma_commit()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> DEVICE void wgmma_wait()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Keeps the compiler from moving uses of the sums across a wait. */
template <int COUNT> DEVICE void pin(float (&d)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        asm volatile("" : "+f"(d[i])::"memory");
}

/* Inline assembly numbers its operands, and has no arrays. */
#define NAMES_16 "%3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18"
#define NAMES_32                                                                                   \
    NAMES_16 ", %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34"
#define NAMES_56                                                                                   \
    NAMES_32                                                                                       \
    ", %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, "      \
    "%52, %53, %54, %55, %56, %57, %58"
#define NAMES_64 NAMES_56 ", %59, %60, %61, %62, %63, %64, %65, %66"
#define NAMES_88                                                                                   \
    NAMES_64                                                                                       \
    ", %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, "      \
    "%84, %85, %86, %87, %88, %89, %90"
#define NAMES_96 NAMES_88 ", %91, %92, %93, %94, %95, %96, %97, %98"
#define NAMES_128                                                                                  \
    NAMES_96                                                                                       \
    ", %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, "        \
    "%113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, "         \
    "%127, %128, %129, %130"

#define EIGHT(i)                                                                                   \
    "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3]), "+f"(d[(i) + 4]),            \
        "+f"(d[(i) + 5]), "+f"(d[(i) + 6]), "+f"(d[(i) + 7])
#define SUMS_16 EIGHT(0), EIGHT(8)
#define SUMS_32 SUMS_16, EIGHT(16), EIGHT(24)
#define SUMS_56 SUMS_32, EIGHT(32), EIGHT(40), EIGHT(48)
#define SUMS_64 SUMS_56, EIGHT(56)
#define SUMS_88 SUMS_64, EIGHT(64), EIGHT(72), EIGHT(80)
#define SUMS_96 SUMS_88, EIGHT(88)
#define SUMS_128 SUMS_96, EIGHT(96), EIGHT(104), EIGHT(112), EIGHT(120)

/* The inputs pose as outputs, so that their numbers come first whatever N is. */
#define WGMMA(shape, count, options)                                                               \
    asm volatile("{\n"                                                                             \
                 ".reg .pred adds;\n"                                                              \
                 "setp.ne.b32 adds, %2, 0;\n"                                                      \
                 "wgmma.mma_async.sync.aligned." shape " {" NAMES_##count                          \
                 "}, %0, %1, adds, 1, 1" options ";\n"                                             \
                 "}"                                                                               \
                 : "+l"(a), "+l"(b), "+r"(adds), SUMS_##count)
#define WGMMA_E4M3(columns, count) WGMMA("m64n" #columns "k32.f32.e4m3.e4m3", count, "")

/* d = a·bᵀ, or d += a·bᵀ if `adds`. a and b come from describe_rows. */
template <element ELEMENT, int COUNT>
DEVICE void wgmma(float (&d)[COUNT], uint64_t a, uint64_t b, uint32_t adds)
{
    if constexpr (ELEMENT == element::f16)
        WGMMA("m64n256k16.f32.f16.f16", 128, ", 0, 0");
    else if constexpr (ELEMENT == element::bf16)
        WGMMA("m64n256k16.f32.bf16.bf16", 128, ", 0, 0");
    else if constexpr (COUNT == 16)
        WGMMA_E4M3(32, 16);
    else if constexpr (COUNT == 32)
        WGMMA_E4M3(64, 32);
    else if constexpr (COUNT == 56)
        WGMMA_E4M3(112, 56);
    else if constexpr (COUNT == 64)
        WGMMA_E4M3(128, 64);
    else if constexpr (COUNT == 88)
        WGMMA_E4M3(176, 88);
    else
        WGMMA_E4M3(192, 96);
    static_assert(ELEMENT == element::e4m3 ? COUNT <= 96 : COUNT == 128);
}

#endif
