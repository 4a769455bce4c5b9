/* The norms' gradients on Hopper, bound by memory: a row is read from it once, and twice from the
 * ring. A second launch adds up the groups' sums for dweight and dbias, in a fixed order. */
#include "slices.cuh"

enum { X, DOUT };

/* layer_norm's mean and variance. They are asked for a row ahead. */
template <bool CENTRED> DEVICE float2 statistics(const rows_args &args, int32_t row)
{
    if (!CENTRED || row >= args.rows)
        return {0, 0};
    return {((const float *)args.mean)[row], ((const float *)args.variance)[row]};
}

/* With g = dout·weight and d = x - mean: Σ g for layer_norm or Σ d² for rms_norm, and Σ g·d. */
template <int FORM, bool CENTRED>
DEVICE float2 measure(const slice<FORM, 2> &own, const gpu_words *weights, float mean)
{
    constexpr int WIDTH = slice<FORM, 2>::WIDTH;
    float first = 0, projection = 0;
#pragma unroll
    for (int pack = 0; pack < ROWS_PACKS; pack++) {
        float x[WIDTH], dout[WIDTH], weight[WIDTH];
        own.read(X, pack, x);
        own.read(DOUT, pack, dout);
        unpack(FORM, weights[pack * LANES], weight);
#pragma unroll
        for (int i = 0; i < WIDTH; i++) {
            const float g = dout[i] * weight[i], d = x[i] - mean;
            first += CENTRED ? g : d * d;
            projection += g * d;
        }
    }
    return own.add_up({warp_sum(first), warp_sum(projection)});
}

template <int FORM, int WIDTH>
DEVICE void write_sums(const slice<FORM, 2> &own, uint64_t address,
                       const float (&sums)[ROWS_PACKS][WIDTH])
{
    const int64_t group = blockIdx.x / own.args.cluster;
    const int64_t first = group * own.args.columns + own.offset / own.ITEM_BYTES;
#pragma unroll
    for (int i = 0; i < ROWS_PACKS * WIDTH; i += 4)
        if (address && own.has(i / WIDTH))
            write_pack(GPU_F32, GPU_F32,
                       address + sizeof(float) * (first + i / WIDTH * LANES * WIDTH + i % WIDTH),
                       &sums[i / WIDTH][i % WIDTH]);
}

template <int FORM, bool CENTRED> DEVICE void differentiate(const rows_args &args)
{
    constexpr int WIDTH = slice<FORM, 2>::WIDTH;
    slice<FORM, 2> own(args, padding_pack(FORM, 0));
    gpu_words *const weights = own.spare_room(); /* the sums take half of the registers */
    float dweight[ROWS_PACKS][WIDTH] = {}, dbias[ROWS_PACKS][WIDTH] = {};
    const float share = 1.0f / args.columns;
    own.keep(args.weight, 1, weights, LANES);
    for (float2 next = statistics<CENTRED>(args, own.row); own.arrives(); own.advance()) {
        const float2 row = next;
        next = statistics<CENTRED>(args, own.row + args.groups);
        const float2 sums = measure<FORM, CENTRED>(own, weights, row.x);
        const float average = sums.x * share;
        const float scale = gpu_rsqrt((CENTRED ? row.y : average) + args.eps);
        const float shift = CENTRED ? -average * scale : 0;
        const float slope = -sums.y * scale * share * scale * scale;
#pragma unroll
        for (int pack = 0; pack < ROWS_PACKS; pack++) {
            float x[WIDTH], dout[WIDTH], weight[WIDTH];
            own.read(X, pack, x);
            own.read(DOUT, pack, dout);
            unpack(FORM, weights[pack * LANES], weight);
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                const float scaled = dout[i] * scale, d = x[i] - row.x;
                x[i] = scaled * weight[i] + (d * slope + shift);
                dweight[pack][i] += scaled * d;
                dbias[pack][i] += dout[i];
            }
            own.write(pack, x);
        }
        own.release();
    }
    write_sums(own, args.sums[0], dweight);
    if (CENTRED)
        write_sums(own, args.sums[1], dbias);
}
ROWS_ENTRIES(layer_norm_bwd, 2, differentiate, true)
ROWS_ENTRIES(rms_norm_bwd, 2, differentiate, false)

DEVICE void add(float4 &sum, float4 term)
{
    sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

/* A thread takes four columns of every sum_lanes-th group. blockIdx.y chooses dweight or dbias. */
template <int FORM, int> DEVICE void add_groups(const rows_args &args)
{
    __shared__ float4 parts[ROWS_SUM_THREADS];
    const int32_t across = ROWS_SUM_THREADS / args.sum_lanes, fours = args.columns / 4;
    const int32_t four = blockIdx.x * across + threadIdx.x % across;
    const uint64_t total = args.totals[blockIdx.y];
    const bool is_wanted = total && four < fours;
    float4 sum = {0, 0, 0, 0};
    wait_for_earlier_kernels();
#pragma unroll 8
    for (int32_t group = threadIdx.x / across; is_wanted && group < args.groups;
         group += args.sum_lanes)
        add(sum, ((const float4 *)args.sums[blockIdx.y])[(int64_t)group * fours + four]);
    parts[threadIdx.x] = sum;
    __syncthreads();
    if (!is_wanted || threadIdx.x >= across)
        return;
    for (int32_t lane = 1; lane < args.sum_lanes; lane++)
        add(sum, parts[lane * across + threadIdx.x]);
    if (FORM == GPU_F32)
        ((float4 *)total)[four] = sum;
    else
        ((uint2 *)total)[four] = {narrow_pair(FORM, sum.x, sum.y), narrow_pair(FORM, sum.z, sum.w)};
}
ROWS_ENTRIES(add_groups, 4, add_groups, 0)
