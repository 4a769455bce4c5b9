/* matmul. */
#include "activation.h"
#include "define.h"

#include <inttypes.h>
#include <stdlib.h>

enum { A, B, BIAS, TRANSPOSE_A, TRANSPOSE_B, ACTIVATION, OUT };

static const dp_arg_def matmul_args[] = {
    [A] = INPUT("a", "[..., M, K]"),
    [B] = INPUT("b", "[..., K, N]; the leading axes of a and b broadcast"),
    [BIAS] = OPTIONAL_INPUT("bias", "[N]; with i8 it may also be i32"),
    [TRANSPOSE_A] = BOOL_OPTION("transpose_a", false, "a is [..., K, M]"),
    [TRANSPOSE_B] = BOOL_OPTION("transpose_b", false, "b is [..., N, K]"),
    [ACTIVATION] = CHOICE_OPTION("activation", "activation", dp_activation_names, "applied last"),
    [OUT] = OUTPUT("out", "[..., M, N]; i32 if a is i8"),
};

/* a as [..., M, K] or b as [..., N, K]. */
static dp_tensor depth_last(const dp_value *args, uint32_t operand)
{
    const dp_tensor *tensor = args[operand].as.tensor;
    const bool swapped =
        operand == A ? args[TRANSPOSE_A].as.integer : !args[TRANSPOSE_B].as.integer;
    return swapped ? dp_view_axis_last(tensor, tensor->rank - 2) : *tensor;
}

static dp_status mismatch(const dp_value *args, const char *problem)
{
    const dp_tensor *a = args[A].as.tensor;
    const dp_tensor *b = args[B].as.tensor;
    return dp_fail(DP_ERROR_INVALID_ARGUMENT, "a has shape %s%s and b has %s%s: %s",
                   dp_shape_format(a->rank, a->shape).text,
                   args[TRANSPOSE_A].as.integer ? " (transposed)" : "",
                   dp_shape_format(b->rank, b->shape).text,
                   args[TRANSPOSE_B].as.integer ? " (transposed)" : "", problem);
}

/* Identity, relu and relu6 come first among the choices. */
static bool expect_whole_activation(int64_t activation)
{
    return activation <= 2 || dp_refuse("activation is %s, but with i8 it must be %s, %s or %s",
                                        dp_activation_names[activation], dp_activation_names[0],
                                        dp_activation_names[1], dp_activation_names[2]);
}

static dp_status matmul_infer(const dp_value *args, dp_tensor *outputs)
{
    if (!dp_expect_rank("a", args[A].as.tensor, 2, DP_MAX_RANK) ||
        !dp_expect_rank("b", args[B].as.tensor, 2, DP_MAX_RANK))
        return DP_ERROR_INVALID_ARGUMENT;
    const dp_tensor a = depth_last(args, A);
    const dp_tensor b = depth_last(args, B);
    const dp_tensor *bias = args[BIAS].as.tensor;
    dp_tensor *out = &outputs[OUT];
    if (dp_last_length(&a) != dp_last_length(&b))
        return mismatch(args, "their inner lengths differ");
    if (!dp_broadcast_shapes(&a, &b, 2, out))
        return mismatch(args, "their batch axes do not broadcast");
    out->dtype = a.dtype == DP_I8 ? DP_I32 : a.dtype;
    out->shape[out->rank - 2] = a.shape[a.rank - 2];
    out->shape[out->rank - 1] = b.shape[b.rank - 2];
    return dp_verdict(dp_expect_same_dtype("b", &b, "a", &a) &&
                      (a.dtype == DP_I8 ? dp_expect_dtype("bias", bias, DP_I32, DP_I8) &&
                                              expect_whole_activation(args[ACTIVATION].as.integer)
                                        : dp_expect_same_dtype("bias", bias, "a", &a)) &&
                      dp_expect_shape("bias", bias, SHAPE(dp_last_length(out)),
                                      "one value for each column of the product"));
}

/* The operands with the batch axes of the result, and K last. */
typedef struct product {
    dp_tensor a;
    dp_tensor b;
    int64_t batches;
    int64_t rows;
    int64_t columns;
    int64_t depth;
} product;

static product describe(const dp_value *args)
{
    const dp_tensor *out = args[OUT].as.tensor;
    const dp_tensor a = depth_last(args, A);
    const dp_tensor b = depth_last(args, B);
    return (product){.a = dp_view_broadcast(&a, out, 2),
                     .b = dp_view_broadcast(&b, out, 2),
                     .batches = dp_count_axes(out, 0, out->rank - 2),
                     .rows = out->shape[out->rank - 2],
                     .columns = dp_last_length(out),
                     .depth = dp_last_length(&a)};
}

static void load_rows(const dp_tensor *operand, int64_t first, int64_t count, double *values)
{
    for (int64_t row = first; row < first + count; row++) {
        const dp_tensor line = dp_view_row(operand, row);
        for (int64_t k = 0; k < line.shape[0]; k++)
            *values++ = dp_load(line.dtype, line.data, k * line.strides[0]);
    }
}

static double dot(const double *left, const double *right, int64_t length)
{
    double sum = 0;
    for (int64_t k = 0; k < length; k++)
        sum += left[k] * right[k];
    return sum;
}

/* Decoding an element costs far more than multiplying it, so a band of a's rows is decoded once. */
enum { BAND_ROWS = 64 };

static void multiply_band(const dp_call *call, const product *of, int64_t first, int64_t count,
                          double *buffer)
{
    double *band = buffer + of->depth;
    load_rows(&of->a, first, count, band);
    for (int64_t column = 0; column < of->columns; column++) {
        const double bias = dp_get_or(dp_call_tensor(call, BIAS), column, 0);
        load_rows(&of->b, first / of->rows * of->columns + column, 1, buffer);
        for (int64_t row = 0; row < count; row++) {
            double sum = dot(band + row * of->depth, buffer, of->depth) + bias;
            if (of->a.dtype == DP_I8) /* a double holds the sum exactly */
                sum = (int32_t)(uint32_t)(int64_t)sum;
            dp_set(dp_call_tensor(call, OUT), (first + row) * of->columns + column,
                   dp_activate(call->args[ACTIVATION].as.integer, sum));
        }
    }
}

static dp_status matmul_reference(const dp_call *call)
{
    const product of = describe(call->args);
    const int64_t band_rows = of.rows < BAND_ROWS ? of.rows : BAND_ROWS;
    double *buffer = calloc((size_t)of.depth + 1, (size_t)(band_rows + 1) * sizeof *buffer);
    if (!buffer)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for rows of %" PRId64 " elements",
                       of.depth);
    for (int64_t batch = 0; batch < of.batches; batch++)
        for (int64_t row = 0; row < of.rows; row += band_rows)
            multiply_band(call, &of, batch * of.rows + row,
                          dp_clamp_int(of.rows - row, 0, band_rows), buffer);
    free(buffer);
    return DP_OK;
}

static double length_of_row(const dp_tensor *operand, int64_t row)
{
    const dp_tensor line = dp_view_row(operand, row);
    double squares = 0;
    for (int64_t k = 0; k < line.shape[0]; k++)
        squares += dp_get(&line, k) * dp_get(&line, k);
    return sqrt(squares);
}

/* The lengths of a row and a column bound the magnitudes of their terms, without a second
 * product. `bounds` holds the rows' lengths in between. */
static dp_status matmul_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    if (dtype == DP_I8)
        return DP_OK;
    const product of = describe(args);
    const dp_tensor *bound = &bounds[OUT];
    const bool activated = args[ACTIVATION].as.integer != 0;
    for (int64_t row = 0; row < of.batches * of.rows; row++) {
        const double length = length_of_row(&of.a, row);
        for (int64_t column = 0; column < of.columns; column++)
            dp_set(bound, row * of.columns + column, length);
    }
    for (int64_t line = 0; line < of.batches * of.columns; line++) {
        const int64_t column = line % of.columns;
        const double length = length_of_row(&of.b, line);
        const double bias = fabs(dp_get_or(args[BIAS].as.tensor, column, 0));
        for (int64_t row = 0; row < of.rows; row++) {
            const int64_t index = (line / of.columns * of.rows + row) * of.columns + column;
            const double terms = dp_get(bound, index) * length + bias;
            dp_set(bound, index,
                   terms * dp_sum_error(of.depth) +
                       (activated ? dp_activation_error(terms + 1) : 0));
        }
    }
    return DP_OK;
}

static void matmul_cost(const dp_value *args, dp_op_cost *cost)
{
    const product of = describe(args);
    cost->operations = 2 * (uint64_t)(of.batches * of.rows * of.columns) * (uint64_t)of.depth;
}

#define BYTES ":integers(-128,127)"

static const dp_op_case matmul_cases[] = {
    CASE("small", "a=[5,24] b=[24,17]:constant bias=[17]"),
    CASE("decode", "a=[1,576] b=[192,576]:constant transpose_b=true @dtypes(floats)"),
    CASE("decode_plain", "a=[1,256] b=[256,320]:constant bias=[320] @dtypes(floats)"),
    CASE("decode_odd",
         "a=[1,1031] b=[67,1031]:constant bias=[67] transpose_b=true @dtypes(floats)"),
    CASE("decode_odd_plain", "a=[1,131] b=[131,259]:constant @dtypes(floats)"),
    CASE("decode_deep", "a=[1,14336] b=[9,14336]:constant transpose_b=true @dtypes(floats)"),
    CASE("rows_2", "a=[2,512] b=[100,512]:constant transpose_b=true @dtypes(floats)"),
    CASE("rows_3", "a=[3,96] b=[96,130]:constant bias=[130] @dtypes(floats)"),
    CASE("rows_4", "a=[4,264] b=[33,264]:constant bias=[33] transpose_b=true @dtypes(floats)"),
    CASE("rows_7", "a=[7,129] b=[65,129]:constant transpose_b=true @dtypes(floats)"),
    CASE("rows_8", "a=[8,4096] b=[24,4096]:constant transpose_b=true @dtypes(floats)"),
    CASE("rows_13", "a=[13,200] b=[200,72]:constant @dtypes(floats)"),
    CASE("rows_16", "a=[16,256] b=[128,256]:constant transpose_b=true @dtypes(floats)"),
    CASE("rows_17", "a=[17,128] b=[96,128]:constant bias=[96] transpose_b=true @dtypes(floats)"),
    CASE("odd", "a=[67,131] b=[131,35]:constant bias=[35] @dtypes(floats)"),
    CASE("transpose_a", "a=[45,33]:constant b=[45,50] transpose_a=true"),
    CASE("transpose_both", "a=[64,40] b=[56,64]:constant transpose_a=true transpose_b=true"),
    CASE("one_column", "a=[70,90] b=[90,1]:constant"),
    CASE("depth_1", "a=[33,1] b=[1,34]:constant"),
    CASE("depth_0", "a=[3,0] b=[0,5]:constant out:expect(0)"),
    CASE("depth_0_bias", "a=[20,0] b=[0,5] bias=[5] activation=relu"),
    CASE("no_rows", "a=[0,8] b=[8,5]:constant"),
    CASE("no_columns", "a=[4,8] b=[8,0]:constant"),
    CASE("no_batches", "a=[0,4,8] b=[8,5]"),
    CASE("batches", "a=[3,20,32] b=[3,32,24]:constant bias=[24]"),
    CASE("batches_of_one_row", "a=[5,1,64] b=[5,40,64] transpose_b=true"),
    CASE("shared_b", "a=[2,3,7,48] b=[40,48]:constant transpose_b=true"),
    CASE("shared_a", "a=[18,16] b=[4,16,9]"),
    CASE("crossed_batches", "a=[2,1,21,6] b=[3,21,10] transpose_a=true"),
    CASE("rank_8", "a=[2,1,2,1,2,1,3,4] b=[2,1,1,2,2,4,5]"),
    CASE("many_rows", "a=[70000,2] b=[2,2] @dtypes(floats)"),
    CASE("tiles", "a=[288,320] b=[272,320]:constant bias=[272] transpose_b=true @dtypes(floats)"),
    CASE("tiles_gelu", "a=[130,96] b=[96,256]:normal(0,0.2):constant bias=[256] "
                       "activation=gelu_tanh @dtypes(floats)"),
    CASE("positive", "a=[20,2048]:uniform(0,1) b=[2048,16]:uniform(0,1):constant @dtypes(floats)"),
    CASE("relu",
         "a=[19,40] b=[40,48]:normal(0,0.5):constant bias=[48] activation=relu @dtypes(floats)"),
    CASE("relu_decode", "a=[1,64] b=[72,64]:normal(0,0.5):constant bias=[72] transpose_b=true "
                        "activation=relu @dtypes(floats)"),
    CASE("relu6",
         "a=[19,40] b=[40,48]:normal(0,0.5):constant bias=[48] activation=relu6 @dtypes(floats)"),
    CASE("relu6_decode", "a=[1,64] b=[72,64]:normal(0,0.5):constant bias=[72] transpose_b=true "
                         "activation=relu6 @dtypes(floats)"),
    CASE("sigmoid",
         "a=[19,40] b=[40,48]:normal(0,0.5):constant bias=[48] activation=sigmoid @dtypes(floats)"),
    CASE("sigmoid_decode", "a=[1,64] b=[72,64]:normal(0,0.5):constant bias=[72] transpose_b=true "
                           "activation=sigmoid @dtypes(floats)"),
    CASE("tanh",
         "a=[19,40] b=[40,48]:normal(0,0.5):constant bias=[48] activation=tanh @dtypes(floats)"),
    CASE("tanh_decode", "a=[1,64] b=[72,64]:normal(0,0.5):constant bias=[72] transpose_b=true "
                        "activation=tanh @dtypes(floats)"),
    CASE("silu",
         "a=[19,40] b=[40,48]:normal(0,0.5):constant bias=[48] activation=silu @dtypes(floats)"),
    CASE("silu_decode", "a=[1,64] b=[72,64]:normal(0,0.5):constant bias=[72] transpose_b=true "
                        "activation=silu @dtypes(floats)"),
    CASE("gelu",
         "a=[19,40] b=[40,48]:normal(0,0.5):constant bias=[48] activation=gelu @dtypes(floats)"),
    CASE("gelu_decode", "a=[1,64] b=[72,64]:normal(0,0.5):constant bias=[72] transpose_b=true "
                        "activation=gelu @dtypes(floats)"),
    CASE("gelu_tanh", "a=[19,40] b=[40,48]:normal(0,0.5):constant bias=[48] activation=gelu_tanh "
                      "@dtypes(floats)"),
    CASE("gelu_tanh_decode", "a=[1,64] b=[72,64]:normal(0,0.5):constant bias=[72] transpose_b=true "
                             "activation=gelu_tanh @dtypes(floats)"),
    FLAGGED_CASE(DP_CASE_EXACT, "small_integers",
                 "a=[128,64]:integers(-8,8) b=[64,128]:integers(-8,8):constant"),
    CASE("bytes", "a=[19,70]" BYTES " b=[70,37]" BYTES
                  ":constant bias=i32[37]:integers(-99999,99999) activation=relu @dtypes(i8)"),
    CASE("bytes_decode",
         "a=[1,1031]" BYTES " b=[67,1031]" BYTES ":constant transpose_b=true @dtypes(i8)"),
    CASE("bytes_rows_5", "a=[5,256]" BYTES " b=[40,256]" BYTES
                         ":constant bias=i32[40]:integers(-999,999) transpose_b=true @dtypes(i8)"),
    CASE("bytes_tiles",
         "a=[144,160]" BYTES " b=[136,160]" BYTES ":constant transpose_b=true @dtypes(i8)"),
    CASE("bytes_tiles_plain", "a=[40,96]" BYTES " b=[96,144]" BYTES ":constant @dtypes(i8)"),
    CASE("bytes_relu6",
         "a=[19,8]:integers(-2,2) b=[8,21]:integers(-2,2) activation=relu6 @dtypes(i8)"),
    CASE("bytes_extreme", "a=[20,64]:values(127) b=[20,64]:values(-128) transpose_b=true "
                          "out:expect(-1040384) @dtypes(i8)"),
    CASE("bytes_wrap", "a=[1,131073]:values(-128) b=[1,131073]:values(-128) transpose_b=true "
                       "out:expect(-2147467264) @dtypes(i8)"),
    CASE("bytes_bias_wraps", "a=[17,16]:values(1) b=[16,16]:values(1) "
                             "bias=i32[16]:values(2147483647) out:expect(-2147483633) @dtypes(i8)"),
    BENCHMARK("decode_8b", "a=[1,4096] b=[{28672},4096]:constant transpose_b=true"),
    BENCHMARK("batch_8b", "a=[16,4096] b=[{28672},4096]:constant transpose_b=true"),
    BENCHMARK("prefill_8b", "a=[{4096},4096] b=[{14336},4096]:constant transpose_b=true"),
    BENCHMARK("square", "a=[{4096},{4096}] b=[{4096},{4096}]:constant transpose_b=true"),
};

static const dp_dtype matmul_dtypes[] = {DP_F32, DP_F16, DP_BF16, DP_I8, 0};

const dp_op_def dp_def_matmul = {
    OPERATOR(matmul, matmul_args),
    .doc = "activation(a·b + bias). Products are summed in f32, without TF32, and the result is "
           "rounded once, after the activation. i8 gives i32 exactly: the sum and the bias wrap "
           "round in 32 bits, and then the activation, which must be identity, relu or relu6, "
           "clamps that integer.",
    .flags = DP_OP_PRIMITIVE,
    .dtypes = matmul_dtypes,
    .infer = matmul_infer,
    .reference = matmul_reference,
    .compose = dp_compose_matmul,
    .tolerance = matmul_tolerance,
    .cost = matmul_cost,
    CASES(matmul_cases),
};
