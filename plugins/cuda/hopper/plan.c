#include "plan.h"

#include <stdlib.h>

#include "../launch.h"

#define TILING "DEVPLUG_CUDA_TILING"

enum {
    LONGEST_AXIS = INT32_MAX - 1024, /* tiles reach past the end */
    MOST_GROUPS = 1 << 14,           /* listing the bands takes their square */
    SCRATCH_ALIGNMENT = 256
};

/* No tile is smaller than 64×32. */
static bool has_countable_tiles(const hopper_problem *of)
{
    return of->out.shape[HOPPER_MATRIX] * gpu_divide_up(of->rows, HOPPER_GROUP_ROWS) *
               gpu_divide_up(of->columns, 32) <=
           LONGEST_AXIS / HOPPER_MAX_CLUSTER;
}

const char *hopper_accepts(const dp_call *call)
{
    const cuda_device *device = call->context;
    if (device->major != 9 || device->minor != 0)
        return "needs compute capability 9.0";
    const hopper_problem of = hopper_read(call);
    if (of.depth == 0 || of.groups == 0)
        return "there is nothing to multiply";
    if (of.groups > MOST_GROUPS)
        return "there are more than 16384 groups";
    if (of.rows > LONGEST_AXIS || of.columns > LONGEST_AXIS || of.depth > LONGEST_AXIS ||
        !has_countable_tiles(&of))
        return "an axis or the number of tiles needs more than 31 bits";
    return NULL;
}

static CUresult allow_shared_memory(CUfunction function)
{
    return cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   HOPPER_SHARED_BYTES);
}

static dp_status find_product(cuda_device *device, const char *name, gpu_function *out_function)
{
    cuda_scope scope;
    const dp_status status = cuda_find_kernel(&device->gpu, "hopper_product", name, out_function);
    if (status != DP_OK)
        return status;
    return cuda_check(CUDA_WITHIN(device, scope, allow_shared_memory(out_function->handle)),
                      "reserving shared memory");
}

/* Every form takes a whole SM, so any one tells how many clusters fit. */
static dp_status choose_product(cuda_device *device, const hopper_problem *of, hopper_plan *plan)
{
    int room[HOPPER_MAX_CLUSTER + 1] = {0, device->gpu.compute_units};
    dp_status status =
        find_product(device, hopper_choose_tiling(of, room, NULL).form->name, &plan->product);
    cuda_grid grid = {.threads = HOPPER_THREADS, .shared_bytes = HOPPER_SHARED_BYTES};
    for (grid.cluster = 2; status == DP_OK && grid.cluster <= HOPPER_MAX_CLUSTER; grid.cluster++)
        status = cuda_count_clusters(device, &plan->product, grid, &room[grid.cluster]);
    if (status != DP_OK)
        return status;
    const char *pattern = getenv(TILING);
    plan->tiling = hopper_choose_tiling(of, room, pattern && *pattern ? pattern : NULL);
    if (!plan->tiling.form)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "no tiling of this product matches " TILING "=%s",
                       pattern);
    return find_product(device, plan->tiling.form->name, &plan->product);
}

static dp_status find_helpers(gpu_device *gpu, hopper_kind kind, hopper_plan *plan)
{
    const char *reader = kind == HOPPER_MASKED ? "read_counts" : "read_groups";
    dp_status status = DP_OK;
    if (kind != HOPPER_DENSE)
        status = cuda_find_kernel(gpu, "hopper_bands", reader, &plan->read_bands);
    if (status == DP_OK && kind == HOPPER_WGRAD)
        status = cuda_find_kernel(gpu, "hopper_bands", "order_bands", &plan->order_bands);
    if (status == DP_OK && kind == HOPPER_WGRAD)
        status = cuda_find_kernel(gpu, "hopper_bands", "clear_padding", &plan->clear_padding);
    return status;
}

static uint64_t reserve(uint64_t *scratch_bytes, int64_t count, int64_t item_bytes)
{
    const uint64_t offset = *scratch_bytes;
    *scratch_bytes +=
        (uint64_t)gpu_divide_up(count * item_bytes, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
    return offset;
}

static hopper_copy plan_copy(const hopper_problem *of, const dp_tensor *operand,
                             uint64_t *scratch_bytes)
{
    if (of->kind != HOPPER_WGRAD && hopper_is_mappable(operand))
        return (hopper_copy){0};
    const int64_t row_stride = gpu_divide_up(of->depth, HOPPER_BAND) * HOPPER_BAND;
    const int64_t rows = operand->shape[HOPPER_MATRIX] * operand->shape[HOPPER_ROW];
    return (hopper_copy){reserve(scratch_bytes, rows * row_stride, dp_dtype_bytes(operand->dtype)),
                         row_stride};
}

static uint64_t plan_scratch(const hopper_problem *of, hopper_plan *plan)
{
    uint64_t bytes = 0;
    plan->a = plan_copy(of, &of->a, &bytes);
    plan->b = plan_copy(of, &of->b, &bytes);
    if (of->kind != HOPPER_DENSE)
        plan->bands_offset = reserve(&bytes, of->band_count + 1, sizeof(hopper_band));
    if (of->kind == HOPPER_WGRAD) {
        plan->starts_offset = reserve(&bytes, of->groups + 1, sizeof(int32_t));
        plan->order_offset = reserve(&bytes, of->band_count, sizeof(int32_t));
    }
    return bytes;
}

dp_status hopper_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    cuda_device *device = call->context;
    const hopper_problem of = hopper_read(call);
    hopper_plan made = {0};
    dp_status status = choose_product(device, &of, &made);
    if (status == DP_OK)
        status = find_helpers(&device->gpu, of.kind, &made);
    if (status != DP_OK)
        return status;
    hopper_plan *plan = aligned_alloc(_Alignof(hopper_plan), sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    *out_scratch_bytes = plan_scratch(&of, &made);
    *plan = made;
    *out_plan = plan;
    dp_log(DP_LOG_DEBUG, "cuda: tiling %s, with %d stages, on %u clusters of %u",
           hopper_tiling_name(&made.tiling).text, made.tiling.args.stages, made.tiling.clusters,
           made.tiling.cluster_size);
    return DP_OK;
}
