/* Conversions to and from block-scaled e4m3. */
#include "../fp8.h"
#include "bits.h"
#include "views.h"

/* Views of blocks of one size, as [down, rows, across, columns]. `scale` has one row and column. */
typedef struct blocks {
    dp_value plain;
    dp_value q;
    dp_value scale;
} blocks;

typedef void conversion(dp_composer *steps, blocks of);

static void quantise(dp_composer *steps, blocks of)
{
    const dp_value x = dp_compose_as(steps, of.plain, DP_F32);
    const dp_value amax = DO(MAX, DO(ABS, x), AXES(1, 3), KEEPDIMS);
    dp_value scale =
        dp_exact_quotient(steps, DO(MAXIMUM, amax, dp_float(FP8_LEAST_AMAX)),
                          dp_compose_full(steps, dp_float(FP8_LARGEST), DP_F32, SHAPE(1)));
    if (steps->call->args[DP_FP8_QUANT_POW2].as.integer)
        scale = dp_next_power_of_two(steps, scale);
    dp_compose_put(steps, scale, of.scale);
    dp_compose_put(steps, dp_exact_quotient(steps, x, scale), of.q);
}

static void dequantise(dp_composer *steps, blocks of)
{
    dp_compose_put(steps, DO(MULTIPLY, dp_compose_as(steps, of.q, DP_F32), of.scale), of.plain);
}

/* `count` blocks of `side` elements along an axis, from block `first` and element `start` on. */
typedef struct run {
    int64_t first, start, count, side;
} run;

/* At most `most` whole blocks from block `first` on, or else the partial one at the end. */
static run run_from(int64_t first, int64_t length, int64_t side, int64_t most)
{
    const int64_t whole = dp_clamp_int(length / side - first, 0, most);
    return whole > 0 ? (run){first, first * side, whole, side}
                     : (run){first, first * side, 1, length % side};
}

static blocks cut(dp_composer *steps, blocks of, int32_t axis, run part)
{
    const int64_t length = part.count * part.side;
    const dp_value plain = dp_slice(steps, of.plain, axis, part.start, length);
    const dp_value q = dp_slice(steps, of.q, axis, part.start, length);
    const dp_value scale = dp_slice(steps, of.scale, axis, part.first, part.count);
    return (blocks){dp_split(steps, plain, axis, part.count, part.side),
                    dp_split(steps, q, axis, part.count, part.side),
                    dp_split(steps, scale, axis, part.count, 1)};
}

static void convert_matrix(dp_composer *steps, blocks matrix, int64_t block_rows,
                           conversion *convert)
{
    enum { VALUES_PER_ELEMENT = 16 };
    const dp_tensor q = dp_of(matrix.q);
    const dp_tensor scale = dp_of(matrix.scale);
    const int64_t band = dp_compose_band(VALUES_PER_ELEMENT * block_rows * q.shape[1]);
    const dp_composer_mark mark = dp_compose_mark(steps);
    for (run down = {0}; down.first < scale.shape[0]; down.first += down.count) {
        down = run_from(down.first, q.shape[0], block_rows, band);
        for (run across = {0}; across.first < scale.shape[1]; across.first += across.count) {
            across = run_from(across.first, q.shape[1], DP_BLOCK, INT64_MAX);
            convert(steps, cut(steps, cut(steps, matrix, 1, across), 0, down));
            steps->used = mark;
        }
    }
}

static dp_status convert_all(const dp_call *call, blocks all, int64_t block_rows,
                             conversion *convert)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor q = dp_of(all.q);
    const dp_composer_mark mark = dp_compose_mark(steps);
    if (q.rank == 2)
        convert_matrix(steps, all, block_rows, convert);
    for (int64_t i = 0; q.rank == 3 && i < q.shape[0]; i++) {
        const blocks matrix = {dp_pick(steps, all.plain, i), dp_pick(steps, all.q, i),
                               dp_pick(steps, all.scale, i)};
        convert_matrix(steps, matrix, block_rows, convert);
        steps->used = mark;
    }
    return steps->status;
}

dp_status dp_compose_fp8_quant(const dp_call *call)
{
    const dp_value *args = call->args;
    const blocks all = {args[DP_FP8_QUANT_X], args[DP_FP8_QUANT_Q], args[DP_FP8_QUANT_SCALE]};
    return convert_all(call, all, args[DP_FP8_QUANT_BLOCK_ROWS].as.integer, quantise);
}

dp_status dp_compose_fp8_dequant(const dp_call *call)
{
    const dp_value *args = call->args;
    const blocks all = {args[DP_FP8_DEQUANT_OUT], args[DP_FP8_DEQUANT_Q],
                        args[DP_FP8_DEQUANT_SCALE]};
    return convert_all(call, all, args[DP_FP8_DEQUANT_BLOCK_ROWS].as.integer, dequantise);
}

#define FUSED(name) args[DP_FUSED_SWIGLU_SCALE_FP8_QUANT_##name]

dp_status dp_compose_fused_swiglu_scale_fp8_quant(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    const dp_tensor shape = dp_of(FUSED(X));
    const dp_value scale = dp_compose_as(steps, FUSED(SCALE), DP_F32);
    FOR_EACH_BAND (rows, shape.shape[0], dp_compose_band(shape.shape[1])) {
        const dp_value x = dp_compose_as(steps, dp_rows(steps, FUSED(X), rows), DP_F32);
        DO(FP8_QUANT, DO(FUSED_SWIGLU_SCALE, x, dp_rows(steps, scale, rows)), dp_int(1),
           FUSED(POW2), dp_rows(steps, FUSED(Q), rows), dp_rows(steps, FUSED(Q_SCALE), rows));
    }
    return steps->status;
}
