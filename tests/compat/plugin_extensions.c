/* The frozen plugin's graphs, modules and collectives. */
#include "plugin.h"

#include <devplug/collectives.h>
#include <devplug/graph.h>
#include <devplug/modules.h>

#include <stdlib.h>

typedef struct tape {
    work jobs[8];
    uint32_t count;
} tape;

dp_status submit(queue *stream, work job)
{
    tape *recording = stream ? stream->recording : NULL;
    if (!recording)
        job.run(&job);
    else if (recording->count < DP_COUNT_OF(recording->jobs))
        recording->jobs[recording->count++] = job;
    else
        return dp_fail(DP_ERROR_UNSUPPORTED, "the tape is full");
    return DP_OK;
}

static dp_status begin(void *context, void *stream)
{
    queue *taped = stream;
    (void)context;
    taped->recording = calloc(1, sizeof(tape));
    return taped->recording ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "no room for a tape");
}

static dp_status end(void *context, void *stream, void **out_graph)
{
    queue *taped = stream;
    if (out_graph)
        *out_graph = taped->recording;
    else
        destroy(context, taped->recording);
    taped->recording = NULL;
    return DP_OK;
}

static dp_status replay(void *context, void *stream, void *graph)
{
    const tape *recorded = graph;
    dp_status status = DP_OK;
    (void)context;
    for (uint32_t i = 0; status == DP_OK && i < recorded->count; i++)
        status = submit(stream, recorded->jobs[i]);
    return status;
}

/* A module is the name of its one function, which adds shared_bytes to a float for each thread. */
static dp_status load(void *context, const void *image, uint64_t bytes, const char *path,
                      void **out_module)
{
    (void)context, (void)bytes, (void)path;
    *out_module = (void *)image;
    return DP_OK;
}

static dp_status find(void *context, void *module, const char *name, const dp_parameter *signature,
                      void **out_function)
{
    (void)context;
    if (strcmp(module, name) != 0 || signature->field_count != 1 ||
        signature->fields[0]->kind != DP_PARAMETER_POINTER)
        return dp_fail(DP_ERROR_NOT_FOUND, "the module has only %s(ptr)", (const char *)module);
    *out_function = module;
    return DP_OK;
}

static void add_number(const work *job)
{
    for (uint64_t i = 0; i < job->count; i++)
        ((float *)job->target)[i] += job->number;
}

static dp_status launch(void *context, void *stream, void *function, const dp_launch *extents,
                        void **values)
{
    (void)context, (void)function;
    return submit(stream, (work){.run = add_number,
                                 .target = *(void **)values[0],
                                 .count = (uint64_t)extents->grid[0] * extents->block[0],
                                 .number = (float)extents->shared_bytes});
}

static dp_status open_library(void *context, const char **out_library, const char **out_hardware)
{
    (void)context;
    *out_library = "frozen 1.0";
    *out_hardware = NULL;
    return DP_OK;
}

static dp_status join(void *context, const void *id, int32_t rank, int32_t ranks, void **out_comm)
{
    (void)id, (void)rank;
    *out_comm = context;
    return ranks == 1 ? DP_OK : dp_fail(DP_ERROR_UNSUPPORTED, "it joins only one rank");
}

static dp_status exchange(void *context, void *comm, void *stream, const dp_collective *call)
{
    (void)comm;
    if (call->kind != DP_COLLECTIVE_ALL_GATHER)
        return dp_fail(DP_ERROR_UNSUPPORTED, "it lacks %s", dp_collective_name(call->kind));
    return queue_copy(context, stream, call->target, call->source,
                      call->source_count * (uint64_t)dp_dtype_bytes(call->dtype),
                      DP_COPY_ON_DEVICE);
}

static dp_status never_busy(void *context, void *comm, int32_t *out_busy)
{
    *out_busy = 0;
    return already_done(context, comm);
}

static void leave(void *context, void *comm, int32_t abort)
{
    (void)context, (void)comm, (void)abort;
}

const void *find_extension(void *context, const char *name)
{
    static const dp_graph_calls graphs = {sizeof graphs, begin, end, replay, destroy};
    static const dp_module_calls modules = {sizeof modules,  load,  already_done, find,
                                            release_nothing, launch};
    static const dp_collective_calls collectives = {
        sizeof collectives, open_library, already_done, join,
        exchange,           never_busy,   already_done, leave};
    (void)context;
    if (strcmp(name, DP_GRAPH_EXTENSION) == 0)
        return &graphs;
    if (strcmp(name, DP_MODULE_EXTENSION) == 0)
        return &modules;
    return strcmp(name, DP_COLLECTIVES_EXTENSION) == 0 ? &collectives : NULL;
}
