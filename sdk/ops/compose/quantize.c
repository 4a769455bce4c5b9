/* Quantised weights, and ONNX's quantisation. Small integers are computed in f32, which is exact.
 */
#include "../quantize.h"
#include "../weights.h"
#include "bits.h"
#include "views.h"

enum { VALUES_PER_ELEMENT = 16 };

/* Repeats each place of `axis` for a block, up to `length` places. */
static dp_value spread(dp_composer *steps, dp_value x, int32_t axis, int64_t length, int64_t block)
{
    return DO(INDEX_SELECT, x, DO(FLOOR_DIVIDE, dp_compose_count(steps, length), dp_int(block)),
              dp_int(axis));
}

/* `x` [N, K] as [N, ⌈K/side⌉, side], filled up with zeros. */
static dp_value in_groups(dp_composer *steps, dp_value x, int64_t side)
{
    const dp_tensor shape = dp_of(x);
    const int64_t groups = dp_count_blocks(shape.shape[1], side);
    const int64_t spare = groups * side - shape.shape[1];
    if (spare > 0)
        x = dp_compose_join(
            steps, x, dp_compose_full(steps, dp_int(0), DP_F32, SHAPE(shape.shape[0], spare)));
    return dp_split(steps, x, 1, groups, side);
}

static dp_value pack_nibbles(dp_composer *steps, dp_value q)
{
    const dp_value pairs =
        in_groups(steps, DO(WHERE, DO(LESS, q, dp_float(0)), DO(ADD, q, dp_float(16)), q), 2);
    return DO(ADD, dp_slice(steps, pairs, 2, 0, 1),
              DO(MULTIPLY, dp_slice(steps, pairs, 2, 1, 1), dp_float(16)));
}

static dp_value unpack_nibbles(dp_composer *steps, dp_value bytes, int64_t depth)
{
    const dp_tensor shape = dp_of(bytes);
    const dp_value whole = dp_insert(steps, bytes, 2);
    const dp_value high = DO(FLOOR, DO(MULTIPLY, whole, dp_float(1.0 / 16)));
    const dp_value pairs =
        dp_compose_join(steps, DO(SUBTRACT, whole, DO(MULTIPLY, high, dp_float(16))), high);
    const dp_value q =
        DO(WHERE, DO(LESS, pairs, dp_float(8)), pairs, DO(SUBTRACT, pairs, dp_float(16)));
    return dp_slice(steps, dp_reshape(steps, q, SHAPE(shape.shape[0], 2 * shape.shape[1])), 1, 0,
                    depth);
}

#define QUANT(name) call->args[DP_WEIGHT_QUANT_##name]

dp_status dp_compose_weight_quant(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor shape = dp_of(QUANT(W));
    const int64_t depth = shape.shape[1];
    const int64_t group = dp_clamp_int(depth, 1, QUANT(GROUP).as.integer);
    const double largest = dp_weight_largest(QUANT(BITS).as.integer);
    const dp_value divisor = dp_compose_full(steps, dp_float(largest), DP_F32, SHAPE(1));
    FOR_EACH_BAND (rows, shape.shape[0], dp_compose_band(VALUES_PER_ELEMENT * depth)) {
        const dp_value w = dp_compose_as(steps, dp_rows(steps, QUANT(W), rows), DP_F32);
        const dp_value share = dp_exact_quotient(
            steps, DO(MAX, DO(ABS, in_groups(steps, w, group)), AXES(2)), divisor);
        const dp_value scale = DO(WHERE, DO(EQUAL, share, dp_float(0)), dp_float(1), share);
        const dp_value whole =
            DO(ROUND, dp_exact_quotient(steps, w, spread(steps, scale, 1, depth, group)));
        const dp_value q = DO(WHERE, DO(EQUAL, whole, whole),
                              DO(CLIP, whole, dp_float(-largest), dp_float(largest)), dp_float(0));
        dp_compose_put(steps, scale, dp_rows(steps, QUANT(SCALE), rows));
        dp_compose_put(steps, QUANT(BITS).as.integer == 4 ? pack_nibbles(steps, q) : q,
                       dp_rows(steps, QUANT(Q), rows));
    }
    return steps->status;
}

#define LINEAR(name) call->args[DP_WEIGHT_ONLY_LINEAR_##name]

dp_status dp_compose_weight_only_linear(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_tensor shape = dp_of(LINEAR(X));
    const int64_t depth = dp_last_length(&shape);
    const dp_value x = dp_reshape(steps, dp_compose_input(steps, DP_WEIGHT_ONLY_LINEAR_X),
                                  SHAPE(dp_count_axes(&shape, 0, shape.rank - 1), depth));
    const dp_value bias = dp_compose_input(steps, DP_WEIGHT_ONLY_LINEAR_BIAS);
    FOR_EACH_BAND (rows, dp_of(LINEAR(Q)).shape[0], dp_compose_band(VALUES_PER_ELEMENT * depth)) {
        const dp_value bytes = dp_compose_as(steps, dp_rows(steps, LINEAR(Q), rows), DP_F32);
        const dp_value q =
            LINEAR(BITS).as.integer == 4 ? unpack_nibbles(steps, bytes, depth) : bytes;
        const dp_value scale =
            spread(steps, dp_rows(steps, LINEAR(SCALE), rows), 1, depth, LINEAR(GROUP).as.integer);
        const dp_value product = DO(MATMUL, x, DO(MULTIPLY, q, scale), dp_rows(steps, bias, rows),
                                    dp_bool(false), dp_bool(true), LINEAR(ACTIVATION));
        dp_compose_put(steps, product, dp_slice(steps, LINEAR(OUT), -1, rows.first, rows.count));
    }
    return steps->status;
}

/* dequantize_linear has these in the same places. */
#define ONNX(name) steps->call->args[DP_QUANTIZE_LINEAR_##name]

/* The scale or the zero point in `dtype`, in a shape that broadcasts to x. */
static dp_value parameter(dp_composer *steps, dp_value given, dp_dtype dtype)
{
    const dp_tensor x = dp_of(ONNX(X));
    const dp_tensor shape = dp_of(given);
    const dp_value value = dp_compose_as(steps, given, dtype);
    if (dp_tensor_count(&shape) == 1)
        return dp_reshape(steps, value, SHAPE(1));
    const int32_t axis = dp_axis_index(ONNX(AXIS).as.integer, &x);
    const int64_t block = ONNX(BLOCK_SIZE).as.integer;
    return block ? spread(steps, value, axis, x.shape[axis], block)
                 : dp_along(steps, value, axis, x.rank);
}

dp_status dp_compose_quantize_linear(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_dtype dtype = dp_of(ONNX(OUT)).dtype;
    const bool saturate = ONNX(SATURATE).as.integer;
    const dp_value scale = parameter(steps, ONNX(SCALE), DP_F32);
    const dp_value x = dp_compose_input(steps, DP_QUANTIZE_LINEAR_X);
    dp_value value = dp_exact_quotient(steps, dp_of(x).rank ? x : dp_insert(steps, x, 0), scale);
    if (!dp_dtype_is_float(dtype))
        value = DO(ROUND, value);
    if (dp_given(ONNX(ZERO_POINT)))
        value = DO(ADD, value, parameter(steps, ONNX(ZERO_POINT), DP_F32));
    if (dtype == DP_F8E5M2 && saturate)
        value = DO(CLIP, value, dp_float(-E5M2_LARGEST), dp_float(E5M2_LARGEST));
    if (dtype == DP_F8E4M3 && !saturate)
        value =
            DO(WHERE, DO(LESS, dp_float(E4M3_LAST_ROUNDED), DO(ABS, value)), dp_float(NAN), value);
    return dp_compose_put(steps, value, ONNX(OUT));
}

dp_status dp_compose_dequantize_linear(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_dtype exact = dp_of(ONNX(X)).dtype == DP_I32 ? DP_I64 : DP_F32;
    dp_value x = dp_compose_as(steps, ONNX(X), exact);
    if (dp_given(ONNX(ZERO_POINT)))
        x = DO(SUBTRACT, x, parameter(steps, ONNX(ZERO_POINT), exact));
    return dp_compose_store(
        steps, DO(MULTIPLY, dp_compose_as(steps, x, DP_F32), parameter(steps, ONNX(SCALE), DP_F32)),
        DP_DEQUANTIZE_LINEAR_OUT);
}
