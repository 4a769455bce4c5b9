/* softmax and the norms on Hopper, bound by memory: a row is read once, however long. Each warp
 * measures its slice about its own maximum or mean, so that one exchange settles the row. */
#include "slices.cuh"

template <int FORM, bool LOGARITHM> DEVICE void softmax(const rows_args &args)
{
    for (slice<FORM, 1> own(args, padding_pack(FORM, 1)); own.arrives(); own.advance()) {
        constexpr int WIDTH = slice<FORM, 1>::WIDTH;
        float x[ROWS_PACKS * WIDTH], most = GPU_LOWEST, sum = 0;
#pragma unroll
        for (int pack = 0; pack < ROWS_PACKS; pack++)
            own.read(0, pack, x + pack * WIDTH);
#pragma unroll
        for (const float value : x)
            most = fmaxf(most, value);
        most = combine_lanes(TEAM_MAX, LANES, most);
        own.release();
#pragma unroll
        for (float &value : x) {
            const float weight = weight_of(FORM, value - most);
            value = LOGARITHM ? value : weight;
            sum += weight;
        }

        float2 heard[HEARD];
        own.exchange({most, warp_sum(sum)}, {GPU_LOWEST, 0}, heard);
        float row_most = GPU_LOWEST, row_sum = 0;
#pragma unroll
        for (const float2 &each : heard)
            row_most = fmaxf(row_most, each.x);
        row_most = combine_lanes(TEAM_MAX, LANES, row_most);
#pragma unroll
        for (const float2 &each : heard)
            row_sum += each.y * weight_of(FORM, each.x - row_most);
        row_sum = warp_sum(row_sum);

        const float last = LOGARITHM ? gpu_log(row_sum)
                                     : gpu_quick_divide(weight_of(FORM, most - row_most), row_sum);
#pragma unroll
        for (float &value : x)
            value = LOGARITHM ? value - row_most - last : value * last;
#pragma unroll
        for (int pack = 0; pack < ROWS_PACKS; pack++)
            own.write(pack, x + pack * WIDTH);
    }
}
ROWS_ENTRIES(softmax, 4, softmax, false)
ROWS_ENTRIES(log_softmax, 4, softmax, true)

/* Keeps the compiler from unpacking outside the loop over rows, which doubles the registers. */
DEVICE void unpack_here(int form, gpu_words &pack, float *values)
{
    asm volatile("" : "+r"(pack.x), "+r"(pack.y), "+r"(pack.z), "+r"(pack.w));
    unpack(form, pack, values);
}

template <int FORM> using row_values = float[ROWS_PACKS][slice<FORM, 1>::WIDTH];

template <int FORM>
DEVICE float squares_about(const slice<FORM, 1> &own, const row_values<FORM> &x, float mean)
{
    float squares = 0;
#pragma unroll
    for (int pack = 0; pack < ROWS_PACKS; pack++) {
        float part = 0;
#pragma unroll
        for (const float value : x[pack])
            part += (value - mean) * (value - mean);
        squares += own.has(pack) ? part : 0;
    }
    return warp_sum(squares);
}

DEVICE float mean_of(float sum, float count)
{
    return gpu_quick_divide(sum, fmaxf(count, 1));
}

/* The row's mean and variance. */
template <int FORM> DEVICE float2 moments(const slice<FORM, 1> &own, const row_values<FORM> &x)
{
    float sum = 0, squares = 0;
#pragma unroll
    for (int pack = 0; pack < ROWS_PACKS; pack++) {
        float part = 0;
#pragma unroll
        for (const float value : x[pack])
            part += value;
        sum += part;
    }
    sum = warp_sum(sum);
    own.release();
    float2 heard[HEARD];
    own.exchange({sum, squares_about(own, x, mean_of(sum, own.columns_of(own.index)))}, {0, 0},
                 heard);
    sum = 0;
#pragma unroll
    for (const float2 &each : heard)
        sum += each.x;
    const float mean = warp_sum(sum) / own.args.columns;
#pragma unroll
    for (int i = 0; i < HEARD; i++) {
        const float count = own.columns_of(i * LANES + lane_index());
        const float distance = mean_of(heard[i].x, count) - mean;
        squares += heard[i].y + count * distance * distance;
    }
    return {mean, warp_sum(squares) / own.args.columns};
}

template <int FORM> DEVICE float mean_square(const slice<FORM, 1> &own, const row_values<FORM> &x)
{
    const float squares = squares_about(own, x, 0);
    own.release();
    return own.add_up({squares, 0}).x / own.args.columns;
}

template <int FORM, bool CENTRED> DEVICE void normalise(const rows_args &args)
{
    constexpr int WIDTH = slice<FORM, 1>::WIDTH;
    slice<FORM, 1> own(args, padding_pack(FORM, 0));
    gpu_words weights[ROWS_PACKS], biases[ROWS_PACKS];
    own.keep(args.weight, 1, weights);
    if (CENTRED)
        own.keep(args.bias, -0.0f, biases);
    for (; own.arrives(); own.advance()) {
        row_values<FORM> x;
#pragma unroll
        for (int pack = 0; pack < ROWS_PACKS; pack++)
            own.read(0, pack, x[pack]);
        const float2 row = CENTRED ? moments(own, x) : float2{0, mean_square(own, x)};
        const float scale = gpu_rsqrt(row.y + args.eps);
#pragma unroll
        for (int pack = 0; pack < ROWS_PACKS; pack++) {
            float weight[WIDTH], bias[WIDTH];
            unpack_here(FORM, weights[pack], weight);
            if (CENTRED)
                unpack_here(FORM, biases[pack], bias);
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                const float scaled = (x[pack][i] - row.x) * scale * weight[i];
                x[pack][i] = CENTRED ? scaled + bias[i] : scaled;
            }
            own.write(pack, x[pack]);
        }
        if (CENTRED && own.offset == 0 && args.mean)
            ((float *)args.mean)[own.row] = row.x;
        if (CENTRED && own.offset == 0 && args.variance)
            ((float *)args.variance)[own.row] = row.y;
    }
}
ROWS_ENTRIES(layer_norm, 2, normalise, true)
ROWS_ENTRIES(rms_norm, 3, normalise, false)
