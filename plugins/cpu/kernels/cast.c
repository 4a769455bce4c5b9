/* copy and cast. */
#include "kernels/kernels.h"
#include "move.h"
#include "vector/convert.h"

static void cast_rows(const cpu_rows *rows)
{
    PER_ISA(cpu_cast_row)(&rows->row[0], &rows->row[1], rows->length);
}

static dp_status run_cast(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DP_CAST_X), *out = dp_call_tensor(call, DP_CAST_OUT);
    if (x->dtype == out->dtype)
        cpu_copy_tensor(out, x);
    else
        cpu_walk_elements(&(cpu_walk){.function = cast_rows, .operands = {out, x}, .outputs = 1});
    return DP_OK;
}

static dp_status run_copy(const dp_call *call)
{
    cpu_copy_tensor(dp_call_tensor(call, DP_COPY_OUT), dp_call_tensor(call, DP_COPY_X));
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_cast_kernels)[] = {
    DP_KERNEL(COPY, .dtypes = cpu_all_dtypes, .run = run_copy),
    DP_KERNEL(CAST, .dtypes = cpu_all_dtypes, .run = run_cast),
    {0},
};
