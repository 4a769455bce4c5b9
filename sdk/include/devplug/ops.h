/* A typed function for each operator. dp_op_NAME takes the required arguments, and
 * dp_op_NAME_with also a struct of the optional ones, in which zero always means the default.
 * dp_op_NAME_values takes a dp_value wherever a number may stand for a tensor.
 * docs/operators.md says what each computes.
 *
 * Made from sdk/ops by `make -C sdk/ops generate`: change the definitions there. */
/* clang-format off */
#ifndef DEVPLUG_OPS_H
#define DEVPLUG_OPS_H

#include <devplug/devplug.h>
#include <devplug/op_ids.h>

/* copy(x) -> out */
static inline dp_status dp_op_copy(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_COPY, args, 2);
}

/* cast(x; dtype) -> out */
static inline dp_status dp_op_cast(
    dp_stream *stream,
    const dp_tensor *x,
    dp_dtype dtype,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_dtype_value(dtype),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_CAST, args, 3);
}

/* full(; value, shape, dtype) -> out */
static inline dp_status dp_op_full(
    dp_stream *stream,
    dp_value value,
    dp_value shape,
    dp_dtype dtype,
    const dp_tensor *out)
{
    const dp_value args[] = {
        value,
        shape,
        dp_dtype_value(dtype),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FULL, args, 4);
}

/* arange(; start=0, stop, step=1, dtype) -> out */
typedef struct dp_arange_options {
    dp_value start; /* dp_float(...) */
    dp_value step; /* dp_float(...) */
} dp_arange_options;

static inline dp_status dp_op_arange_with(
    dp_stream *stream,
    double stop,
    dp_dtype dtype,
    const dp_tensor *out,
    const dp_arange_options *options)
{
    const dp_value args[] = {
        options ? options->start : dp_none(),
        dp_float(stop),
        options ? options->step : dp_none(),
        dp_dtype_value(dtype),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ARANGE, args, 5);
}

static inline dp_status dp_op_arange(
    dp_stream *stream,
    double stop,
    dp_dtype dtype,
    const dp_tensor *out)
{
    return dp_op_arange_with(stream, stop, dtype, out, NULL);
}

/* eye(; n_rows, n_cols?, k=0, dtype) -> out */
typedef struct dp_eye_options {
    dp_value n_cols; /* dp_int(...) */
    dp_value k; /* dp_int(...) */
} dp_eye_options;

static inline dp_status dp_op_eye_with(
    dp_stream *stream,
    int64_t n_rows,
    dp_dtype dtype,
    const dp_tensor *out,
    const dp_eye_options *options)
{
    const dp_value args[] = {
        dp_int(n_rows),
        options ? options->n_cols : dp_none(),
        options ? options->k : dp_none(),
        dp_dtype_value(dtype),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_EYE, args, 5);
}

static inline dp_status dp_op_eye(
    dp_stream *stream,
    int64_t n_rows,
    dp_dtype dtype,
    const dp_tensor *out)
{
    return dp_op_eye_with(stream, n_rows, dtype, out, NULL);
}

/* concat(x, y, x2?, x3?, x4?, x5?, x6?, x7?; axis=0) -> out */
typedef struct dp_concat_options {
    const dp_tensor *x2;
    const dp_tensor *x3;
    const dp_tensor *x4;
    const dp_tensor *x5;
    const dp_tensor *x6;
    const dp_tensor *x7;
    dp_value axis; /* dp_int(...) */
} dp_concat_options;

static inline dp_status dp_op_concat_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out,
    const dp_concat_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        options ? dp_tensor_value(options->x2) : dp_none(),
        options ? dp_tensor_value(options->x3) : dp_none(),
        options ? dp_tensor_value(options->x4) : dp_none(),
        options ? dp_tensor_value(options->x5) : dp_none(),
        options ? dp_tensor_value(options->x6) : dp_none(),
        options ? dp_tensor_value(options->x7) : dp_none(),
        options ? options->axis : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_CONCAT, args, 10);
}

static inline dp_status dp_op_concat(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    return dp_op_concat_with(stream, x, y, out, NULL);
}

/* tril(x; k=0) -> out */
typedef struct dp_tril_options {
    dp_value k; /* dp_int(...) */
} dp_tril_options;

static inline dp_status dp_op_tril_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_tril_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->k : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_TRIL, args, 3);
}

static inline dp_status dp_op_tril(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_tril_with(stream, x, out, NULL);
}

/* triu(x; k=0) -> out */
typedef struct dp_triu_options {
    dp_value k; /* dp_int(...) */
} dp_triu_options;

static inline dp_status dp_op_triu_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_triu_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->k : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_TRIU, args, 3);
}

static inline dp_status dp_op_triu(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_triu_with(stream, x, out, NULL);
}

/* repeat_interleave(x, counts?; repeats?, axis?, output_size?) -> out */
typedef struct dp_repeat_interleave_options {
    const dp_tensor *counts;
    dp_value repeats; /* dp_int(...) */
    dp_value axis; /* dp_int(...) */
    dp_value output_size; /* dp_int(...) */
} dp_repeat_interleave_options;

static inline dp_status dp_op_repeat_interleave_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_repeat_interleave_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? dp_tensor_value(options->counts) : dp_none(),
        options ? options->repeats : dp_none(),
        options ? options->axis : dp_none(),
        options ? options->output_size : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_REPEAT_INTERLEAVE, args, 6);
}

static inline dp_status dp_op_repeat_interleave(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_repeat_interleave_with(stream, x, out, NULL);
}

/* uniform(; shape, dtype, seed, offset=0, low=0, high=1) -> out */
typedef struct dp_uniform_options {
    dp_value offset; /* dp_int(...) */
    dp_value low; /* dp_float(...) */
    dp_value high; /* dp_float(...) */
} dp_uniform_options;

static inline dp_status dp_op_uniform_with(
    dp_stream *stream,
    dp_value shape,
    dp_dtype dtype,
    int64_t seed,
    const dp_tensor *out,
    const dp_uniform_options *options)
{
    const dp_value args[] = {
        shape,
        dp_dtype_value(dtype),
        dp_int(seed),
        options ? options->offset : dp_none(),
        options ? options->low : dp_none(),
        options ? options->high : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_UNIFORM, args, 7);
}

static inline dp_status dp_op_uniform(
    dp_stream *stream,
    dp_value shape,
    dp_dtype dtype,
    int64_t seed,
    const dp_tensor *out)
{
    return dp_op_uniform_with(stream, shape, dtype, seed, out, NULL);
}

/* normal(; shape, dtype, seed, offset=0, mean=0, std=1) -> out */
typedef struct dp_normal_options {
    dp_value offset; /* dp_int(...) */
    dp_value mean; /* dp_float(...) */
    dp_value std; /* dp_float(...) */
} dp_normal_options;

static inline dp_status dp_op_normal_with(
    dp_stream *stream,
    dp_value shape,
    dp_dtype dtype,
    int64_t seed,
    const dp_tensor *out,
    const dp_normal_options *options)
{
    const dp_value args[] = {
        shape,
        dp_dtype_value(dtype),
        dp_int(seed),
        options ? options->offset : dp_none(),
        options ? options->mean : dp_none(),
        options ? options->std : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_NORMAL, args, 7);
}

static inline dp_status dp_op_normal(
    dp_stream *stream,
    dp_value shape,
    dp_dtype dtype,
    int64_t seed,
    const dp_tensor *out)
{
    return dp_op_normal_with(stream, shape, dtype, seed, out, NULL);
}

/* multinomial(x; seed, offset=0, num_samples=1, replacement=false) -> out */
typedef struct dp_multinomial_options {
    dp_value offset; /* dp_int(...) */
    dp_value num_samples; /* dp_int(...) */
    int replacement;
} dp_multinomial_options;

static inline dp_status dp_op_multinomial_with(
    dp_stream *stream,
    const dp_tensor *x,
    int64_t seed,
    const dp_tensor *out,
    const dp_multinomial_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_int(seed),
        options ? options->offset : dp_none(),
        options ? options->num_samples : dp_none(),
        options ? dp_bool(options->replacement) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MULTINOMIAL, args, 6);
}

static inline dp_status dp_op_multinomial(
    dp_stream *stream,
    const dp_tensor *x,
    int64_t seed,
    const dp_tensor *out)
{
    return dp_op_multinomial_with(stream, x, seed, out, NULL);
}

/* neg(x) -> out */
static inline dp_status dp_op_neg(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_NEG, args, 2);
}

/* abs(x) -> out */
static inline dp_status dp_op_abs(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ABS, args, 2);
}

/* sign(x) -> out */
static inline dp_status dp_op_sign(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SIGN, args, 2);
}

/* sqrt(x) -> out */
static inline dp_status dp_op_sqrt(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SQRT, args, 2);
}

/* rsqrt(x) -> out */
static inline dp_status dp_op_rsqrt(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_RSQRT, args, 2);
}

/* reciprocal(x) -> out */
static inline dp_status dp_op_reciprocal(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_RECIPROCAL, args, 2);
}

/* exp(x) -> out */
static inline dp_status dp_op_exp(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_EXP, args, 2);
}

/* expm1(x) -> out */
static inline dp_status dp_op_expm1(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_EXPM1, args, 2);
}

/* log(x) -> out */
static inline dp_status dp_op_log(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOG, args, 2);
}

/* log1p(x) -> out */
static inline dp_status dp_op_log1p(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOG1P, args, 2);
}

/* sin(x) -> out */
static inline dp_status dp_op_sin(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SIN, args, 2);
}

/* cos(x) -> out */
static inline dp_status dp_op_cos(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_COS, args, 2);
}

/* tan(x) -> out */
static inline dp_status dp_op_tan(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_TAN, args, 2);
}

/* asin(x) -> out */
static inline dp_status dp_op_asin(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ASIN, args, 2);
}

/* acos(x) -> out */
static inline dp_status dp_op_acos(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ACOS, args, 2);
}

/* atan(x) -> out */
static inline dp_status dp_op_atan(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ATAN, args, 2);
}

/* tanh(x) -> out */
static inline dp_status dp_op_tanh(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_TANH, args, 2);
}

/* erf(x) -> out */
static inline dp_status dp_op_erf(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ERF, args, 2);
}

/* floor(x) -> out */
static inline dp_status dp_op_floor(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FLOOR, args, 2);
}

/* ceil(x) -> out */
static inline dp_status dp_op_ceil(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_CEIL, args, 2);
}

/* round(x) -> out */
static inline dp_status dp_op_round(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ROUND, args, 2);
}

/* trunc(x) -> out */
static inline dp_status dp_op_trunc(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_TRUNC, args, 2);
}

/* isnan(x) -> out */
static inline dp_status dp_op_isnan(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ISNAN, args, 2);
}

/* isinf(x) -> out */
static inline dp_status dp_op_isinf(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ISINF, args, 2);
}

/* isfinite(x) -> out */
static inline dp_status dp_op_isfinite(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ISFINITE, args, 2);
}

/* logical_not(x) -> out */
static inline dp_status dp_op_logical_not(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOGICAL_NOT, args, 2);
}

/* relu(x) -> out */
static inline dp_status dp_op_relu(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_RELU, args, 2);
}

/* sigmoid(x) -> out */
static inline dp_status dp_op_sigmoid(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SIGMOID, args, 2);
}

/* silu(x) -> out */
static inline dp_status dp_op_silu(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SILU, args, 2);
}

/* gelu(x; approximate=none) -> out */
typedef struct dp_gelu_options {
    int approximate; /* DP_GELU_* */
} dp_gelu_options;

static inline dp_status dp_op_gelu_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_gelu_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? dp_int(options->approximate) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_GELU, args, 3);
}

static inline dp_status dp_op_gelu(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_gelu_with(stream, x, out, NULL);
}

/* add(x, y) -> out */
static inline dp_status dp_op_add(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ADD, args, 3);
}

static inline dp_status dp_op_add_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ADD, args, 3);
}

/* subtract(x, y) -> out */
static inline dp_status dp_op_subtract(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SUBTRACT, args, 3);
}

static inline dp_status dp_op_subtract_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SUBTRACT, args, 3);
}

/* multiply(x, y) -> out */
static inline dp_status dp_op_multiply(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MULTIPLY, args, 3);
}

static inline dp_status dp_op_multiply_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MULTIPLY, args, 3);
}

/* divide(x, y) -> out */
static inline dp_status dp_op_divide(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_DIVIDE, args, 3);
}

static inline dp_status dp_op_divide_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_DIVIDE, args, 3);
}

/* floor_divide(x, y) -> out */
static inline dp_status dp_op_floor_divide(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FLOOR_DIVIDE, args, 3);
}

static inline dp_status dp_op_floor_divide_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FLOOR_DIVIDE, args, 3);
}

/* remainder(x, y) -> out */
static inline dp_status dp_op_remainder(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_REMAINDER, args, 3);
}

static inline dp_status dp_op_remainder_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_REMAINDER, args, 3);
}

/* pow(x, y) -> out */
static inline dp_status dp_op_pow(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_POW, args, 3);
}

static inline dp_status dp_op_pow_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_POW, args, 3);
}

/* maximum(x, y) -> out */
static inline dp_status dp_op_maximum(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MAXIMUM, args, 3);
}

static inline dp_status dp_op_maximum_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MAXIMUM, args, 3);
}

/* minimum(x, y) -> out */
static inline dp_status dp_op_minimum(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MINIMUM, args, 3);
}

static inline dp_status dp_op_minimum_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MINIMUM, args, 3);
}

/* equal(x, y) -> out */
static inline dp_status dp_op_equal(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_EQUAL, args, 3);
}

static inline dp_status dp_op_equal_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_EQUAL, args, 3);
}

/* not_equal(x, y) -> out */
static inline dp_status dp_op_not_equal(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_NOT_EQUAL, args, 3);
}

static inline dp_status dp_op_not_equal_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_NOT_EQUAL, args, 3);
}

/* less(x, y) -> out */
static inline dp_status dp_op_less(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LESS, args, 3);
}

static inline dp_status dp_op_less_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LESS, args, 3);
}

/* less_equal(x, y) -> out */
static inline dp_status dp_op_less_equal(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LESS_EQUAL, args, 3);
}

static inline dp_status dp_op_less_equal_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LESS_EQUAL, args, 3);
}

/* greater(x, y) -> out */
static inline dp_status dp_op_greater(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_GREATER, args, 3);
}

static inline dp_status dp_op_greater_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_GREATER, args, 3);
}

/* greater_equal(x, y) -> out */
static inline dp_status dp_op_greater_equal(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_GREATER_EQUAL, args, 3);
}

static inline dp_status dp_op_greater_equal_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_GREATER_EQUAL, args, 3);
}

/* logical_and(x, y) -> out */
static inline dp_status dp_op_logical_and(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOGICAL_AND, args, 3);
}

static inline dp_status dp_op_logical_and_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOGICAL_AND, args, 3);
}

/* logical_or(x, y) -> out */
static inline dp_status dp_op_logical_or(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOGICAL_OR, args, 3);
}

static inline dp_status dp_op_logical_or_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOGICAL_OR, args, 3);
}

/* logical_xor(x, y) -> out */
static inline dp_status dp_op_logical_xor(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOGICAL_XOR, args, 3);
}

static inline dp_status dp_op_logical_xor_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOGICAL_XOR, args, 3);
}

/* bitwise_and(x, y) -> out */
static inline dp_status dp_op_bitwise_and(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_BITWISE_AND, args, 3);
}

static inline dp_status dp_op_bitwise_and_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_BITWISE_AND, args, 3);
}

/* bitwise_or(x, y) -> out */
static inline dp_status dp_op_bitwise_or(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_BITWISE_OR, args, 3);
}

static inline dp_status dp_op_bitwise_or_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_BITWISE_OR, args, 3);
}

/* bitwise_xor(x, y) -> out */
static inline dp_status dp_op_bitwise_xor(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_BITWISE_XOR, args, 3);
}

static inline dp_status dp_op_bitwise_xor_values(
    dp_stream *stream,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_BITWISE_XOR, args, 3);
}

/* where(condition, x, y) -> out */
static inline dp_status dp_op_where(
    dp_stream *stream,
    const dp_tensor *condition,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(condition),
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_WHERE, args, 4);
}

static inline dp_status dp_op_where_values(
    dp_stream *stream,
    const dp_tensor *condition,
    dp_value x,
    dp_value y,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(condition),
        x,
        y,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_WHERE, args, 4);
}

/* clip(x, min?, max?) -> out */
typedef struct dp_clip_options {
    dp_value min; /* dp_tensor_value(...), dp_int(...) or dp_float(...) */
    dp_value max; /* dp_tensor_value(...), dp_int(...) or dp_float(...) */
} dp_clip_options;

static inline dp_status dp_op_clip_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_clip_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->min : dp_none(),
        options ? options->max : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_CLIP, args, 4);
}

static inline dp_status dp_op_clip(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_clip_with(stream, x, out, NULL);
}

/* sum(x; axes?, keepdims=false) -> out */
typedef struct dp_sum_options {
    dp_value axes; /* dp_ints(...) */
    int keepdims;
} dp_sum_options;

static inline dp_status dp_op_sum_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_sum_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axes : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SUM, args, 4);
}

static inline dp_status dp_op_sum(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_sum_with(stream, x, out, NULL);
}

/* mean(x; axes?, keepdims=false) -> out */
typedef struct dp_mean_options {
    dp_value axes; /* dp_ints(...) */
    int keepdims;
} dp_mean_options;

static inline dp_status dp_op_mean_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_mean_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axes : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MEAN, args, 4);
}

static inline dp_status dp_op_mean(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_mean_with(stream, x, out, NULL);
}

/* prod(x; axes?, keepdims=false) -> out */
typedef struct dp_prod_options {
    dp_value axes; /* dp_ints(...) */
    int keepdims;
} dp_prod_options;

static inline dp_status dp_op_prod_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_prod_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axes : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_PROD, args, 4);
}

static inline dp_status dp_op_prod(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_prod_with(stream, x, out, NULL);
}

/* max(x; axes?, keepdims=false) -> out */
typedef struct dp_max_options {
    dp_value axes; /* dp_ints(...) */
    int keepdims;
} dp_max_options;

static inline dp_status dp_op_max_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_max_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axes : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MAX, args, 4);
}

static inline dp_status dp_op_max(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_max_with(stream, x, out, NULL);
}

/* min(x; axes?, keepdims=false) -> out */
typedef struct dp_min_options {
    dp_value axes; /* dp_ints(...) */
    int keepdims;
} dp_min_options;

static inline dp_status dp_op_min_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_min_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axes : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MIN, args, 4);
}

static inline dp_status dp_op_min(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_min_with(stream, x, out, NULL);
}

/* argmax(x; axis?, keepdims=false) -> out */
typedef struct dp_argmax_options {
    dp_value axis; /* dp_int(...) */
    int keepdims;
} dp_argmax_options;

static inline dp_status dp_op_argmax_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_argmax_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axis : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ARGMAX, args, 4);
}

static inline dp_status dp_op_argmax(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_argmax_with(stream, x, out, NULL);
}

/* argmin(x; axis?, keepdims=false) -> out */
typedef struct dp_argmin_options {
    dp_value axis; /* dp_int(...) */
    int keepdims;
} dp_argmin_options;

static inline dp_status dp_op_argmin_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_argmin_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axis : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ARGMIN, args, 4);
}

static inline dp_status dp_op_argmin(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_argmin_with(stream, x, out, NULL);
}

/* any(x; axes?, keepdims=false) -> out */
typedef struct dp_any_options {
    dp_value axes; /* dp_ints(...) */
    int keepdims;
} dp_any_options;

static inline dp_status dp_op_any_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_any_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axes : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ANY, args, 4);
}

static inline dp_status dp_op_any(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_any_with(stream, x, out, NULL);
}

/* all(x; axes?, keepdims=false) -> out */
typedef struct dp_all_options {
    dp_value axes; /* dp_ints(...) */
    int keepdims;
} dp_all_options;

static inline dp_status dp_op_all_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_all_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axes : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ALL, args, 4);
}

static inline dp_status dp_op_all(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_all_with(stream, x, out, NULL);
}

/* logsumexp(x; axes?, keepdims=false) -> out */
typedef struct dp_logsumexp_options {
    dp_value axes; /* dp_ints(...) */
    int keepdims;
} dp_logsumexp_options;

static inline dp_status dp_op_logsumexp_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_logsumexp_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axes : dp_none(),
        options ? dp_bool(options->keepdims) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOGSUMEXP, args, 4);
}

static inline dp_status dp_op_logsumexp(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_logsumexp_with(stream, x, out, NULL);
}

/* cumsum(x; axis=-1) -> out */
typedef struct dp_cumsum_options {
    dp_value axis; /* dp_int(...) */
} dp_cumsum_options;

static inline dp_status dp_op_cumsum_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_cumsum_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axis : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_CUMSUM, args, 3);
}

static inline dp_status dp_op_cumsum(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_cumsum_with(stream, x, out, NULL);
}

/* sort(x; axis=-1, descending=false) -> out, indices? */
typedef struct dp_sort_options {
    dp_value axis; /* dp_int(...) */
    int descending;
    const dp_tensor *indices;
} dp_sort_options;

static inline dp_status dp_op_sort_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_sort_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axis : dp_none(),
        options ? dp_bool(options->descending) : dp_none(),
        dp_tensor_value(out),
        options ? dp_tensor_value(options->indices) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_SORT, args, 5);
}

static inline dp_status dp_op_sort(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_sort_with(stream, x, out, NULL);
}

/* topk(x; k, axis=-1, largest=true) -> out, indices? */
typedef struct dp_topk_options {
    dp_value axis; /* dp_int(...) */
    dp_value largest; /* dp_bool(...) */
    const dp_tensor *indices;
} dp_topk_options;

static inline dp_status dp_op_topk_with(
    dp_stream *stream,
    const dp_tensor *x,
    int64_t k,
    const dp_tensor *out,
    const dp_topk_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_int(k),
        options ? options->axis : dp_none(),
        options ? options->largest : dp_none(),
        dp_tensor_value(out),
        options ? dp_tensor_value(options->indices) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_TOPK, args, 6);
}

static inline dp_status dp_op_topk(
    dp_stream *stream,
    const dp_tensor *x,
    int64_t k,
    const dp_tensor *out)
{
    return dp_op_topk_with(stream, x, k, out, NULL);
}

/* embedding(x, weight) -> out */
static inline dp_status dp_op_embedding(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *weight,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(weight),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_EMBEDDING, args, 3);
}

/* index_select(x, indices; axis=0) -> out */
typedef struct dp_index_select_options {
    dp_value axis; /* dp_int(...) */
} dp_index_select_options;

static inline dp_status dp_op_index_select_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *out,
    const dp_index_select_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(indices),
        options ? options->axis : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_INDEX_SELECT, args, 4);
}

static inline dp_status dp_op_index_select(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *out)
{
    return dp_op_index_select_with(stream, x, indices, out, NULL);
}

/* index_add(x, indices, source; axis=0, alpha=1) -> out */
typedef struct dp_index_add_options {
    dp_value axis; /* dp_int(...) */
    dp_value alpha; /* dp_int(...) or dp_float(...) */
} dp_index_add_options;

static inline dp_status dp_op_index_add_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *source,
    const dp_tensor *out,
    const dp_index_add_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(indices),
        dp_tensor_value(source),
        options ? options->axis : dp_none(),
        options ? options->alpha : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_INDEX_ADD, args, 6);
}

static inline dp_status dp_op_index_add(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *source,
    const dp_tensor *out)
{
    return dp_op_index_add_with(stream, x, indices, source, out, NULL);
}

/* index_put(x, indices, values; accumulate=false) -> out */
typedef struct dp_index_put_options {
    int accumulate;
} dp_index_put_options;

static inline dp_status dp_op_index_put_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *values,
    const dp_tensor *out,
    const dp_index_put_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(indices),
        dp_tensor_value(values),
        options ? dp_bool(options->accumulate) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_INDEX_PUT, args, 5);
}

static inline dp_status dp_op_index_put(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *values,
    const dp_tensor *out)
{
    return dp_op_index_put_with(stream, x, indices, values, out, NULL);
}

static inline dp_status dp_op_index_put_values(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    dp_value values,
    const dp_tensor *out,
    const dp_index_put_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(indices),
        values,
        options ? dp_bool(options->accumulate) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_INDEX_PUT, args, 5);
}

/* take_along_axis(x, indices; axis=-1) -> out */
typedef struct dp_take_along_axis_options {
    dp_value axis; /* dp_int(...) */
} dp_take_along_axis_options;

static inline dp_status dp_op_take_along_axis_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *out,
    const dp_take_along_axis_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(indices),
        options ? options->axis : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_TAKE_ALONG_AXIS, args, 4);
}

static inline dp_status dp_op_take_along_axis(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *out)
{
    return dp_op_take_along_axis_with(stream, x, indices, out, NULL);
}

/* put_along_axis(x, indices, values; axis=-1, accumulate=false) -> out */
typedef struct dp_put_along_axis_options {
    dp_value axis; /* dp_int(...) */
    int accumulate;
} dp_put_along_axis_options;

static inline dp_status dp_op_put_along_axis_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *values,
    const dp_tensor *out,
    const dp_put_along_axis_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(indices),
        dp_tensor_value(values),
        options ? options->axis : dp_none(),
        options ? dp_bool(options->accumulate) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_PUT_ALONG_AXIS, args, 6);
}

static inline dp_status dp_op_put_along_axis(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    const dp_tensor *values,
    const dp_tensor *out)
{
    return dp_op_put_along_axis_with(stream, x, indices, values, out, NULL);
}

static inline dp_status dp_op_put_along_axis_values(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *indices,
    dp_value values,
    const dp_tensor *out,
    const dp_put_along_axis_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(indices),
        values,
        options ? options->axis : dp_none(),
        options ? dp_bool(options->accumulate) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_PUT_ALONG_AXIS, args, 6);
}

/* masked_select(x, mask) -> out, count */
static inline dp_status dp_op_masked_select(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *mask,
    const dp_tensor *out,
    const dp_tensor *count)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(mask),
        dp_tensor_value(out),
        dp_tensor_value(count),
    };
    return dp_op_call(stream, DP_OP_MASKED_SELECT, args, 4);
}

/* nonzero(x) -> out, count */
static inline dp_status dp_op_nonzero(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_tensor *count)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(out),
        dp_tensor_value(count),
    };
    return dp_op_call(stream, DP_OP_NONZERO, args, 3);
}

/* cross_entropy(x, target, weight?; ignore_index=-100, label_smoothing=0, reduction=mean) -> out, lse? */
typedef struct dp_cross_entropy_options {
    const dp_tensor *weight;
    dp_value ignore_index; /* dp_int(...) */
    dp_value label_smoothing; /* dp_float(...) */
    int reduction; /* DP_REDUCTION_* */
    const dp_tensor *lse;
} dp_cross_entropy_options;

static inline dp_status dp_op_cross_entropy_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *target,
    const dp_tensor *out,
    const dp_cross_entropy_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(target),
        options ? dp_tensor_value(options->weight) : dp_none(),
        options ? options->ignore_index : dp_none(),
        options ? options->label_smoothing : dp_none(),
        options ? dp_int(options->reduction) : dp_none(),
        dp_tensor_value(out),
        options ? dp_tensor_value(options->lse) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_CROSS_ENTROPY, args, 8);
}

static inline dp_status dp_op_cross_entropy(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *target,
    const dp_tensor *out)
{
    return dp_op_cross_entropy_with(stream, x, target, out, NULL);
}

/* cross_entropy_bwd(dout, x, target, lse, weight?; ignore_index=-100, label_smoothing=0, reduction=mean) -> dx */
typedef struct dp_cross_entropy_bwd_options {
    const dp_tensor *weight;
    dp_value ignore_index; /* dp_int(...) */
    dp_value label_smoothing; /* dp_float(...) */
    int reduction; /* DP_REDUCTION_* */
} dp_cross_entropy_bwd_options;

static inline dp_status dp_op_cross_entropy_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *target,
    const dp_tensor *lse,
    const dp_tensor *dx,
    const dp_cross_entropy_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        dp_tensor_value(target),
        dp_tensor_value(lse),
        options ? dp_tensor_value(options->weight) : dp_none(),
        options ? options->ignore_index : dp_none(),
        options ? options->label_smoothing : dp_none(),
        options ? dp_int(options->reduction) : dp_none(),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_CROSS_ENTROPY_BWD, args, 9);
}

static inline dp_status dp_op_cross_entropy_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *target,
    const dp_tensor *lse,
    const dp_tensor *dx)
{
    return dp_op_cross_entropy_bwd_with(stream, dout, x, target, lse, dx, NULL);
}

/* dropout(x; seed, offset=0, p=0.5) -> out, mask? */
typedef struct dp_dropout_options {
    dp_value offset; /* dp_int(...) */
    dp_value p; /* dp_float(...) */
    const dp_tensor *mask;
} dp_dropout_options;

static inline dp_status dp_op_dropout_with(
    dp_stream *stream,
    const dp_tensor *x,
    int64_t seed,
    const dp_tensor *out,
    const dp_dropout_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_int(seed),
        options ? options->offset : dp_none(),
        options ? options->p : dp_none(),
        dp_tensor_value(out),
        options ? dp_tensor_value(options->mask) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_DROPOUT, args, 6);
}

static inline dp_status dp_op_dropout(
    dp_stream *stream,
    const dp_tensor *x,
    int64_t seed,
    const dp_tensor *out)
{
    return dp_op_dropout_with(stream, x, seed, out, NULL);
}

/* adamw(param, grad, exp_avg, exp_avg_sq; step, lr=0.001, beta1=0.9, beta2=0.999, eps=1e-08, weight_decay=0.01) */
typedef struct dp_adamw_options {
    dp_value lr; /* dp_float(...) */
    dp_value beta1; /* dp_float(...) */
    dp_value beta2; /* dp_float(...) */
    dp_value eps; /* dp_float(...) */
    dp_value weight_decay; /* dp_float(...) */
} dp_adamw_options;

static inline dp_status dp_op_adamw_with(
    dp_stream *stream,
    const dp_tensor *param,
    const dp_tensor *grad,
    const dp_tensor *exp_avg,
    const dp_tensor *exp_avg_sq,
    int64_t step,
    const dp_adamw_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(param),
        dp_tensor_value(grad),
        dp_tensor_value(exp_avg),
        dp_tensor_value(exp_avg_sq),
        dp_int(step),
        options ? options->lr : dp_none(),
        options ? options->beta1 : dp_none(),
        options ? options->beta2 : dp_none(),
        options ? options->eps : dp_none(),
        options ? options->weight_decay : dp_none(),
    };
    return dp_op_call(stream, DP_OP_ADAMW, args, 10);
}

static inline dp_status dp_op_adamw(
    dp_stream *stream,
    const dp_tensor *param,
    const dp_tensor *grad,
    const dp_tensor *exp_avg,
    const dp_tensor *exp_avg_sq,
    int64_t step)
{
    return dp_op_adamw_with(stream, param, grad, exp_avg, exp_avg_sq, step, NULL);
}

/* embedding_bwd(dout, x; num_embeddings, padding_index?) -> dweight */
typedef struct dp_embedding_bwd_options {
    dp_value padding_index; /* dp_int(...) */
} dp_embedding_bwd_options;

static inline dp_status dp_op_embedding_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    int64_t num_embeddings,
    const dp_tensor *dweight,
    const dp_embedding_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        dp_int(num_embeddings),
        options ? options->padding_index : dp_none(),
        dp_tensor_value(dweight),
    };
    return dp_op_call(stream, DP_OP_EMBEDDING_BWD, args, 5);
}

static inline dp_status dp_op_embedding_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    int64_t num_embeddings,
    const dp_tensor *dweight)
{
    return dp_op_embedding_bwd_with(stream, dout, x, num_embeddings, dweight, NULL);
}

/* relu_bwd(dout, x) -> dx */
static inline dp_status dp_op_relu_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *dx)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_RELU_BWD, args, 3);
}

/* sigmoid_bwd(dout, out) -> dx */
static inline dp_status dp_op_sigmoid_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *out,
    const dp_tensor *dx)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(out),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_SIGMOID_BWD, args, 3);
}

/* tanh_bwd(dout, out) -> dx */
static inline dp_status dp_op_tanh_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *out,
    const dp_tensor *dx)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(out),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_TANH_BWD, args, 3);
}

/* silu_bwd(dout, x) -> dx */
static inline dp_status dp_op_silu_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *dx)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_SILU_BWD, args, 3);
}

/* gelu_bwd(dout, x; approximate=none) -> dx */
typedef struct dp_gelu_bwd_options {
    int approximate; /* DP_GELU_* */
} dp_gelu_bwd_options;

static inline dp_status dp_op_gelu_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *dx,
    const dp_gelu_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        options ? dp_int(options->approximate) : dp_none(),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_GELU_BWD, args, 4);
}

static inline dp_status dp_op_gelu_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *dx)
{
    return dp_op_gelu_bwd_with(stream, dout, x, dx, NULL);
}

/* swiglu(x, y?, bias?) -> out */
typedef struct dp_swiglu_options {
    const dp_tensor *y;
    const dp_tensor *bias;
} dp_swiglu_options;

static inline dp_status dp_op_swiglu_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_swiglu_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? dp_tensor_value(options->y) : dp_none(),
        options ? dp_tensor_value(options->bias) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SWIGLU, args, 4);
}

static inline dp_status dp_op_swiglu(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_swiglu_with(stream, x, out, NULL);
}

/* fused_swiglu_bwd(dout, x) -> dx */
static inline dp_status dp_op_fused_swiglu_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *dx)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_FUSED_SWIGLU_BWD, args, 3);
}

/* fused_swiglu_scale(x, scale) -> out */
static inline dp_status dp_op_fused_swiglu_scale(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *scale,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(scale),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FUSED_SWIGLU_SCALE, args, 3);
}

/* fused_swiglu_scale_bwd(x, scale, dout) -> dx, dscale */
static inline dp_status dp_op_fused_swiglu_scale_bwd(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *scale,
    const dp_tensor *dout,
    const dp_tensor *dx,
    const dp_tensor *dscale)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(scale),
        dp_tensor_value(dout),
        dp_tensor_value(dx),
        dp_tensor_value(dscale),
    };
    return dp_op_call(stream, DP_OP_FUSED_SWIGLU_SCALE_BWD, args, 5);
}

/* layer_norm(x, weight?, bias?; eps=1e-05, axis=-1) -> out, mean?, variance? */
typedef struct dp_layer_norm_options {
    const dp_tensor *weight;
    const dp_tensor *bias;
    dp_value eps; /* dp_float(...) */
    dp_value axis; /* dp_int(...) */
    const dp_tensor *mean;
    const dp_tensor *variance;
} dp_layer_norm_options;

static inline dp_status dp_op_layer_norm_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_layer_norm_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? dp_tensor_value(options->weight) : dp_none(),
        options ? dp_tensor_value(options->bias) : dp_none(),
        options ? options->eps : dp_none(),
        options ? options->axis : dp_none(),
        dp_tensor_value(out),
        options ? dp_tensor_value(options->mean) : dp_none(),
        options ? dp_tensor_value(options->variance) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_LAYER_NORM, args, 8);
}

static inline dp_status dp_op_layer_norm(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_layer_norm_with(stream, x, out, NULL);
}

/* layer_norm_bwd(dout, x, mean, variance, weight?; eps=1e-05, axis=-1) -> dx, dweight?, dbias? */
typedef struct dp_layer_norm_bwd_options {
    const dp_tensor *weight;
    dp_value eps; /* dp_float(...) */
    dp_value axis; /* dp_int(...) */
    const dp_tensor *dweight;
    const dp_tensor *dbias;
} dp_layer_norm_bwd_options;

static inline dp_status dp_op_layer_norm_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *mean,
    const dp_tensor *variance,
    const dp_tensor *dx,
    const dp_layer_norm_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        dp_tensor_value(mean),
        dp_tensor_value(variance),
        options ? dp_tensor_value(options->weight) : dp_none(),
        options ? options->eps : dp_none(),
        options ? options->axis : dp_none(),
        dp_tensor_value(dx),
        options ? dp_tensor_value(options->dweight) : dp_none(),
        options ? dp_tensor_value(options->dbias) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_LAYER_NORM_BWD, args, 10);
}

static inline dp_status dp_op_layer_norm_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *mean,
    const dp_tensor *variance,
    const dp_tensor *dx)
{
    return dp_op_layer_norm_bwd_with(stream, dout, x, mean, variance, dx, NULL);
}

/* rms_norm(x, weight?; eps=1e-06) -> out */
typedef struct dp_rms_norm_options {
    const dp_tensor *weight;
    dp_value eps; /* dp_float(...) */
} dp_rms_norm_options;

static inline dp_status dp_op_rms_norm_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_rms_norm_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? dp_tensor_value(options->weight) : dp_none(),
        options ? options->eps : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_RMS_NORM, args, 4);
}

static inline dp_status dp_op_rms_norm(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_rms_norm_with(stream, x, out, NULL);
}

/* rms_norm_bwd(dout, x, weight?; eps=1e-06) -> dx, dweight? */
typedef struct dp_rms_norm_bwd_options {
    const dp_tensor *weight;
    dp_value eps; /* dp_float(...) */
    const dp_tensor *dweight;
} dp_rms_norm_bwd_options;

static inline dp_status dp_op_rms_norm_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *dx,
    const dp_rms_norm_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        options ? dp_tensor_value(options->weight) : dp_none(),
        options ? options->eps : dp_none(),
        dp_tensor_value(dx),
        options ? dp_tensor_value(options->dweight) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_RMS_NORM_BWD, args, 6);
}

static inline dp_status dp_op_rms_norm_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *dx)
{
    return dp_op_rms_norm_bwd_with(stream, dout, x, dx, NULL);
}

/* add_rms_norm(x, residual, weight?; eps=1e-06) -> out, sum */
typedef struct dp_add_rms_norm_options {
    const dp_tensor *weight;
    dp_value eps; /* dp_float(...) */
} dp_add_rms_norm_options;

static inline dp_status dp_op_add_rms_norm_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *residual,
    const dp_tensor *out,
    const dp_tensor *sum,
    const dp_add_rms_norm_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(residual),
        options ? dp_tensor_value(options->weight) : dp_none(),
        options ? options->eps : dp_none(),
        dp_tensor_value(out),
        dp_tensor_value(sum),
    };
    return dp_op_call(stream, DP_OP_ADD_RMS_NORM, args, 6);
}

static inline dp_status dp_op_add_rms_norm(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *residual,
    const dp_tensor *out,
    const dp_tensor *sum)
{
    return dp_op_add_rms_norm_with(stream, x, residual, out, sum, NULL);
}

/* softmax(x; axis=-1) -> out */
typedef struct dp_softmax_options {
    dp_value axis; /* dp_int(...) */
} dp_softmax_options;

static inline dp_status dp_op_softmax_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_softmax_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axis : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_SOFTMAX, args, 3);
}

static inline dp_status dp_op_softmax(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_softmax_with(stream, x, out, NULL);
}

/* softmax_bwd(dout, out; axis=-1) -> dx */
typedef struct dp_softmax_bwd_options {
    dp_value axis; /* dp_int(...) */
} dp_softmax_bwd_options;

static inline dp_status dp_op_softmax_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *out,
    const dp_tensor *dx,
    const dp_softmax_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(out),
        options ? options->axis : dp_none(),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_SOFTMAX_BWD, args, 4);
}

static inline dp_status dp_op_softmax_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *out,
    const dp_tensor *dx)
{
    return dp_op_softmax_bwd_with(stream, dout, out, dx, NULL);
}

/* log_softmax(x; axis=-1) -> out */
typedef struct dp_log_softmax_options {
    dp_value axis; /* dp_int(...) */
} dp_log_softmax_options;

static inline dp_status dp_op_log_softmax_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_log_softmax_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->axis : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LOG_SOFTMAX, args, 3);
}

static inline dp_status dp_op_log_softmax(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_log_softmax_with(stream, x, out, NULL);
}

/* log_softmax_bwd(dout, out; axis=-1) -> dx */
typedef struct dp_log_softmax_bwd_options {
    dp_value axis; /* dp_int(...) */
} dp_log_softmax_bwd_options;

static inline dp_status dp_op_log_softmax_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *out,
    const dp_tensor *dx,
    const dp_log_softmax_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(out),
        options ? options->axis : dp_none(),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_LOG_SOFTMAX_BWD, args, 4);
}

static inline dp_status dp_op_log_softmax_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *out,
    const dp_tensor *dx)
{
    return dp_op_log_softmax_bwd_with(stream, dout, out, dx, NULL);
}

/* rope(x, positions, cos, sin; style=half) -> out */
typedef struct dp_rope_options {
    int style; /* DP_ROPE_* */
} dp_rope_options;

static inline dp_status dp_op_rope_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *positions,
    const dp_tensor *cos,
    const dp_tensor *sin,
    const dp_tensor *out,
    const dp_rope_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(positions),
        dp_tensor_value(cos),
        dp_tensor_value(sin),
        options ? dp_int(options->style) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ROPE, args, 6);
}

static inline dp_status dp_op_rope(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *positions,
    const dp_tensor *cos,
    const dp_tensor *sin,
    const dp_tensor *out)
{
    return dp_op_rope_with(stream, x, positions, cos, sin, out, NULL);
}

/* rope_bwd(dout, positions, cos, sin; style=half) -> dx */
typedef struct dp_rope_bwd_options {
    int style; /* DP_ROPE_* */
} dp_rope_bwd_options;

static inline dp_status dp_op_rope_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *positions,
    const dp_tensor *cos,
    const dp_tensor *sin,
    const dp_tensor *dx,
    const dp_rope_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(positions),
        dp_tensor_value(cos),
        dp_tensor_value(sin),
        options ? dp_int(options->style) : dp_none(),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_ROPE_BWD, args, 6);
}

static inline dp_status dp_op_rope_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *positions,
    const dp_tensor *cos,
    const dp_tensor *sin,
    const dp_tensor *dx)
{
    return dp_op_rope_bwd_with(stream, dout, positions, cos, sin, dx, NULL);
}

/* matmul(a, b, bias?; transpose_a=false, transpose_b=false, activation=identity) -> out */
typedef struct dp_matmul_options {
    const dp_tensor *bias;
    int transpose_a;
    int transpose_b;
    int activation; /* DP_ACTIVATION_* */
} dp_matmul_options;

static inline dp_status dp_op_matmul_with(
    dp_stream *stream,
    const dp_tensor *a,
    const dp_tensor *b,
    const dp_tensor *out,
    const dp_matmul_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(a),
        dp_tensor_value(b),
        options ? dp_tensor_value(options->bias) : dp_none(),
        options ? dp_bool(options->transpose_a) : dp_none(),
        options ? dp_bool(options->transpose_b) : dp_none(),
        options ? dp_int(options->activation) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MATMUL, args, 7);
}

static inline dp_status dp_op_matmul(
    dp_stream *stream,
    const dp_tensor *a,
    const dp_tensor *b,
    const dp_tensor *out)
{
    return dp_op_matmul_with(stream, a, b, out, NULL);
}

/* attention(q, k, v, mask?; causal=false, scale?) -> out, lse? */
typedef struct dp_attention_options {
    const dp_tensor *mask;
    int causal;
    dp_value scale; /* dp_float(...) */
    const dp_tensor *lse;
} dp_attention_options;

static inline dp_status dp_op_attention_with(
    dp_stream *stream,
    const dp_tensor *q,
    const dp_tensor *k,
    const dp_tensor *v,
    const dp_tensor *out,
    const dp_attention_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(q),
        dp_tensor_value(k),
        dp_tensor_value(v),
        options ? dp_tensor_value(options->mask) : dp_none(),
        options ? dp_bool(options->causal) : dp_none(),
        options ? options->scale : dp_none(),
        dp_tensor_value(out),
        options ? dp_tensor_value(options->lse) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_ATTENTION, args, 8);
}

static inline dp_status dp_op_attention(
    dp_stream *stream,
    const dp_tensor *q,
    const dp_tensor *k,
    const dp_tensor *v,
    const dp_tensor *out)
{
    return dp_op_attention_with(stream, q, k, v, out, NULL);
}

/* attention_bwd(dout, q, k, v, out, lse, mask?; causal=false, scale?) -> dq, dk, dv */
typedef struct dp_attention_bwd_options {
    const dp_tensor *mask;
    int causal;
    dp_value scale; /* dp_float(...) */
} dp_attention_bwd_options;

static inline dp_status dp_op_attention_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *q,
    const dp_tensor *k,
    const dp_tensor *v,
    const dp_tensor *out,
    const dp_tensor *lse,
    const dp_tensor *dq,
    const dp_tensor *dk,
    const dp_tensor *dv,
    const dp_attention_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(q),
        dp_tensor_value(k),
        dp_tensor_value(v),
        dp_tensor_value(out),
        dp_tensor_value(lse),
        options ? dp_tensor_value(options->mask) : dp_none(),
        options ? dp_bool(options->causal) : dp_none(),
        options ? options->scale : dp_none(),
        dp_tensor_value(dq),
        dp_tensor_value(dk),
        dp_tensor_value(dv),
    };
    return dp_op_call(stream, DP_OP_ATTENTION_BWD, args, 12);
}

static inline dp_status dp_op_attention_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *q,
    const dp_tensor *k,
    const dp_tensor *v,
    const dp_tensor *out,
    const dp_tensor *lse,
    const dp_tensor *dq,
    const dp_tensor *dk,
    const dp_tensor *dv)
{
    return dp_op_attention_bwd_with(stream, dout, q, k, v, out, lse, dq, dk, dv, NULL);
}

/* attention_varlen(q, k, v, cu_seqlens_q, cu_seqlens_k; causal=false, scale?, max_seqlen_q?, max_seqlen_k?) -> out, lse? */
typedef struct dp_attention_varlen_options {
    int causal;
    dp_value scale; /* dp_float(...) */
    dp_value max_seqlen_q; /* dp_int(...) */
    dp_value max_seqlen_k; /* dp_int(...) */
    const dp_tensor *lse;
} dp_attention_varlen_options;

static inline dp_status dp_op_attention_varlen_with(
    dp_stream *stream,
    const dp_tensor *q,
    const dp_tensor *k,
    const dp_tensor *v,
    const dp_tensor *cu_seqlens_q,
    const dp_tensor *cu_seqlens_k,
    const dp_tensor *out,
    const dp_attention_varlen_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(q),
        dp_tensor_value(k),
        dp_tensor_value(v),
        dp_tensor_value(cu_seqlens_q),
        dp_tensor_value(cu_seqlens_k),
        options ? dp_bool(options->causal) : dp_none(),
        options ? options->scale : dp_none(),
        options ? options->max_seqlen_q : dp_none(),
        options ? options->max_seqlen_k : dp_none(),
        dp_tensor_value(out),
        options ? dp_tensor_value(options->lse) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_ATTENTION_VARLEN, args, 11);
}

static inline dp_status dp_op_attention_varlen(
    dp_stream *stream,
    const dp_tensor *q,
    const dp_tensor *k,
    const dp_tensor *v,
    const dp_tensor *cu_seqlens_q,
    const dp_tensor *cu_seqlens_k,
    const dp_tensor *out)
{
    return dp_op_attention_varlen_with(stream, q, k, v, cu_seqlens_q, cu_seqlens_k, out, NULL);
}

/* attention_varlen_bwd(dout, q, k, v, out, lse, cu_seqlens_q, cu_seqlens_k; causal=false, scale?, max_seqlen_q?, max_seqlen_k?) -> dq, dk, dv */
typedef struct dp_attention_varlen_bwd_options {
    int causal;
    dp_value scale; /* dp_float(...) */
    dp_value max_seqlen_q; /* dp_int(...) */
    dp_value max_seqlen_k; /* dp_int(...) */
} dp_attention_varlen_bwd_options;

static inline dp_status dp_op_attention_varlen_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *q,
    const dp_tensor *k,
    const dp_tensor *v,
    const dp_tensor *out,
    const dp_tensor *lse,
    const dp_tensor *cu_seqlens_q,
    const dp_tensor *cu_seqlens_k,
    const dp_tensor *dq,
    const dp_tensor *dk,
    const dp_tensor *dv,
    const dp_attention_varlen_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(q),
        dp_tensor_value(k),
        dp_tensor_value(v),
        dp_tensor_value(out),
        dp_tensor_value(lse),
        dp_tensor_value(cu_seqlens_q),
        dp_tensor_value(cu_seqlens_k),
        options ? dp_bool(options->causal) : dp_none(),
        options ? options->scale : dp_none(),
        options ? options->max_seqlen_q : dp_none(),
        options ? options->max_seqlen_k : dp_none(),
        dp_tensor_value(dq),
        dp_tensor_value(dk),
        dp_tensor_value(dv),
    };
    return dp_op_call(stream, DP_OP_ATTENTION_VARLEN_BWD, args, 15);
}

static inline dp_status dp_op_attention_varlen_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *q,
    const dp_tensor *k,
    const dp_tensor *v,
    const dp_tensor *out,
    const dp_tensor *lse,
    const dp_tensor *cu_seqlens_q,
    const dp_tensor *cu_seqlens_k,
    const dp_tensor *dq,
    const dp_tensor *dk,
    const dp_tensor *dv)
{
    return dp_op_attention_varlen_bwd_with(stream, dout, q, k, v, out, lse, cu_seqlens_q, cu_seqlens_k, dq, dk, dv, NULL);
}

/* kv_cache_write(k, v, slots, k_cache, v_cache) */
static inline dp_status dp_op_kv_cache_write(
    dp_stream *stream,
    const dp_tensor *k,
    const dp_tensor *v,
    const dp_tensor *slots,
    const dp_tensor *k_cache,
    const dp_tensor *v_cache)
{
    const dp_value args[] = {
        dp_tensor_value(k),
        dp_tensor_value(v),
        dp_tensor_value(slots),
        dp_tensor_value(k_cache),
        dp_tensor_value(v_cache),
    };
    return dp_op_call(stream, DP_OP_KV_CACHE_WRITE, args, 5);
}

/* paged_attention(q, k_cache, v_cache, block_tables, cu_seqlens_q, kv_lens; scale?) -> out */
typedef struct dp_paged_attention_options {
    dp_value scale; /* dp_float(...) */
} dp_paged_attention_options;

static inline dp_status dp_op_paged_attention_with(
    dp_stream *stream,
    const dp_tensor *q,
    const dp_tensor *k_cache,
    const dp_tensor *v_cache,
    const dp_tensor *block_tables,
    const dp_tensor *cu_seqlens_q,
    const dp_tensor *kv_lens,
    const dp_tensor *out,
    const dp_paged_attention_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(q),
        dp_tensor_value(k_cache),
        dp_tensor_value(v_cache),
        dp_tensor_value(block_tables),
        dp_tensor_value(cu_seqlens_q),
        dp_tensor_value(kv_lens),
        options ? options->scale : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_PAGED_ATTENTION, args, 8);
}

static inline dp_status dp_op_paged_attention(
    dp_stream *stream,
    const dp_tensor *q,
    const dp_tensor *k_cache,
    const dp_tensor *v_cache,
    const dp_tensor *block_tables,
    const dp_tensor *cu_seqlens_q,
    const dp_tensor *kv_lens,
    const dp_tensor *out)
{
    return dp_op_paged_attention_with(stream, q, k_cache, v_cache, block_tables, cu_seqlens_q, kv_lens, out, NULL);
}

/* speculate_pre_process(input_ids, seq_lens, draft_tokens, seq_lens_encoder; token_num) -> ids_remove_padding, batch_id_per_token, cu_seqlens_q, cu_seqlens_k, cu_seq_lens_q_output, batch_id_per_token_output, real_output_token_num */
static inline dp_status dp_op_speculate_pre_process(
    dp_stream *stream,
    const dp_tensor *input_ids,
    const dp_tensor *seq_lens,
    const dp_tensor *draft_tokens,
    const dp_tensor *seq_lens_encoder,
    int64_t token_num,
    const dp_tensor *ids_remove_padding,
    const dp_tensor *batch_id_per_token,
    const dp_tensor *cu_seqlens_q,
    const dp_tensor *cu_seqlens_k,
    const dp_tensor *cu_seq_lens_q_output,
    const dp_tensor *batch_id_per_token_output,
    const dp_tensor *real_output_token_num)
{
    const dp_value args[] = {
        dp_tensor_value(input_ids),
        dp_tensor_value(seq_lens),
        dp_tensor_value(draft_tokens),
        dp_tensor_value(seq_lens_encoder),
        dp_int(token_num),
        dp_tensor_value(ids_remove_padding),
        dp_tensor_value(batch_id_per_token),
        dp_tensor_value(cu_seqlens_q),
        dp_tensor_value(cu_seqlens_k),
        dp_tensor_value(cu_seq_lens_q_output),
        dp_tensor_value(batch_id_per_token_output),
        dp_tensor_value(real_output_token_num),
    };
    return dp_op_call(stream, DP_OP_SPECULATE_PRE_PROCESS, args, 12);
}

/* fp8_quant(x; block_rows=1, pow2=false) -> q, scale */
typedef struct dp_fp8_quant_options {
    dp_value block_rows; /* dp_int(...) */
    int pow2;
} dp_fp8_quant_options;

static inline dp_status dp_op_fp8_quant_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *q,
    const dp_tensor *scale,
    const dp_fp8_quant_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? options->block_rows : dp_none(),
        options ? dp_bool(options->pow2) : dp_none(),
        dp_tensor_value(q),
        dp_tensor_value(scale),
    };
    return dp_op_call(stream, DP_OP_FP8_QUANT, args, 5);
}

static inline dp_status dp_op_fp8_quant(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *q,
    const dp_tensor *scale)
{
    return dp_op_fp8_quant_with(stream, x, q, scale, NULL);
}

/* fp8_dequant(q, scale; block_rows=1, dtype=bf16) -> out */
typedef struct dp_fp8_dequant_options {
    dp_value block_rows; /* dp_int(...) */
    dp_value dtype; /* dp_dtype_value(...) */
} dp_fp8_dequant_options;

static inline dp_status dp_op_fp8_dequant_with(
    dp_stream *stream,
    const dp_tensor *q,
    const dp_tensor *scale,
    const dp_tensor *out,
    const dp_fp8_dequant_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(q),
        dp_tensor_value(scale),
        options ? options->block_rows : dp_none(),
        options ? options->dtype : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FP8_DEQUANT, args, 5);
}

static inline dp_status dp_op_fp8_dequant(
    dp_stream *stream,
    const dp_tensor *q,
    const dp_tensor *scale,
    const dp_tensor *out)
{
    return dp_op_fp8_dequant_with(stream, q, scale, out, NULL);
}

/* fp8_gemm(a, a_scale, b, b_scale, c?; dtype=bf16) -> out */
typedef struct dp_fp8_gemm_options {
    const dp_tensor *c;
    dp_value dtype; /* dp_dtype_value(...) */
} dp_fp8_gemm_options;

static inline dp_status dp_op_fp8_gemm_with(
    dp_stream *stream,
    const dp_tensor *a,
    const dp_tensor *a_scale,
    const dp_tensor *b,
    const dp_tensor *b_scale,
    const dp_tensor *out,
    const dp_fp8_gemm_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(a),
        dp_tensor_value(a_scale),
        dp_tensor_value(b),
        dp_tensor_value(b_scale),
        options ? dp_tensor_value(options->c) : dp_none(),
        options ? options->dtype : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FP8_GEMM, args, 7);
}

static inline dp_status dp_op_fp8_gemm(
    dp_stream *stream,
    const dp_tensor *a,
    const dp_tensor *a_scale,
    const dp_tensor *b,
    const dp_tensor *b_scale,
    const dp_tensor *out)
{
    return dp_op_fp8_gemm_with(stream, a, a_scale, b, b_scale, out, NULL);
}

/* fp8_gemm_grouped(a, a_scale, b, b_scale, group; dtype=bf16) -> out */
typedef struct dp_fp8_gemm_grouped_options {
    dp_value dtype; /* dp_dtype_value(...) */
} dp_fp8_gemm_grouped_options;

static inline dp_status dp_op_fp8_gemm_grouped_with(
    dp_stream *stream,
    const dp_tensor *a,
    const dp_tensor *a_scale,
    const dp_tensor *b,
    const dp_tensor *b_scale,
    const dp_tensor *group,
    const dp_tensor *out,
    const dp_fp8_gemm_grouped_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(a),
        dp_tensor_value(a_scale),
        dp_tensor_value(b),
        dp_tensor_value(b_scale),
        dp_tensor_value(group),
        options ? options->dtype : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FP8_GEMM_GROUPED, args, 7);
}

static inline dp_status dp_op_fp8_gemm_grouped(
    dp_stream *stream,
    const dp_tensor *a,
    const dp_tensor *a_scale,
    const dp_tensor *b,
    const dp_tensor *b_scale,
    const dp_tensor *group,
    const dp_tensor *out)
{
    return dp_op_fp8_gemm_grouped_with(stream, a, a_scale, b, b_scale, group, out, NULL);
}

/* fp8_gemm_masked(a, a_scale, b, b_scale, rows; dtype=bf16) -> out */
typedef struct dp_fp8_gemm_masked_options {
    dp_value dtype; /* dp_dtype_value(...) */
} dp_fp8_gemm_masked_options;

static inline dp_status dp_op_fp8_gemm_masked_with(
    dp_stream *stream,
    const dp_tensor *a,
    const dp_tensor *a_scale,
    const dp_tensor *b,
    const dp_tensor *b_scale,
    const dp_tensor *rows,
    const dp_tensor *out,
    const dp_fp8_gemm_masked_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(a),
        dp_tensor_value(a_scale),
        dp_tensor_value(b),
        dp_tensor_value(b_scale),
        dp_tensor_value(rows),
        options ? options->dtype : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FP8_GEMM_MASKED, args, 7);
}

static inline dp_status dp_op_fp8_gemm_masked(
    dp_stream *stream,
    const dp_tensor *a,
    const dp_tensor *a_scale,
    const dp_tensor *b,
    const dp_tensor *b_scale,
    const dp_tensor *rows,
    const dp_tensor *out)
{
    return dp_op_fp8_gemm_masked_with(stream, a, a_scale, b, b_scale, rows, out, NULL);
}

/* matmul_grouped(a, b, group) -> out */
static inline dp_status dp_op_matmul_grouped(
    dp_stream *stream,
    const dp_tensor *a,
    const dp_tensor *b,
    const dp_tensor *group,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(a),
        dp_tensor_value(b),
        dp_tensor_value(group),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MATMUL_GROUPED, args, 4);
}

/* matmul_grouped_wgrad(dout, a, group, dout_scale?, a_scale?; groups) -> db */
typedef struct dp_matmul_grouped_wgrad_options {
    const dp_tensor *dout_scale;
    const dp_tensor *a_scale;
} dp_matmul_grouped_wgrad_options;

static inline dp_status dp_op_matmul_grouped_wgrad_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *a,
    const dp_tensor *group,
    int64_t groups,
    const dp_tensor *db,
    const dp_matmul_grouped_wgrad_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(a),
        dp_tensor_value(group),
        options ? dp_tensor_value(options->dout_scale) : dp_none(),
        options ? dp_tensor_value(options->a_scale) : dp_none(),
        dp_int(groups),
        dp_tensor_value(db),
    };
    return dp_op_call(stream, DP_OP_MATMUL_GROUPED_WGRAD, args, 7);
}

static inline dp_status dp_op_matmul_grouped_wgrad(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *a,
    const dp_tensor *group,
    int64_t groups,
    const dp_tensor *db)
{
    return dp_op_matmul_grouped_wgrad_with(stream, dout, a, group, groups, db, NULL);
}

/* moe_route(logits; k, renormalize=false) -> experts, weights */
typedef struct dp_moe_route_options {
    int renormalize;
} dp_moe_route_options;

static inline dp_status dp_op_moe_route_with(
    dp_stream *stream,
    const dp_tensor *logits,
    int64_t k,
    const dp_tensor *experts,
    const dp_tensor *weights,
    const dp_moe_route_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(logits),
        dp_int(k),
        options ? dp_bool(options->renormalize) : dp_none(),
        dp_tensor_value(experts),
        dp_tensor_value(weights),
    };
    return dp_op_call(stream, DP_OP_MOE_ROUTE, args, 5);
}

static inline dp_status dp_op_moe_route(
    dp_stream *stream,
    const dp_tensor *logits,
    int64_t k,
    const dp_tensor *experts,
    const dp_tensor *weights)
{
    return dp_op_moe_route_with(stream, logits, k, experts, weights, NULL);
}

/* moe_route_bwd(dweights, logits, experts; renormalize=false) -> dlogits */
typedef struct dp_moe_route_bwd_options {
    int renormalize;
} dp_moe_route_bwd_options;

static inline dp_status dp_op_moe_route_bwd_with(
    dp_stream *stream,
    const dp_tensor *dweights,
    const dp_tensor *logits,
    const dp_tensor *experts,
    const dp_tensor *dlogits,
    const dp_moe_route_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dweights),
        dp_tensor_value(logits),
        dp_tensor_value(experts),
        options ? dp_bool(options->renormalize) : dp_none(),
        dp_tensor_value(dlogits),
    };
    return dp_op_call(stream, DP_OP_MOE_ROUTE_BWD, args, 5);
}

static inline dp_status dp_op_moe_route_bwd(
    dp_stream *stream,
    const dp_tensor *dweights,
    const dp_tensor *logits,
    const dp_tensor *experts,
    const dp_tensor *dlogits)
{
    return dp_op_moe_route_bwd_with(stream, dweights, logits, experts, dlogits, NULL);
}

/* moe_permute(x, experts, weights?; num_experts) -> out, group, rows, scale?, counts? */
typedef struct dp_moe_permute_options {
    const dp_tensor *weights;
    const dp_tensor *scale;
    const dp_tensor *counts;
} dp_moe_permute_options;

static inline dp_status dp_op_moe_permute_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *experts,
    int64_t num_experts,
    const dp_tensor *out,
    const dp_tensor *group,
    const dp_tensor *rows,
    const dp_moe_permute_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(experts),
        options ? dp_tensor_value(options->weights) : dp_none(),
        dp_int(num_experts),
        dp_tensor_value(out),
        dp_tensor_value(group),
        dp_tensor_value(rows),
        options ? dp_tensor_value(options->scale) : dp_none(),
        options ? dp_tensor_value(options->counts) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_MOE_PERMUTE, args, 9);
}

static inline dp_status dp_op_moe_permute(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *experts,
    int64_t num_experts,
    const dp_tensor *out,
    const dp_tensor *group,
    const dp_tensor *rows)
{
    return dp_op_moe_permute_with(stream, x, experts, num_experts, out, group, rows, NULL);
}

/* moe_permute_bwd(dout, rows, dscale?) -> dx, dweights? */
typedef struct dp_moe_permute_bwd_options {
    const dp_tensor *dscale;
    const dp_tensor *dweights;
} dp_moe_permute_bwd_options;

static inline dp_status dp_op_moe_permute_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *rows,
    const dp_tensor *dx,
    const dp_moe_permute_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(rows),
        options ? dp_tensor_value(options->dscale) : dp_none(),
        dp_tensor_value(dx),
        options ? dp_tensor_value(options->dweights) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_MOE_PERMUTE_BWD, args, 5);
}

static inline dp_status dp_op_moe_permute_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *rows,
    const dp_tensor *dx)
{
    return dp_op_moe_permute_bwd_with(stream, dout, rows, dx, NULL);
}

/* moe_unpermute(x, rows, weights?) -> out */
typedef struct dp_moe_unpermute_options {
    const dp_tensor *weights;
} dp_moe_unpermute_options;

static inline dp_status dp_op_moe_unpermute_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *rows,
    const dp_tensor *out,
    const dp_moe_unpermute_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(rows),
        options ? dp_tensor_value(options->weights) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_MOE_UNPERMUTE, args, 4);
}

static inline dp_status dp_op_moe_unpermute(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *rows,
    const dp_tensor *out)
{
    return dp_op_moe_unpermute_with(stream, x, rows, out, NULL);
}

/* moe_unpermute_bwd(dout, rows, x, weights?) -> dx, dweights? */
typedef struct dp_moe_unpermute_bwd_options {
    const dp_tensor *weights;
    const dp_tensor *dweights;
} dp_moe_unpermute_bwd_options;

static inline dp_status dp_op_moe_unpermute_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *rows,
    const dp_tensor *x,
    const dp_tensor *dx,
    const dp_moe_unpermute_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(rows),
        dp_tensor_value(x),
        options ? dp_tensor_value(options->weights) : dp_none(),
        dp_tensor_value(dx),
        options ? dp_tensor_value(options->dweights) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_MOE_UNPERMUTE_BWD, args, 6);
}

static inline dp_status dp_op_moe_unpermute_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *rows,
    const dp_tensor *x,
    const dp_tensor *dx)
{
    return dp_op_moe_unpermute_bwd_with(stream, dout, rows, x, dx, NULL);
}

/* fused_swiglu_scale_fp8_quant(x, scale; pow2=false) -> q, q_scale */
typedef struct dp_fused_swiglu_scale_fp8_quant_options {
    int pow2;
} dp_fused_swiglu_scale_fp8_quant_options;

static inline dp_status dp_op_fused_swiglu_scale_fp8_quant_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *scale,
    const dp_tensor *q,
    const dp_tensor *q_scale,
    const dp_fused_swiglu_scale_fp8_quant_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(scale),
        options ? dp_bool(options->pow2) : dp_none(),
        dp_tensor_value(q),
        dp_tensor_value(q_scale),
    };
    return dp_op_call(stream, DP_OP_FUSED_SWIGLU_SCALE_FP8_QUANT, args, 5);
}

static inline dp_status dp_op_fused_swiglu_scale_fp8_quant(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *scale,
    const dp_tensor *q,
    const dp_tensor *q_scale)
{
    return dp_op_fused_swiglu_scale_fp8_quant_with(stream, x, scale, q, q_scale, NULL);
}

/* fused_moe(x, gate, w1, w2; k, renormalize=false) -> out */
typedef struct dp_fused_moe_options {
    int renormalize;
} dp_fused_moe_options;

static inline dp_status dp_op_fused_moe_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *gate,
    const dp_tensor *w1,
    const dp_tensor *w2,
    int64_t k,
    const dp_tensor *out,
    const dp_fused_moe_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(gate),
        dp_tensor_value(w1),
        dp_tensor_value(w2),
        dp_int(k),
        options ? dp_bool(options->renormalize) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FUSED_MOE, args, 7);
}

static inline dp_status dp_op_fused_moe(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *gate,
    const dp_tensor *w1,
    const dp_tensor *w2,
    int64_t k,
    const dp_tensor *out)
{
    return dp_op_fused_moe_with(stream, x, gate, w1, w2, k, out, NULL);
}

/* speculate_verify(target_tokens, cu_seqlens, draft_tokens, end_tokens?, max_tokens?) -> accept_tokens, accept_num, stop_flags */
typedef struct dp_speculate_verify_options {
    const dp_tensor *end_tokens;
    const dp_tensor *max_tokens;
} dp_speculate_verify_options;

static inline dp_status dp_op_speculate_verify_with(
    dp_stream *stream,
    const dp_tensor *target_tokens,
    const dp_tensor *cu_seqlens,
    const dp_tensor *draft_tokens,
    const dp_tensor *accept_tokens,
    const dp_tensor *accept_num,
    const dp_tensor *stop_flags,
    const dp_speculate_verify_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(target_tokens),
        dp_tensor_value(cu_seqlens),
        dp_tensor_value(draft_tokens),
        options ? dp_tensor_value(options->end_tokens) : dp_none(),
        options ? dp_tensor_value(options->max_tokens) : dp_none(),
        dp_tensor_value(accept_tokens),
        dp_tensor_value(accept_num),
        dp_tensor_value(stop_flags),
    };
    return dp_op_call(stream, DP_OP_SPECULATE_VERIFY, args, 8);
}

static inline dp_status dp_op_speculate_verify(
    dp_stream *stream,
    const dp_tensor *target_tokens,
    const dp_tensor *cu_seqlens,
    const dp_tensor *draft_tokens,
    const dp_tensor *accept_tokens,
    const dp_tensor *accept_num,
    const dp_tensor *stop_flags)
{
    return dp_op_speculate_verify_with(stream, target_tokens, cu_seqlens, draft_tokens, accept_tokens, accept_num, stop_flags, NULL);
}

/* top_p_sampling(probs, p, u; top_k=0) -> ids */
typedef struct dp_top_p_sampling_options {
    dp_value top_k; /* dp_int(...) */
} dp_top_p_sampling_options;

static inline dp_status dp_op_top_p_sampling_with(
    dp_stream *stream,
    const dp_tensor *probs,
    const dp_tensor *p,
    const dp_tensor *u,
    const dp_tensor *ids,
    const dp_top_p_sampling_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(probs),
        dp_tensor_value(p),
        dp_tensor_value(u),
        options ? options->top_k : dp_none(),
        dp_tensor_value(ids),
    };
    return dp_op_call(stream, DP_OP_TOP_P_SAMPLING, args, 5);
}

static inline dp_status dp_op_top_p_sampling(
    dp_stream *stream,
    const dp_tensor *probs,
    const dp_tensor *p,
    const dp_tensor *u,
    const dp_tensor *ids)
{
    return dp_op_top_p_sampling_with(stream, probs, p, u, ids, NULL);
}

/* weight_quant(w; bits, group=128) -> q, scale */
typedef struct dp_weight_quant_options {
    dp_value group; /* dp_int(...) */
} dp_weight_quant_options;

static inline dp_status dp_op_weight_quant_with(
    dp_stream *stream,
    const dp_tensor *w,
    int64_t bits,
    const dp_tensor *q,
    const dp_tensor *scale,
    const dp_weight_quant_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(w),
        dp_int(bits),
        options ? options->group : dp_none(),
        dp_tensor_value(q),
        dp_tensor_value(scale),
    };
    return dp_op_call(stream, DP_OP_WEIGHT_QUANT, args, 5);
}

static inline dp_status dp_op_weight_quant(
    dp_stream *stream,
    const dp_tensor *w,
    int64_t bits,
    const dp_tensor *q,
    const dp_tensor *scale)
{
    return dp_op_weight_quant_with(stream, w, bits, q, scale, NULL);
}

/* weight_only_linear(x, q, scale, bias?; bits, group=128, activation=identity) -> out */
typedef struct dp_weight_only_linear_options {
    const dp_tensor *bias;
    dp_value group; /* dp_int(...) */
    int activation; /* DP_ACTIVATION_* */
} dp_weight_only_linear_options;

static inline dp_status dp_op_weight_only_linear_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *q,
    const dp_tensor *scale,
    int64_t bits,
    const dp_tensor *out,
    const dp_weight_only_linear_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(q),
        dp_tensor_value(scale),
        options ? dp_tensor_value(options->bias) : dp_none(),
        dp_int(bits),
        options ? options->group : dp_none(),
        options ? dp_int(options->activation) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_WEIGHT_ONLY_LINEAR, args, 8);
}

static inline dp_status dp_op_weight_only_linear(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *q,
    const dp_tensor *scale,
    int64_t bits,
    const dp_tensor *out)
{
    return dp_op_weight_only_linear_with(stream, x, q, scale, bits, out, NULL);
}

/* quantize_linear(x, scale, zero_point?; axis=1, block_size=0, dtype?, saturate=true) -> out */
typedef struct dp_quantize_linear_options {
    const dp_tensor *zero_point;
    dp_value axis; /* dp_int(...) */
    dp_value block_size; /* dp_int(...) */
    dp_value dtype; /* dp_dtype_value(...) */
    dp_value saturate; /* dp_bool(...) */
} dp_quantize_linear_options;

static inline dp_status dp_op_quantize_linear_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *scale,
    const dp_tensor *out,
    const dp_quantize_linear_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(scale),
        options ? dp_tensor_value(options->zero_point) : dp_none(),
        options ? options->axis : dp_none(),
        options ? options->block_size : dp_none(),
        options ? options->dtype : dp_none(),
        options ? options->saturate : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_QUANTIZE_LINEAR, args, 8);
}

static inline dp_status dp_op_quantize_linear(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *scale,
    const dp_tensor *out)
{
    return dp_op_quantize_linear_with(stream, x, scale, out, NULL);
}

/* dequantize_linear(x, scale, zero_point?; axis=1, block_size=0, dtype?) -> out */
typedef struct dp_dequantize_linear_options {
    const dp_tensor *zero_point;
    dp_value axis; /* dp_int(...) */
    dp_value block_size; /* dp_int(...) */
    dp_value dtype; /* dp_dtype_value(...) */
} dp_dequantize_linear_options;

static inline dp_status dp_op_dequantize_linear_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *scale,
    const dp_tensor *out,
    const dp_dequantize_linear_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(scale),
        options ? dp_tensor_value(options->zero_point) : dp_none(),
        options ? options->axis : dp_none(),
        options ? options->block_size : dp_none(),
        options ? options->dtype : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_DEQUANTIZE_LINEAR, args, 7);
}

static inline dp_status dp_op_dequantize_linear(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *scale,
    const dp_tensor *out)
{
    return dp_op_dequantize_linear_with(stream, x, scale, out, NULL);
}

/* conv2d(x, weight, bias?; strides?, paddings?, dilations?, groups=1) -> out */
typedef struct dp_conv2d_options {
    const dp_tensor *bias;
    dp_value strides; /* dp_ints(...) */
    dp_value paddings; /* dp_ints(...) */
    dp_value dilations; /* dp_ints(...) */
    dp_value groups; /* dp_int(...) */
} dp_conv2d_options;

static inline dp_status dp_op_conv2d_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *weight,
    const dp_tensor *out,
    const dp_conv2d_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(weight),
        options ? dp_tensor_value(options->bias) : dp_none(),
        options ? options->strides : dp_none(),
        options ? options->paddings : dp_none(),
        options ? options->dilations : dp_none(),
        options ? options->groups : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_CONV2D, args, 8);
}

static inline dp_status dp_op_conv2d(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *weight,
    const dp_tensor *out)
{
    return dp_op_conv2d_with(stream, x, weight, out, NULL);
}

/* fused_conv2d_add_act(x, weight, bias?, residual?; strides?, paddings?, dilations?, groups=1, activation=identity) -> out */
typedef struct dp_fused_conv2d_add_act_options {
    const dp_tensor *bias;
    const dp_tensor *residual;
    dp_value strides; /* dp_ints(...) */
    dp_value paddings; /* dp_ints(...) */
    dp_value dilations; /* dp_ints(...) */
    dp_value groups; /* dp_int(...) */
    int activation; /* DP_ACTIVATION_* */
} dp_fused_conv2d_add_act_options;

static inline dp_status dp_op_fused_conv2d_add_act_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *weight,
    const dp_tensor *out,
    const dp_fused_conv2d_add_act_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(weight),
        options ? dp_tensor_value(options->bias) : dp_none(),
        options ? dp_tensor_value(options->residual) : dp_none(),
        options ? options->strides : dp_none(),
        options ? options->paddings : dp_none(),
        options ? options->dilations : dp_none(),
        options ? options->groups : dp_none(),
        options ? dp_int(options->activation) : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_FUSED_CONV2D_ADD_ACT, args, 10);
}

static inline dp_status dp_op_fused_conv2d_add_act(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *weight,
    const dp_tensor *out)
{
    return dp_op_fused_conv2d_add_act_with(stream, x, weight, out, NULL);
}

/* conv2d_bwd(dout, x, weight; strides?, paddings?, dilations?, groups=1) -> dx?, dweight?, dbias? */
typedef struct dp_conv2d_bwd_options {
    dp_value strides; /* dp_ints(...) */
    dp_value paddings; /* dp_ints(...) */
    dp_value dilations; /* dp_ints(...) */
    dp_value groups; /* dp_int(...) */
    const dp_tensor *dx;
    const dp_tensor *dweight;
    const dp_tensor *dbias;
} dp_conv2d_bwd_options;

static inline dp_status dp_op_conv2d_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *weight,
    const dp_conv2d_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        dp_tensor_value(weight),
        options ? options->strides : dp_none(),
        options ? options->paddings : dp_none(),
        options ? options->dilations : dp_none(),
        options ? options->groups : dp_none(),
        options ? dp_tensor_value(options->dx) : dp_none(),
        options ? dp_tensor_value(options->dweight) : dp_none(),
        options ? dp_tensor_value(options->dbias) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_CONV2D_BWD, args, 10);
}

static inline dp_status dp_op_conv2d_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *weight)
{
    return dp_op_conv2d_bwd_with(stream, dout, x, weight, NULL);
}

/* conv_transpose(x, weight, bias?; strides?, paddings?, output_paddings?, dilations?, groups=1) -> out */
typedef struct dp_conv_transpose_options {
    const dp_tensor *bias;
    dp_value strides; /* dp_ints(...) */
    dp_value paddings; /* dp_ints(...) */
    dp_value output_paddings; /* dp_ints(...) */
    dp_value dilations; /* dp_ints(...) */
    dp_value groups; /* dp_int(...) */
} dp_conv_transpose_options;

static inline dp_status dp_op_conv_transpose_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *weight,
    const dp_tensor *out,
    const dp_conv_transpose_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(weight),
        options ? dp_tensor_value(options->bias) : dp_none(),
        options ? options->strides : dp_none(),
        options ? options->paddings : dp_none(),
        options ? options->output_paddings : dp_none(),
        options ? options->dilations : dp_none(),
        options ? options->groups : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_CONV_TRANSPOSE, args, 9);
}

static inline dp_status dp_op_conv_transpose(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *weight,
    const dp_tensor *out)
{
    return dp_op_conv_transpose_with(stream, x, weight, out, NULL);
}

/* elementwise_chain(x1, x2?, x3?, x4?, x5?, x6?, x7?, x8?; program, encoding, dtype) -> out
 * Experimental: what its arguments mean is outside the ABI, and may change. */
typedef struct dp_elementwise_chain_options {
    dp_value x2; /* dp_tensor_value(...), dp_int(...) or dp_float(...) */
    dp_value x3; /* dp_tensor_value(...), dp_int(...) or dp_float(...) */
    dp_value x4; /* dp_tensor_value(...), dp_int(...) or dp_float(...) */
    dp_value x5; /* dp_tensor_value(...), dp_int(...) or dp_float(...) */
    dp_value x6; /* dp_tensor_value(...), dp_int(...) or dp_float(...) */
    dp_value x7; /* dp_tensor_value(...), dp_int(...) or dp_float(...) */
    dp_value x8; /* dp_tensor_value(...), dp_int(...) or dp_float(...) */
} dp_elementwise_chain_options;

static inline dp_status dp_op_elementwise_chain_with(
    dp_stream *stream,
    const dp_tensor *x1,
    dp_value program,
    int64_t encoding,
    dp_dtype dtype,
    const dp_tensor *out,
    const dp_elementwise_chain_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x1),
        options ? options->x2 : dp_none(),
        options ? options->x3 : dp_none(),
        options ? options->x4 : dp_none(),
        options ? options->x5 : dp_none(),
        options ? options->x6 : dp_none(),
        options ? options->x7 : dp_none(),
        options ? options->x8 : dp_none(),
        program,
        dp_int(encoding),
        dp_dtype_value(dtype),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ELEMENTWISE_CHAIN, args, 12);
}

static inline dp_status dp_op_elementwise_chain(
    dp_stream *stream,
    const dp_tensor *x1,
    dp_value program,
    int64_t encoding,
    dp_dtype dtype,
    const dp_tensor *out)
{
    return dp_op_elementwise_chain_with(stream, x1, program, encoding, dtype, out, NULL);
}

static inline dp_status dp_op_elementwise_chain_values(
    dp_stream *stream,
    dp_value x1,
    dp_value program,
    int64_t encoding,
    dp_dtype dtype,
    const dp_tensor *out,
    const dp_elementwise_chain_options *options)
{
    const dp_value args[] = {
        x1,
        options ? options->x2 : dp_none(),
        options ? options->x3 : dp_none(),
        options ? options->x4 : dp_none(),
        options ? options->x5 : dp_none(),
        options ? options->x6 : dp_none(),
        options ? options->x7 : dp_none(),
        options ? options->x8 : dp_none(),
        program,
        dp_int(encoding),
        dp_dtype_value(dtype),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ELEMENTWISE_CHAIN, args, 12);
}

/* max_pool2d(x; kernel, strides?, paddings?, dilations?, ceil_mode=false) -> out, indices? */
typedef struct dp_max_pool2d_options {
    dp_value strides; /* dp_ints(...) */
    dp_value paddings; /* dp_ints(...) */
    dp_value dilations; /* dp_ints(...) */
    int ceil_mode;
    const dp_tensor *indices;
} dp_max_pool2d_options;

static inline dp_status dp_op_max_pool2d_with(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value kernel,
    const dp_tensor *out,
    const dp_max_pool2d_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        kernel,
        options ? options->strides : dp_none(),
        options ? options->paddings : dp_none(),
        options ? options->dilations : dp_none(),
        options ? dp_bool(options->ceil_mode) : dp_none(),
        dp_tensor_value(out),
        options ? dp_tensor_value(options->indices) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_MAX_POOL2D, args, 8);
}

static inline dp_status dp_op_max_pool2d(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value kernel,
    const dp_tensor *out)
{
    return dp_op_max_pool2d_with(stream, x, kernel, out, NULL);
}

/* max_pool2d_bwd(dout, x; kernel, strides?, paddings?, dilations?, ceil_mode=false) -> dx */
typedef struct dp_max_pool2d_bwd_options {
    dp_value strides; /* dp_ints(...) */
    dp_value paddings; /* dp_ints(...) */
    dp_value dilations; /* dp_ints(...) */
    int ceil_mode;
} dp_max_pool2d_bwd_options;

static inline dp_status dp_op_max_pool2d_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    dp_value kernel,
    const dp_tensor *dx,
    const dp_max_pool2d_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        kernel,
        options ? options->strides : dp_none(),
        options ? options->paddings : dp_none(),
        options ? options->dilations : dp_none(),
        options ? dp_bool(options->ceil_mode) : dp_none(),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_MAX_POOL2D_BWD, args, 8);
}

static inline dp_status dp_op_max_pool2d_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    dp_value kernel,
    const dp_tensor *dx)
{
    return dp_op_max_pool2d_bwd_with(stream, dout, x, kernel, dx, NULL);
}

/* avg_pool2d(x; kernel, strides?, paddings?, ceil_mode=false, count_include_pad=true, divisor=0) -> out */
typedef struct dp_avg_pool2d_options {
    dp_value strides; /* dp_ints(...) */
    dp_value paddings; /* dp_ints(...) */
    int ceil_mode;
    dp_value count_include_pad; /* dp_bool(...) */
    dp_value divisor; /* dp_int(...) */
} dp_avg_pool2d_options;

static inline dp_status dp_op_avg_pool2d_with(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value kernel,
    const dp_tensor *out,
    const dp_avg_pool2d_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        kernel,
        options ? options->strides : dp_none(),
        options ? options->paddings : dp_none(),
        options ? dp_bool(options->ceil_mode) : dp_none(),
        options ? options->count_include_pad : dp_none(),
        options ? options->divisor : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_AVG_POOL2D, args, 8);
}

static inline dp_status dp_op_avg_pool2d(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value kernel,
    const dp_tensor *out)
{
    return dp_op_avg_pool2d_with(stream, x, kernel, out, NULL);
}

/* avg_pool2d_bwd(dout; input_size, kernel, strides?, paddings?, ceil_mode=false, count_include_pad=true, divisor=0) -> dx */
typedef struct dp_avg_pool2d_bwd_options {
    dp_value strides; /* dp_ints(...) */
    dp_value paddings; /* dp_ints(...) */
    int ceil_mode;
    dp_value count_include_pad; /* dp_bool(...) */
    dp_value divisor; /* dp_int(...) */
} dp_avg_pool2d_bwd_options;

static inline dp_status dp_op_avg_pool2d_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    dp_value input_size,
    dp_value kernel,
    const dp_tensor *dx,
    const dp_avg_pool2d_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        input_size,
        kernel,
        options ? options->strides : dp_none(),
        options ? options->paddings : dp_none(),
        options ? dp_bool(options->ceil_mode) : dp_none(),
        options ? options->count_include_pad : dp_none(),
        options ? options->divisor : dp_none(),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_AVG_POOL2D_BWD, args, 9);
}

static inline dp_status dp_op_avg_pool2d_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    dp_value input_size,
    dp_value kernel,
    const dp_tensor *dx)
{
    return dp_op_avg_pool2d_bwd_with(stream, dout, input_size, kernel, dx, NULL);
}

/* adaptive_avg_pool2d(x; size) -> out */
static inline dp_status dp_op_adaptive_avg_pool2d(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value size,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        size,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ADAPTIVE_AVG_POOL2D, args, 3);
}

/* adaptive_avg_pool2d_bwd(dout; input_size) -> dx */
static inline dp_status dp_op_adaptive_avg_pool2d_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    dp_value input_size,
    const dp_tensor *dx)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        input_size,
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_ADAPTIVE_AVG_POOL2D_BWD, args, 3);
}

/* adaptive_max_pool2d(x; size) -> out, indices? */
typedef struct dp_adaptive_max_pool2d_options {
    const dp_tensor *indices;
} dp_adaptive_max_pool2d_options;

static inline dp_status dp_op_adaptive_max_pool2d_with(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value size,
    const dp_tensor *out,
    const dp_adaptive_max_pool2d_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        size,
        dp_tensor_value(out),
        options ? dp_tensor_value(options->indices) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_ADAPTIVE_MAX_POOL2D, args, 4);
}

static inline dp_status dp_op_adaptive_max_pool2d(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value size,
    const dp_tensor *out)
{
    return dp_op_adaptive_max_pool2d_with(stream, x, size, out, NULL);
}

/* adaptive_max_pool2d_bwd(dout, x) -> dx */
static inline dp_status dp_op_adaptive_max_pool2d_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *dx)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        dp_tensor_value(dx),
    };
    return dp_op_call(stream, DP_OP_ADAPTIVE_MAX_POOL2D_BWD, args, 3);
}

/* batch_norm(x, weight?, bias?, running_mean?, running_variance?; training=false, momentum=0.1, eps=1e-05, unbiased=true) -> out, mean?, variance?, new_running_mean?, new_running_variance? */
typedef struct dp_batch_norm_options {
    const dp_tensor *weight;
    const dp_tensor *bias;
    const dp_tensor *running_mean;
    const dp_tensor *running_variance;
    int training;
    dp_value momentum; /* dp_float(...) */
    dp_value eps; /* dp_float(...) */
    dp_value unbiased; /* dp_bool(...) */
    const dp_tensor *mean;
    const dp_tensor *variance;
    const dp_tensor *new_running_mean;
    const dp_tensor *new_running_variance;
} dp_batch_norm_options;

static inline dp_status dp_op_batch_norm_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out,
    const dp_batch_norm_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        options ? dp_tensor_value(options->weight) : dp_none(),
        options ? dp_tensor_value(options->bias) : dp_none(),
        options ? dp_tensor_value(options->running_mean) : dp_none(),
        options ? dp_tensor_value(options->running_variance) : dp_none(),
        options ? dp_bool(options->training) : dp_none(),
        options ? options->momentum : dp_none(),
        options ? options->eps : dp_none(),
        options ? options->unbiased : dp_none(),
        dp_tensor_value(out),
        options ? dp_tensor_value(options->mean) : dp_none(),
        options ? dp_tensor_value(options->variance) : dp_none(),
        options ? dp_tensor_value(options->new_running_mean) : dp_none(),
        options ? dp_tensor_value(options->new_running_variance) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_BATCH_NORM, args, 14);
}

static inline dp_status dp_op_batch_norm(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *out)
{
    return dp_op_batch_norm_with(stream, x, out, NULL);
}

/* batch_norm_bwd(dout, x, weight?, mean, variance; training=false, eps=1e-05) -> dx?, dweight?, dbias? */
typedef struct dp_batch_norm_bwd_options {
    const dp_tensor *weight;
    int training;
    dp_value eps; /* dp_float(...) */
    const dp_tensor *dx;
    const dp_tensor *dweight;
    const dp_tensor *dbias;
} dp_batch_norm_bwd_options;

static inline dp_status dp_op_batch_norm_bwd_with(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *mean,
    const dp_tensor *variance,
    const dp_batch_norm_bwd_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(dout),
        dp_tensor_value(x),
        options ? dp_tensor_value(options->weight) : dp_none(),
        dp_tensor_value(mean),
        dp_tensor_value(variance),
        options ? dp_bool(options->training) : dp_none(),
        options ? options->eps : dp_none(),
        options ? dp_tensor_value(options->dx) : dp_none(),
        options ? dp_tensor_value(options->dweight) : dp_none(),
        options ? dp_tensor_value(options->dbias) : dp_none(),
    };
    return dp_op_call(stream, DP_OP_BATCH_NORM_BWD, args, 10);
}

static inline dp_status dp_op_batch_norm_bwd(
    dp_stream *stream,
    const dp_tensor *dout,
    const dp_tensor *x,
    const dp_tensor *mean,
    const dp_tensor *variance)
{
    return dp_op_batch_norm_bwd_with(stream, dout, x, mean, variance, NULL);
}

/* interpolate(x; size, mode=nearest, align_corners=false, scale_d=0, scale_h=0, scale_w=0) -> out */
typedef struct dp_interpolate_options {
    int mode; /* DP_INTERPOLATE_* */
    int align_corners;
    dp_value scale_d; /* dp_float(...) */
    dp_value scale_h; /* dp_float(...) */
    dp_value scale_w; /* dp_float(...) */
} dp_interpolate_options;

static inline dp_status dp_op_interpolate_with(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value size,
    const dp_tensor *out,
    const dp_interpolate_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        size,
        options ? dp_int(options->mode) : dp_none(),
        options ? dp_bool(options->align_corners) : dp_none(),
        options ? options->scale_d : dp_none(),
        options ? options->scale_h : dp_none(),
        options ? options->scale_w : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_INTERPOLATE, args, 8);
}

static inline dp_status dp_op_interpolate(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value size,
    const dp_tensor *out)
{
    return dp_op_interpolate_with(stream, x, size, out, NULL);
}

/* pad(x; paddings, mode=constant, value=0) -> out */
typedef struct dp_pad_options {
    int mode; /* DP_PAD_* */
    dp_value value; /* dp_int(...) or dp_float(...) */
} dp_pad_options;

static inline dp_status dp_op_pad_with(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value paddings,
    const dp_tensor *out,
    const dp_pad_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        paddings,
        options ? dp_int(options->mode) : dp_none(),
        options ? options->value : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_PAD, args, 5);
}

static inline dp_status dp_op_pad(
    dp_stream *stream,
    const dp_tensor *x,
    dp_value paddings,
    const dp_tensor *out)
{
    return dp_op_pad_with(stream, x, paddings, out, NULL);
}

/* nms(boxes, scores, categories?; threshold) -> indices, count */
typedef struct dp_nms_options {
    const dp_tensor *categories;
} dp_nms_options;

static inline dp_status dp_op_nms_with(
    dp_stream *stream,
    const dp_tensor *boxes,
    const dp_tensor *scores,
    double threshold,
    const dp_tensor *indices,
    const dp_tensor *count,
    const dp_nms_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(boxes),
        dp_tensor_value(scores),
        options ? dp_tensor_value(options->categories) : dp_none(),
        dp_float(threshold),
        dp_tensor_value(indices),
        dp_tensor_value(count),
    };
    return dp_op_call(stream, DP_OP_NMS, args, 6);
}

static inline dp_status dp_op_nms(
    dp_stream *stream,
    const dp_tensor *boxes,
    const dp_tensor *scores,
    double threshold,
    const dp_tensor *indices,
    const dp_tensor *count)
{
    return dp_op_nms_with(stream, boxes, scores, threshold, indices, count, NULL);
}

/* addcmul(x, y, z; alpha=1) -> out */
typedef struct dp_addcmul_options {
    dp_value alpha; /* dp_int(...) or dp_float(...) */
} dp_addcmul_options;

static inline dp_status dp_op_addcmul_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *z,
    const dp_tensor *out,
    const dp_addcmul_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(z),
        options ? options->alpha : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ADDCMUL, args, 5);
}

static inline dp_status dp_op_addcmul(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *z,
    const dp_tensor *out)
{
    return dp_op_addcmul_with(stream, x, y, z, out, NULL);
}

static inline dp_status dp_op_addcmul_values(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    dp_value z,
    const dp_tensor *out,
    const dp_addcmul_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        z,
        options ? options->alpha : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ADDCMUL, args, 5);
}

/* addcdiv(x, y, z; alpha=1) -> out */
typedef struct dp_addcdiv_options {
    dp_value alpha; /* dp_int(...) or dp_float(...) */
} dp_addcdiv_options;

static inline dp_status dp_op_addcdiv_with(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *z,
    const dp_tensor *out,
    const dp_addcdiv_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(z),
        options ? options->alpha : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ADDCDIV, args, 5);
}

static inline dp_status dp_op_addcdiv(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *z,
    const dp_tensor *out)
{
    return dp_op_addcdiv_with(stream, x, y, z, out, NULL);
}

static inline dp_status dp_op_addcdiv_values(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    dp_value z,
    const dp_tensor *out,
    const dp_addcdiv_options *options)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        z,
        options ? options->alpha : dp_none(),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_ADDCDIV, args, 5);
}

/* lerp(x, y, weight) -> out */
static inline dp_status dp_op_lerp(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    const dp_tensor *weight,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        dp_tensor_value(weight),
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LERP, args, 4);
}

static inline dp_status dp_op_lerp_values(
    dp_stream *stream,
    const dp_tensor *x,
    const dp_tensor *y,
    dp_value weight,
    const dp_tensor *out)
{
    const dp_value args[] = {
        dp_tensor_value(x),
        dp_tensor_value(y),
        weight,
        dp_tensor_value(out),
    };
    return dp_op_call(stream, DP_OP_LERP, args, 4);
}

#endif
