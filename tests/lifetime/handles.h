/* One handle of each kind on the discrete plugin, each with work queued that uses it. */
#ifndef LIFETIME_HANDLES_H
#define LIFETIME_HANDLES_H

#include "core/fixture.h"

#include <devplug/collectives.h>
#include <devplug/modules.h>

#define ALL_EXTENSIONS "graphs,modules,collectives"

typedef enum handle { DEVICE, STREAM, EVENT, PINNED, MODULE, GRAPH, COMM, HANDLE_COUNT } handle;

typedef struct handles {
    dp_device *device;
    dp_stream *stream;
    dp_event *event;
    void *pinned;
    dp_module *module;
    dp_function *function;
    dp_graph *graph;
    dp_comm *comm;
    dp_tensor tensor; /* goes with the device */
} handles;

/* Takes over the fixture's device and stream. */
handles open_handles(const char *traits);

/* Any thread may call it, and a forked child. */
dp_status release_handle(const handles *self, handle which);

/* Tries every call that is no release. NULL if each fails as on a lost device, with `text` in its
 * message; else the first that does not. */
const char *call_that_is_not_refused(const handles *self, const char *text);

/* Checks that the child exited with 0. */
void expect_success(pid_t child);

#endif
