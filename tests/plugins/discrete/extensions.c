/* The least modules and collectives that do something: every module holds the function
 * increment(ptr), which adds 1 to an f32, and a communicator has one rank. */
#include "discrete.h"

#include <stdlib.h>

static dp_status make_handle(void **out_handle)
{
    *out_handle = malloc(1);
    return *out_handle ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a handle");
}

static dp_status load(void *context, const void *image, uint64_t bytes, const char *path,
                      void **out_module)
{
    (void)context, (void)image, (void)bytes, (void)path;
    return make_handle(out_module);
}

static dp_status unload(void *context, void *module)
{
    (void)context;
    free(module);
    return DP_OK;
}

static dp_status find(void *context, void *module, const char *name, const dp_parameter *signature,
                      void **out_function)
{
    (void)context, (void)module;
    if (strcmp(name, "increment") != 0 || signature->field_count != 1)
        return dp_fail(DP_ERROR_NOT_FOUND, "the module has only increment(ptr)");
    return make_handle(out_function);
}

static void release(void *context, void *function)
{
    (void)context;
    free(function);
}

static void increment(void *payload)
{
    if (!discrete_control.halted)
        **(float **)payload += 1;
}

static dp_status launch(void *context, void *stream, void *function, const dp_launch *extents,
                        void **values)
{
    (void)function, (void)extents;
    void *target = NULL;
    const dp_status status =
        card_translate(context, *(void **)values[0], 0, sizeof(float), &target);
    return status == DP_OK ? queue_push(stream, increment, &target, sizeof target) : status;
}

dp_module_calls module_calls = {sizeof module_calls, load, unload, find, release, launch};

static dp_status open_library(void *context, const char **out_library, const char **out_hardware)
{
    (void)context;
    *out_library = "discrete";
    *out_hardware = NULL;
    return DP_OK;
}

static dp_status make_id(void *context, void *id)
{
    (void)context;
    *(char *)id = 1;
    return DP_OK;
}

static dp_status create(void *context, const void *id, int32_t rank, int32_t ranks, void **out_comm)
{
    (void)context, (void)id, (void)rank;
    return ranks == 1 ? make_handle(out_comm) : dp_fail(DP_ERROR_UNSUPPORTED, "it takes one rank");
}

static dp_status run(void *context, void *comm, void *stream, const dp_collective *call)
{
    (void)comm;
    const uint64_t bytes = call->target_count * (uint64_t)dp_dtype_bytes(call->dtype);
    if (call->target == call->source || bytes == 0)
        return DP_OK;
    return card_copy(context, stream, call->target, call->source, bytes, DP_COPY_ON_DEVICE);
}

static dp_status poll_comm(void *context, void *comm, int32_t *out_busy)
{
    (void)context, (void)comm;
    *out_busy = 0;
    return DP_OK;
}

static dp_status finish(void *context, void *comm)
{
    (void)context, (void)comm;
    return DP_OK;
}

static void destroy(void *context, void *comm, int32_t abort)
{
    (void)context, (void)abort;
    free(comm);
}

dp_collective_calls collective_calls = {
    sizeof collective_calls, open_library, make_id, create, run, poll_comm, finish, destroy};

const void *card_extension(void *context, const char *name)
{
    (void)context;
    if (strcmp(name, DP_GRAPH_EXTENSION) == 0 && setting_has("DISCRETE_TRAITS", "graphs"))
        return &graph_calls;
    if (strcmp(name, DP_MODULE_EXTENSION) == 0 && setting_has("DISCRETE_TRAITS", "modules"))
        return &module_calls;
    if (strcmp(name, DP_COLLECTIVES_EXTENSION) == 0 &&
        setting_has("DISCRETE_TRAITS", "collectives"))
        return &collective_calls;
    return NULL;
}
