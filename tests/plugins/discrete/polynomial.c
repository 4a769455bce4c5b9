/* An operator of the vendor's own. */
#include "discrete.h"

#include "ops/define.h"

enum { X, COEFFICIENTS, OUT };

static const dp_arg_def args[] = {
    [X] = INPUT("x", "any shape"),
    [COEFFICIENTS] = ARG(DP_VALUE_INTS, 0, "coefficients", "from 1 to 8, the highest power first"),
    [OUT] = OUTPUT("out", "as x", .may_alias = BIT(X)),
};

static dp_status infer(const dp_value *values, dp_tensor *outputs)
{
    const dp_tensor *x = values[X].as.tensor;
    const uint32_t count = values[COEFFICIENTS].count;
    if (count < 1 || count > MOST_LIST_ITEMS)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "there are %u coefficients, not 1 to %d", count,
                       MOST_LIST_ITEMS);
    outputs[OUT] = dp_tensor_make(NULL, x->dtype, x->rank, x->shape);
    return DP_OK;
}

static dp_status reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_value *coefficients = &call->args[COEFFICIENTS];
    for (int64_t i = 0; i < dp_tensor_count(x); i++) {
        double sum = (double)coefficients->as.integers[0];
        for (uint32_t k = 1; k < coefficients->count; k++)
            sum = sum * dp_get(x, i) + (double)coefficients->as.integers[k];
        dp_set(dp_call_tensor(call, OUT), i, sum);
    }
    return DP_OK;
}

static const dp_op_case cases[] = {
    CASE("small", "x=[5,67] coefficients=2,-3,1"),
    CASE("known", "x=[3]:values(0,1,2) coefficients=1,0,-2,5 out:expect(5,4,9)"),
    CASE("empty", "x=[0,4] coefficients=1,1"),
};

const dp_op_def polynomial_def = {
    .size = sizeof(dp_op_def),
    .name = "discrete.polynomial",
    .args = args,
    .arg_count = DP_COUNT_OF(args),
    .doc = "A polynomial with integer coefficients, at each element of x.",
    .dtypes = dp_float_dtypes,
    .infer = infer,
    .reference = reference,
    CASES(cases),
};
