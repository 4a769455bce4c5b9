/* The stages of tiled.cu, each with 128 elements of K for TOKENS rows of x and 128 rows of q, in
 * shared memory. x lies in two halves with rows of 128 bytes, and both are swizzled as TMA does it.
 * Hopper fills them by TMA, and other chips by cp.async. What lies beyond a tensor is 0. */
#ifndef CUDA_WEIGHTS_RING_CUH
#define CUDA_WEIGHTS_RING_CUH

#include "codes.cuh"

/* A block's first token, first row of q, and range of K. */
struct tile {
    int token, row, k, end;
};

template <int BITS, int TOKENS> struct stage {
    static constexpr uint32_t BYTES = WEIGHTS_STAGE_BYTES(TOKENS, BITS);
    static constexpr uint32_t HALF_BYTES = TOKENS * 128, ROW_PACKS = BITS;

    uint32_t start;

    static __device__ uint32_t x_offset(uint32_t token, uint32_t pack)
    {
        return pack / 8 * HALF_BYTES + token * 128 + (pack ^ token) % 8 * GPU_PACK_BYTES;
    }

    __device__ uint32_t q_at(uint32_t row, uint32_t pack) const
    {
        const uint32_t place = row * ROW_PACKS + (pack ^ row * ROW_PACKS / 8 % ROW_PACKS);
        return start + 2 * HALF_BYTES + place * GPU_PACK_BYTES;
    }
};

template <int BITS, int TOKENS> struct ring {
    using slot = stage<BITS, TOKENS>;

    const weights_args &args;
    const weights_maps &maps;
    const tile &own;
    uint32_t start;
    uint32_t index, phase; /* of the current stage */

    __device__ slot at(uint32_t number) const
    {
        return {start + number * slot::BYTES};
    }

    /* The stage before the current one, which is filled next. */
    __device__ uint32_t spare() const
    {
        return (index ? index : args.stages) - 1;
    }

    __device__ void advance()
    {
        if (++index == args.stages) {
            index = 0;
            phase ^= 1;
        }
    }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    __device__ uint32_t full(uint32_t number) const
    {
        return at(args.stages).start + 16 * number;
    }

    __device__ uint32_t empty(uint32_t number) const
    {
        return full(number) + 8;
    }

    __device__ void open() const
    {
        if (threadIdx.x < args.stages) {
            barrier_init(full(threadIdx.x), 1);
            barrier_init(empty(threadIdx.x), GPU_BLOCK / LANES);
            publish_barriers();
            prefetch_map(threadIdx.x ? maps.x : maps.q);
        }
        __syncthreads();
    }

    static __device__ bool fills()
    {
        return __shfl_sync(ALL_LANES, threadIdx.x / LANES, 0) == 0;
    }

    __device__ void fill(uint32_t number, int k) const
    {
        if (k >= own.end || !fills() || !is_leader())
            return;
        barrier_expect(full(number), slot::BYTES);
        load_box(at(number).q_at(0, 0), maps.q, {k / (8 / BITS), own.row, 0}, full(number));
        for (int half = 0; half < 2; half++)
            load_box(at(number).start + half * slot::HALF_BYTES, maps.x,
                     {2 * k + 128 * half, own.token, 0}, full(number));
    }

    __device__ void await() const
    {
        barrier_wait(full(index), phase);
    }

    __device__ void refill(bool is_first, int k) const
    {
        if (!is_first && k < own.end && fills())
            barrier_wait(empty(spare()), index ? phase : phase ^ 1);
        fill(spare(), k);
    }

    __device__ void release() const
    {
        __syncwarp();
        if (lane_index() == 0)
            barrier_arrive(empty(index));
    }
#else
    __device__ void open() const
    {
    }

    static __device__ void copy_pack(uint32_t target, uint64_t source, bool wanted)
    {
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(target),
                     "l"(source), "r"(wanted ? GPU_PACK_BYTES : 0)
                     : "memory");
    }

    __device__ void fill_x(slot target, int k) const
    {
        constexpr int PACKS = WEIGHTS_STAGE_DEPTH / 8, APART = GPU_BLOCK / PACKS;
        const int pack = threadIdx.x % PACKS, first = threadIdx.x / PACKS;
        const int tokens = k + 8 * pack < args.k ? args.m - own.token - first : 0;
        uint64_t source = args.x + (own.token + first) * args.x_stride + 2ULL * (k + 8 * pack);
#pragma unroll
        for (int i = 0; i < TOKENS; i += APART, source += APART * args.x_stride)
            copy_pack(target.start + slot::x_offset(first + i, pack), source, i < tokens);
    }

    __device__ void fill_codes(slot target, int k) const
    {
        constexpr int PACKS = slot::ROW_PACKS, APART = GPU_BLOCK / PACKS;
        const int pack = threadIdx.x % PACKS, first = threadIdx.x / PACKS;
        const int column = k + pack * (WEIGHTS_STAGE_DEPTH / PACKS);
        const int rows = column < args.k ? args.n - own.row - first : 0;
#pragma unroll
        for (int i = 0; i < WEIGHTS_TILE_ROWS; i += APART)
            copy_pack(target.q_at(first + i, pack),
                      codes_at(args, BITS, own.row + first + i, column), i < rows);
    }

    /* Always one group of copies, so that they can be counted. */
    __device__ void fill(uint32_t number, int k) const
    {
        if (k < own.end) {
            fill_codes(at(number), k);
            fill_x(at(number), k);
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    }

    template <int STAGES = WEIGHTS_MOST_STAGES> __device__ void await() const
    {
        if constexpr (STAGES > 2)
            if (args.stages < STAGES)
                return await<STAGES - 1>();
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
    }

    __device__ void refill(bool, int k) const
    {
        fill(spare(), k);
    }

    __device__ void release() const
    {
    }
#endif
};

#endif
