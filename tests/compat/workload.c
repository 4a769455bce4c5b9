#include "workload.h"

#include <devplug/collectives.h>
#include <devplug/devplug.h>
#include <devplug/graph.h>
#include <devplug/modules.h>
#include <devplug/op_ids.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 67, BYTES = LENGTH * sizeof(float) };

/* x holds 0, 1, 2 and so on, and never changes. */
typedef struct bench {
    dp_device *device;
    dp_stream *stream;
    float *host;
    dp_tensor x, y;
} bench;

static void require(bool holds, const char *text, int line)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: %s failed; the last error is \"%s\"\n", __FILE__, line, text,
            dp_last_error());
    abort();
}

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define TRY(call) require((call) == DP_OK, #call, __LINE__)

/* Whether y is factor * x + offset. */
static bool holds(const bench *self, float factor, float offset)
{
    TRY(dp_copy_to_host(self->stream, self->host, self->y.data, BYTES));
    TRY(dp_stream_synchronize(self->stream));
    for (int i = 0; i < LENGTH; i++)
        if (self->host[i] != factor * (float)i + offset)
            return false;
    return true;
}

static bench bench_open(const char *name)
{
    bench self = {.x = dp_tensor_make(NULL, DP_F32, 1, (int64_t[]){LENGTH})};
    self.y = self.x;
    TRY(dp_device_open(name, &self.device));
    TRY(dp_device_set_fallback(self.device, DP_FALLBACK_ALLOW));
    TRY(dp_stream_create(self.device, &self.stream));
    TRY(dp_pinned_alloc(self.device, BYTES, (void **)&self.host));
    TRY(dp_memory_alloc(self.stream, BYTES, &self.x.data));
    TRY(dp_memory_alloc(self.stream, BYTES, &self.y.data));
    for (int i = 0; i < LENGTH; i++)
        self.host[i] = (float)i;
    TRY(dp_copy_to_device(self.stream, self.x.data, self.host, BYTES));
    return self;
}

static void bench_close(bench *self)
{
    TRY(dp_memory_free(self->stream, self->x.data));
    TRY(dp_memory_free(self->stream, self->y.data));
    TRY(dp_stream_destroy(self->stream));
    TRY(dp_pinned_free(self->device, self->host));
    dp_device_close(self->device);
}

static dp_status negate(const bench *self, dp_stream *stream)
{
    const dp_value args[] = {dp_tensor_value(&self->x), dp_tensor_value(&self->y)};
    return dp_op_call(stream, DP_OP_NEG, args, DP_COUNT_OF(args));
}

static uint32_t ask(const bench *self)
{
    dp_value name;
    dp_memory_stats stats = {.size = sizeof stats};
    TRY(dp_device_property(self->device, DP_PROPERTY_NAME, &name));
    TRY(dp_memory_get_stats(self->device, &stats));
    REQUIRE(stats.used_bytes >= 2 * BYTES && stats.held_bytes >= stats.used_bytes);
    return (strstr(name.as.string, " test ") ? DID_DESCRIBE : 0) |
           (stats.available_bytes != UINT64_MAX ? DID_AVAILABLE : 0);
}

static uint32_t compute(const bench *self)
{
    const dp_value args[] = {dp_tensor_value(&self->y), dp_float(5), dp_tensor_value(&self->y)};
    const uint64_t before = dp_device_route_count(self->device, DP_ROUTE_NATIVE);
    TRY(negate(self, self->stream));
    const bool native = dp_device_route_count(self->device, DP_ROUTE_NATIVE) > before;
    TRY(dp_op_call(self->stream, DP_OP_ADD, args, DP_COUNT_OF(args)));
    REQUIRE(holds(self, -1, 5));
    return native ? DID_KERNEL : 0;
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void order_two_streams(const bench *self)
{
    dp_stream *other;
    dp_event *start, *end;
    int calls = 0;
    int32_t done = 0;
    double seconds = -1;
    TRY(dp_stream_create_with_priority(self->device, 1, &other));
    TRY(dp_event_create(self->device, DP_EVENT_TIMED, &start));
    TRY(dp_event_create(self->device, DP_EVENT_TIMED, &end));
    TRY(dp_event_record(start, other));
    TRY(negate(self, other));
    TRY(dp_stream_callback(other, count_call, &calls));
    TRY(dp_event_record(end, other));
    TRY(dp_stream_wait(self->stream, end));
    REQUIRE(holds(self, -1, 0));
    TRY(dp_event_synchronize(end));
    TRY(dp_event_query(end, &done));
    TRY(dp_event_elapsed(start, end, &seconds));
    REQUIRE(calls == 1 && done && seconds >= 0);
    dp_event_destroy(start);
    dp_event_destroy(end);
    TRY(dp_stream_destroy(other));
}

static void copy_from_peer(const bench *self, const char *peer_name)
{
    bench peer = bench_open(peer_name);
    TRY(dp_copy_between(self->stream, self->y.data, peer.stream, peer.x.data, BYTES));
    REQUIRE(holds(self, 1, 0));
    bench_close(&peer);
}

static uint32_t wrap(const bench *self)
{
    void *native;
    dp_stream *wrapped = NULL;
    dp_status status = dp_stream_native(self->stream, &native);
    if (status == DP_OK)
        status = dp_stream_wrap(self->device, native, &wrapped);
    if (status == DP_ERROR_UNSUPPORTED)
        return 0;
    TRY(status);
    TRY(negate(self, wrapped));
    TRY(dp_stream_destroy(wrapped));
    REQUIRE(holds(self, -1, 0));
    return DID_WRAP;
}

static uint32_t replay(const bench *self)
{
    dp_graph *graph;
    dp_graph_info info = {.size = sizeof info};
    TRY(dp_copy_on_device(self->stream, self->y.data, self->x.data, BYTES));
    TRY(dp_graph_begin(self->stream));
    TRY(negate(self, self->stream));
    TRY(dp_graph_end(self->stream, 0, &graph));
    REQUIRE(holds(self, 1, 0));
    TRY(dp_graph_replay(self->stream, graph));
    REQUIRE(holds(self, -1, 0));
    TRY(dp_graph_get_info(graph, &info));
    TRY(dp_graph_destroy(graph));
    return info.by_driver ? DID_GRAPH : 0;
}

static uint32_t launch(const bench *self)
{
    dp_module *module;
    dp_function *function;
    const dp_status status = dp_module_load(self->device, "add", 3, &module);
    if (status == DP_ERROR_UNSUPPORTED)
        return 0;
    TRY(status);
    const dp_value target = dp_tensor_value(&self->y);
    const dp_launch extents = {sizeof extents, {1, 1, 1}, {LENGTH, 1, 1}, 8};
    TRY(dp_module_function(module, "add", "ptr", &function));
    TRY(negate(self, self->stream));
    TRY(dp_function_launch(self->stream, function, &extents, &target, 1));
    REQUIRE(holds(self, -1, 8));
    TRY(dp_module_destroy(module));
    return DID_MODULE;
}

static uint32_t gather(const bench *self)
{
    dp_comm_id id;
    dp_comm *comm;
    const dp_status status = dp_comm_id_create(self->device, &id);
    REQUIRE(status == DP_OK || status == DP_ERROR_UNSUPPORTED);
    TRY(status == DP_OK ? dp_comm_create_from_id(self->device, &id, 0, 1, NULL, &comm)
                        : dp_comm_create(self->device, NULL, &comm));
    TRY(dp_comm_all_gather(self->stream, comm, self->y.data, self->x.data, LENGTH, DP_F32));
    REQUIRE(holds(self, 1, 0));
    TRY(dp_comm_destroy(comm));
    return status == DP_OK ? DID_COLLECTIVE : 0;
}

static uint32_t scale(const bench *self)
{
    dp_op op;
    dp_status status = dp_op_find("frozen.scale", &op);
    if (status == DP_ERROR_NOT_FOUND)
        return 0;
    TRY(status);
    dp_tensor constant = self->x;
    const dp_value args[] = {dp_tensor_value(&constant), dp_float(3), dp_tensor_value(&self->y)};
    status = dp_tensor_pack(self->stream, op, args, DP_COUNT_OF(args), 0, &constant);
    REQUIRE(status == DP_OK || strstr(dp_last_error(), "a layout without a pack function"));
    TRY(dp_op_call(self->stream, op, args, DP_COUNT_OF(args)));
    REQUIRE(holds(self, 3, 0));
    if (constant.data == self->x.data)
        return DID_OWN_OP;
    TRY(dp_memory_free(self->stream, constant.data));
    return DID_OWN_OP | DID_PACK;
}

uint32_t workload_run(const char *name, const char *peer_name)
{
    bench self = bench_open(name);
    uint32_t did = ask(&self);
    did |= compute(&self);
    order_two_streams(&self);
    copy_from_peer(&self, peer_name);
    did |= wrap(&self);
    did |= replay(&self);
    /* What a module holds is each plugin's own affair. */
    if (strncmp(name, "cpu", 3) != 0)
        did |= launch(&self);
    did |= gather(&self);
    did |= scale(&self);
    bench_close(&self);
    return did;
}
