/* The rows of list.h as a host sees them. */
#ifndef FORMULAS_TABLE_H
#define FORMULAS_TABLE_H

#include <devplug/numeric.h>
#include <devplug/plugin.h>

#include <math.h>
#include <stdbool.h>

#include "forms.h"

typedef struct formula_row {
    const char *name;
    uint32_t form;
    uint32_t out; /* the index of the output argument; 0 in a variant */
    double number;
    bool takes_integers; /* in a variant */
} formula_row;

static inline const formula_row *formula_at(uint32_t row)
{
    static const formula_row rows[] = {
#define FORMULA(name, form, ...) {#name, FORM_##form, DP_##name##_ARG_COUNT - 1, 0, false},
#define VARIANT(number, name, form, dtypes, ...)                                                   \
    {#name, FORM_##form, 0, number, IF_INTEGER(dtypes, !) false},
#include "list.h"
    };
    return &rows[row];
}

/* The row for a call of the operator whose own row is `first`. It may depend on a number. */
static inline uint32_t formula_choose(uint32_t first, const dp_call *call)
{
    const uint32_t out = formula_at(first)->out;
    const dp_value *last = &call->args[out - 1];
    if (last->kind == DP_VALUE_TENSOR)
        return first;
    const bool is_float = dp_dtype_is_float(dp_call_tensor(call, out)->dtype);
    const double number = last->kind == DP_VALUE_FLOAT ? last->as.real : (double)last->as.integer;
    for (uint32_t row = first + 1; row < ROW_COUNT && !formula_at(row)->out; row++)
        if (formula_at(row)->number == number && (is_float || formula_at(row)->takes_integers))
            return row;
    return first;
}

/* The dtype of the call. */
static inline dp_dtype formula_dtype(const formula_row *row, const dp_call *call)
{
    const uint32_t index = !(row->form & FORM_GIVES_BOOL) ? row->out : !dp_call_tensor(call, 0);
    return dp_call_tensor(call, index)->dtype;
}

/* What stands for input `index` of an interval if it is left out. */
static inline dp_value formula_limit(dp_dtype dtype, uint32_t index)
{
    if (dp_dtype_is_float(dtype))
        return dp_float(index == 1 ? -INFINITY : INFINITY);
    const int64_t highest =
        dtype == DP_U8 ? UINT8_MAX : INT64_MAX >> (64 - 8 * dp_dtype_bytes(dtype));
    return dp_int(index == 2 ? highest : dtype == DP_U8 ? 0 : -highest - 1);
}

/* The element of a kernel table for a row. Every input that may be a number is taken as one. */
#define FORMULA_KERNEL(name, form, taken, ...)                                                     \
    DP_KERNEL(name, .scalar_args = (1U << (FORM_##form & FORM_INPUTS)) - 1,                        \
              .dtypes =                                                                            \
                  (const dp_dtype[]){IF_REAL(taken, DP_F32, DP_F16, DP_BF16, DP_F64, ) IF_INTEGER( \
                      taken, DP_U8, DP_I8, DP_I16, DP_I32, DP_I64, ) IF_BOOL(taken, DP_BOOL, ) 0}, \
              __VA_ARGS__)

#endif
