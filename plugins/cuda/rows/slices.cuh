/* A block, or a cluster of them, holds a row in registers, a slice in each warp. For each row the
 * warps exchange two numbers, once.
 *
 * Rows come by plain loads. On an H200, cp.async.cg, bulk copies into shared memory and loads that
 * pass L1 by each cost a tenth of the bandwidth of a kernel that also writes. */
#ifndef CUDA_ROWS_SLICES_CUH
#define CUDA_ROWS_SLICES_CUH

#include <kernels/weights.h>

#include "../hopper/ptx.cuh"
#include "args.h"

constexpr int PACK_STEP = LANES * GPU_PACK_BYTES;

/* Rows take turns at the two halves. A warp sends for a row only after it has heard all others
 * about the row before, which they sent after reading the half that is now written. */
static __shared__ float2 inbox[2][ROWS_MOST_SLICES];
static __shared__ uint64_t inbox_barriers[2];

DEVICE uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

DEVICE float warp_sum(float value)
{
    return combine_lanes(TEAM_SUM, LANES, value);
}

template <int FORM, int PACKS> struct slice {
    static constexpr int WIDTH = FORM == GPU_F32 ? 4 : 8, ITEM_BYTES = GPU_PACK_BYTES / WIDTH;
    static constexpr int BYTES = PACKS * PACK_STEP, COLUMNS = BYTES / ITEM_BYTES;

    const rows_args &args;
    int32_t group;
    int32_t index, count; /* among the row's slices */
    int32_t offset, left; /* in bytes: of the thread's first pack, and from it to the row's end */

    __device__ slice(const rows_args &given) : args(given)
    {
        const int32_t warps = blockDim.x / LANES;
        group = args.cluster > 1 ? cluster_index() : blockIdx.x;
        index = cluster_rank() * warps + threadIdx.x / LANES;
        count = args.cluster * warps;
        offset = index * BYTES + lane_index() * GPU_PACK_BYTES;
        left = args.columns * ITEM_BYTES - offset;
        wait_for_earlier_kernels();
    }

    /* Before the first exchange, and best while reads are under way. */
    __device__ void open_inbox() const
    {
        if (args.cluster == 1)
            return;
        if (threadIdx.x == 0) {
            barrier_init(shared_address(&inbox_barriers[0]), 1);
            barrier_init(shared_address(&inbox_barriers[1]), 1);
            publish_barriers();
        }
        cluster_meet();
    }

    __device__ bool has(int pack) const
    {
        return pack * PACK_STEP < left;
    }

    /* How many columns the slice `other` has. */
    __device__ float columns_of(int32_t other) const
    {
        return (float)max(0, min(args.columns - other * COLUMNS, COLUMNS));
    }

    /* Packs beyond the row's end are 0. */
    __device__ void read(const rows_matrix &from, int32_t row, gpu_words (&packs)[PACKS]) const
    {
        const uint64_t start = from.address + row * from.stride + offset;
#pragma unroll
        for (int pack = 0; pack < PACKS; pack++)
            packs[pack] = has(pack) ? gpu_read(start + pack * PACK_STEP) : gpu_words{};
    }

    /* A pack of weights or biases, or `absent` in each place. */
    __device__ gpu_words read_vector(uint64_t vector, int pack, float absent) const
    {
        const uint32_t word =
            FORM == GPU_F32 ? __float_as_uint(absent) : narrow_pair(FORM, absent, absent);
        return vector && has(pack)
                   ? __ldg(CUDA_AT(const gpu_words, vector + offset + pack * PACK_STEP))
                   : gpu_words{word, word, word, word};
    }

    __device__ void write(int32_t row, int pack, const float *values) const
    {
        if (has(pack))
            write_pack(FORM, FORM,
                       args.out.address + row * args.out.stride + offset + pack * PACK_STEP,
                       values);
    }

    /* Gives what all `count` slices said. `turn` counts the block's exchanges. */
    __device__ const float2 *exchange(uint32_t turn, float2 own) const
    {
        float2 *const half = inbox[turn % 2];
        if (args.cluster == 1) {
            if (lane_index() == 0)
                half[index] = own;
            __syncthreads();
            return half;
        }
        const uint32_t barrier = shared_address(&inbox_barriers[turn % 2]);
        if (threadIdx.x == 0)
            barrier_expect(barrier, count * sizeof(float2));
        __syncwarp();
        if (lane_index() < args.cluster)
            asm volatile(
                "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 "
                "[%0], {%2, %3}, [%1];" ::"r"(in_block(shared_address(half + index), lane_index())),
                "r"(in_block(barrier, lane_index())), "f"(own.x), "f"(own.y)
                : "memory");
        barrier_wait(barrier, turn / 2 % 2);
        return half;
    }

    /* Combines term(slice) over the row. */
    template <typename TERM> __device__ float over_slices(int how, TERM term) const
    {
        float all = how == TEAM_SUM ? 0 : GPU_LOWEST;
#pragma unroll 1
        for (int32_t other = lane_index(); other < count; other += LANES)
            all = combine(how, all, term(other));
        return combine_lanes(how, LANES, all);
    }
};

/* name_f32, name_f16 and name_bf16. An SM holds `blocks` of `warps`. */
#define ROWS_ENTRY(name, warps, blocks, body, ...)                                                 \
    extern "C" __global__ void __launch_bounds__(warps *LANES, blocks)                             \
        name(const __grid_constant__ rows_args args)                                               \
    {                                                                                              \
        body<__VA_ARGS__>(args);                                                                   \
    }
#define ROWS_ENTRIES(name, warps, blocks, body, variant)                                           \
    ROWS_ENTRY(name##_f32, warps, blocks, body, GPU_F32, variant)                                  \
    ROWS_ENTRY(name##_f16, warps, blocks, body, GPU_F16, variant)                                  \
    ROWS_ENTRY(name##_bf16, warps, blocks, body, GPU_BF16, variant)

#endif
