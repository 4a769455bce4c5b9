#include "plan.h"

#include <stdbool.h>
#include <stdlib.h>

#include <host/plan.h>

#include "../launch.h"

enum {
    LANES = 32,
    SCRATCH_ALIGNMENT = 256,
    RESERVED_SHARED_BYTES = 1024, /* that the driver takes for each block */
    LEAST_SHARE_STEPS = 4,        /* to be worth a block */
    MOST_CLUSTER_STEPS = 32,      /* for a block, where a cluster has to go without help */
    SPARING_PERCENT = 50,         /* of an SM's shared memory */
    SPARING_DRIVER = 12080,       /* from which a launch may ask for that */
    QUICK_CLUSTER = 8,            /* blocks, which start sooner than more do */
    QUICK_CLUSTER_STEPS = 64      /* up to which that outweighs sharing the steps */
};

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

cuda_grid paged_grid(const paged_pass *pass)
{
    return (cuda_grid){.blocks = {pass->blocks, 1},
                       .threads = pass->threads,
                       .shared_bytes = pass->shared_bytes,
                       .cluster = (uint32_t)pass->args.cluster,
                       .shared_percent = pass->spares_l1 ? SPARING_PERCENT : 0};
}

static CUresult allow_shared_memory(const cuda_device *device, CUfunction function, int *out_bytes)
{
    const CUresult result = cuda.cuDeviceGetAttribute(
        out_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device->handle);
    if (result != CUDA_SUCCESS)
        return result;
    return cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   *out_bytes);
}

/* Also sets `shares` to the blocks that the device runs at once. */
static dp_status find_kernel(cuda_device *device, int32_t tile_rows, paged_pass *pass)
{
    const bool is_tall = tile_rows == PAGED_TALL_ROWS;
    const int32_t width = 1 << pass->args.width_shift;
    char name[32];
    snprintf(name, sizeof name, "attend_%s_%d", pass->args.dtype == GPU_F16 ? "f16" : "bf16",
             width);
    dp_status status = cuda_find_kernel(&device->gpu, is_tall ? "paged_warpgroups" : "paged_warps",
                                        name, &pass->function);
    int most_bytes = 0;
    cuda_scope scope;
    if (status == DP_OK)
        status =
            cuda_check(CUDA_WITHIN(device, scope,
                                   allow_shared_memory(device, pass->function.handle, &most_bytes)),
                       "reserving shared memory");
    if (status != DP_OK)
        return status;
    pass->threads = (uint32_t)tile_rows / PAGED_WARP_ROWS * LANES;
    pass->shared_bytes = is_tall ? PAGED_TALL_BYTES(width) : PAGED_SHORT_BYTES(width);
    const int64_t fitting =
        (most_bytes + RESERVED_SHARED_BYTES) / (pass->shared_bytes + RESERVED_SHARED_BYTES);
    if (fitting == 0)
        return dp_fail(DP_ERROR_UNSUPPORTED, "the GPU has too little shared memory for such heads");
    pass->args.shares =
        device->gpu.compute_units *
        (int32_t)least(fitting, is_tall ? PAGED_TALL_BLOCKS(width) : PAGED_SHORT_BLOCKS(width));
    pass->args.least_steps = LEAST_SHARE_STEPS;
    pass->args.slot_rows = (int32_t)least((int64_t)pass->args.tokens * pass->args.group, tile_rows);
    return DP_OK;
}

/* For sequences of more than one short tile. Cutting adds at most a block for each share. */
static void plan_grid(paged_pass *pass, int32_t tile_rows)
{
    paged_args *args = &pass->args;
    args->schedule = PAGED_IN_GRID;
    args->fewest_rows = PAGED_SHORT_ROWS + 1;
    args->most_rows = INT32_MAX;
    const int64_t rows = (int64_t)args->tokens * args->group;
    const int64_t tiles = args->kv_heads * (least(args->sequences, rows / args->fewest_rows) +
                                            (rows - 1) / tile_rows);
    const int64_t most_parts = gpu_divide_up(args->longest, PAGED_STEP_KEYS) / args->least_steps;
    pass->slots = most_parts > 1 ? (uint32_t)least(args->shares, tiles * most_parts) : 0;
    pass->blocks = (uint32_t)tiles + pass->slots;
}

static void plan_line(paged_pass *pass, int32_t most_rows)
{
    pass->args.schedule = PAGED_IN_LINE;
    pass->args.fewest_rows = 1;
    pass->args.most_rows = most_rows;
    pass->blocks = (uint32_t)pass->args.shares;
    pass->slots = 2 * pass->blocks;
}

static dp_status shrink_to_fit(const cuda_device *device, paged_pass *pass, uint32_t tiles)
{
    for (; pass->args.cluster > 1; pass->args.cluster /= 2) {
        int room = 0;
        pass->blocks = tiles * (uint32_t)pass->args.cluster;
        const dp_status status =
            cuda_count_clusters(device, &pass->function, paged_grid(pass), &room);
        if (status != DP_OK || (uint32_t)room >= tiles)
            return status;
    }
    return DP_OK;
}

/* The driver would turn an SM's L1 into room for several blocks, and the SM stays so while launches
 * overlap, which slows the next ones. A grid that leaves half the SMs empty needs no such room. */
static CUresult spare_l1(const cuda_device *device, paged_pass *pass)
{
    int driver = 0;
    const CUresult result = cuda.cuDriverGetVersion(&driver);
    pass->spares_l1 =
        driver >= SPARING_DRIVER && 2 * (int64_t)pass->blocks <= device->gpu.compute_units;
    return result;
}

/* Clusters suit where no sequence can be long, or where those of one alone nearly fill the chip. */
static dp_status try_clusters(cuda_device *device, bool is_hopper, paged_pass *pass)
{
    paged_pass tried = *pass;
    paged_args *args = &tried.args;
    const uint32_t tiles = (uint32_t)(args->sequences * args->kv_heads);
    const int64_t steps = gpu_divide_up(args->longest, PAGED_STEP_KEYS);
    args->schedule = PAGED_IN_CLUSTERS;
    args->cluster = 1;
    dp_status status = DP_OK;
    if (is_hopper) {
        tried.shared_bytes += (uint32_t)PAGED_INBOX_BYTES(1 << args->width_shift, args->slot_rows);
        const int64_t most = steps <= QUICK_CLUSTER_STEPS ? QUICK_CLUSTER : PAGED_MOST_CLUSTER;
        while (args->cluster < least(steps, most))
            args->cluster *= 2;
        status = shrink_to_fit(device, &tried, tiles);
    }
    tried.blocks = tiles * (uint32_t)args->cluster;
    tried.slots = 0;
    if (is_hopper && status == DP_OK)
        status = cuda_check(spare_l1(device, &tried), "asking for the driver's version");
    const int64_t for_one = (int64_t)args->kv_heads * args->cluster;
    if (steps <= (int64_t)MOST_CLUSTER_STEPS * args->cluster ||
        8 * for_one >= 7 * (int64_t)device->gpu.compute_units)
        *pass = tried;
    return status;
}

/* The line can take any sequence. A batch without more tokens than sequences seldom has one for the
 * grid, so it is spared those launches. */
static dp_status plan_passes(cuda_device *device, paged_args args, paged_plan *plan)
{
    paged_pass *first = &plan->passes[0], *second = &plan->passes[1];
    first->args = second->args = args;
    const dp_status status = find_kernel(device, PAGED_SHORT_ROWS, first);
    if (status != DP_OK)
        return status;
    /* Only the code that was compiled for Hopper starts early. */
    const bool is_hopper = device->major == 9 && first->function.flags & CUDA_STARTS_EARLY;
    const int32_t rows = args.tokens * args.group;
    const bool has_grid = rows > PAGED_SHORT_ROWS && args.tokens > args.sequences;
    plan->pass_count = has_grid ? 2 : 1;
    plan_line(first, has_grid ? PAGED_SHORT_ROWS : INT32_MAX);
    if (rows <= PAGED_CLUSTER_ROWS)
        return try_clusters(device, is_hopper, first);
    if (!has_grid)
        return DP_OK;
    const int32_t tile_rows = is_hopper ? PAGED_TALL_ROWS : PAGED_SHORT_ROWS;
    const dp_status found = find_kernel(device, tile_rows, second);
    if (found == DP_OK)
        plan_grid(second, tile_rows);
    return found;
}

static uint64_t plan_scratch(paged_plan *plan)
{
    uint64_t slots = 0, floats = 0;
    for (uint32_t i = 0; i < plan->pass_count; i++) {
        const paged_pass *pass = &plan->passes[i];
        const uint64_t own = (uint64_t)pass->slots * (uint64_t)pass->args.slot_rows *
                             ((1U << pass->args.width_shift) + PAGED_ROW_TAIL);
        slots = pass->slots > slots ? pass->slots : slots;
        floats = own > floats ? own : floats;
    }
    plan->parts_offset = SCRATCH_ALIGNMENT;
    plan->unfinished_offset =
        (slots * sizeof(paged_part) / SCRATCH_ALIGNMENT + 2) * SCRATCH_ALIGNMENT;
    return plan->unfinished_offset + floats * sizeof(float);
}

dp_status paged_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    cuda_device *device = call->context;
    paged_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    dp_status status = plan_passes(device, paged_read(call), plan);
    if (status == DP_OK)
        status = cuda_find_kernel(&device->gpu, "paged_warps", "merge_parts", &plan->merge);
    if (status != DP_OK) {
        free(plan);
        return status;
    }
    *out_scratch_bytes = plan_scratch(plan);
    *out_plan = plan;
    dp_log(DP_LOG_DEBUG, "cuda: paged attention on %u blocks in clusters of %d, and %u in a grid",
           plan->passes[0].blocks, plan->passes[0].args.cluster, plan->passes[1].blocks);
    return DP_OK;
}
