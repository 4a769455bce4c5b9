/* Sixteen threads make a million calls on shared devices, streams, events and graphs. Their results
 * must be right and memory must stay flat. A plain program, because Criterion's runner crashes
 * under TSan. */
#include <devplug/graph.h>
#include <devplug/ops.h>

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 16, CALLS = 1000000, ROUNDS = 10, DEVICES = 3, STREAMS = 3, COUNT = 4 };

/* The caches of block and event records still settle after the first round. A leak of one smallest
 * block in 50 calls would exceed this. */
enum { MOST_GROWTH = 512 << 10 };

typedef struct shared_device {
    dp_device *device;
    dp_stream *streams[STREAMS];
    dp_event *event;
    dp_graph *graph; /* adds 1 to `counter` */
    dp_tensor counter;
    _Atomic int replays;
    void *_Atomic parcel; /* a block that one thread leaves for another to free */
} shared_device;

typedef struct worker {
    pthread_t thread;
    unsigned seed;
    int calls;
} worker;

static shared_device devices[DEVICES];
static _Thread_local int calls;

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "%s: %s\n", what, dp_last_error());
    _exit(EXIT_FAILURE);
}

#define OK(call) (calls++, require((call) == DP_OK, #call))

static int draw(worker *self, int bound)
{
    return rand_r(&self->seed) % bound;
}

static dp_tensor new_tensor(dp_stream *stream)
{
    dp_tensor tensor = dp_tensor_make(NULL, DP_F32, 1, (int64_t[]){COUNT});
    OK(dp_memory_alloc(stream, dp_tensor_bytes(&tensor), &tensor.data));
    return tensor;
}

static float read_first(dp_stream *stream, const dp_tensor *tensor)
{
    float value = 0;
    OK(dp_copy_to_host(stream, &value, tensor->data, sizeof value));
    OK(dp_stream_synchronize(stream));
    return value;
}

static void churn(worker *self, shared_device *on, dp_stream *stream)
{
    void *blocks[4];
    for (size_t i = 0; i < DP_COUNT_OF(blocks); i++)
        OK(dp_memory_alloc(stream, 1 + (uint64_t)draw(self, 1 << 14), &blocks[i]));
    if (draw(self, 4) == 0)
        blocks[0] = atomic_exchange(&on->parcel, blocks[0]);
    for (size_t i = 0; i < DP_COUNT_OF(blocks); i++)
        OK(dp_memory_free(stream, blocks[i]));
}

static void signal_and_poll(worker *self, shared_device *on, dp_stream *stream)
{
    dp_memory_stats stats = {.size = sizeof stats};
    OK(dp_event_record(on->event, stream));
    OK(dp_stream_wait(on->streams[draw(self, STREAMS)], on->event));
    OK(dp_event_query(on->event, &(int32_t){0}));
    OK(dp_memory_get_stats(on->device, &stats));
}

/* On discrete, abs takes the host route. The result is read on another stream, which
 * may be another device's. */
static void compute(worker *self, dp_stream *stream)
{
    const float number = (float)draw(self, 1000);
    dp_stream *reader = devices[draw(self, DEVICES)].streams[draw(self, STREAMS)];
    const dp_tensor x = new_tensor(stream);
    const dp_tensor y = new_tensor(reader);
    OK(dp_op_full(stream, dp_float(-number), dp_ints(x.shape, 1), DP_F32, &x));
    for (int i = 0; i < 8; i++)
        OK(dp_op_add(stream, &x, &x, &x));
    OK(dp_op_abs(stream, &x, &x));
    OK(dp_copy_between(reader, y.data, stream, x.data, dp_tensor_bytes(&x)));
    OK(dp_memory_free(stream, x.data));
    require(read_first(reader, &y) == 256 * number, "a result is wrong");
    OK(dp_memory_free(reader, y.data));
}

static void come_and_go(worker *self, shared_device *on)
{
    dp_device *again = NULL;
    dp_stream *own = NULL;
    void *pinned = NULL;
    OK(dp_device_open(dp_device_id(on->device), &again));
    OK(dp_stream_create(again, &own));
    OK(dp_pinned_alloc(again, 64, &pinned));
    dp_device_close(again);
    churn(self, on, own);
    OK(dp_graph_replay(own, on->graph));
    on->replays++;
    OK(dp_stream_destroy(own));
    OK(dp_pinned_free(again, pinned));
}

static void *work(void *argument)
{
    worker *self = argument;
    while (calls < CALLS / ROUNDS / THREADS) {
        shared_device *on = &devices[draw(self, DEVICES)];
        dp_stream *stream = on->streams[draw(self, STREAMS)];
        const int choice = draw(self, 1000);
        if (choice < 1) {
            OK(dp_memory_trim(on->device));
        } else if (choice < 5) {
            come_and_go(self, on);
        } else if (choice < 35) {
            compute(self, stream);
        } else if (choice < 70) {
            OK(dp_graph_replay(stream, on->graph));
            on->replays++;
        } else if (choice < 200) {
            signal_and_poll(self, on, stream);
        } else {
            churn(self, on, stream);
        }
    }
    self->calls += calls;
    return NULL;
}

/* A stream's pool is kept for the next stream, so their number would otherwise grow with the luck
 * of the scheduler. */
static void make_pools(dp_device *device)
{
    dp_stream *streams[THREADS + STREAMS * DEVICES];
    for (size_t i = 0; i < DP_COUNT_OF(streams); i++)
        OK(dp_stream_create(device, &streams[i]));
    for (size_t i = 0; i < DP_COUNT_OF(streams); i++)
        OK(dp_stream_destroy(streams[i]));
}

static void open_shared(shared_device *self, const char *name)
{
    OK(dp_device_open(name, &self->device));
    make_pools(self->device);
    for (int i = 0; i < STREAMS; i++)
        OK(dp_stream_create(self->device, &self->streams[i]));
    OK(dp_event_create(self->device, 0, &self->event));
    dp_stream *stream = self->streams[0];
    const dp_tensor *counter = &self->counter;
    self->counter = new_tensor(stream);
    OK(dp_op_full(stream, dp_float(0), dp_ints(counter->shape, 1), DP_F32, counter));
    OK(dp_graph_begin(stream));
    OK(dp_op_add_values(stream, dp_tensor_value(counter), dp_float(1), counter));
    OK(dp_graph_end(stream, 0, &self->graph));
}

/* Nothing is in use afterwards but the counter. */
static void settle(shared_device *self)
{
    dp_memory_stats stats = {.size = sizeof stats};
    OK(dp_memory_free(self->streams[0], atomic_exchange(&self->parcel, NULL)));
    for (int i = 0; i < STREAMS; i++)
        OK(dp_stream_synchronize(self->streams[i]));
    require(read_first(self->streams[0], &self->counter) == (float)self->replays,
            "replays overlapped");
    OK(dp_memory_trim(self->device));
    OK(dp_memory_get_stats(self->device, &stats));
    require(stats.used_bytes <= 1024 && stats.held_bytes <= 2 << 20, "device memory grew");
}

static void close_shared(shared_device *self)
{
    OK(dp_graph_destroy(self->graph));
    dp_event_destroy(self->event);
    for (int i = 0; i < STREAMS; i++)
        OK(dp_stream_destroy(self->streams[i]));
    dp_device_close(self->device);
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
size_t __sanitizer_get_current_allocated_bytes(void);
#define heap_bytes __sanitizer_get_current_allocated_bytes
#else
static size_t heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}
#endif

static size_t run_round(worker *workers)
{
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "no thread");
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < DEVICES; i++)
        settle(&devices[i]);
    return heap_bytes();
}

int main(void)
{
    setenv("DEVPLUG_PATH", TEST_PLUGINS "/discrete.json", 1);
    setenv("DEVPLUG_FALLBACK", "allow", 1);
    setenv("DISCRETE_TRAITS", "graphs", 1);
    setenv("DISCRETE_OPS", "full,add,copy", 1);
    dp_device *host = NULL;
    if (dp_device_open("cpu", &host) == DP_ERROR_NOT_FOUND)
        OK(dp_device_open("ref", &host));
    require(host, "cpu does not open");
    const char *const names[DEVICES] = {dp_device_id(host), "discrete:0", "discrete:1"};
    for (int i = 0; i < DEVICES; i++)
        open_shared(&devices[i], names[i]);
    dp_device_close(host);

    worker workers[THREADS];
    for (unsigned i = 0; i < THREADS; i++)
        workers[i] = (worker){.seed = i + 1};
    const size_t warm = run_round(workers);
    size_t last = warm;
    for (int round = 1; round < ROUNDS; round++)
        last = run_round(workers);
    int total = 0;
    for (int i = 0; i < THREADS; i++)
        total += workers[i].calls;
    printf("%d calls on %s and discrete; the heap went from %zu to %zu bytes\n", total, names[0],
           warm, last);
    for (int i = 0; i < DEVICES; i++)
        close_shared(&devices[i]);
    return last > warm + MOST_GROWTH;
}
