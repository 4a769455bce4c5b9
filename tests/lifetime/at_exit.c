/* Releases handles from exit handlers, with work still queued and both layers on. A plain program,
 * because Criterion's workers are not meant to be judged after exit. */
#include "plugins/discrete/control.h"

#include <devplug/graph.h>
#include <devplug/ops.h>

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static dp_device *device, *chatty;
static dp_stream *stream;
static dp_event *event;
static dp_graph *graph;
static dp_tensor x;
static float *pinned;
static discrete_controls *card;
static char trace[] = "at-exit-XXXXXX";

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "%s: %s\n", what, dp_last_error());
    _exit(EXIT_FAILURE);
}

#define OK(call) require((call) == DP_OK, #call)

/* Registered before the devices open, so it runs after the handlers that opening registers. */
static void release_late(void)
{
    dp_device_close(device);
    OK(dp_copy_to_host(stream, pinned, x.data, sizeof *pinned));
    OK(dp_memory_free(stream, x.data));
    OK(dp_stream_destroy(stream));
    OK(dp_graph_destroy(graph));
    require(*pinned == 6, "the queued work did not run");
    OK(dp_pinned_free(device, pinned));
}

static void release_early(void)
{
    dp_device_close(chatty);
}

/* As a C++ program's static objects may. */
__attribute__((destructor)) static void release_last(void)
{
    dp_event_destroy(event);
    require(card->open_devices + card->live_blocks + card->live_streams + card->live_events +
                    card->live_pinned + card->live_plans + card->live_graphs ==
                0,
            "objects are left on the card");
}

int main(void)
{
    require(close(mkstemp(trace)) == 0, "cannot make a file for the trace");
    setenv("DEVPLUG_PATH", TEST_PLUGINS "/discrete.json:" TEST_PLUGINS "/../chatty", 1);
    setenv("DEVPLUG_VALIDATE", "1", 1);
    setenv("DEVPLUG_TRACE", trace, 1);
    setenv("DISCRETE_TRAITS", "lazy", 1);
    atexit(release_late);
    OK(dp_device_open("discrete", &device));
    OK(dp_device_open("chatty", &chatty));
    atexit(release_early);
    require(unlink(trace) == 0, "cannot remove the trace");
    card = dlsym(dlopen(TEST_PLUGINS "/libdevplug-discrete.so", RTLD_NOW), "discrete_control");

    x = dp_tensor_make(NULL, DP_F32, 1, (int64_t[]){1});
    OK(dp_stream_create(device, &stream));
    OK(dp_event_create(device, 0, &event));
    OK(dp_pinned_alloc(device, sizeof *pinned, (void **)&pinned));
    OK(dp_memory_alloc(stream, sizeof *pinned, &x.data));
    *pinned = 3;
    OK(dp_copy_to_device(stream, x.data, pinned, sizeof *pinned));
    OK(dp_graph_begin(stream));
    OK(dp_op_add(stream, &x, &x, &x));
    OK(dp_graph_end(stream, 0, &graph));
    OK(dp_graph_replay(stream, graph));
    OK(dp_event_record(event, stream));
    return EXIT_SUCCESS;
}
