/* Joining a tile's parts within a cluster of n blocks, on Hopper. The pieces are taken in runs of
 * n: block b sends the i-th of a run to place b of that run in block i's inbox, where n
 * neighbouring lanes join what has arrived. The inbox lies after the stages. */
#ifndef CUDA_PAGED_CLUSTER_CUH
#define CUDA_PAGED_CLUSTER_CUH

#include "merge.cuh"

template <int WIDTH> struct inbox {
    static constexpr uint32_t BARRIER = PAGED_SHORT_BYTES(WIDTH), SUMS = BARRIER + 16;
    static constexpr uint32_t PIECES = WIDTH / 4; /* of a row */

    /* No block sends before all have called this. */
    DEVICE void open()
    {
        if (threadIdx.x == 0) {
            barrier_init(shared_start() + BARRIER, 1);
            publish_barriers();
        }
        cluster_meet();
    }

    DEVICE uint32_t tail_offset(const paged_part &part, uint32_t place)
    {
        return SUMS + part.rows * PIECES * sizeof(float4) + place * sizeof(float2);
    }

    DEVICE void send(const paged_part &part, uint32_t index, piece sent)
    {
        const uint32_t start = in_block(shared_start(), index & (part.count - 1));
        const uint32_t place = (index & -part.count) + part.index;
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], "
                     "{%3, %4, %5, %6}, [%2];\n"
                     "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%1], "
                     "{%7, %8}, [%2];" ::"r"(start + SUMS + place * (uint32_t)sizeof(float4)),
                     "r"(start + tail_offset(part, place)), "r"(start + BARRIER), "f"(sent.sums.x),
                     "f"(sent.sums.y), "f"(sent.sums.z), "f"(sent.sums.w), "f"(sent.most),
                     "f"(sent.weight)
                     : "memory");
    }

    /* Over `count` neighbouring lanes. */
    DEVICE piece join_lanes(piece own, uint32_t count)
    {
        float most = own.most;
#pragma unroll
        for (uint32_t mask = 1; mask < PAGED_MOST_CLUSTER; mask *= 2)
            most = fmaxf(most, __shfl_xor_sync(ALL_LANES, most, mask & (count - 1)));
        const float fade = gpu_quick_exp2(own.most - most);
        float terms[] = {own.sums.x, own.sums.y, own.sums.z, own.sums.w, own.weight};
#pragma unroll
        for (float &term : terms) {
            term *= fade;
#pragma unroll
            for (uint32_t mask = 1; mask < PAGED_MOST_CLUSTER; mask *= 2) {
                const float other = __shfl_xor_sync(ALL_LANES, term, mask);
                term += mask < count ? other : 0;
            }
        }
        return {{terms[0], terms[1], terms[2], terms[3]}, most, terms[4]};
    }

    /* As finish_part. A block leaves only when all that is meant for it has arrived. */
    template <int THREADS>
    DEVICE void finish(const paged_args &args, const paged_part &part, int32_t copies,
                       int32_t copy_rows)
    {
        const uint32_t pieces = part.rows * PIECES;
        if (threadIdx.x == 0)
            barrier_expect(shared_start() + BARRIER, tail_offset(part, pieces) - SUMS);
        each_piece<WIDTH, THREADS>(
            part.rows, copies, copy_rows,
            [&](int row, int column, piece sum) { send(part, row * PIECES + column / 4, sum); });
        barrier_wait(shared_start() + BARRIER, 0);
#pragma unroll 1
        for (uint32_t first = 0; first < pieces; first += THREADS) {
            const uint32_t place = min(first + threadIdx.x, pieces - 1);
            const float2 tail = *(const float2 *)(shared + tail_offset(part, place));
            const piece whole =
                join_lanes({((const float4 *)(shared + SUMS))[place], tail.x, tail.y}, part.count);
            const uint32_t index = place + part.index;
            if ((place & (part.count - 1)) == 0)
                write_result(args, part, index / PIECES, index % PIECES * 4, whole);
        }
    }
};

#endif
