/* matmul. */
#include "activation.h"
#include "define.h"

#include <inttypes.h>
#include <stdlib.h>

enum { A, B, BIAS, TRANSPOSE_A, TRANSPOSE_B, ACTIVATION, OUT };

static const dp_arg_def matmul_args[] = {
    [A] = INPUT("a", "[..., M, K]"),
    [B] = INPUT("b", "[..., K, N]; the leading axes of a and b broadcast"),
    [BIAS] = OPTIONAL_INPUT("bias", "[N]"),
    [TRANSPOSE_A] = BOOL_OPTION("transpose_a", false, "a is [..., K, M]"),
    [TRANSPOSE_B] = BOOL_OPTION("transpose_b", false, "b is [..., N, K]"),
    [ACTIVATION] = CHOICE_OPTION("activation", "activation", dp_activation_names, "applied last"),
    [OUT] = OUTPUT("out", "[..., M, N]"),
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
    out->dtype = a.dtype;
    out->shape[out->rank - 2] = a.shape[a.rank - 2];
    out->shape[out->rank - 1] = b.shape[b.rank - 2];
    return dp_verdict(dp_expect_same_dtype("b", &b, "a", &a) &&
                      dp_expect_same_dtype("bias", bias, "a", &a) &&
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
        for (int64_t row = 0; row < count; row++)
            dp_set(dp_call_tensor(call, OUT), (first + row) * of->columns + column,
                   dp_activate(call->args[ACTIVATION].as.integer,
                               dot(band + row * of->depth, buffer, of->depth) + bias));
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

const dp_op_def dp_def_matmul = {
    OPERATOR(14, "matmul", matmul_args),
    .doc = "activation(a·b + bias). Products are summed in f32, without TF32, and the result is "
           "rounded once, after the activation.",
    .dtypes = dp_float_dtypes,
    .infer = matmul_infer,
    .reference = matmul_reference,
};
