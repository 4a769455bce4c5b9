/* What the elementwise operators share. Their arguments are up to three operands or attributes,
 * which broadcast, and then the output. An operator is one row of expressions in `x`, `y` and `z`,
 * its arguments in order. */
#ifndef DP_OPS_ELEMENTWISE_H
#define DP_OPS_ELEMENTWISE_H

#include "define.h"

/* One element of a call that has run. `quick` is 1 where the result is rounded to 16 bits, so that
 * a kernel may use a GPU's approximate instructions, and else 0. */
typedef struct dp_element {
    double x, y, z, out, quick;
} dp_element;

typedef double dp_real_rule(double x, double y, double z);
typedef int64_t dp_integer_rule(int64_t x, int64_t y, int64_t z);
/* The absolute error allowed, in units of dp_rounding. */
typedef double dp_error_rule(dp_element at);

dp_status dp_elementwise_reference(const dp_op_def *def, const dp_value *args, dp_real_rule *real,
                                   dp_integer_rule *integer);
dp_status dp_elementwise_tolerance(const dp_op_def *def, const dp_value *args, dp_dtype dtype,
                                   const dp_tensor *bounds, dp_error_rule *error);

/* Broadcasts those of the first `count` arguments that are tensors into out's rank and shape.
 * From `typed` on they must share a dtype, which `out` gets. */
bool dp_expect_operands(const dp_arg_def *defs, const dp_value *args, uint32_t count,
                        uint32_t typed, dp_tensor *out);

/* So many units in the last place, one more for the reference's own error, and with `quick` a
 * 128th of f16's last place. */
static inline double dp_ulps(dp_element at, double count)
{
    return (2 * (count + 1) + 64 * at.quick) * fabs(at.out);
}

/* Both pass NaN on. */
static inline double dp_larger(double x, double y)
{
    return x > y || isnan(x) ? x : y;
}

static inline double dp_smaller(double x, double y)
{
    return x < y || isnan(x) ? x : y;
}

/* Integer arithmetic that wraps round. */
#define WRAPPED(x, operation, y) ((int64_t)((uint64_t)(x)operation(uint64_t)(y)))

/* For the dtypes that an operator does not take. */
#define NO_RULE 0

#define RULE(type, name, expression)                                                               \
    static type name(type x, type y, type z)                                                       \
    {                                                                                              \
        (void)x, (void)y, (void)z;                                                                 \
        return expression;                                                                         \
    }

/* NAME_reference. `real` serves floats, and `integer` integers and bool. */
#define REFERENCE(name, real, integer)                                                             \
    extern const dp_op_def dp_def_##name;                                                          \
    RULE(double, name##_real, real)                                                                \
    RULE(int64_t, name##_integer, integer)                                                         \
    static dp_status name##_reference(const dp_call *call)                                         \
    {                                                                                              \
        return dp_elementwise_reference(&dp_def_##name, call->args, name##_real, name##_integer);  \
    }

/* NAME_tolerance. `error` is an expression in the dp_element `at`. */
#define TOLERANCE(name, error)                                                                     \
    static double name##_error(dp_element at)                                                      \
    {                                                                                              \
        (void)at;                                                                                  \
        return error;                                                                              \
    }                                                                                              \
    static dp_status name##_tolerance(const dp_value *args, dp_dtype dtype,                        \
                                      const dp_tensor *bounds)                                     \
    {                                                                                              \
        return dp_elementwise_tolerance(&dp_def_##name, args, dtype, bounds, name##_error);        \
    }

/* Define dp_def_NAME from FORM_args and FORM_infer, dp_TYPES_dtypes and TESTS_cases. The
 * description and any other fields come last. Kernels of the first kind must give the same bits. */
#define DEFINITION(op, form, types, tests, ...)                                                    \
    const dp_op_def dp_def_##op = {                                                                \
        OPERATOR(op, form##_args), .dtypes = dp_##types##_dtypes,     .infer = form##_infer,       \
        CASES(tests##_cases),      .compose = dp_compose_elementwise, .doc = __VA_ARGS__}
#define EXACT(op, form, types, tests, real, integer, ...)                                          \
    REFERENCE(op, real, integer)                                                                   \
    DEFINITION(op, form, types, tests, __VA_ARGS__, .reference = op##_reference)
#define WITHIN(op, form, types, tests, real, integer, error, ...)                                  \
    REFERENCE(op, real, integer)                                                                   \
    TOLERANCE(op, error)                                                                           \
    DEFINITION(op, form, types, tests, __VA_ARGS__, .reference = op##_reference,                   \
               .tolerance = op##_tolerance)

#define dp_truth_dtypes dp_bool_dtype

#endif
