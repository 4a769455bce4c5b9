/* copy and cast. */
#include "define.h"

enum { COPY_X, COPY_OUT };

static const dp_arg_def copy_args[] = {
    [COPY_X] = INPUT("x", "any shape"),
    [COPY_OUT] = OUTPUT("out", "as x", .may_alias = BIT(COPY_X)),
};

static dp_status copy_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[COPY_X].as.tensor;
    outputs[COPY_OUT] = dp_shaped_like(x, x->dtype);
    return DP_OK;
}

static dp_status copy_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, COPY_X);
    dp_move(dp_call_tensor(call, COPY_OUT), 0, x, 0, dp_tensor_count(x));
    return DP_OK;
}

const dp_op_def dp_def_copy = {
    OPERATOR(1, "copy", copy_args),
    .doc = "The same elements, bit for bit, at the strides of `out`.",
    .dtypes = dp_all_dtypes,
    .infer = copy_infer,
    .reference = copy_reference,
};

enum { CAST_X, CAST_DTYPE, CAST_OUT };

static const dp_arg_def cast_args[] = {
    [CAST_X] = INPUT("x", "any shape"),
    [CAST_DTYPE] = ARG(DP_VALUE_DTYPE, 0, "dtype", "any dtype"),
    [CAST_OUT] = OUTPUT("out", "x's shape, in `dtype`", .may_alias = BIT(CAST_X)),
};

static dp_status cast_infer(const dp_value *args, dp_tensor *outputs)
{
    outputs[CAST_OUT] =
        dp_shaped_like(args[CAST_X].as.tensor, (dp_dtype)args[CAST_DTYPE].as.integer);
    return DP_OK;
}

/* A double that rounds to any narrower float as the integer itself would: the bits that do not fit
 * are folded into the last one that does, so that they still break a tie. */
static double round_to_odd(int64_t value)
{
    const uint64_t excess = (1U << 11) - 1;
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    if (magnitude >> 53 && magnitude & excess)
        magnitude = (magnitude & ~excess) | (excess + 1);
    return value < 0 ? -(double)magnitude : (double)magnitude;
}

static dp_status cast_reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, CAST_X);
    const dp_tensor *out = dp_call_tensor(call, CAST_OUT);
    const int64_t count = dp_tensor_count(x);
    for (int64_t i = 0; i < count; i++) {
        if (dp_dtype_is_float(x->dtype) || out->dtype == DP_F64)
            dp_set(out, i, dp_get(x, i));
        else if (dp_dtype_is_float(out->dtype))
            dp_set(out, i, round_to_odd(dp_get_int(x, i)));
        else
            dp_set_int(out, i, dp_get_int(x, i));
    }
    return DP_OK;
}

const dp_op_def dp_def_cast = {
    OPERATOR(2, "cast", cast_args),
    .doc = "The same values in another dtype. To a float they are rounded once, to nearest even; "
           "f8e4m3 saturates at ±448 and the others overflow to infinity. To an integer they are "
           "cut towards zero and saturate, and NaN becomes 0. To bool, all but zero is true.",
    .dtypes = dp_all_dtypes,
    .infer = cast_infer,
    .reference = cast_reference,
};
