/* A warp owns the same slice of columns in every row that its group of blocks takes, so weights and
 * column sums stay in registers. Later rows arrive meanwhile in a ring of shared memory, where each
 * thread reads only what it asked for. For each row the warps exchange two numbers, once. */
#ifndef CUDA_ROWS_SLICES_CUH
#define CUDA_ROWS_SLICES_CUH

#include <kernels/weights.h>

#include "../hopper/ptx.cuh"
#include "args.h"

constexpr int PACK_STEP = LANES * GPU_PACK_BYTES;
constexpr int MOST_SLICES = ROWS_MOST_WARPS * ROWS_MOST_CLUSTER, HEARD = MOST_SLICES / LANES;

extern __shared__ gpu_words rings[];

/* Rows take turns at the two halves. A warp sends for a row only after it has heard all others
 * about the row before, which they sent after reading the half that is now written. */
static __shared__ float2 inbox[2][MOST_SLICES];
static __shared__ uint64_t inbox_barriers[2];

DEVICE uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

DEVICE float warp_sum(float value)
{
    return combine_lanes(TEAM_SUM, LANES, value);
}

template <int FORM, int INPUTS> struct slice {
    static constexpr int WIDTH = FORM == GPU_F32 ? 4 : 8, ITEM_BYTES = GPU_PACK_BYTES / WIDTH;
    static constexpr int COLUMNS = ROWS_SLICE_BYTES / ITEM_BYTES;
    static constexpr int STAGE_PACKS = INPUTS * ROWS_PACKS * LANES;

    const rows_args &args;
    int32_t index, count; /* among the row's slices */
    int32_t offset, left; /* in bytes: of the thread's first pack, and from it to the row's end */
    int32_t row, stage = 0;
    uint32_t turn = 0;
    gpu_words *ring;

    /* Packs beyond the row's end read as `padding`. */
    __device__ slice(const rows_args &given, gpu_words padding) : args(given)
    {
        const int32_t warps = blockDim.x / LANES, warp = threadIdx.x / LANES;
        index = blockIdx.x % args.cluster * warps + warp;
        count = args.cluster * warps;
        offset = index * ROWS_SLICE_BYTES + lane_index() * GPU_PACK_BYTES;
        left = args.columns * ITEM_BYTES - offset;
        row = blockIdx.x / args.cluster;
        ring = rings + warp * ROWS_STAGES * STAGE_PACKS + lane_index();
        for (int place = 0; place < ROWS_STAGES * INPUTS * ROWS_PACKS; place++)
            if (!has(place % ROWS_PACKS))
                ring[place * LANES] = padding;
        if (threadIdx.x == 0) {
            barrier_init(shared_address(&inbox_barriers[0]), 1);
            barrier_init(shared_address(&inbox_barriers[1]), 1);
            publish_barriers();
        }
        wait_for_earlier_kernels();
        for (int ahead = 0; ahead < ROWS_STAGES; ahead++)
            ask(row + ahead * args.groups, ahead);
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

    __device__ void ask(int32_t wanted, int into) const
    {
#pragma unroll
        for (int place = 0; place < INPUTS * ROWS_PACKS; place++) {
            const rows_matrix &from = place < ROWS_PACKS ? args.x : args.dout;
            const int pack = place % ROWS_PACKS;
            if (wanted < args.rows && has(pack))
                asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                                 shared_address(ring + into * STAGE_PACKS + place * LANES)),
                             "l"(from.address + wanted * from.stride + offset + pack * PACK_STEP)
                             : "memory");
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    }

    /* Waits for the row, unless there is none left. */
    __device__ bool arrives() const
    {
        asm volatile("cp.async.wait_group %0;" ::"n"(ROWS_STAGES - 1) : "memory");
        return row < args.rows;
    }

    __device__ void read(int input, int pack, float *values) const
    {
        unpack(FORM, ring[stage * STAGE_PACKS + (input * ROWS_PACKS + pack) * LANES], values);
    }

    /* Once in each row, when its values have been read for the last time. */
    __device__ void release() const
    {
        ask(row + ROWS_STAGES * args.groups, stage);
    }

    __device__ void advance()
    {
        row += args.groups;
        stage = stage == ROWS_STAGES - 1 ? 0 : stage + 1;
        turn++;
    }

    __device__ void write(int pack, const float *values) const
    {
        if (has(pack))
            write_pack(FORM, FORM,
                       args.out.address + row * args.out.stride + offset + pack * PACK_STEP,
                       values);
    }

    /* Room for ROWS_PACKS packs, LANES apart, if the launch has given a slice more to each warp. */
    __device__ gpu_words *spare_room() const
    {
        return rings + blockDim.x / LANES * ROWS_STAGES * STAGE_PACKS +
               threadIdx.x / LANES * ROWS_PACKS * LANES + lane_index();
    }

    /* The thread's packs of a vector, or `absent` in each place. */
    __device__ void keep(uint64_t vector, float absent, gpu_words *packs, int step = 1) const
    {
        const uint32_t word =
            FORM == GPU_F32 ? __float_as_uint(absent) : narrow_pair(FORM, absent, absent);
#pragma unroll
        for (int pack = 0; pack < ROWS_PACKS; pack++)
            packs[pack * step] = vector && has(pack) ? gpu_read(vector + offset + pack * PACK_STEP)
                                                     : gpu_words{word, word, word, word};
    }

    /* Once in each row. A lane hears slices `lane`, `lane + 32` and so on, and `nothing` for those
     * that do not exist. */
    __device__ void exchange(float2 own, float2 nothing, float2 (&heard)[HEARD]) const
    {
        float2 *const half = inbox[turn % 2];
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
#pragma unroll
        for (int i = 0; i < HEARD; i++)
            heard[i] = i * LANES + lane_index() < count ? half[i * LANES + lane_index()] : nothing;
    }

    /* The row's sums of what each warp gives. */
    __device__ float2 add_up(float2 own) const
    {
        float2 heard[HEARD], sums = {0, 0};
        exchange(own, sums, heard);
#pragma unroll
        for (const float2 &each : heard)
            sums = {sums.x + each.x, sums.y + each.y};
        return {warp_sum(sums.x), warp_sum(sums.y)};
    }
};

/* name_f32, name_f16 and name_bf16. `blocks` of the largest size fit an SM. */
#define ROWS_ENTRY(name, blocks, body, ...)                                                        \
    extern "C" __global__ void __launch_bounds__(ROWS_MOST_WARPS *LANES, blocks)                   \
        name(const __grid_constant__ rows_args args)                                               \
    {                                                                                              \
        body<__VA_ARGS__>(args);                                                                   \
    }
#define ROWS_ENTRIES(name, blocks, body, variant)                                                  \
    ROWS_ENTRY(name##_f32, blocks, body, GPU_F32, variant)                                         \
    ROWS_ENTRY(name##_f16, blocks, body, GPU_F16, variant)                                         \
    ROWS_ENTRY(name##_bf16, blocks, body, GPU_BF16, variant)

#endif
