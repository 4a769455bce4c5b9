/* Which calls the kernels of rows/ take, and how they are launched. */
#ifndef CUDA_ROWS_PLAN_H
#define CUDA_ROWS_PLAN_H

#include <stdbool.h>

#include "../launch.h"
#include "args.h"

enum rows_role {
    ROWS_X,
    ROWS_DOUT,
    ROWS_OUT,
    ROWS_WEIGHT,
    ROWS_BIAS,
    ROWS_DWEIGHT,
    ROWS_DBIAS,
    ROWS_MEAN,
    ROWS_VARIANCE,
    ROWS_EPS,
    ROWS_AXIS,
    ROWS_ROLES
};

#define ROWS_AT(argument) ((argument) + 1)

/* What dp_kernel.data points at. */
typedef struct rows_operator {
    const char *kernel;
    int64_t portable_bytes;     /* of a row, up to which the portable kernels are as fast */
    uint8_t places[ROWS_ROLES]; /* ROWS_AT an argument, or 0 */
} rows_operator;

typedef struct rows_plan {
    gpu_function kernel, add_groups;
    cuda_grid grid;
    rows_args args;      /* but for the addresses */
    uint64_t sums_bytes; /* of each of the two */
} rows_plan;

/* NULL if the operator has no such argument, or the call left it out. */
const dp_tensor *rows_tensor(const dp_call *call, enum rows_role role);

const char *rows_accepts(const dp_call *call);
dp_status rows_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
dp_status rows_run(const dp_call *call);

#endif
