/* weight_only_linear. */
#include "activation.h"
#include "product.h"
#include "weights.h"

#include <stdlib.h>

enum { X, Q, SCALE, BIAS, BITS, GROUP, ACTIVATION, OUT };

static const dp_arg_def linear_args[] = {
    [X] = INPUT("x", "[..., K]"),
    [Q] = INPUT("q", WEIGHT_Q_DOC),
    [SCALE] = INPUT("scale", WEIGHT_SCALE_DOC),
    [BIAS] = OPTIONAL_INPUT("bias", "[N]"),
    [BITS] = WEIGHT_BITS_ARG,
    [GROUP] = WEIGHT_GROUP_OPTION,
    [ACTIVATION] = CHOICE_OPTION("activation", "activation", dp_activation_names, "applied last"),
    [OUT] = OUTPUT("out", "[..., N]"),
};

static dp_status linear_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    const dp_tensor *q = args[Q].as.tensor;
    const dp_weight_format format = {args[BITS].as.integer, args[GROUP].as.integer};
    if (!dp_expect_rank("x", x, 1, DP_MAX_RANK) || !dp_expect_rank("q", q, 2, 2) ||
        !dp_expect_weight_format(format))
        return DP_ERROR_INVALID_ARGUMENT;
    const dp_tensor weights = dp_weight_q_for(format, q->shape[0], dp_last_length(x));
    const dp_tensor scales = dp_weight_scales_for(format, q->shape[0], dp_last_length(x));
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    outputs[OUT].shape[x->rank - 1] = q->shape[0];
    return dp_verdict(
        dp_expect_dtype(format.bits == 4 ? "q of 4 bits" : "q of 8 bits", q, weights.dtype,
                        weights.dtype) &&
        dp_expect_shape("q", q, 2, weights.shape,
                        format.bits == 4 ? "a byte for every two columns of x"
                                         : "a byte for each column of x") &&
        dp_expect_dtype("scale", args[SCALE].as.tensor, DP_F32, DP_F32) &&
        dp_expect_shape("scale", args[SCALE].as.tensor, 2, scales.shape, "one for each group") &&
        dp_expect_same_dtype("bias", args[BIAS].as.tensor, "x", x) &&
        dp_expect_shape("bias", args[BIAS].as.tensor, SHAPE(q->shape[0]), "one for each row of q"));
}

static void load_weights(const dp_value *args, int64_t row, int64_t depth, double *weights)
{
    const dp_tensor q = dp_view_row(args[Q].as.tensor, row);
    const dp_tensor scales = dp_view_row(args[SCALE].as.tensor, row);
    for (int64_t k = 0; k < depth; k++) {
        const int64_t value = args[BITS].as.integer == 8
                                  ? dp_get_int(&q, k)
                                  : ((dp_get_int(&q, k / 2) >> k % 2 * 4 & 15) ^ 8) - 8;
        weights[k] = (double)value * dp_get(&scales, k / args[GROUP].as.integer);
    }
}

static double finish(const dp_value *args, dp_product_goal goal, const double *x,
                     const double *weights, double bias)
{
    const int64_t depth = dp_last_length(args[X].as.tensor);
    const int64_t activation = args[ACTIVATION].as.integer;
    double sum = 0;
    if (goal == DP_PRODUCT_RESULT) {
        for (int64_t k = 0; k < depth; k++)
            sum += x[k] * weights[k];
        return dp_activate(activation, sum + bias);
    }
    for (int64_t k = 0; k < depth; k++)
        sum += fabs(x[k] * weights[k]);
    sum += fabs(bias);
    return sum * dp_sum_error(depth) + (activation ? dp_activation_error(sum + 1) : 0);
}

/* Decoding an element costs far more than multiplying it, so a band of x's rows is decoded once. */
enum { BAND_ROWS = 256 };

static dp_status compute(const dp_value *args, dp_product_goal goal, const dp_tensor *out)
{
    const dp_tensor *x = args[X].as.tensor;
    const int64_t depth = dp_last_length(x);
    const int64_t rows = dp_count_axes(x, 0, x->rank - 1);
    const int64_t columns = dp_last_length(out);
    double *weights =
        calloc((size_t)depth + 1, (size_t)(dp_clamp_int(rows, 0, BAND_ROWS) + 1) * sizeof *weights);
    if (!weights)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for rows of %" PRId64 " elements",
                       depth);
    double *band = weights + depth;
    for (int64_t first = 0; first < rows; first += BAND_ROWS) {
        const int64_t count = dp_clamp_int(rows - first, 0, BAND_ROWS);
        for (int64_t i = 0; i < count * depth; i++)
            band[i] = dp_get(x, first * depth + i);
        for (int64_t column = 0; column < columns; column++) {
            const double bias = dp_get_or(args[BIAS].as.tensor, column, 0);
            load_weights(args, column, depth, weights);
            for (int64_t row = 0; row < count; row++)
                dp_set(out, (first + row) * columns + column,
                       finish(args, goal, band + row * depth, weights, bias));
        }
    }
    free(weights);
    return DP_OK;
}

static dp_status linear_reference(const dp_call *call)
{
    return compute(call->args, DP_PRODUCT_RESULT, call->args[OUT].as.tensor);
}

static dp_status linear_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)dtype;
    return compute(args, DP_PRODUCT_BOUND, &bounds[OUT]);
}

static void linear_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->operations = dp_product_operations(dp_tensor_count(args[OUT].as.tensor), 1,
                                             dp_last_length(args[X].as.tensor));
}

/* An infinite x or scale gives infinity or NaN by the order of the factors, so none is tried. */
#define INT8(n, bytes, groups)                                                                     \
    " q=i8[" #n "," #bytes "]:integers(-128,127):constant bits=8 scale=f32[" #n "," #groups "]"
#define INT4(n, bytes, groups)                                                                     \
    " q=u8[" #n "," #bytes "]:integers(0,255):constant bits=4 scale=f32[" #n "," #groups "]"
#define SMALL ":uniform(0.001,0.02):no_infinity"
#define BOTH(name, x, n, k, half, groups, more)                                                    \
    CASE(name "_8", "x=" x ":no_infinity" INT8(n, k, groups) SMALL more),                          \
        CASE(name "_4", "x=" x ":no_infinity" INT4(n, half, groups) SMALL more)

static const dp_op_case linear_cases[] = {
    BOTH("small", "[5,256]", 17, 256, 128, 2, " bias=[17]"),
    BOTH("decode", "[1,576]", 80, 576, 288, 5, ""),
    BOTH("decode_deep", "[4096]", 19, 4096, 2048, 32, " bias=[19] activation=silu"),
    BOTH("odd", "[2,3,131]", 35, 131, 66, 2, " bias=[35] activation=gelu"),
    BOTH("group_32", "[8,192]", 48, 192, 96, 6, " group=32"),
    BOTH("group_64", "[2,320]", 33, 320, 160, 5, " group=64 activation=relu"),
    BOTH("odd_group", "[3,50]", 9, 50, 25, 8, " group=7"),
    BOTH("whole_rows", "[17,384]", 40, 384, 192, 1, " group=1099511627776"),
    BOTH("prefill", "[133,256]", 72, 256, 128, 2, " bias=[72]"),
    BOTH("group_96", "[3,288]", 20, 288, 144, 3, " group=96"),
    BOTH("few_deep", "[3,4352]", 40, 4352, 2176, 34, " @dtypes(bf16)"),
    BOTH("batch_deep", "[40,1152]", 130, 1152, 576, 9, " @dtypes(bf16)"),
    CASE("outlier",
         "x=[2,128]:normal(0,0.01):put(5,6,20000):fixed "
         "q=i8[1,128]:integers(-9,9):put(5,6,0):constant scale=f32[1,1]:values(1):fixed bits=8"),
    EXACT("exact_8", "x=[20,256]" WHOLE INT8(32, 256, 2) POWERS ":fixed"),
    EXACT("exact_4", "x=[1,512]" WHOLE INT4(32, 256, 4) POWERS ":fixed"),
    CASE("known", "x=[1,3]:values(1,10,2) q=u8[1,2]:values(135,255) scale=f32[1,2]:values(0.5,3) "
                  "bits=4 group=2 out:expect(-42.5)"),
    CASE("zero_weights", "x=[2,128]:normal(0,1000):fixed q=u8[16,64]:values(0) "
                         "scale=f32[16,1]:values(1):fixed bits=4 out:expect(0):within(0)"),
    CASE("many_rows", "x=[70000,2]:no_infinity" INT4(3, 1, 1) SMALL " @dtypes(bf16)"),
    CASE("no_rows", "x=[0,128]" INT8(4, 128, 1)),
    CASE("no_depth", "x=[3,0]" INT4(4, 0, 0) " bias=[4]"),
    FLAGGED_CASE(DP_CASE_LARGE, "past_2_31",
                 "x=[8,32896]" INT4(3, 16448, 257) SMALL " @rows(65536) @dtypes(bf16)"),
    BENCHMARK("decode_int8", "x=[1,4096]" INT8({28672}, 4096, 32) SMALL),
    BENCHMARK("decode_int4", "x=[1,4096]" INT4({28672}, 2048, 32) SMALL),
    BENCHMARK("batch_int4", "x=[16,4096]" INT4({28672}, 2048, 32) SMALL),
    BENCHMARK("prefill_int4", "x=[{4096},4096]" INT4({14336}, 2048, 32) SMALL),
};

const dp_op_def dp_def_weight_only_linear = {
    OPERATOR(weight_only_linear, linear_args),
    .doc = "activation(x·wᵀ + bias), where w is q times its group's scale, in the layout of "
           "[weight_quant](#weight_quant). "
           "Neither x nor w is rounded to fewer bits: products are summed in f32, and the result "
           "is rounded once. A kernel may scale each weight or each group's sum, so an infinite x "
           "or scale may give NaN. "
           "q may hold −128 or −8, and a spare half byte is ignored.",
    .dtypes = dp_float_dtypes,
    .infer = linear_infer,
    .reference = linear_reference,
    .compose = dp_compose_weight_only_linear,
    .tolerance = linear_tolerance,
    .cost = linear_cost,
    CASES(linear_cases),
};
