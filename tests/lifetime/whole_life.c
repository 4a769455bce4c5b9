/* A small program that makes the core call every function of the discrete plugin, and takes all
 * three routes. It releases what it holds whatever fails, and prints its result or its first error.
 */
#include <devplug/collectives.h>
#include <devplug/graph.h>
#include <devplug/modules.h>
#include <devplug/ops.h>

#include <stdbool.h>
#include <stdio.h>

enum { WIDTH = 2, COUNT = WIDTH * WIDTH, BYTES = COUNT * sizeof(float) };

typedef struct life {
    dp_device *device, *peer;
    dp_stream *stream, *side, *wrapped, *peer_stream;
    dp_event *start, *end;
    dp_module *module;
    dp_function *increment;
    dp_graph *graph;
    dp_comm *comm;
    void *pinned, *peer_memory;
    dp_tensor x, y, weight, packed;
    int callbacks;
} life;

static char first_error[2048];

static bool ok(dp_status status)
{
    if (status != DP_OK && !*first_error)
        snprintf(first_error, sizeof first_error, "whole-life: %s", dp_last_error());
    return status == DP_OK;
}

static bool allocate(dp_stream *stream, dp_tensor *out_tensor)
{
    *out_tensor = dp_tensor_make(NULL, DP_F32, 2, (int64_t[]){WIDTH, WIDTH});
    return ok(dp_memory_alloc(stream, BYTES, &out_tensor->data));
}

static bool open_handles(life *self)
{
    const dp_comm_options options = {.size = sizeof options, .transport = DP_TRANSPORT_NATIVE};
    void *native = NULL;
    return ok(dp_device_open("discrete", &self->device)) &&
           ok(dp_stream_create(self->device, &self->stream)) &&
           ok(dp_stream_create(self->device, &self->side)) &&
           ok(dp_stream_native(self->side, &native)) &&
           ok(dp_stream_wrap(self->device, native, &self->wrapped)) &&
           ok(dp_event_create(self->device, DP_EVENT_TIMED, &self->start)) &&
           ok(dp_event_create(self->device, DP_EVENT_TIMED, &self->end)) &&
           ok(dp_module_load(self->device, "text", 4, &self->module)) &&
           ok(dp_module_function(self->module, "increment", "ptr", &self->increment)) &&
           ok(dp_comm_create(self->device, &options, &self->comm));
}

static bool upload(life *self)
{
    if (!ok(dp_pinned_alloc(self->device, BYTES, &self->pinned)) ||
        !allocate(self->stream, &self->x) || !allocate(self->stream, &self->y) ||
        !allocate(self->stream, &self->weight))
        return false;
    memcpy(self->pinned, (float[COUNT]){0.5F, -1, 0.25F, 2}, BYTES);
    const dp_value product[] = {[DP_MATMUL_A] = dp_tensor_value(&self->x),
                                [DP_MATMUL_B] = dp_tensor_value(&self->weight),
                                [DP_MATMUL_OUT] = dp_tensor_value(&self->y)};
    return ok(dp_event_record(self->start, self->stream)) &&
           ok(dp_copy_to_device(self->stream, self->x.data, self->pinned, BYTES)) &&
           ok(dp_copy_on_device(self->stream, self->weight.data, self->x.data, BYTES)) &&
           ok(dp_tensor_pack(self->stream, DP_OP_MATMUL, product, DP_COUNT_OF(product), DP_MATMUL_B,
                             &self->packed));
}

static bool take_every_route(life *self)
{
    if (!ok(dp_op_matmul(self->stream, &self->x, &self->packed, &self->y)) ||
        !ok(dp_op_silu(self->stream, &self->y, &self->x)) ||
        !ok(dp_op_sin(self->stream, &self->x, &self->y)))
        return false;
    for (dp_route route = 0; route <= DP_ROUTE_HOST; route++)
        if (dp_device_route_count(self->device, route) == 0)
            snprintf(first_error, sizeof first_error, "no call was %s", dp_route_name(route));
    return !*first_error;
}

static void count_call(void *counter)
{
    ++*(int *)counter;
}

static bool capture(life *self)
{
    const dp_launch one = dp_launch_linear(1, 1);
    dp_stream *stream = self->stream;
    dp_tensor middle = {0};
    if (!ok(dp_graph_begin(stream)))
        return false;
    bool good = allocate(stream, &middle) &&
                ok(dp_op_matmul(stream, &self->y, &self->packed, &middle)) &&
                ok(dp_op_silu(stream, &middle, &self->x)) &&
                ok(dp_op_add(stream, &self->x, &self->y, &self->y)) &&
                ok(dp_function_launch(stream, self->increment, &one,
                                      (dp_value[]){dp_pointer(self->y.data)}, 1)) &&
                ok(dp_stream_callback(stream, count_call, &self->callbacks));
    const bool freed = ok(dp_memory_free(stream, middle.data));
    good = ok(dp_graph_end(stream, 0, good && freed ? &self->graph : NULL)) && good && freed;
    if (!freed)
        ok(dp_memory_free(stream, middle.data));
    return good;
}

static bool replay(life *self)
{
    const char *text = NULL;
    return ok(dp_graph_describe(self->graph, DP_GRAPH_TEXT, &text)) &&
           ok(dp_graph_replay(self->stream, self->graph)) &&
           ok(dp_memory_record_use(self->wrapped, self->x.data)) &&
           ok(dp_memory_record_use(self->wrapped, self->y.data)) &&
           ok(dp_memory_record_use(self->wrapped, self->packed.data)) &&
           ok(dp_graph_replay(self->wrapped, self->graph)) &&
           ok(dp_event_record(self->end, self->wrapped)) &&
           ok(dp_stream_wait(self->stream, self->end));
}

static bool exchange(life *self)
{
    dp_stream *stream = self->stream;
    return ok(dp_comm_all_reduce(stream, self->comm, self->x.data, self->y.data, COUNT, DP_F32,
                                 DP_REDUCE_SUM)) &&
           ok(dp_device_open("discrete:1", &self->peer)) &&
           ok(dp_stream_create(self->peer, &self->peer_stream)) &&
           ok(dp_memory_alloc(self->peer_stream, BYTES, &self->peer_memory)) &&
           ok(dp_copy_between(self->peer_stream, self->peer_memory, stream, self->x.data, BYTES)) &&
           ok(dp_copy_between(stream, self->y.data, self->peer_stream, self->peer_memory, BYTES));
}

static bool free_elsewhere(life *self)
{
    void *memory = NULL;
    return ok(dp_memory_alloc(self->stream, BYTES, &memory)) &&
           ok(dp_memory_free(self->side, memory)) && ok(dp_memory_trim(self->device));
}

static bool report(life *self)
{
    dp_memory_stats stats = {.size = sizeof stats};
    double seconds = 0;
    int32_t done = 0;
    if (!ok(dp_copy_to_host(self->stream, self->pinned, self->y.data, BYTES)) ||
        !ok(dp_event_query(self->end, &done)) || !ok(dp_event_synchronize(self->end)) ||
        !ok(dp_event_elapsed(self->start, self->end, &seconds)) ||
        !ok(dp_memory_get_stats(self->device, &stats)) || !ok(dp_stream_synchronize(self->stream)))
        return false;
    const float *y = self->pinned;
    return printf("%g %g %g %g, %d callbacks\n", y[0], y[1], y[2], y[3], self->callbacks) > 0;
}

static void release(life *self)
{
    ok(dp_comm_destroy(self->comm));
    ok(dp_module_destroy(self->module));
    ok(dp_graph_destroy(self->graph));
    dp_event_destroy(self->start);
    dp_event_destroy(self->end);
    void *blocks[] = {self->x.data, self->y.data, self->weight.data, self->packed.data};
    for (size_t i = 0; i < DP_COUNT_OF(blocks); i++)
        ok(dp_memory_free(self->stream, blocks[i]));
    ok(dp_memory_free(self->peer_stream, self->peer_memory));
    ok(dp_stream_destroy(self->peer_stream));
    ok(dp_stream_destroy(self->wrapped));
    ok(dp_stream_destroy(self->side));
    ok(dp_stream_destroy(self->stream));
    ok(dp_pinned_free(self->device, self->pinned));
    dp_device_close(self->peer);
    dp_device_close(self->device);
}

int main(void)
{
    life self = {0};
    const bool good = open_handles(&self) && upload(&self) && take_every_route(&self) &&
                      capture(&self) && replay(&self) && exchange(&self) && free_elsewhere(&self) &&
                      report(&self);
    release(&self);
    if (*first_error)
        fprintf(stderr, "%s\n", first_error);
    return !good || *first_error;
}
