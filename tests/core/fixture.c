#include "fixture.h"

#include <devplug/numeric.h>

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

dp_device *device;
dp_stream *stream;
discrete_controls *card;

struct criterion_test_params every_setup(void)
{
    static setup setups[] = {{"cpu", ""},
                             {"discrete", "graphs"},
                             {"discrete", "no-events,no-callbacks,no-peers,misaligned,graphs"},
                             {"discrete", "no-streams,no-pinned"}};
    return cr_make_param_array(setup, setups, DP_COUNT_OF(setups));
}

void check_status(dp_status got, dp_status wanted, const char *text, const char *file, int line)
{
    cr_assert(got == wanted && strstr(dp_last_error(), text),
              "%s:%d on %s (%s): wanted %s with \"%s\", got %s: %s", file, line,
              dp_device_id(device), getenv("DISCRETE_TRAITS"), dp_status_name(wanted), text,
              dp_status_name(got), dp_last_error());
}

void open_device(const char *name, const char *traits)
{
    setenv("DEVPLUG_PATH", TEST_PLUGINS, 1);
    setenv("DISCRETE_TRAITS", traits, 1);
    card = dlsym(dlopen(TEST_PLUGINS "/libdevplug-discrete.so", RTLD_NOW), "discrete_control");
    cr_assert(card, "%s", dlerror());
    OK(dp_device_open(name, &device));
    OK(dp_stream_create(device, &stream));
}

void close_device(void)
{
    const dp_status status = dp_stream_destroy(stream);
    dp_device_close(device);
    device = NULL;
    const int left = card->open_devices + card->live_blocks + card->live_pinned +
                     card->live_streams + card->live_events + card->live_plans + card->live_graphs;
    cr_expect(status == DP_OK, "the stream ended with: %s", dp_last_error());
    cr_expect(left == 0, "%d objects are left on the discrete plugin", left);
}

dp_stream *new_stream(void)
{
    dp_stream *made = NULL;
    OK(dp_stream_create(device, &made));
    return made;
}

dp_event *new_event(uint32_t flags)
{
    dp_event *made = NULL;
    OK(dp_event_create(device, flags, &made));
    return made;
}

void *new_memory(dp_stream *owner, uint64_t bytes)
{
    void *memory = NULL;
    OK(dp_memory_alloc(owner, bytes, &memory));
    return memory;
}

dp_graph *end_graph(uint32_t flags)
{
    dp_graph *graph = NULL;
    OK(dp_graph_end(stream, flags, &graph));
    return graph;
}

dp_graph_info graph_info(dp_graph *graph)
{
    dp_graph_info info = {.size = sizeof info};
    OK(dp_graph_get_info(graph, &info));
    return info;
}

dp_memory_stats memory_stats(void)
{
    dp_memory_stats stats = {.size = sizeof stats};
    OK(dp_memory_get_stats(device, &stats));
    return stats;
}

dp_tensor new_tensor(dp_dtype dtype, int32_t rank, const int64_t *shape, const double *values)
{
    dp_tensor tensor = dp_tensor_make(NULL, dtype, rank, shape);
    tensor.data = new_memory(stream, dp_tensor_bytes(&tensor));
    if (!values)
        return tensor;
    void *host = malloc(dp_tensor_bytes(&tensor));
    for (int64_t i = 0; i < dp_tensor_count(&tensor); i++)
        dp_store(dtype, host, i, values[i]);
    OK(dp_copy_to_device(stream, tensor.data, host, dp_tensor_bytes(&tensor)));
    OK(dp_stream_synchronize(stream));
    free(host);
    return tensor;
}

void expect_values(const dp_tensor *tensor, const double *values, double tolerance)
{
    void *host = malloc(dp_tensor_bytes(tensor));
    OK(dp_copy_to_host(stream, host, tensor->data, dp_tensor_bytes(tensor)));
    OK(dp_stream_synchronize(stream));
    for (int64_t i = 0; i < dp_tensor_count(tensor); i++) {
        const double got = dp_load(tensor->dtype, host, i);
        cr_expect(fabs(got - values[i]) <= tolerance, "element %d is %g, not %g", (int)i, got,
                  values[i]);
    }
    free(host);
}

void queue_fault(dp_stream *target)
{
    static dp_tensor index, table, out;
    if (!index.data) {
        index = new_tensor(DP_I64, SHAPE(1), VALUES(2));
        table = new_tensor(DP_F32, SHAPE(2, 1), VALUES(1, 2));
        out = new_tensor(DP_F32, SHAPE(1, 1), NULL);
    }
    OK(dp_op_embedding(target, &index, &table, &out));
}

static void wait_at_gate(void *gate)
{
    sem_wait(gate);
}

void gate_close(dp_stream *target, sem_t *gate)
{
    sem_init(gate, 0, 0);
    OK(dp_stream_callback(target, wait_at_gate, gate));
}

void gate_open(sem_t *gate)
{
    sem_post(gate);
}

static void *open_after_a_while(void *gate)
{
    usleep(50000);
    gate_open(gate);
    return NULL;
}

void gate_open_later(sem_t *gate)
{
    pthread_t thread;
    cr_assert(pthread_create(&thread, NULL, open_after_a_while, gate) == 0);
    pthread_detach(thread);
}

static char log_text[4096];

static void keep_line(void *user, dp_log_level level, const char *line)
{
    (void)user, (void)level;
    const size_t length = strlen(log_text);
    snprintf(log_text + length, sizeof log_text - length, "%s\n", line);
}

const char *capture_log(void)
{
    dp_log_set_handler(keep_line, NULL);
    return log_text;
}
