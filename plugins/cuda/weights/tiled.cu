/* weight_only_linear for many tokens. A block takes 128 rows of q and up to 128 tokens, through a
 * ring of stages. Widening q and the tensor cores bound it, or with few tokens and 8 bits, memory.
 * Where tiles are too few for the chip, blocks share K, and a second kernel adds their parts in a
 * fixed order. */
#include "span.cuh"

constexpr uint32_t BAND = 8; /* tiles of tokens that run together, so that x and q stay in L2 */
constexpr int SUMS_PITCH = WEIGHTS_TILE_ROWS + 4;

extern __shared__ __align__(1024) float shared[];

/* blockIdx.y is the part of K. */
DEVICE tile find_tile(const weights_args &args, uint32_t tokens)
{
    const uint32_t down = (args.n + WEIGHTS_TILE_ROWS - 1) / WEIGHTS_TILE_ROWS;
    const uint32_t first = blockIdx.x / (BAND * down) * BAND, index = blockIdx.x % (BAND * down);
    const uint32_t width = min(BAND, (args.m + tokens - 1) / tokens - first);
    const int k = blockIdx.y * args.part_depth;
    return {(int)((first + index % width) * tokens), (int)(index / width * WEIGHTS_TILE_ROWS), k,
            min(k + args.part_depth, args.k)};
}

DEVICE float *partial_at(const weights_args &args, int part, int token, int row)
{
    return CUDA_AT(float, args.partial) + ((int64_t)part * args.m + token) * args.n + row;
}

/* The sums are turned in shared memory, so that neighbouring threads write along a token. */
template <int FORM, int COUNT>
DEVICE void write_tile(const weights_args &args, const tile &own, const float (&totals)[COUNT])
{
    float *target = shared + lane_index() % 4 * 2 * SUMS_PITCH + own_row(0);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        target[(i / 4 * 8 + i % 2) * SUMS_PITCH + i / 2 % 2 * 8] = totals[i];
    __syncthreads();

    constexpr int APART = GPU_BLOCK / WEIGHTS_TILE_ROWS;
    const float *sums = shared + threadIdx.x % WEIGHTS_TILE_ROWS;
    const int row = own.row + threadIdx.x % WEIGHTS_TILE_ROWS;
    const int first = threadIdx.x / WEIGHTS_TILE_ROWS, tokens = min(2 * COUNT, args.m - own.token);
    if (row >= args.n)
        return;
    if (args.parts > 1) {
#pragma unroll 4
        for (int i = first; i < tokens; i += APART)
            *partial_at(args, blockIdx.y, own.token + i, row) = sums[i * SUMS_PITCH];
        return;
    }
    const float bias = bias_of(args, row);
#pragma unroll 4
    for (int i = first; i < tokens; i += APART)
        write_result(args, FORM, own.token + i, row, sums[i * SUMS_PITCH] + bias);
}

/* Lane 4g + t reads the scales of every fourth span, four spans before they are needed. */
template <int SPAN> struct scales {
    float now[2], next[2];

    __device__ void read_next(const weights_args &args, const tile &own, int first)
    {
        const int k = first + lane_index() % 4 * SPAN;
#pragma unroll
        for (int half = 0; half < 2; half++)
            next[half] =
                k < own.end ? read_scale(args, min(own.row + own_row(half), args.n - 1), k) : 0.0f;
    }

    __device__ float2 of_span(const weights_args &args, const tile &own, int k, int number)
    {
        if (number == 0) {
            now[0] = next[0];
            now[1] = next[1];
            read_next(args, own, k + 4 * SPAN);
        }
        return {__shfl_sync(ALL_LANES, now[0], number, 4),
                __shfl_sync(ALL_LANES, now[1], number, 4)};
    }
};

template <int FORM, int BITS, int TOKENS, int SPAN>
DEVICE void tiled(const weights_args &args, const weights_maps &maps)
{
    constexpr int DEPTH = WEIGHTS_STAGE_DEPTH;
    const tile own = find_tile(args, TOKENS);
    ring<BITS, TOKENS> stages = {args, maps, own, (uint32_t)__cvta_generic_to_shared(shared)};
    stages.open();
    gpu_wait_for_earlier_work();

#pragma unroll 1
    for (int i = 0; i < args.stages - 1; i++)
        stages.fill(i, own.k + i * DEPTH);
    scales<SPAN> factors = {};
    factors.read_next(args, own, own.k);
    float sums[TOKENS / 2], totals[TOKENS / 2] = {};
#pragma unroll 1
    for (int k = own.k; k < own.end; k += DEPTH, stages.advance()) {
        stages.await();
#pragma unroll
        for (int span = 0; span < DEPTH / SPAN; span++) {
            multiply_span<FORM, SPAN>(stages.at(stages.index), span, sums);
            const float2 scale = factors.of_span(
                args, own, k, SPAN < DEPTH ? span : (uint32_t)(k - own.k) / DEPTH % 4);
            if (span == 0)
                stages.refill(k == own.k, k + (args.stages - 1) * DEPTH);
            await_sums(sums);
#pragma unroll
            for (int i = 0; i < TOKENS / 2; i++)
                totals[i] += sums[i] * (i / 2 % 2 ? scale.y : scale.x);
        }
        stages.release();
    }
    write_tile<FORM>(args, own, totals);
}

#define ENTRY(dtype, form, bits, tokens, span, registers)                                          \
    GPU_KERNEL(registers)                                                                          \
    tiled##tokens##x##span##_int##bits##_##dtype(GPU_PARAMETER(weights_args, args),                \
                                                 GPU_PARAMETER(weights_maps, maps))                \
    {                                                                                              \
        tiled<form, bits, tokens, span>(args, maps);                                               \
    }
FOR_EACH_TYPE(ENTRY, 32, 32, 128)
FOR_EACH_TYPE(ENTRY, 32, 128, 128)
FOR_EACH_TYPE(ENTRY, 64, 128, 128)
FOR_EACH_TYPE(ENTRY, 128, 128, 256)

/* A thread for each result; blockIdx.y is the token. */
GPU_KERNEL(32) add_parts(GPU_PARAMETER(weights_args, args))
{
    const int row = blockIdx.x * GPU_BLOCK + threadIdx.x;
    gpu_wait_for_earlier_work();
    if (row >= args.n)
        return;
    float sum = bias_of(args, row);
#pragma unroll 8
    for (int part = 0; part < args.parts; part++)
        sum += *partial_at(args, part, blockIdx.y, row);
    write_result(args, args.dtype, blockIdx.y, row, sum);
}
