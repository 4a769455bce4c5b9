/* The five products as one: out = c + a·bᵀ. */
#ifndef CUDA_HOPPER_PROBLEM_H
#define CUDA_HOPPER_PROBLEM_H

#include <devplug/plugin.h>
#include <host/plan.h>

#include <stdbool.h>

#include "args.h"

typedef enum hopper_kind { HOPPER_DENSE, HOPPER_GROUPED, HOPPER_MASKED, HOPPER_WGRAD } hopper_kind;

enum { HOPPER_MATRIX, HOPPER_ROW, HOPPER_COLUMN };

/* Tensors have those three axes, or a dtype of 0 if they are left out. */
typedef struct hopper_problem {
    hopper_kind kind;
    dp_tensor a, a_scale, b, b_scale, c, out;
    const dp_tensor *numbers; /* `group` or `rows` */
    int64_t rows, columns, depth, groups;
    int64_t band_count; /* 0 in a dense one */
} hopper_problem;

hopper_problem hopper_read(const dp_call *call);

/* Whether each row of b has scales of its own. */
static inline bool hopper_has_row_scales(const hopper_problem *of)
{
    return of->b_scale.dtype && (of->kind == HOPPER_WGRAD ||
                                 (of->columns > 1 && of->b_scale.shape[HOPPER_ROW] == of->columns));
}

/* Whether rows are dense, and start at multiples of `bytes`. */
bool hopper_has_aligned_rows(const dp_tensor *tensor, int64_t bytes);

/* Whether a tensor map can describe it. */
bool hopper_is_mappable(const dp_tensor *tensor);

#endif
