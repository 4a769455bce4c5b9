/* matmul of at most 16 tokens by 16-bit weights, here called q, which reading those bounds. A block
 * takes 16 rows of q, and its warps split K. Both operands go from memory to the tensor cores by
 * way of registers alone.
 *
 * Memory is a tenth faster when a request is whole lines, so lane 4g + t reads piece t of half
 * g % 2 of a line, in row or token g / 2. The instruction then multiplies both halves of 8 rows by
 * both halves of 4 tokens, and a lane keeps only the sums whose halves agree. */
#include "codes.cuh"

constexpr int LINE_BYTES = 128, LINES = 2; /* of each row, that a warp has in flight */
constexpr int QUAD = 4, ROWS = WEIGHTS_PLAIN_ROWS, QUADS = ROWS / QUAD;

extern __shared__ float warp_sums[]; /* [warps][tokens][ROWS] */

template <int FORM, int SETS>
DEVICE void multiply_line(const uint32_t (&q)[QUADS][4], const uint4 (&x)[SETS],
                          float (&sums)[SETS][QUADS / 2][4])
{
#pragma unroll
    for (int i = 0; i < SETS * QUADS / 2; i++) {
        const int set = i % SETS, pair = i / SETS;
        const uint32_t *upper = q[2 * pair], *lower = q[2 * pair + 1];
        mma<FORM>(sums[set][pair], {upper[0], lower[0], upper[1], lower[1]}, x[set].x, x[set].y);
        mma<FORM>(sums[set][pair], {upper[2], lower[2], upper[3], lower[3]}, x[set].z, x[set].w);
    }
}

/* Rows beyond the last read that again. Beyond K, both operands are 0. */
template <int FORM, int SETS>
DEVICE void multiply(const weights_args &args, int top, float (&sums)[SETS][QUADS / 2][4])
{
    const int line_row = lane_index() / 8, piece = lane_index() % 8 * GPU_PACK_BYTES;
    const int end = 2 * args.k, step = blockDim.x / LANES * LINES * LINE_BYTES;
#pragma unroll 1
    for (int start = threadIdx.x / LANES * LINES * LINE_BYTES; start < end; start += step) {
        uint32_t q[LINES][QUADS][4] = {};
        uint4 x[LINES][SETS] = {};
#pragma unroll
        for (int i = 0; i < QUADS * LINES; i++) {
            const uint32_t row = min(top + i / LINES * QUAD + line_row, args.n - 1);
            const int at = start + piece + i % LINES * LINE_BYTES;
            if (at < end)
                read_once(codes_at(args, 8, row, at), q[i % LINES][i / LINES]);
        }
#pragma unroll
        for (int i = 0; i < SETS * LINES; i++) {
            const int token = i / LINES * QUAD + line_row;
            const int at = start + piece + i % LINES * LINE_BYTES;
            if (at < end && token < args.m)
                x[i % LINES][i / LINES] = gpu_read(args.x + token * args.x_stride + at);
        }
        __syncwarp(); /* keeps the compiler from putting off reads until after the first product */
#pragma unroll
        for (int line = 0; line < LINES; line++)
            multiply_line<FORM>(q[line], x[line], sums);
    }
}

/* Adds up the halves, and then the warps in a fixed order. */
template <int FORM, int SETS>
DEVICE void finish(const weights_args &args, int top, const float (&sums)[SETS][QUADS / 2][4])
{
    constexpr int RESULTS = SETS * QUAD * ROWS;
    const int lane = lane_index(), half = lane / 4 % 2;
    float *const own = warp_sums + threadIdx.x / LANES * RESULTS;
#pragma unroll
    for (int i = 0; i < SETS * QUADS / 2; i++) {
        const float *four = sums[i % SETS][i / SETS];
        const float kept = half ? four[3] : four[0], given = half ? four[1] : four[2];
        const int token = i % SETS * QUAD + lane % 4, row = (i / SETS * 2 + half) * QUAD + lane / 8;
        own[token * ROWS + row] = kept + __shfl_xor_sync(ALL_LANES, given, 4);
    }
    __syncthreads();
#pragma unroll 1
    for (int place = threadIdx.x; place < args.m * ROWS; place += blockDim.x) {
        const int row = top + place % ROWS;
        if (row >= args.n)
            continue;
        float sum = bias_of(args, row);
#pragma unroll 4
        for (uint32_t warp = 0; warp < blockDim.x / LANES; warp++)
            sum += warp_sums[warp * RESULTS + place];
        write_result(args, FORM, place / ROWS, row, sum);
    }
}

template <int FORM, int TOKENS> DEVICE void multiply_rows(const weights_args &args)
{
    float sums[TOKENS / QUAD][QUADS / 2][4] = {};
    gpu_wait_for_earlier_work();
    multiply<FORM>(args, blockIdx.x * ROWS, sums);
    finish<FORM>(args, blockIdx.x * ROWS, sums);
}

/* An SM holds 24 warps, or 16 for the most tokens. */
#define ENTRY(dtype, form, tokens)                                                                 \
    extern "C" __global__ __maxnreg__(tokens > 8 ? 128 : 80) void plain##tokens##_##dtype(         \
        GPU_PARAMETER(weights_args, args))                                                         \
    {                                                                                              \
        multiply_rows<form, tokens>(args);                                                         \
    }
ENTRY(f16, GPU_F16, 4)
ENTRY(f16, GPU_F16, 8)
ENTRY(f16, GPU_F16, 16)
ENTRY(bf16, GPU_BF16, 4)
ENTRY(bf16, GPU_BF16, 8)
ENTRY(bf16, GPU_BF16, 16)
