/* The backend's kernels on the CPU. A shared kernel's twin is its module for the executor. The twin
 * of any other image is IMAGE.so, whose function twin_NAME runs one block of NAME. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <tests/plugins/simt/executor.h>

#include "backend.h"
#include "common/queue.h"
#include "common/rules.h"
#include "twin.h"

typedef struct twin {
    void *library;
    bool is_shared;
} twin;

typedef struct kernel_run {
    stand_in_command command;
    twin *module;
    void *function;
    hip_kernel_facts facts;
    dp_launch launch;
    _Alignas(max_align_t) char args[];
} kernel_run;

static simt_executor *executor;

static void create_executor(void)
{
    executor = simt_executor_create();
    if (!executor)
        stand_in_forbid("the host has no memory for the stand-in");
}

hipError_t backend_load(const char *image, const char *twins, void **out_module)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_executor);
    twin *module = stand_in_allocate(sizeof *module);
    const char *name = basename(image);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.so", image);
    module->is_shared = access(path, F_OK) != 0;
    if (module->is_shared)
        snprintf(path, sizeof path, "%s/%d/%.*s.so", twins, (int)stand_in_number("LANES", 64),
                 (int)strcspn(name, "."), name);
    module->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!module->library)
        stand_in_forbid("%s has no twin: %s", image, dlerror());
    *out_module = module;
    return hipSuccess;
}

hipError_t backend_unload(void *module)
{
    if (stand_in_is_queued(module, sizeof(twin)))
        stand_in_forbid("a module is unloaded while its kernels are queued");
    free(module);
    return hipSuccess;
}

hipError_t backend_find(void *module, const char *name, void **out_function)
{
    const twin *self = module;
    char symbol[256];
    snprintf(symbol, sizeof symbol, "%s%s", self->is_shared ? "" : "twin_", name);
    *out_function = dlsym(self->library, symbol);
    if (!*out_function)
        stand_in_forbid("the twin lacks %s", symbol);
    return hipSuccess;
}

static void run_shared(const kernel_run *self)
{
    static atomic_uint_fast64_t seed;
    const simt_launch grid = {.kernel = (simt_kernel *)self->function,
                              .args = self->args,
                              .blocks = self->launch.grid[0],
                              .lanes = (uint32_t)self->facts.lanes,
                              .seed = simt_mix(seed++)};
    char complaint[SIMT_COMPLAINT_BYTES];
    if (self->launch.block[0] != SIMT_THREADS)
        stand_in_forbid("a shared kernel is launched with %u threads", self->launch.block[0]);
    if (!simt_executor_run(executor, &grid, complaint))
        stand_in_lose(complaint);
}

static void run_blocks(kernel_run *self)
{
    const uint32_t *grid = self->launch.grid;
    void *values[DP_MAX_ARGS];
    for (uint32_t i = 0; i < self->facts.parameters.count; i++)
        values[i] = self->args + self->facts.offsets[i];
    dp_block block = {.size = sizeof block, .shared = stand_in_allocate(self->launch.shared_bytes)};
    memcpy(block.grid, grid, sizeof block.grid);
    memcpy(block.threads, self->launch.block, sizeof block.threads);
    for (block.index[2] = 0; block.index[2] < grid[2]; block.index[2]++)
        for (block.index[1] = 0; block.index[1] < grid[1]; block.index[1]++)
            for (block.index[0] = 0; block.index[0] < grid[0]; block.index[0]++)
                ((twin_function *)self->function)(&block, values);
    free(block.shared);
}

static void run(stand_in_command *command)
{
    kernel_run *self = (kernel_run *)command;
    if (self->module->is_shared)
        run_shared(self);
    else
        run_blocks(self);
    stand_in_count_kernel();
}

hipError_t backend_launch(void *stream, void *module, void *function, const hip_kernel_facts *facts,
                          const dp_launch *launch, const char *args, size_t args_bytes)
{
    kernel_run *self = stand_in_command_create(sizeof *self + args_bytes, STAND_IN_BARRIER, run);
    self->module = module;
    self->function = function;
    self->facts = *facts;
    self->launch = *launch;
    memcpy(self->args, args, args_bytes);
    stand_in_queue_add(stream, &self->command);
    return hipSuccess;
}
