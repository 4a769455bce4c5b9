/* The running softmax of a warp's 16 rows, in powers of two. As both mma and wgmma leave them, lane
 * t holds in element 4j + 2h + i of its logits or sums the row 8h + t/4 and column 8j + 2(t%4) + i.
 */
#ifndef CUDA_PAGED_SOFTMAX_CUH
#define CUDA_PAGED_SOFTMAX_CUH

#include "stages.cuh"

DEVICE uint32_t own_row(int half)
{
    return 8 * half + lane_index() / 4;
}

DEVICE uint32_t own_column()
{
    return 2 * (lane_index() % 4);
}

template <int WIDTH> struct running_rows {
    static constexpr int PANELS = WIDTH / PANEL_COLUMNS, PANEL_SUMS = PANEL_COLUMNS / 2;
    static constexpr int PITCH = WIDTH + PAGED_ROW_TAIL;

    float most[2] = {GPU_LOWEST, GPU_LOWEST};
    float weight[2] = {}; /* of this lane's columns */
    float sums[PANELS][PANEL_SUMS] = {};

    /* Turns logits into the left operands of the product with the values. */
    template <int DTYPE, int COUNT>
    __device__ void weigh(float (&logits)[COUNT], uint32_t (&pairs)[COUNT / 8][4])
    {
        float greatest[2] = {most[0], most[1]};
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            greatest[i / 2 % 2] = fmaxf(greatest[i / 2 % 2], logits[i]);
        if (__any_sync(ALL_LANES, greatest[0] > most[0] || greatest[1] > most[1])) {
            raise_to(0, greatest[0]);
            raise_to(1, greatest[1]);
        }
#pragma unroll
        for (int i = 0; i < COUNT; i += 2) {
            const float low = gpu_quick_exp2(logits[i] - most[i / 2 % 2]);
            const float high = gpu_quick_exp2(logits[i + 1] - most[i / 2 % 2]);
            weight[i / 2 % 2] += low + high;
            pairs[i / 8][i / 2 % 4] = narrow_pair(DTYPE, low, high);
        }
    }

    __device__ void raise_to(int half, float greatest)
    {
        greatest = fmaxf(greatest, __shfl_xor_sync(ALL_LANES, greatest, 1));
        greatest = fmaxf(greatest, __shfl_xor_sync(ALL_LANES, greatest, 2));
        const float fade = gpu_quick_exp2(most[half] - greatest);
        most[half] = greatest;
        weight[half] *= fade;
#pragma unroll
        for (int i = 0; i < WIDTH / 4; i++)
            sums[i / 16][i % 16 / 2 * 4 + 2 * half + i % 2] *= fade;
    }

    /* To the warp's own 16 unfinished rows of shared memory; only the first `rows` are needed. */
    __device__ void set_down(int32_t rows) const
    {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float total = weight[half] + __shfl_xor_sync(ALL_LANES, weight[half], 1);
            total += __shfl_xor_sync(ALL_LANES, total, 2);
            if ((int32_t)own_row(half) >= rows)
                continue;
            float *row =
                (float *)shared + (threadIdx.x / LANES * PAGED_WARP_ROWS + own_row(half)) * PITCH;
#pragma unroll
            for (int j = 0; j < WIDTH / 8; j++) {
                const float *pair = &sums[j / 8][j % 8 * 4 + 2 * half];
                *(float2 *)(row + 8 * j + own_column()) = {pair[0], pair[1]};
            }
            if (own_column() == 0)
                *(float2 *)(row + WIDTH) = {most[half], total};
        }
    }
};

/* Scales the logits of a warp's rows for the keys from `first_key` on, and hides those of later
 * tokens. A fused multiply-add would leave the greatest logit a rounding error above itself. */
template <int COUNT>
DEVICE void scale_and_mask(const paged_args &args, const work &of, int32_t first_row,
                           int32_t first_key, float (&logits)[COUNT])
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        logits[i] = __fmul_rn(logits[i], args.scale);
    if (first_key + 2 * COUNT <= of.first_visible + token_of(args, of.part, 0))
        return;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int32_t seen = of.first_visible + token_of(args, of.part, first_row + own_row(half)) -
                             first_key - own_column();
#pragma unroll
        for (int i = 0; i < COUNT / 2; i++)
            if (i / 2 * 8 + i % 2 >= seen)
                logits[i / 2 * 4 + 2 * half + i % 2] = -INFINITY;
    }
}

#endif
