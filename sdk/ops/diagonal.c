/* eye, tril and triu. Diagonal k holds the elements whose column is their row plus k. */
#include "define.h"

#define K_ARG INT_OPTION("k", 0, "the diagonal: 0 is the main one, and those above it are positive")

/* The diagonal of element `index` of a tensor of matrices. */
static int64_t diagonal_of(const dp_tensor *tensor, int64_t index)
{
    const int64_t columns = dp_last_length(tensor);
    return index % columns - index / columns % tensor->shape[tensor->rank - 2];
}

enum { EYE_ROWS, EYE_COLUMNS, EYE_K, EYE_DTYPE, EYE_OUT };

static const dp_arg_def eye_args[] = {
    [EYE_ROWS] = ARG(DP_VALUE_INT, 0, "n_rows", "not negative"),
    [EYE_COLUMNS] = ARG(DP_VALUE_INT, DP_ARG_OPTIONAL, "n_cols", "by default `n_rows`"),
    [EYE_K] = K_ARG,
    [EYE_DTYPE] = ARG(DP_VALUE_DTYPE, 0, "dtype", "of the result"),
    [EYE_OUT] = OUTPUT("out", "[n_rows, n_cols], in `dtype`"),
};

static dp_status eye_infer(const dp_value *args, dp_tensor *outputs)
{
    const int64_t rows = args[EYE_ROWS].as.integer;
    const int64_t columns =
        args[EYE_COLUMNS].kind == DP_VALUE_NONE ? rows : args[EYE_COLUMNS].as.integer;
    outputs[EYE_OUT] =
        dp_tensor_make(NULL, (dp_dtype)args[EYE_DTYPE].as.integer, SHAPE(rows, columns));
    return dp_verdict((rows >= 0 && columns >= 0) ||
                      dp_refuse("%s is negative", rows < 0 ? "n_rows" : "n_cols"));
}

static dp_status eye_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, EYE_OUT);
    for (int64_t i = dp_tensor_count(out); i-- > 0;)
        dp_set(out, i, diagonal_of(out, i) == call->args[EYE_K].as.integer);
    return DP_OK;
}

static const dp_op_case eye_cases[] = {
    CASE("small", "n_rows=19"),
    CASE("above", "n_rows=2 n_cols=3 k=1 out:expect(0,1,0,0,0,1)"),
    CASE("below", "n_rows=37 n_cols=32 k=-3"),
    CASE("one_column", "n_rows=3 n_cols=1 k=-2 out:expect(0,0,1)"),
    CASE("outside", "n_rows=4 k=4000000000000000 out:expect(0)"),
    CASE("empty", "n_rows=3 n_cols=0"),
    CASE("long", "n_rows=70 n_cols=1024 k=990 @dtypes(f32)"),
    BENCHMARK("bandwidth", "n_rows={8192} n_cols=8192"),
};

const dp_op_def dp_def_eye = {
    OPERATOR(eye, eye_args),   .doc = "A matrix with 1 on one diagonal and 0 elsewhere.",
    .dtype_arg = EYE_DTYPE,    .dtypes = dp_plain_dtypes,
    .infer = eye_infer,        .reference = eye_reference,
    .compose = dp_compose_eye, CASES(eye_cases),
};

enum { X, K, OUT };

static const dp_arg_def triangle_args[] = {
    [X] = INPUT("x", "[..., M, N]"),
    [K] = K_ARG,
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
};

static dp_status triangle_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    outputs[OUT] = dp_shaped_like(x, x->dtype);
    return dp_verdict(dp_expect_rank("x", x, 2, DP_MAX_RANK));
}

static dp_status keep_diagonals(const dp_call *call, int64_t lowest, int64_t highest)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t i = dp_tensor_count(out); i-- > 0;) {
        const int64_t diagonal = diagonal_of(out, i);
        if (diagonal >= lowest && diagonal <= highest)
            dp_move(out, i, dp_call_tensor(call, X), i, 1);
        else
            dp_set(out, i, 0);
    }
    return DP_OK;
}

static dp_status tril_reference(const dp_call *call)
{
    return keep_diagonals(call, INT64_MIN, call->args[K].as.integer);
}

static dp_status triu_reference(const dp_call *call)
{
    return keep_diagonals(call, call->args[K].as.integer, INT64_MAX);
}

static const dp_op_case triangle_cases[] = {
    CASE("small", "x=[9,13]:edges"),
    CASE("batch", "x=[2,3,5,16]:edges k=2"),
    CASE("tall", "x=[37,32]:edges k=-3 @dtypes(u8,bf16,f32,i64)"),
    CASE("one_column", "x=[2,5,1]:edges k=-2 @dtypes(f32)"),
    CASE("one_row", "x=[2,1,32]:edges k=17 @dtypes(f16)"),
    CASE("far_above", "x=[3,4]:edges k=4000000000000000 @dtypes(f32)"),
    CASE("far_below", "x=[3,4]:edges k=-4000000000000000 @dtypes(f32)"),
    CASE("empty", "x=[2,0,3] @dtypes(f32)"),
    CASE("long", "x=[2,35,1024] k=500 @dtypes(f32)"),
    BENCHMARK("bandwidth", "x=[{8192},8192]:uniform(1,100)"),
};

const dp_op_def dp_def_tril = {
    OPERATOR(tril, triangle_args),  .doc = "Each matrix with 0 above diagonal `k`.",
    .flags = DP_OP_KEEPS_BITS,      .dtypes = dp_plain_dtypes,
    .infer = triangle_infer,        .reference = tril_reference,
    .compose = dp_compose_triangle, CASES(triangle_cases),
};

const dp_op_def dp_def_triu = {
    OPERATOR(triu, triangle_args),  .doc = "Each matrix with 0 below diagonal `k`.",
    .flags = DP_OP_KEEPS_BITS,      .dtypes = dp_plain_dtypes,
    .infer = triangle_infer,        .reference = triu_reference,
    .compose = dp_compose_triangle, CASES(triangle_cases),
};
