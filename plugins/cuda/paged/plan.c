#include "plan.h"

#include <stdbool.h>
#include <stdlib.h>

#include <host/plan.h>

#include "../launch.h"

enum {
    LANES = 32,
    SCRATCH_ALIGNMENT = 256,
    RESERVED_SHARED_BYTES = 1024, /* that the driver takes for each block */
    SHORT_LEAST_STEPS = 2,        /* in a part, to be worth its merging */
    TALL_LEAST_STEPS = 8,
    MOST_CLUSTER_STEPS = 8 /* for a block, where a cluster has to go without help */
};

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

CUlaunchConfig paged_launch_config(const paged_pass *pass, CUlaunchAttribute *attributes)
{
    uint32_t count = 0;
    if (pass->function.flags & CUDA_STARTS_EARLY)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    if (pass->args.cluster > 1)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                .value.clusterDim = {(uint32_t)pass->args.cluster, 1, 1}};
    return (CUlaunchConfig){.gridDimX = pass->blocks,
                            .gridDimY = 1,
                            .gridDimZ = 1,
                            .blockDimX = pass->threads,
                            .blockDimY = 1,
                            .blockDimZ = 1,
                            .sharedMemBytes = pass->shared_bytes,
                            .attrs = attributes,
                            .numAttrs = count};
}

/* Also gives the blocks that the device runs at once. */
static dp_status find_kernel(cuda_device *device, const char *module, int32_t blocks_per_unit,
                             paged_pass *pass, int32_t *out_resident)
{
    int unit_bytes = 0;
    dp_status status = cuda_check(
        cuda.cuDeviceGetAttribute(
            &unit_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, device->handle),
        "reading the GPU's properties");
    if (status != DP_OK)
        return status;
    const int64_t fitting = unit_bytes / (pass->shared_bytes + RESERVED_SHARED_BYTES);
    if (fitting == 0)
        return dp_fail(DP_ERROR_UNSUPPORTED, "the GPU has too little shared memory for such heads");
    *out_resident = device->gpu.compute_units * (int32_t)least(fitting, blocks_per_unit);

    char name[32];
    snprintf(name, sizeof name, "attend_%s_%d", pass->args.dtype == GPU_F16 ? "f16" : "bf16",
             1 << pass->args.width_shift);
    status = cuda_find_kernel(&device->gpu, module, name, &pass->function);
    if (status != DP_OK)
        return status;
    cuda_scope scope;
    return cuda_check(
        CUDA_WITHIN(device, scope,
                    cuda.cuFuncSetAttribute(pass->function.handle,
                                            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                            (int)pass->shared_bytes)),
        "reserving shared memory");
}

/* Enough blocks and slots for any lengths. Cutting adds at most one part for each share, and a tile
 * that is cut has at most twice as many parts as it adds. */
static void size_grid(paged_pass *pass, int32_t tile_rows, int32_t shares, int32_t least_steps)
{
    paged_args *args = &pass->args;
    const int64_t rows = (int64_t)args->tokens * args->group;
    const int64_t sequences = least(least(args->sequences, args->tokens), rows / args->fewest_rows);
    const int64_t tiles =
        args->kv_heads * (sequences + (args->most_rows > tile_rows ? (rows - 1) / tile_rows : 0));
    const int64_t most_parts = gpu_divide_up(args->longest, (int64_t)least_steps * PAGED_STEP_KEYS);
    args->shares = shares;
    args->least_steps = least_steps;
    args->slot_rows = (int32_t)least(rows, tile_rows);
    pass->blocks = (uint32_t)(tiles + least(shares, tiles * (most_parts - 1)));
    pass->slots = most_parts > 1 ? (uint32_t)least(2 * (int64_t)shares, tiles * most_parts) : 0;
}

/* Chips differ in how many SMs a GPC has, within which a cluster lies. */
static CUresult shrink_to_fit(paged_pass *pass, uint32_t tiles)
{
    CUfunction function = pass->function.handle;
    CUresult result =
        cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    for (; result == CUDA_SUCCESS && pass->args.cluster > 1; pass->args.cluster /= 2) {
        CUlaunchAttribute attributes[2];
        int room = 0;
        pass->blocks = tiles * (uint32_t)pass->args.cluster;
        const CUlaunchConfig config = paged_launch_config(pass, attributes);
        result = cuda.cuOccupancyMaxActiveClusters(&room, function, &config);
        if ((uint32_t)room >= tiles)
            break;
    }
    return result;
}

/* With few rows, a cluster for each tile saves the schedule and the second launch. That suits where
 * no sequence can be long, or where the clusters of one alone nearly fill the chip. */
static dp_status try_clusters(cuda_device *device, bool is_hopper, paged_pass *pass)
{
    paged_pass tried = *pass;
    paged_args *args = &tried.args;
    const uint32_t tiles = (uint32_t)(args->sequences * args->kv_heads);
    const int64_t steps = gpu_divide_up(args->longest, PAGED_STEP_KEYS);
    args->cluster = 1;
    while (is_hopper && args->cluster < least(steps, PAGED_MOST_CLUSTER))
        args->cluster *= 2;
    cuda_scope scope;
    const CUresult result =
        is_hopper ? CUDA_WITHIN(device, scope, shrink_to_fit(&tried, tiles)) : CUDA_SUCCESS;
    const int64_t for_one = (int64_t)args->kv_heads * args->cluster;
    if (steps <= (int64_t)MOST_CLUSTER_STEPS * args->cluster ||
        8 * for_one >= 7 * (int64_t)device->gpu.compute_units) {
        tried.blocks = tiles * (uint32_t)args->cluster;
        tried.slots = args->cluster > 1 ? tried.blocks : 0;
        *pass = tried;
    }
    return cuda_check(result, "counting clusters");
}

static dp_status plan_tall(cuda_device *device, paged_pass *pass)
{
    const int32_t width = 1 << pass->args.width_shift;
    int32_t resident = 0;
    pass->threads = PAGED_TALL_ROWS / PAGED_WARP_ROWS * LANES;
    pass->shared_bytes = PAGED_TALL_BYTES(width);
    pass->args.fewest_rows = PAGED_SHORT_ROWS + 1;
    pass->args.most_rows = INT32_MAX;
    const dp_status status =
        find_kernel(device, "paged_warpgroups", PAGED_TALL_BLOCKS(width), pass, &resident);
    size_grid(pass, PAGED_TALL_ROWS, resident, TALL_LEAST_STEPS);
    return status;
}

/* The short tiles can take any sequence. A batch without more tokens than sequences seldom has one
 * for the tall tiles, so it is spared their launches. */
static dp_status plan_passes(cuda_device *device, paged_args args, paged_plan *plan)
{
    const int32_t width = 1 << args.width_shift;
    paged_pass *pass = &plan->passes[plan->pass_count++];
    *pass = (paged_pass){.threads = PAGED_SHORT_ROWS / PAGED_WARP_ROWS * LANES,
                         .shared_bytes = PAGED_SHORT_BYTES(width),
                         .args = args};
    int32_t resident = 0;
    const dp_status status =
        find_kernel(device, "paged_warps", PAGED_SHORT_BLOCKS(width), pass, &resident);
    if (status != DP_OK)
        return status;

    /* Only the code that was compiled for Hopper starts early. */
    const bool is_hopper = device->major == 9 && pass->function.flags & CUDA_STARTS_EARLY;
    const bool has_few_rows = args.tokens * args.group <= PAGED_SHORT_ROWS;
    const bool has_tall = is_hopper && !has_few_rows && args.tokens > args.sequences;
    pass->args.fewest_rows = 1;
    pass->args.most_rows = has_tall ? PAGED_SHORT_ROWS : INT32_MAX;
    size_grid(pass, PAGED_SHORT_ROWS, resident, SHORT_LEAST_STEPS);
    if (has_few_rows)
        return try_clusters(device, is_hopper, pass);
    if (!has_tall)
        return DP_OK;
    pass = &plan->passes[plan->pass_count++];
    pass->args = args;
    return plan_tall(device, pass);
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
    dp_log(DP_LOG_DEBUG, "cuda: paged attention on %u blocks in clusters of %d, and %u tall blocks",
           plan->passes[0].blocks, plan->passes[0].args.cluster, plan->passes[1].blocks);
    return DP_OK;
}
