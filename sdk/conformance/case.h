/* An operator's case, read from its text (see dp_op_case) into a call without data. */
#ifndef DP_CONFORMANCE_CASE_H
#define DP_CONFORMANCE_CASE_H

#include "report.h"

/* Arguments together with their tensors. It points into itself: copy it with dp_operands_copy. */
typedef struct dp_operands {
    uint32_t count;
    dp_value args[DP_MAX_ARGS];
    dp_tensor tensors[DP_MAX_ARGS];
} dp_operands;

typedef struct dp_numbers {
    uint32_t count;
    double at[32];
} dp_numbers;

typedef enum dp_fill {
    DP_FILL_NORMAL,
    DP_FILL_UNIFORM,
    DP_FILL_INTEGERS,
    DP_FILL_DISTINCT,
    DP_FILL_VALUES,
    DP_FILL_RAMP,
    DP_FILL_EDGES
} dp_fill;

typedef struct dp_patch {
    int64_t begin;
    int64_t end;
    double value;
} dp_patch;

/* What the text says about one argument, beyond its dtype and shape. */
typedef struct dp_recipe {
    dp_fill fill;
    dp_numbers parameters;
    uint32_t patch_count;
    dp_patch patches[4];
    bool placed; /* strides or an offset are given */
    dp_numbers strides;
    int64_t offset;
    bool constant;
    bool fixed;
    bool no_infinity;
    dp_numbers known;
    int64_t known_from;
    double known_within;
    int64_t list[DP_MAX_RANK]; /* what an attribute that is a list points at */
} dp_recipe;

typedef struct dp_case {
    const dp_op_def *def;
    const dp_op_case *source;
    dp_dtype dtype;
    bool excluded;       /* the case is not for this dtype, and nothing below is set */
    const char *fault;   /* the name of the fault that the call must report */
    uint32_t fault_code; /* the same as a DP_FAULT_* */
    int64_t rows;        /* what @rows stretches to, or 0 */
    dp_operands call; /* contiguous tensors, outputs too, with NULL for data; defaults filled in */
    dp_recipe recipes[DP_MAX_ARGS];
} dp_case;

/* Reads case `index` for one dtype of the call. There is nothing to free. */
bool dp_case_read(const dp_op_def *def, uint32_t index, dp_dtype dtype, dp_case *out_case,
                  dp_report *report);

/* The first case that is for `dtype`: a small ordinary call, whose call.args and call.count serve
 * for dp_op_route. */
bool dp_case_read_ordinary(const dp_op_def *def, dp_dtype dtype, dp_case *out_case,
                           dp_report *report);

/* Gives the outputs that `call` has the contiguous form that its inputs demand, without data. */
bool dp_operands_infer(const dp_op_def *def, dp_operands *call, dp_report *report);

void dp_operands_copy(dp_operands *target, const dp_operands *source);

static inline bool dp_operands_has(const dp_operands *call, uint32_t index)
{
    return call->args[index].kind == DP_VALUE_TENSOR;
}

/* A vendor's tables may be older or newer than this code, so their elements go by their size. */

static inline const dp_op_case *dp_def_case(const dp_op_def *def, uint32_t index)
{
    return (const dp_op_case *)((const char *)def->cases + (size_t)index * def->cases->size);
}

/* Whether argument `index` is a tensor that the case passes and that the operator reads. */
static inline bool dp_case_reads(const dp_case *test, uint32_t index)
{
    return dp_operands_has(&test->call, index) &&
           !(dp_def_arg(test->def, index)->flags & DP_ARG_OUTPUT);
}

static inline bool dp_case_writes(const dp_case *test, uint32_t index)
{
    return dp_operands_has(&test->call, index) &&
           dp_def_arg(test->def, index)->flags & (DP_ARG_OUTPUT | DP_ARG_IN_PLACE);
}

static inline const char *dp_case_arg_name(const dp_case *test, uint32_t index)
{
    return dp_def_arg(test->def, index)->name;
}

#endif
