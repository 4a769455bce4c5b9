/* weight_only_linear for at most 8 tokens, which reading q bounds. Each SM has one block, with an
 * equal share of the rows. Its warps form teams, a team takes a tile of rows at a time, and its
 * warps split K into chunks. Codes go from memory to registers in whole lines and, at 1.5
 * instructions each for 4 bits, to the tensor cores. A warp with one chunk of K keeps its x.
 *
 * A lane multiplies 16 neighbouring bytes of a row in the order that is cheapest to widen, and puts
 * x in the same order. The instruction's 16 rows are the two steps of a line in 8 rows of q, and
 * its 8 columns hold x for all steps of a chunk. A lane keeps only the sums whose steps agree. */
#include "codes.cuh"

constexpr int BAND = WEIGHTS_BAND_ROWS;

/* The kernel ahead may still be writing q, so nothing may be read before the wait. L2 is coherent,
 * though, and filling it keeps memory busy during the small kernels between two products. */
DEVICE void prefetch_row(const weights_args &args, int bits, int row)
{
    ask_into_l2(codes_at(args, bits, row, 0), codes_at(args, bits, row, args.k));
    ask_into_l2(scale_at(args, row, 0), scale_at(args, row, args.k - 1) + sizeof(float));
}

/* Lane 4g + t reads piece t of step g % 2, in rows g / 2 and g / 2 + 4 of each band. Its sums are
 * those of line t % LINES and token t / LINES of each set. */
template <int FORM, int BITS, int TOKENS> struct chunk {
    static constexpr int PIECE = GPU_PACK_BYTES * 8 / BITS, STEP = WEIGHTS_STEP_BYTES * 8 / BITS;
    static constexpr int BANDS = WEIGHTS_CHUNK_BANDS(TOKENS), LINES = WEIGHTS_CHUNK_LINES / BANDS;
    static constexpr int ROWS = BANDS * BAND, DEPTH = LINES * 2 * STEP;
    static constexpr int SET_TOKENS = 4 / LINES, SETS = TOKENS / SET_TOKENS;
    static constexpr int WORD_PAIRS = 16 / BITS, X_PACKS = PIECE / 8;

    uint32_t codes[BANDS][LINES][2][4];
    uint4 x[SETS][X_PACKS];
    float scales[BANDS][2];
    float totals[SETS][BANDS][2];

    /* Beyond the last row or pack, those are read again. */
    __device__ void read_codes(const weights_args &args, int top, int end, int k)
    {
        const int lane = lane_index(), first = k + lane % 8 * PIECE;
        const int scaled = k + (lane % LINES * 2 + lane / 4 % 2) * STEP;
#pragma unroll
        for (int i = 0; i < BANDS * LINES * 2; i++) {
            const int band = i / 2 / LINES, line = i / 2 % LINES, half = i % 2;
            const int row = min(top + band * BAND + 4 * half + lane / 8, end - 1);
            read_once(codes_at(args, BITS, row, min(first + line * 2 * STEP, args.k - PIECE)),
                      codes[band][line][half]);
            if (line == 0)
                scales[band][half] = scaled < args.k ? read_scale(args, row, scaled) : 0.0f;
        }
    }

    /* A pair is an element of the low half of a word of q, and the one in the same place of the
     * high half. */
    static __device__ uint4 in_pairs(uint4 pack)
    {
        const uint32_t partner = BITS == 4 ? pack.z : pack.y, other = BITS == 4 ? pack.y : pack.z;
        return {__byte_perm(pack.x, partner, 0x5410), __byte_perm(pack.x, partner, 0x7632),
                __byte_perm(other, pack.w, 0x5410), __byte_perm(other, pack.w, 0x7632)};
    }

    /* x is 0 beyond K. */
    __device__ void read_x(const weights_args &args, int k)
    {
        const int first = k + lane_index() % (8 * LINES) * PIECE;
#pragma unroll
        for (int set = 0; set < SETS; set++) {
            const int token = set * SET_TOKENS + lane_index() / (8 * LINES);
            const uint64_t start = args.x + token * args.x_stride + 2 * (uint32_t)first;
#pragma unroll
            for (int i = 0; i < X_PACKS; i++)
                x[set][i] =
                    in_pairs(token < args.m && first < args.k ? gpu_read(start + i * GPU_PACK_BYTES)
                                                              : uint4{});
        }
    }

    __device__ void multiply_line(int band, int line)
    {
        float sums[SETS][4] = {};
#pragma unroll
        for (int pair = 0; pair < PIECE / 2; pair += 2) {
            uint32_t a[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const uint32_t word = codes[band][line][i % 2][pair / WORD_PAIRS];
                a[i] = widen<FORM, BITS>(word >> (pair + i / 2) % WORD_PAIRS * BITS);
            }
#pragma unroll
            for (int set = 0; set < SETS; set++) {
                const uint4 &b = x[set][pair / 4];
                mma<FORM>(sums[set], a, pair % 4 ? b.z : b.x, pair % 4 ? b.w : b.y);
            }
        }
#pragma unroll
        for (int i = 0; i < 2 * SETS; i++) {
            const float *both = sums[i / 2] + i % 2 * 2;
            if (lane_index() % LINES == line)
                totals[i / 2][band][i % 2] +=
                    (lane_index() / 4 % 2 ? both[1] : both[0]) * scales[band][i % 2];
        }
    }

    /* The branches also keep the compiler from widening more than the registers hold. */
    __device__ void multiply(int rows, int depth)
    {
#pragma unroll
        for (int i = 0; i < BANDS * LINES; i++) {
            if (i > 0 && (LINES > 1 ? i * 2 * STEP >= depth : i * BAND >= rows))
                break;
            multiply_line(i / LINES, i % LINES);
        }
    }

    /* Adds up the lanes' totals, by token and row, and clears them. */
    __device__ void share(float (&target)[TOKENS * ROWS])
    {
        const int lane = lane_index();
#pragma unroll
        for (int i = 0; i < SETS * BANDS; i++) {
            float *own = totals[i / BANDS][i % BANDS];
            const int half = lane / 4 % 2;
            float sum =
                (half ? own[1] : own[0]) + __shfl_xor_sync(ALL_LANES, half ? own[0] : own[1], 4);
#pragma unroll
            for (int mask = 1; mask < LINES; mask *= 2)
                sum += __shfl_xor_sync(ALL_LANES, sum, mask);
            const int token = i / BANDS * SET_TOKENS + lane % 4 / LINES;
            if (lane % LINES == 0)
                target[token * ROWS + i % BANDS * BAND + 4 * half + lane / 8] = sum;
            own[0] = own[1] = 0.0f;
        }
    }
};

/* Adds up each team's warps, in a fixed order. */
template <int FORM, int TOKENS, int ROWS>
DEVICE void finish_tiles(const weights_args &args, int top, int end,
                         const float (*sums)[TOKENS * ROWS])
{
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < args.teams * TOKENS * ROWS; i += blockDim.x) {
        const int team = i / (TOKENS * ROWS), place = i % (TOKENS * ROWS);
        const int row = top + team * ROWS + i % ROWS, token = place / ROWS;
        if (row >= end || token >= args.m)
            continue;
        float sum = bias_of(args, row);
#pragma unroll 4
        for (int warp = 0; warp < args.team_warps; warp++)
            sum += sums[team * args.team_warps + warp][place];
        write_result(args, FORM, token, row, sum);
    }
}

template <int FORM, int BITS, int TOKENS> DEVICE void stream(const weights_args &args)
{
    chunk<FORM, BITS, TOKENS> own = {};
    __shared__ float shared[2][WEIGHTS_STREAM_WARPS][TOKENS * own.ROWS];
    /* The shuffle shows the compiler that the warp's branches are uniform. */
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / LANES, 0);
    const int first = blockIdx.x * args.block_rows, end = min(first + args.block_rows, args.n);
    const int below = warp / args.team_warps * own.ROWS, start = warp % args.team_warps * own.DEPTH;
    const int stride = args.team_warps * own.DEPTH;
    /* A warp asks for its lanes' rows one after another, so all warps take some. */
    for (int row = first + lane_index() * (blockDim.x / LANES) + warp;
         row < min(first + args.early_rows, end); row += blockDim.x)
        prefetch_row(args, BITS, row);
    gpu_wait_for_earlier_work();

    own.read_codes(args, first + below, end, start);
    if (start < args.k) /* always; without a branch, the codes would be read after x has come */
        own.read_x(args, start);
#pragma unroll 1
    for (int top = first, k = start, turn = 0; top < end;) {
        const int current = top;
        if (top + below < end)
            own.multiply(end - top - below, args.k - k);
        k += stride;
        if (k >= args.k) {
            k = start;
            top += args.teams * own.ROWS;
        }
        if (top + below < end) {
            own.read_codes(args, top + below, end, k);
            if (start + stride < args.k)
                own.read_x(args, k);
        }
        if (top != current) {
            own.share(shared[turn][warp]);
            __syncthreads();
            finish_tiles<FORM, TOKENS, own.ROWS>(args, current, end, shared[turn]);
            turn ^= 1;
        }
    }
}

/* With more than 64 registers, no SM takes two blocks. With 80, smaller kernels fit beside one. */
#define ENTRY(dtype, form, bits, tokens, registers)                                                \
    extern "C" __global__ __maxnreg__(registers) void stream##tokens##_int##bits##_##dtype(        \
        GPU_PARAMETER(weights_args, args))                                                         \
    {                                                                                              \
        stream<form, bits, tokens>(args);                                                          \
    }
FOR_EACH_TYPE(ENTRY, 1, 80)
FOR_EACH_TYPE(ENTRY, 4, 128)
FOR_EACH_TYPE(ENTRY, 8, 128)
