/* The table that registers the operators with the core. */
#include "../core/builtins.h"
#include "define.h"

const dp_dtype dp_float_dtypes[] = {DP_F32, DP_F16, DP_BF16, 0};
const dp_dtype dp_real_dtypes[] = {DP_F32, DP_F16, DP_BF16, DP_F64, 0};
const dp_dtype dp_number_dtypes[] = {DP_F32, DP_F16, DP_BF16, DP_F64, DP_U8,
                                     DP_I8,  DP_I16, DP_I32,  DP_I64, 0};
const dp_dtype dp_plain_dtypes[] = {DP_F32, DP_F16, DP_BF16, DP_F64,  DP_U8, DP_I8,
                                    DP_I16, DP_I32, DP_I64,  DP_BOOL, 0};
const dp_dtype dp_bit_dtypes[] = {DP_BOOL, DP_U8, DP_I8, DP_I16, DP_I32, DP_I64, 0};
const dp_dtype dp_bool_dtype[] = {DP_BOOL, 0};
const dp_dtype dp_all_dtypes[] = {DP_BOOL, DP_U8,  DP_I8,  DP_I16,    DP_I32,    DP_I64, DP_F16,
                                  DP_BF16, DP_F32, DP_F64, DP_F8E4M3, DP_F8E5M2, 0};

#define DP_BUILTIN(name) extern const dp_op_def dp_def_##name;
#include "list.h"
#undef DP_BUILTIN

static const dp_op_def *const defs[] = {
#define DP_BUILTIN(name) &dp_def_##name,
#include "list.h"
#undef DP_BUILTIN
};

const dp_builtin_ops dp_builtins = {.defs = defs,
                                    .count = DP_COUNT_OF(defs),
                                    .relayout = DP_NUMBER_copy,
                                    .convert = DP_NUMBER_cast,
                                    .fill = DP_NUMBER_full};
