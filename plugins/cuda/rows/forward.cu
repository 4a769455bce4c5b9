/* softmax and the norms on Hopper, bound by memory. A group of blocks takes one row and ends, which
 * lets the chip balance its SMs. Each warp measures its slice about its own maximum or mean, so
 * that one exchange settles the row. */
#include "slices.cuh"

constexpr int PACKS = ROWS_FORWARD_PACKS;

/* Of each number in the two words. */
template <int FORM> DEVICE uint32_t larger(uint32_t a, uint32_t b)
{
    if constexpr (FORM == GPU_F32)
        a = __float_as_uint(fmaxf(__uint_as_float(a), __uint_as_float(b)));
    else if constexpr (FORM == GPU_F16)
        asm("max.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    else
        asm("max.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

/* The row stays packed, so that an SM has half of its registers in flight. */
template <int FORM> struct held_row : slice<FORM, PACKS> {
    using slice<FORM, PACKS>::WIDTH;
    gpu_words packs[PACKS];

    __device__ held_row(const rows_args &args) : slice<FORM, PACKS>(args)
    {
        this->read(args.x, this->group, packs);
        this->open_inbox();
    }

    /* Once in each pass. Adding a 0 that ptxas cannot see keeps it from holding the values
     * unpacked until the next, which spills. */
    __device__ void values_of(int pack, float *values)
    {
        const uint32_t zero = FORM == GPU_F32 ? 0 : (uint32_t)this->args.rows >> 31;
        gpu_words &words = packs[pack];
        unpack(FORM, words, values);
        asm("add.u32 %0, %0, %4; add.u32 %1, %1, %4; add.u32 %2, %2, %4; add.u32 %3, %3, %4;"
            : "+r"(words.x), "+r"(words.y), "+r"(words.z), "+r"(words.w)
            : "r"(zero));
    }

    /* Adds up term(x) over the warp's slice. */
    template <typename TERM> __device__ float sum_of(TERM term)
    {
        float sum = 0;
#pragma unroll
        for (int pack = 0; pack < PACKS; pack++) {
            float x[WIDTH];
            values_of(pack, x);
            float part = term(x[0]);
#pragma unroll
            for (int i = 1; i < WIDTH; i++)
                part += term(x[i]);
            sum = this->has(pack) ? sum + part : sum;
        }
        return warp_sum(sum);
    }

    /* Of the warp's slice. It passes over NaN, and is never -inf. */
    __device__ float largest() const
    {
        float most = GPU_LOWEST, x[WIDTH];
#pragma unroll
        for (int pack = 0; pack < PACKS; pack++) {
            const gpu_words &words = packs[pack];
            unpack(FORM,
                   {larger<FORM>(larger<FORM>(words.x, words.y), larger<FORM>(words.z, words.w))},
                   x);
            if (this->has(pack))
                most = fmaxf(most, FORM == GPU_F32 ? x[0] : fmaxf(x[0], x[1]));
        }
        return combine_lanes(TEAM_MAX, LANES, most);
    }
};

template <int FORM, bool LOGARITHM> DEVICE void softmax(const rows_args &args)
{
    held_row<FORM> own(args);
    const float most = own.largest();
    const float sum = own.sum_of([=](float x) { return weight_of(FORM, x - most); });
    const float2 *heard = own.exchange(0, {most, sum});
    const float row_most = own.over_slices(TEAM_MAX, [=](int i) { return heard[i].x; });
    const float row_sum = own.over_slices(
        TEAM_SUM, [=](int i) { return heard[i].y * weight_of(FORM, heard[i].x - row_most); });
    const float last = LOGARITHM ? gpu_log(row_sum) : gpu_quick_divide(1, row_sum);
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++) {
        float x[own.WIDTH];
        own.values_of(pack, x);
#pragma unroll
        for (float &value : x)
            value = LOGARITHM ? value - row_most - last : weight_of(FORM, value - row_most) * last;
        own.write(own.group, pack, x);
    }
}
ROWS_ENTRIES(softmax, ROWS_FORWARD_WARPS, 2, softmax, false)
ROWS_ENTRIES(log_softmax, ROWS_FORWARD_WARPS, 2, softmax, true)

DEVICE float mean_of(float sum, float count)
{
    return gpu_quick_divide(sum, fmaxf(count, 1));
}

/* The row's mean and variance. */
template <int FORM> DEVICE float2 moments(held_row<FORM> &own)
{
    const float sum = own.sum_of([](float x) { return x; });
    const float near = mean_of(sum, own.columns_of(own.index));
    const float squares = own.sum_of([=](float x) { return (x - near) * (x - near); });
    const float2 *heard = own.exchange(0, {sum, squares});
    const float mean =
        own.over_slices(TEAM_SUM, [=](int i) { return heard[i].x; }) / own.args.columns;
    const float spread = own.over_slices(TEAM_SUM, [&](int i) {
        const float distance = mean_of(heard[i].x, own.columns_of(i)) - mean;
        return heard[i].y + own.columns_of(i) * distance * distance;
    });
    return {mean, spread * own.args.share};
}

template <int FORM> DEVICE float mean_square(held_row<FORM> &own)
{
    const float2 *heard = own.exchange(0, {own.sum_of([](float x) { return x * x; }), 0});
    return own.over_slices(TEAM_SUM, [=](int i) { return heard[i].x; }) * own.args.share;
}

template <int FORM, bool CENTRED> DEVICE void normalise(const rows_args &args)
{
    held_row<FORM> own(args);
    const float2 row = CENTRED ? moments(own) : float2{0, mean_square(own)};
    const float scale = gpu_rsqrt(row.y + args.eps);
    if (CENTRED && own.offset == 0 && args.mean)
        ((float *)args.mean)[own.group] = row.x;
    if (CENTRED && own.offset == 0 && args.variance)
        ((float *)args.variance)[own.group] = row.y;
    const uint64_t biases = CENTRED ? args.bias : 0;
    gpu_words next_weight = own.read_vector(args.weight, 0, 1);
    gpu_words next_bias = own.read_vector(biases, 0, -0.0f);
#pragma unroll
    for (int pack = 0; pack < PACKS; pack++) {
        float x[own.WIDTH], weight[own.WIDTH], bias[own.WIDTH];
        own.values_of(pack, x);
        unpack(FORM, next_weight, weight);
        unpack(FORM, next_bias, bias);
        if (pack + 1 < PACKS) {
            next_weight = own.read_vector(args.weight, pack + 1, 1);
            next_bias = own.read_vector(biases, pack + 1, -0.0f);
        }
#pragma unroll
        for (int i = 0; i < own.WIDTH; i++)
            x[i] = (x[i] - row.x) * scale * weight[i] + bias[i];
        own.write(own.group, pack, x);
    }
}
ROWS_ENTRIES(layer_norm, ROWS_FORWARD_WARPS, 2, normalise, true)
ROWS_ENTRIES(rms_norm, ROWS_FORWARD_WARPS, 2, normalise, false)
