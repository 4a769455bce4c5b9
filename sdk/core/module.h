/* A user's module and its functions. */
#ifndef DP_CORE_MODULE_H
#define DP_CORE_MODULE_H

#include "signature.h"
#include "stream.h"

struct dp_function {
    dp_function *next;
    dp_module *module;
    void *handle;
    dp_parameter *signature;
    char *name;
    char *text; /* of the signature */
};

struct dp_module {
    dp_device *device;
    void *handle;
    char *image;
    _Atomic int references;           /* the program's, and one for each launch in a graph */
    dp_stream *_Atomic latest_stream; /* one of `streams`, so that most launches take no lock */

    pthread_mutex_t lock;
    dp_function *functions;
    dp_stream **streams; /* references to those that it was launched on */
    uint32_t stream_count;
};

/* Drops a reference. No launch by its holder is pending. */
dp_status dpi_module_release(dp_module *module);

/* Queues a checked launch on the locked stream. */
dp_status dpi_launch(dp_stream *stream, const dp_function *function, const dp_launch *launch,
                     void **values);

#endif
