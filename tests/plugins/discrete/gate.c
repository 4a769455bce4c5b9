/* Puts discrete_control.gate before each function of the plugin's tables that can fail. */
#include "discrete.h"

static struct {
    dp_plugin dp_plugin;
    dp_graph_calls dp_graph_calls;
    dp_module_calls dp_module_calls;
    dp_collective_calls dp_collective_calls;
} sound;

dp_status pass_gate(const char *function)
{
    const dp_status status = discrete_control.gate ? discrete_control.gate(function) : DP_OK;
    return status == DP_OK ? DP_OK : dp_fail(status, "DISCRETE_ERROR_PLANTED");
}

/* One that fails has done nothing. */
#define REFUSED(table, name, parameters, ...)                                                      \
    static dp_status table##_##name parameters                                                     \
    {                                                                                              \
        const dp_status status = pass_gate(#table "." #name);                                      \
        return status == DP_OK ? sound.table.name(__VA_ARGS__) : status;                           \
    }

/* One that releases or drains has done so even if it fails, since nobody could try again. */
#define DONE_ANYWAY(table, name, parameters, ...)                                                  \
    static dp_status table##_##name parameters                                                     \
    {                                                                                              \
        const dp_status status = sound.table.name(__VA_ARGS__);                                    \
        return status == DP_OK ? pass_gate(#table "." #name) : status;                             \
    }

/* clang-format off */
REFUSED(dp_plugin, device_count, (int32_t *out), out)
REFUSED(dp_plugin, device_open, (int32_t index, void **out), index, out)
REFUSED(dp_plugin, alloc, (void *c, uint64_t bytes, void **out), c, bytes, out)
DONE_ANYWAY(dp_plugin, free, (void *c, void *memory), c, memory)
REFUSED(dp_plugin, copy, (void *c, void *s, void *to, const void *from, uint64_t n, uint32_t way),
        c, s, to, from, n, way)
REFUSED(dp_plugin, device_describe, (void *c, dp_properties *properties), c, properties)
REFUSED(dp_plugin, device_kernels, (void *c, const dp_kernel **out, uint32_t *n), c, out, n)
REFUSED(dp_plugin, memory_available, (void *c, uint64_t *out), c, out)
REFUSED(dp_plugin, stream_create, (void *c, int32_t priority, void **out), c, priority, out)
DONE_ANYWAY(dp_plugin, stream_synchronize, (void *c, void *s), c, s)
REFUSED(dp_plugin, stream_callback, (void *c, void *s, void (*f)(void *), void *u), c, s, f, u)
REFUSED(dp_plugin, stream_wrap, (void *c, void *native, void **out), c, native, out)
REFUSED(dp_plugin, stream_native, (void *c, void *s, void **out), c, s, out)
REFUSED(dp_plugin, stream_capture, (void *c, void *s, uint64_t *out), c, s, out)
REFUSED(dp_plugin, event_create, (void *c, int32_t timed, void **out), c, timed, out)
REFUSED(dp_plugin, event_record, (void *c, void *event, void *s), c, event, s)
REFUSED(dp_plugin, event_query, (void *c, void *event, int32_t *out), c, event, out)
REFUSED(dp_plugin, event_synchronize, (void *c, void *event), c, event)
REFUSED(dp_plugin, event_elapsed, (void *c, void *from, void *to, double *out), c, from, to, out)
REFUSED(dp_plugin, stream_wait, (void *c, void *s, void *event), c, s, event)
REFUSED(dp_plugin, pinned_alloc, (void *c, uint64_t bytes, void **out), c, bytes, out)
DONE_ANYWAY(dp_plugin, pinned_free, (void *c, void *memory), c, memory)
REFUSED(dp_plugin, peer_copy, (void *c, void *s, void *to, void *peer, const void *from, uint64_t n),
        c, s, to, peer, from, n)
REFUSED(dp_graph_calls, begin, (void *c, void *s), c, s)
REFUSED(dp_graph_calls, launch, (void *c, void *s, void *graph), c, s, graph)
REFUSED(dp_module_calls, load, (void *c, const void *image, uint64_t n, const char *path, void **out),
        c, image, n, path, out)
DONE_ANYWAY(dp_module_calls, unload, (void *c, void *module), c, module)
REFUSED(dp_module_calls, find, (void *c, void *m, const char *f, const dp_parameter *p, void **out),
        c, m, f, p, out)
REFUSED(dp_module_calls, launch, (void *c, void *s, void *f, const dp_launch *l, void **values),
        c, s, f, l, values)
REFUSED(dp_collective_calls, open, (void *c, const char **name, const char **chip), c, name, chip)
REFUSED(dp_collective_calls, make_id, (void *c, void *id), c, id)
REFUSED(dp_collective_calls, create, (void *c, const void *id, int32_t rank, int32_t n, void **out),
        c, id, rank, n, out)
REFUSED(dp_collective_calls, run, (void *c, void *comm, void *s, const dp_collective *call),
        c, comm, s, call)
REFUSED(dp_collective_calls, poll, (void *c, void *comm, int32_t *out), c, comm, out)
REFUSED(dp_collective_calls, finish, (void *c, void *comm), c, comm)
/* clang-format on */

static dp_status dp_graph_calls_end(void *context, void *stream, void **out_graph)
{
    const dp_status status = pass_gate("dp_graph_calls.end");
    const dp_status ended =
        sound.dp_graph_calls.end(context, stream, status == DP_OK ? out_graph : NULL);
    return status == DP_OK ? ended : status;
}

#define GUARD(calls, table, name) ((calls)->name = (calls)->name ? table##_##name : NULL)

static void guard_extensions(void)
{
    sound.dp_graph_calls = graph_calls;
    GUARD(&graph_calls, dp_graph_calls, begin);
    GUARD(&graph_calls, dp_graph_calls, end);
    GUARD(&graph_calls, dp_graph_calls, launch);
    sound.dp_module_calls = module_calls;
    GUARD(&module_calls, dp_module_calls, load);
    GUARD(&module_calls, dp_module_calls, unload);
    GUARD(&module_calls, dp_module_calls, find);
    GUARD(&module_calls, dp_module_calls, launch);
    sound.dp_collective_calls = collective_calls;
    GUARD(&collective_calls, dp_collective_calls, open);
    GUARD(&collective_calls, dp_collective_calls, make_id);
    GUARD(&collective_calls, dp_collective_calls, create);
    GUARD(&collective_calls, dp_collective_calls, run);
    GUARD(&collective_calls, dp_collective_calls, poll);
    GUARD(&collective_calls, dp_collective_calls, finish);
}

void add_gate(dp_plugin *plugin)
{
    sound.dp_plugin = *plugin;
    GUARD(plugin, dp_plugin, device_count);
    GUARD(plugin, dp_plugin, device_open);
    GUARD(plugin, dp_plugin, alloc);
    GUARD(plugin, dp_plugin, free);
    GUARD(plugin, dp_plugin, copy);
    GUARD(plugin, dp_plugin, device_describe);
    GUARD(plugin, dp_plugin, device_kernels);
    GUARD(plugin, dp_plugin, memory_available);
    GUARD(plugin, dp_plugin, stream_create);
    GUARD(plugin, dp_plugin, stream_synchronize);
    GUARD(plugin, dp_plugin, stream_callback);
    GUARD(plugin, dp_plugin, stream_wrap);
    GUARD(plugin, dp_plugin, stream_native);
    GUARD(plugin, dp_plugin, stream_capture);
    GUARD(plugin, dp_plugin, event_create);
    GUARD(plugin, dp_plugin, event_record);
    GUARD(plugin, dp_plugin, event_query);
    GUARD(plugin, dp_plugin, event_synchronize);
    GUARD(plugin, dp_plugin, event_elapsed);
    GUARD(plugin, dp_plugin, stream_wait);
    GUARD(plugin, dp_plugin, pinned_alloc);
    GUARD(plugin, dp_plugin, pinned_free);
    GUARD(plugin, dp_plugin, peer_copy);
    guard_extensions();
}
