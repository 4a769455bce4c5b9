/* Shorthand for writing an operator's definition.
 *
 * A definition names its own arguments with a local enum, never with op_ids.h: that header is
 * printed from the definitions, so a new operator has to compile without it. */
#ifndef DP_OPS_DEFINE_H
#define DP_OPS_DEFINE_H

#include <devplug/numeric.h>
#include <devplug/plugin.h>

#include <math.h>
#include <stdbool.h>

#include "compose/compositions.h"
#include "elements.h"
#include "shape.h"
#include "tolerance.h"

#define BIT(index) (1U << (index))

/* Each takes the name, the description, then any other fields of dp_arg_def. */
#define ARG(value_kind, arg_flags, arg_name, ...)                                                  \
    {                                                                                              \
        .size = sizeof(dp_arg_def), .kind = (value_kind), .flags = (arg_flags),                    \
        .name = (arg_name), .doc = __VA_ARGS__                                                     \
    }
#define INPUT(...) ARG(DP_VALUE_TENSOR, 0, __VA_ARGS__)
#define OPTIONAL_INPUT(...) ARG(DP_VALUE_TENSOR, DP_ARG_OPTIONAL, __VA_ARGS__)
#define IN_PLACE(...) ARG(DP_VALUE_TENSOR, DP_ARG_IN_PLACE, __VA_ARGS__)
#define OUTPUT(...) ARG(DP_VALUE_TENSOR, DP_ARG_OUTPUT, __VA_ARGS__)
#define OPTIONAL_OUTPUT(...) ARG(DP_VALUE_TENSOR, DP_ARG_OUTPUT | DP_ARG_OPTIONAL, __VA_ARGS__)

/* Optional attributes take the name, the default and the description. */
#define OPTION(value_kind, field, name, value, ...)                                                \
    ARG(value_kind, DP_ARG_OPTIONAL, name, __VA_ARGS__,                                            \
        .default_value = {.as.field = (value), .kind = (value_kind)})
#define INT_OPTION(...) OPTION(DP_VALUE_INT, integer, __VA_ARGS__)
#define BOOL_OPTION(...) OPTION(DP_VALUE_BOOL, integer, __VA_ARGS__)
#define FLOAT_OPTION(...) OPTION(DP_VALUE_FLOAT, real, __VA_ARGS__)
/* The default is the first of `names`. */
#define CHOICE_OPTION(name, set, names, doc)                                                       \
    INT_OPTION(name, 0, doc, .choices = (names), .choice_set = (set))

/* An input for which a number may stand, and an attribute that is a number of the call's dtype. */
#define OPERAND(...) ARG(DP_VALUE_TENSOR, DP_ARG_SCALAR, __VA_ARGS__)
#define OPTIONAL_OPERAND(...) ARG(DP_VALUE_TENSOR, DP_ARG_SCALAR | DP_ARG_OPTIONAL, __VA_ARGS__)
#define SCALAR(...) ARG(DP_VALUE_FLOAT, DP_ARG_SCALAR, __VA_ARGS__)
#define SCALAR_OPTION(name, value, doc)                                                            \
    ARG(DP_VALUE_FLOAT, DP_ARG_SCALAR | DP_ARG_OPTIONAL, name, doc,                                \
        .default_value = {.as.integer = (value), .kind = DP_VALUE_INT})

/* Attributes that are no part of a plan. The optional ones take a default after the name. */
#define VARYING(value_kind, ...) ARG(value_kind, DP_ARG_VARIES, __VA_ARGS__)
#define VARYING_OPTION(value_kind, field, name, value, doc)                                        \
    ARG(value_kind, DP_ARG_VARIES | DP_ARG_OPTIONAL, name, doc,                                    \
        .default_value = {.as.field = (value), .kind = (value_kind)})
#define VARYING_INT_OPTION(...) VARYING_OPTION(DP_VALUE_INT, integer, __VA_ARGS__)
#define VARYING_FLOAT_OPTION(...) VARYING_OPTION(DP_VALUE_FLOAT, real, __VA_ARGS__)

enum {
    DP_NO_NUMBER,
#define DP_BUILTIN(name) DP_NUMBER_##name,
#include "list.h"
#undef DP_BUILTIN
};

/* The first fields of the dp_op_def of an operator in list.h. */
#define OPERATOR(op_name, op_args)                                                                 \
    .size = sizeof(dp_op_def), .number = DP_NUMBER_##op_name, .name = #op_name, .args = (op_args), \
    .arg_count = DP_COUNT_OF(op_args)

/* dp_op_case explains the text. */
#define FLAGGED_CASE(case_flags, case_name, case_text)                                             \
    {                                                                                              \
        .size = sizeof(dp_op_case), .flags = (case_flags), .name = (case_name),                    \
        .text = (case_text)                                                                        \
    }
#define CASE(name, text) FLAGGED_CASE(0, name, text)
#define BENCHMARK(name, text) FLAGGED_CASE(DP_CASE_BENCHMARK, name, text)
#define CASES(table) .cases = (table), .case_count = DP_COUNT_OF(table)

/* One step towards the largest magnitude, which a NaN makes NaN. */
static inline double dp_larger_magnitude(double amax, double value)
{
    return isnan(value) || fabs(value) > amax ? fabs(value) : amax;
}

/* Each list ends with 0. The first five hold the one before. */
extern const dp_dtype dp_float_dtypes[];  /* f32, f16 and bf16 */
extern const dp_dtype dp_real_dtypes[];   /* and f64 */
extern const dp_dtype dp_number_dtypes[]; /* and the integers */
extern const dp_dtype dp_plain_dtypes[];  /* and bool */
extern const dp_dtype dp_all_dtypes[];    /* and the two of 8 bits */
extern const dp_dtype dp_bit_dtypes[];    /* bool and the integers */
extern const dp_dtype dp_bool_dtype[];

#endif
