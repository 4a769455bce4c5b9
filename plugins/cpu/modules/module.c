#include "module.h"

#include "blocks.h"
#include "interface.h"
#include "pool.h"

#include <inttypes.h>
#include <stdlib.h>

/* The shared memory of one launch: a part for each thread. */
typedef struct workspace {
    struct workspace *next;
    size_t bytes;
    _Alignas(CPU_CACHE_LINE) char memory[];
} workspace;

typedef struct {
    cpu_code *code;
    cpu_interface *interface;
    pthread_mutex_t lock;
    workspace *spares; /* as many as launches have ever run at once */
} module_function;

typedef struct {
    const module_function *function;
    const dp_launch *launch;
    void *const *values;
    int64_t blocks;
    int64_t tasks;
    char *shared;
    size_t shared_step;
} grid_job;

static dp_status find(void *context, void *module, const char *name, const dp_parameter *signature,
                      void **out_function)
{
    (void)context;
    module_function *function = calloc(1, sizeof *function);
    if (!function)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a function");
    dp_status status = cpu_object_find(module, name, &function->code);
    if (status == DP_OK)
        status = cpu_interface_create(signature, &function->interface);
    if (status != DP_OK) {
        free(function);
        return status;
    }
    pthread_mutex_init(&function->lock, NULL);
    *out_function = function;
    return DP_OK;
}

static void release(void *context, void *handle)
{
    (void)context;
    module_function *function = handle;
    while (function->spares) {
        workspace *spare = function->spares;
        function->spares = spare->next;
        free(spare);
    }
    pthread_mutex_destroy(&function->lock);
    free(function->interface);
    free(function);
}

static workspace *take_workspace(module_function *function, size_t bytes)
{
    pthread_mutex_lock(&function->lock);
    workspace *taken = function->spares;
    if (taken)
        function->spares = taken->next;
    pthread_mutex_unlock(&function->lock);
    if (taken && taken->bytes >= bytes)
        return taken;
    free(taken);
    taken = aligned_alloc(CPU_CACHE_LINE, sizeof *taken + bytes);
    if (taken)
        taken->bytes = bytes;
    return taken;
}

static void return_workspace(module_function *function, workspace *spare)
{
    pthread_mutex_lock(&function->lock);
    spare->next = function->spares;
    function->spares = spare;
    pthread_mutex_unlock(&function->lock);
}

static void run_blocks(const void *data, int64_t task, int thread)
{
    const grid_job *job = data;
    const uint32_t *grid = job->launch->grid;
    const int64_t first = cpu_share(job->blocks, job->tasks, task);
    const int64_t end = cpu_share(job->blocks, job->tasks, task + 1);
    dp_block block = {.size = sizeof block,
                      .index = {(uint32_t)(first % grid[0]), (uint32_t)(first / grid[0] % grid[1]),
                                (uint32_t)(first / grid[0] / grid[1])},
                      .shared = job->shared ? job->shared + thread * job->shared_step : NULL};
    memcpy(block.grid, grid, sizeof block.grid);
    memcpy(block.threads, job->launch->block, sizeof block.threads);
    for (int64_t number = first; number < end; number++) {
        cpu_interface_call(job->function->interface, job->function->code, &block, job->values);
        for (int axis = 0; axis < 3 && ++block.index[axis] == grid[axis]; axis++)
            block.index[axis] = 0;
    }
}

static dp_status run_with_shared(module_function *function, grid_job *job)
{
    const size_t bytes = job->launch->shared_bytes;
    if (bytes > CPU_MAX_SHARED_BYTES)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "%zu bytes of shared memory are too many; a block has at most %d", bytes,
                       CPU_MAX_SHARED_BYTES);
    job->shared_step = (bytes + CPU_CACHE_LINE - 1) / CPU_CACHE_LINE * CPU_CACHE_LINE;
    workspace *space = take_workspace(function, job->shared_step * cpu_pool_threads());
    if (!space)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no %zu bytes of shared memory for %d threads each",
                       bytes, cpu_pool_threads());
    job->shared = space->memory;
    cpu_pool_run(run_blocks, job, job->tasks);
    return_workspace(function, space);
    return DP_OK;
}

static dp_status launch_function(void *context, void *stream, void *function,
                                 const dp_launch *launch, void **values)
{
    (void)context;
    (void)stream;
    const uint32_t *grid = launch->grid;
    grid_job job = {.function = function, .launch = launch, .values = values};
    if (__builtin_mul_overflow((uint64_t)grid[0] * grid[1], grid[2], &job.blocks))
        return dp_fail(DP_ERROR_INVALID_ARGUMENT,
                       "the grid is too large; it has at most %" PRId64 " blocks", INT64_MAX);
    job.tasks = cpu_pool_split(job.blocks, 1);
    if (launch->shared_bytes)
        return run_with_shared(function, &job);
    cpu_pool_run(run_blocks, &job, job.tasks);
    return DP_OK;
}

const dp_module_calls cpu_module_calls = {
    .size = sizeof(dp_module_calls),
    .load = cpu_object_load,
    .unload = cpu_object_unload,
    .find = find,
    .release = release,
    .launch = launch_function,
};
