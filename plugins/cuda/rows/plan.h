/* Which calls the kernels of rows/ take, and how they are launched. */
#ifndef CUDA_ROWS_PLAN_H
#define CUDA_ROWS_PLAN_H

#include <stdbool.h>

#include <devplug/plugin.h>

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
    int64_t portable_columns; /* up to which the portable kernels are as fast */
    /* Whether a group takes only ROWS_STAGES rows. The chip then balances its SMs, which gains more
     * than reading the weights again costs, unless there is a bias too. */
    bool is_brief;
    uint8_t places[ROWS_ROLES]; /* ROWS_AT an argument, or 0 */
} rows_operator;

const char *rows_accepts(const dp_call *call);
dp_status rows_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
dp_status rows_run(const dp_call *call);
void rows_release(void *context, void *plan);

#endif
