#include "plan.h"

#include <stdlib.h>

#include <host/stack.h>

#include "../launch.h"
#include "../matrix.h"
#include "args.h"

enum {
    MOST_ROWS = 1 << 26,
    LONGEST_ROW_BYTES = ROWS_SLICE_BYTES * ROWS_MOST_WARPS * ROWS_MOST_CLUSTER,
    GROUPS_PER_LANE = 8, /* as many reads as a thread of add_groups has in flight */
    MOST_SUM_LANES = 32
};

typedef struct rows_plan {
    gpu_function kernel, add_groups;
    cuda_grid grid;
    rows_args args;      /* but for the addresses */
    uint64_t sums_bytes; /* of each of the two */
} rows_plan;

static const rows_operator *operator_of(const dp_call *call)
{
    return call->kernel_data;
}

static const dp_value *argument(const dp_call *call, enum rows_role role)
{
    const uint32_t place = operator_of(call)->places[role];
    return place ? &call->args[place - 1] : NULL;
}

static const dp_tensor *tensor_of(const dp_call *call, enum rows_role role)
{
    const uint32_t place = operator_of(call)->places[role];
    return place ? dp_call_tensor(call, place - 1) : NULL;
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
    const dp_tensor *x = tensor_of(call, ROWS_X);
    const dp_value *axis = argument(call, ROWS_AXIS);
    if (device->major != 9 || device->minor != 0)
        return "needs compute capability 9.0";
    if (axis && axis->as.integer != -1 && axis->as.integer != x->rank - 1)
        return "the axis is not the last";
    const int64_t columns = x->shape[x->rank - 1], bytes = columns * dp_dtype_bytes(x->dtype);
    if (columns <= operator_of(call)->portable_columns || bytes > LONGEST_ROW_BYTES)
        return "the rows are short, or longer than 256 KiB";
    if (dp_tensor_count(x) == 0 || dp_tensor_count(x) / columns > MOST_ROWS)
        return "there are no rows, or more than 2^26";
    for (enum rows_role role = ROWS_X; role <= ROWS_VARIANCE; role++) {
        const dp_tensor *tensor = tensor_of(call, role);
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
    if (!tensor_of(call, role))
        return (rows_matrix){0};
    cuda_as_matrix(tensor_of(call, role), &matrix);
    return (rows_matrix){.stride = gpu_byte_stride(&matrix, 0)};
}

/* How many groups can run at once. All plans of a kernel allow it the same shared memory. */
static CUresult count_groups(const rows_plan *plan, int *out_groups)
{
    const cuda_grid *grid = &plan->grid;
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {grid->cluster, 1, 1}};
    const CUlaunchConfig config = {.gridDimX = grid->cluster,
                                   .gridDimY = 1,
                                   .gridDimZ = 1,
                                   .blockDimX = grid->threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .sharedMemBytes = grid->shared_bytes,
                                   .attrs = &cluster,
                                   .numAttrs = 1};
    const int most = (int)(grid->shared_bytes / (grid->threads / 32) * ROWS_MOST_WARPS);
    CUresult result = cuda.cuFuncSetAttribute(
        plan->kernel.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most);
    if (result == CUDA_SUCCESS)
        result = cuda.cuFuncSetAttribute(plan->kernel.handle,
                                         CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    if (result == CUDA_SUCCESS)
        result = cuda.cuOccupancyMaxActiveClusters(out_groups, plan->kernel.handle, &config);
    return result;
}

static dp_status find_kernel(const dp_call *call, const char *name, gpu_function *out_function)
{
    const dp_dtype dtype = tensor_of(call, ROWS_X)->dtype;
    const char *module = argument(call, ROWS_DOUT) ? "rows_backward" : "rows_forward";
    char entry[64];
    snprintf(entry, sizeof entry, "%s_%s", name, dp_dtype_name(dtype));
    return cuda_find_kernel(call->context, module, entry, out_function);
}

static dp_status divide(const dp_call *call, rows_plan *plan)
{
    rows_args *args = &plan->args;
    const int64_t bytes = (int64_t)args->columns * dp_dtype_bytes(tensor_of(call, ROWS_X)->dtype);
    const int64_t slices = gpu_divide_up(bytes, ROWS_SLICE_BYTES);
    args->cluster = (int32_t)gpu_divide_up(slices, ROWS_MOST_WARPS);
    const uint32_t warps = (uint32_t)gpu_divide_up(slices, args->cluster);
    /* A gradient has two inputs, and its weights there too. */
    const uint32_t kept = argument(call, ROWS_DOUT) ? 2 * ROWS_STAGES + 1 : ROWS_STAGES;
    plan->grid = (cuda_grid){.threads = 32 * warps,
                             .shared_bytes = warps * kept * ROWS_SLICE_BYTES,
                             .cluster = (uint32_t)args->cluster};
    int groups = 0;
    cuda_scope scope;
    const dp_status status = cuda_check(
        CUDA_WITHIN(call->context, scope, count_groups(plan, &groups)), "counting clusters");
    if (status != DP_OK)
        return status;
    if (groups == 0)
        return dp_fail(DP_ERROR_UNSUPPORTED, "no cluster of %d blocks fits", args->cluster);
    int64_t turns = gpu_divide_up(args->rows, groups);
    if (operator_of(call)->is_brief && turns > ROWS_STAGES)
        turns = ROWS_STAGES;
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
    const dp_tensor *x = tensor_of(call, ROWS_X);
    const int64_t columns = x->shape[x->rank - 1];
    const dp_value *eps = argument(call, ROWS_EPS);
    rows_plan made = {.args = {.x = matrix_of(call, ROWS_X),
                               .dout = matrix_of(call, ROWS_DOUT),
                               .out = matrix_of(call, ROWS_OUT),
                               .rows = (int32_t)(dp_tensor_count(x) / columns),
                               .columns = (int32_t)columns,
                               .eps = eps ? (float)eps->as.real : 0}};
    dp_status status = find_kernel(call, operator_of(call)->kernel, &made.kernel);
    if (status == DP_OK)
        status = divide(call, &made);
    if (status == DP_OK && (tensor_of(call, ROWS_DWEIGHT) || tensor_of(call, ROWS_DBIAS))) {
        made.sums_bytes = sizeof(float) * (uint64_t)(made.args.groups * columns);
        status = find_kernel(call, "add_groups", &made.add_groups);
    }
    if (status != DP_OK)
        return status;
    rows_plan *plan = malloc(sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    *plan = made;
    *out_plan = plan;
    *out_scratch_bytes = made.sums_bytes * (tensor_of(call, ROWS_DBIAS) ? 2 : 1);
    return DP_OK;
}

static uint64_t address_of(const dp_call *call, enum rows_role role)
{
    const dp_tensor *tensor = tensor_of(call, role);
    return tensor ? (uintptr_t)tensor->data : 0;
}

dp_status rows_run(const dp_call *call)
{
    const rows_plan *plan = call->plan;
    rows_args args = plan->args;
    args.x.address = address_of(call, ROWS_X);
    args.dout.address = address_of(call, ROWS_DOUT);
    args.out.address = address_of(call, ROWS_OUT);
    args.weight = address_of(call, ROWS_WEIGHT);
    args.bias = address_of(call, ROWS_BIAS);
    args.mean = address_of(call, ROWS_MEAN);
    args.variance = address_of(call, ROWS_VARIANCE);
    for (int i = 0; i < 2; i++) {
        args.totals[i] = address_of(call, ROWS_DWEIGHT + i);
        args.sums[i] = args.totals[i] ? (uintptr_t)call->scratch + i * plan->sums_bytes : 0;
    }
    void *values[] = {&args};
    const dp_status status =
        cuda_launch_grid(call->context, call->stream, &plan->kernel, plan->grid, values);
    if (status != DP_OK || !plan->sums_bytes)
        return status;
    const int64_t blocks = gpu_divide_up(args.columns / 4, ROWS_SUM_THREADS / args.sum_lanes);
    const cuda_grid sums = {.blocks = {(uint32_t)blocks, args.totals[1] ? 2 : 1},
                            .threads = ROWS_SUM_THREADS};
    return cuda_launch_grid(call->context, call->stream, &plan->add_groups, sums, values);
}

void rows_release(void *context, void *plan)
{
    (void)context;
    free(plan);
}
