/* Uses every part of a GPU plugin once, on the device argv[1] and with the sample's module argv[2],
 * and releases it all. Prints each error, and exits with 1 after any, or with 3 if it met none and
 * yet a result is wrong. */
#include <devplug/devplug.h>
#include <devplug/graph.h>
#include <devplug/modules.h>
#include <devplug/ops.h>

#include <stdbool.h>
#include <stdio.h>

enum { COUNT = 256, BYTES = COUNT * sizeof(float) };

static bool failed;

static bool ok(dp_status status)
{
    if (status != DP_OK)
        printf("%s: %s\n", dp_status_name(status), dp_last_error());
    failed |= status != DP_OK;
    return status == DP_OK;
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

typedef struct workload {
    dp_device *device;
    dp_stream *first, *second;
    dp_event *start, *end;
    dp_module *module;
    dp_graph *graph;
    void *memory;
    float host[COUNT];
    int calls;
} workload;

static bool negate_in_a_graph(workload *self, const dp_tensor *x)
{
    if (!ok(dp_graph_begin(self->first)))
        return false;
    const bool recorded = ok(dp_op_neg(self->first, x, x));
    return ok(dp_graph_end(self->first, 0, &self->graph)) && recorded &&
           ok(dp_graph_replay(self->first, self->graph));
}

/* Makes 1 into -1, and that into -3. */
static bool compute(workload *self, const char *path)
{
    const dp_tensor x = dp_tensor_make(self->memory, DP_F32, 1, (const int64_t[]){COUNT});
    const uint64_t vectors[] = {(uintptr_t)self->memory, (uintptr_t)self->memory, COUNT};
    const dp_value args[] = {dp_float(2), dp_bytes(vectors, sizeof vectors)};
    const dp_launch launch = dp_launch_linear(COUNT, 64);
    dp_function *saxpy = NULL;
    return negate_in_a_graph(self, &x) &&
           ok(dp_module_load_file(self->device, path, &self->module)) &&
           ok(dp_module_function(self->module, "saxpy", "f32, {ptr, ptr, i64}", &saxpy)) &&
           ok(dp_function_launch(self->first, saxpy, &launch, args, DP_COUNT_OF(args)));
}

static bool run(workload *self, const char *path)
{
    int32_t done = 0;
    double seconds = 0;
    dp_memory_stats stats = {.size = sizeof stats};
    return ok(dp_stream_create(self->device, &self->first)) &&
           ok(dp_stream_create(self->device, &self->second)) &&
           ok(dp_event_create(self->device, DP_EVENT_TIMED, &self->start)) &&
           ok(dp_event_create(self->device, DP_EVENT_TIMED, &self->end)) &&
           ok(dp_memory_alloc(self->first, BYTES, &self->memory)) &&
           ok(dp_memory_get_stats(self->device, &stats)) &&
           ok(dp_event_record(self->start, self->first)) &&
           ok(dp_copy_to_device(self->first, self->memory, self->host, BYTES)) &&
           compute(self, path) && ok(dp_stream_callback(self->first, count_call, &self->calls)) &&
           ok(dp_event_record(self->end, self->first)) && ok(dp_event_query(self->end, &done)) &&
           ok(dp_stream_wait(self->second, self->end)) &&
           ok(dp_memory_record_use(self->second, self->memory)) &&
           ok(dp_copy_to_host(self->second, self->host, self->memory, BYTES)) &&
           ok(dp_stream_synchronize(self->second)) &&
           ok(dp_event_elapsed(self->start, self->end, &seconds));
}

int main(int argc, char **argv)
{
    static workload self;
    for (int i = 0; i < COUNT; i++)
        self.host[i] = 1;
    if (argc != 3 || !ok(dp_device_open(argv[1], &self.device)))
        return 1;
    run(&self, argv[2]);
    ok(dp_graph_destroy(self.graph));
    if (self.memory)
        ok(dp_memory_free(self.first, self.memory));
    ok(dp_module_destroy(self.module));
    dp_event_destroy(self.start);
    dp_event_destroy(self.end);
    ok(dp_stream_destroy(self.first));
    ok(dp_stream_destroy(self.second));
    dp_device_close(self.device);
    bool right = self.calls == 1;
    for (int i = 0; i < COUNT; i++)
        right &= self.host[i] == -3;
    return failed ? 1 : right ? 0 : 3;
}
