#include "plan.h"

#include <host/stack.h>

#include "../call.h"
#include "../matrix.h"

enum {
    MOST_ROWS = 1 << 26,
    LANES = 32,
    LONG_ROW_BYTES = 16 << 10,
    LARGE_BYTES = 4 << 20,
    GROUPS_PER_LANE = 8, /* as many reads as a thread of add_groups has in flight */
    MOST_SUM_LANES = 32
};

static const rows_operator *operator_of(const dp_call *call)
{
    return call->kernel_data;
}

static const dp_value *argument(const dp_call *call, enum rows_role role)
{
    const uint32_t place = operator_of(call)->places[role];
    return place ? &call->args[place - 1] : NULL;
}

const dp_tensor *rows_tensor(const dp_call *call, enum rows_role role)
{
    const uint32_t place = operator_of(call)->places[role];
    return place ? dp_call_tensor(call, place - 1) : NULL;
}

static bool is_gradient(const dp_call *call)
{
    return argument(call, ROWS_DOUT) != NULL;
}

static int64_t slice_bytes(const dp_call *call)
{
    const int64_t packs = is_gradient(call) ? ROWS_BACKWARD_PACKS : ROWS_FORWARD_PACKS;
    return packs * LANES * GPU_PACK_BYTES;
}

static bool is_packed(const dp_tensor *tensor, dp_dtype dtype)
{
    dp_tensor matrix;
    return tensor->dtype == dtype && cuda_as_matrix(tensor, &matrix) &&
           gpu_has_items(&matrix, GPU_PACK_BYTES / dp_dtype_bytes(dtype));
}

const char *rows_accepts(const dp_call *call)
{
    const cuda_device *device = call->context;
    const dp_tensor *x = rows_tensor(call, ROWS_X);
    const dp_value *axis = argument(call, ROWS_AXIS);
    if (device->major != 9 || device->minor != 0)
        return "needs compute capability 9.0";
    if (axis && axis->as.integer != -1 && axis->as.integer != x->rank - 1)
        return "the axis is not the last";
    const int64_t columns = x->shape[x->rank - 1], bytes = columns * dp_dtype_bytes(x->dtype);
    if (bytes <= operator_of(call)->portable_bytes || bytes > ROWS_MOST_SLICES * slice_bytes(call))
        return "the rows are short, or longer than 512 KiB (for a gradient, 256)";
    if (dp_tensor_count(x) == 0 || dp_tensor_count(x) / columns > MOST_ROWS)
        return "there are no rows, or more than 2^26";
    if (bytes <= LONG_ROW_BYTES && dp_tensor_count(x) / columns * bytes < LARGE_BYTES)
        return "less than 4 MiB in rows of up to 16 KiB are done sooner by more threads";
    for (enum rows_role role = ROWS_X; role <= ROWS_VARIANCE; role++) {
        const dp_tensor *tensor = rows_tensor(call, role);
        if (tensor && role < ROWS_MEAN && !is_packed(tensor, x->dtype))
            return "an operand is not evenly spaced, aligned runs of 16 bytes in x's dtype";
        if (tensor && role >= ROWS_MEAN && !dp_tensor_is_contiguous(tensor))
            return "the mean or the variance has gaps";
    }
    return NULL;
}

static rows_matrix matrix_of(const dp_call *call, enum rows_role role)
{
    dp_tensor matrix;
    if (!rows_tensor(call, role))
        return (rows_matrix){0};
    cuda_as_matrix(rows_tensor(call, role), &matrix);
    return (rows_matrix){.stride = gpu_byte_stride(&matrix, 0)};
}

static dp_status find_kernel(const dp_call *call, const char *name, gpu_function *out_function)
{
    const dp_dtype dtype = rows_tensor(call, ROWS_X)->dtype;
    const char *module = is_gradient(call) ? "rows_backward" : "rows_forward";
    char entry[64];
    snprintf(entry, sizeof entry, "%s_%s", name, dp_dtype_name(dtype));
    return cuda_find_kernel(call->context, module, entry, out_function);
}

static dp_status divide(const dp_call *call, rows_plan *plan)
{
    rows_args *args = &plan->args;
    const int64_t bytes = (int64_t)args->columns * dp_dtype_bytes(rows_tensor(call, ROWS_X)->dtype);
    const int64_t slices = gpu_divide_up(bytes, slice_bytes(call));
    args->cluster = (int32_t)gpu_divide_up(slices, is_gradient(call) ? ROWS_BACKWARD_WARPS
                                                                     : ROWS_FORWARD_WARPS);
    plan->grid = (cuda_grid){.threads = LANES * (uint32_t)gpu_divide_up(slices, args->cluster),
                             .cluster = (uint32_t)args->cluster};
    int room = 0;
    const dp_status status = cuda_count_clusters(call->context, &plan->kernel, plan->grid, &room);
    if (status != DP_OK)
        return status;
    if (room == 0)
        return dp_fail(DP_ERROR_UNSUPPORTED, "no cluster of %d blocks fits", args->cluster);
    const int64_t turns = is_gradient(call) ? gpu_divide_up(args->rows, room) : 1;
    args->groups = (int32_t)gpu_divide_up(args->rows, turns);
    plan->grid.blocks[0] = (uint32_t)(args->groups * args->cluster);
    plan->grid.blocks[1] = 1;
    for (args->sum_lanes = 1;
         args->sum_lanes < MOST_SUM_LANES && args->sum_lanes * GROUPS_PER_LANE < args->groups;)
        args->sum_lanes *= 2;
    return DP_OK;
}

dp_status rows_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const dp_tensor *x = rows_tensor(call, ROWS_X);
    const int64_t columns = x->shape[x->rank - 1];
    const dp_value *eps = argument(call, ROWS_EPS);
    rows_plan made = {.args = {.x = matrix_of(call, ROWS_X),
                               .dout = matrix_of(call, ROWS_DOUT),
                               .out = matrix_of(call, ROWS_OUT),
                               .rows = (int32_t)(dp_tensor_count(x) / columns),
                               .columns = (int32_t)columns,
                               .eps = eps ? (float)eps->as.real : 0,
                               .share = 1 / (float)columns}};
    dp_status status = find_kernel(call, operator_of(call)->kernel, &made.kernel);
    if (status == DP_OK)
        status = divide(call, &made);
    if (status == DP_OK && (rows_tensor(call, ROWS_DWEIGHT) || rows_tensor(call, ROWS_DBIAS))) {
        made.sums_bytes = sizeof(float) * (uint64_t)(made.args.groups * columns);
        status = find_kernel(call, "add_groups", &made.add_groups);
    }
    *out_scratch_bytes = made.sums_bytes * (rows_tensor(call, ROWS_DBIAS) ? 2 : 1);
    return status == DP_OK ? cuda_keep_plan(&made, sizeof made, out_plan) : status;
}
