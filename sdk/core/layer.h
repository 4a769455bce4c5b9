/* Layers watch what a program does with a device, whatever its plugin, and may refuse it. They sit
 * above the allocator and the routes, because a plugin's own table sees neither single blocks nor
 * the calls that leave it. Each site tests one word, which is 0 while every layer is off. */
#ifndef DP_CORE_LAYER_H
#define DP_CORE_LAYER_H

#include "error.h"

enum { DPI_MAX_LAYERS = 2 };

typedef enum dpi_access_mode { DPI_READS, DPI_WRITES, DPI_MAY_TOUCH } dpi_access_mode;

typedef struct dpi_access {
    const char *name;
    dp_tensor view;
    dpi_access_mode mode;
    bool on_host; /* the host's side of a copy */
} dpi_access;

/* An operator, a copy, a launch or a collective. */
typedef struct dpi_work {
    const char *name;
    const char *category; /* a route's name, "copy", "kernel" or "collective" */
    bool nested;          /* a part of another operator */
    uint32_t access_count;
    dpi_access accesses[DP_MAX_ARGS];
} dpi_work;

/* A layer may refuse those marked *, and nothing else has happened then. Work, and a stream's
 * finishing and closing, are announced under the stream's lock. */
typedef enum dpi_happening {
    DPI_DEVICE_CLOSING,
    DPI_STREAM_OPENED,   /* * */
    DPI_STREAM_FINISHED, /* the program has waited for it */
    DPI_STREAM_EXPOSED,  /* the host program has its native handle */
    DPI_STREAM_FOLLOWS,  /* `leader`, though no event says so */
    DPI_STREAM_CLOSING,
    DPI_EVENT_OPENED, /* * */
    DPI_EVENT_RECORDED,
    DPI_EVENT_AWAITED,  /* by `stream` */
    DPI_EVENT_FINISHED, /* the program has seen it done */
    DPI_EVENT_CLOSING,
    DPI_MEMORY_ALLOCATED,     /* * and then it is freed unannounced */
    DPI_MEMORY_SHARED,        /* * with `stream` */
    DPI_MEMORY_FREEING,       /* * `stream` may be NULL */
    DPI_MEMORY_RETURNED,      /* a segment, to the driver */
    DPI_MEMORY_PINNED,        /* * and then it is freed unannounced */
    DPI_MEMORY_UNPINNING,     /* * */
    DPI_MEMORY_REGISTERING,   /* * */
    DPI_MEMORY_UNREGISTERING, /* * */
    DPI_WORK_BEGINS,          /* * */
    DPI_WORK_ENDS
} dpi_happening;

typedef struct dpi_notice {
    dpi_happening what;
    dp_device *device;
    dp_stream *stream;
    dp_stream *leader;
    void **event_states; /* an event's, by layer; a callback is an event that always has `stream` */
    const void *memory;
    uint64_t bytes;
    const dpi_work *work;
} dpi_notice;

/* Devices, streams and events each have a pointer for every layer, at the layer's position. */
typedef struct dpi_layer {
    /* Leaves *out_state NULL if the layer is not asked for. */
    dp_status (*attach)(dp_device *device, void **out_state);
    dp_status (*notice)(const dpi_notice *notice, int position);
} dpi_layer;

/* sdk/layers defines it, in the order in which they hear; NULL ends it early. */
extern const dpi_layer *const dpi_layers[DPI_MAX_LAYERS];

dp_status dpi_layers_attach(dp_device *device);
dp_status dpi_layers_tell(const dpi_notice *notice);

/* `layers` is a device's or a stream's word, and the rest are fields of dpi_notice. */
#define DPI_TELL(layers, ...)                                                                      \
    (__builtin_expect((layers) != 0, 0) ? dpi_layers_tell(&(dpi_notice){__VA_ARGS__}) : DP_OK)

dp_status dpi_work_begin(dp_stream *stream, const dpi_work *work);
void dpi_work_end(dp_stream *stream, const dpi_work *work);

/* Replaces a callback for the locked stream by one that first tells the layers how far the stream
 * has come. If that is not queued after all, pass *user to dpi_callback_cancel. */
dp_status dpi_callback_watch(dp_stream *stream, void (**function)(void *), void **user);
void dpi_callback_cancel(void *user);

/* Starts a description without accesses. */
void dpi_work_init(dpi_work *work, const char *name, const char *category);
dpi_access *dpi_work_add_bytes(dpi_work *work, const char *name, const void *memory, uint64_t bytes,
                               dpi_access_mode mode);

#endif
