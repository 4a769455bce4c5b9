/* The norms' gradients on Hopper, bound by memory. There are only as many blocks as run at once,
 * and a thread keeps its columns' weights and sums in registers. While it works on a row, the next
 * comes into registers and the one after into L2. A second launch adds up the groups' sums for
 * dweight and dbias, in a fixed order. */
#include "slices.cuh"

constexpr int PACKS = ROWS_BACKWARD_PACKS;

/* A row as it comes from memory. rms_norm has a mean of 0. */
struct fetched {
    gpu_words x[PACKS], dout[PACKS];
    float mean, variance;
};

/* The block's slices of a row. */
template <int FORM>
DEVICE void prefetch(const slice<FORM, PACKS> &own, const rows_matrix &from, int32_t row)
{
    const uint64_t start = from.address + row * from.stride + own.offset;
    if (threadIdx.x == 0 && row < own.args.rows && own.left > 0)
        ask_into_l2(start, start + min(own.left, (int32_t)(blockDim.x / LANES * own.BYTES)));
}

template <bool CENTRED, int FORM>
DEVICE void fetch_row(const slice<FORM, PACKS> &own, int32_t row, fetched &next)
{
    const rows_args &args = own.args;
    if (row >= args.rows)
        return;
    own.read(args.x, row, next.x);
    own.read(args.dout, row, next.dout);
    next.mean = CENTRED ? ((const float *)args.mean)[row] : 0;
    next.variance = CENTRED ? ((const float *)args.variance)[row] : 0;
    prefetch(own, args.x, row + args.groups);
    prefetch(own, args.dout, row + args.groups);
}

template <int FORM>
DEVICE void write_sums(const slice<FORM, PACKS> &own, uint64_t address, const float *sums)
{
    constexpr int WIDTH = slice<FORM, PACKS>::WIDTH;
    const int64_t first = (int64_t)own.group * own.args.columns + own.offset / own.ITEM_BYTES;
#pragma unroll
    for (int i = 0; i < PACKS * WIDTH; i += 4)
        if (address && own.has(i / WIDTH))
            write_pack(GPU_F32, GPU_F32,
                       address + sizeof(float) * (first + i / WIDTH * LANES * WIDTH + i % WIDTH),
                       sums + i);
}

/* With g = dout·weight and d = x - mean: the row's means of g, or for rms_norm of d², and of g·d.
 */
template <bool CENTRED, int FORM, int COUNT>
DEVICE float2 measure(const slice<FORM, PACKS> &own, uint32_t turn, const float (&d)[COUNT],
                      const float *dout, const float *weight)
{
    float first = 0, projection = 0;
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        const float g = dout[i] * weight[i];
        first += CENTRED ? g : d[i] * d[i];
        projection += g * d[i];
    }
    const float2 *heard = own.exchange(turn, {warp_sum(first), warp_sum(projection)});
    first = projection = 0;
#pragma unroll
    for (int other = 0; other < ROWS_MOST_SLICES; other += LANES) {
        const float2 said =
            other + lane_index() < own.count ? heard[other + lane_index()] : float2{};
        first += said.x;
        projection += said.y;
    }
    return {warp_sum(first) * own.args.share, warp_sum(projection) * own.args.share};
}

template <int FORM, bool CENTRED> DEVICE void differentiate(const rows_args &args)
{
    constexpr int WIDTH = slice<FORM, PACKS>::WIDTH, COUNT = PACKS * WIDTH;
    const slice<FORM, PACKS> own(args);
    float weight[COUNT], dweight[COUNT] = {}, dbias[COUNT] = {};
    fetched next;
    fetch_row<CENTRED>(own, own.group, next);
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++)
        unpack(FORM, own.read_vector(args.weight, pack, 1), weight + pack * WIDTH);
    own.open_inbox();
#pragma unroll 1
    for (int32_t row = own.group, turn = 0; row < args.rows; row += args.groups, turn++) {
        const float variance = next.variance;
        float d[COUNT], dout[COUNT];
#pragma unroll
        for (int pack = 0; pack < PACKS; pack++) {
            unpack(FORM, next.x[pack], d + pack * WIDTH);
            unpack(FORM, next.dout[pack], dout + pack * WIDTH);
        }
#pragma unroll
        for (int i = 0; CENTRED && i < COUNT; i++)
            d[i] -= next.mean;
        fetch_row<CENTRED>(own, row + args.groups, next);
        const float2 means = measure<CENTRED>(own, turn, d, dout, weight);
        const float scale = gpu_rsqrt((CENTRED ? variance : means.x) + args.eps);
        const float shift = CENTRED ? -means.x * scale : 0;
        const float slope = -means.y * scale * scale * scale;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const float scaled = dout[i] * scale;
            dweight[i] += scaled * d[i];
            dbias[i] += dout[i];
            d[i] = scaled * weight[i] + (d[i] * slope + shift);
            if (i % WIDTH == WIDTH - 1)
                own.write(row, i / WIDTH, d + i / WIDTH * WIDTH);
        }
    }
    write_sums(own, args.sums[0], dweight);
    if (CENTRED)
        write_sums(own, args.sums[1], dbias);
}
ROWS_ENTRIES(layer_norm_bwd, ROWS_BACKWARD_WARPS, 1, differentiate, true)
ROWS_ENTRIES(rms_norm_bwd, ROWS_BACKWARD_WARPS, 1, differentiate, false)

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
ROWS_ENTRIES(add_groups, ROWS_SUM_THREADS / LANES, 4, add_groups, 0)
