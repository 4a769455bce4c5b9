/* A stream, and what belongs to it alone: its errors, plans and scratch memory. */
#ifndef DP_CORE_STREAM_H
#define DP_CORE_STREAM_H

#include "device.h"
#include "faults.h"
#include "marker.h"
#include "plan.h"
#include "recorder.h"
#include "scratch.h"

struct dp_stream {
    dp_device *device;
    void *handle;
    /* Recursive, since operators call operators. Serialises the plugin's calls, and guards
     * everything below that is not atomic. */
    pthread_mutex_t lock;
    dpi_faults faults;
    dpi_plan_cache plans;
    dpi_scratch_stack scratch;
    dpi_pool *pool;
    uint32_t layers; /* the device's, or 0 on a stream that the core made for itself */
    void *layer_states[DPI_MAX_LAYERS];
    dp_stream *host_streams[2]; /* for the host route: the best host, and `ref` */
    bool looked_for_host;
    dpi_recorder *_Atomic recorder; /* set under the lock, while the stream is captured */
    bool taped;                     /* the core's own, on which the driver records a graph */
    uint64_t visits;  /* how often the lock was taken: unchanged, nothing was queued */
    uint64_t settled; /* `visits` at the end of the latest synchronisation */

    /* Lets one thread wait for the stream without holding `lock`. Taken before it. */
    pthread_mutex_t sync_lock;
    dpi_marker sync_marker;

    _Atomic bool shared_with_host; /* the host program has the native handle, and may capture */
    _Atomic int reclaiming;        /* threads that are freeing the cache on its behalf */
    /* The allocator keeps references, which may outlast dp_stream_destroy. A destroyed stream is
     * idle for good, and only its lock and this flag may be touched. */
    _Atomic bool destroyed;
    _Atomic int references;
};

static inline void dpi_stream_lock(dp_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    stream->visits++;
}

static inline void dpi_stream_unlock(dp_stream *stream)
{
    pthread_mutex_unlock(&stream->lock);
}

/* A stream of which the layers hear nothing. */
dp_status dpi_stream_create_private(dp_device *device, dp_stream **out_stream);

void dpi_stream_drop(dp_stream *stream);

/* Waits for the locked stream. An error of its work stays on it, for the next synchronisation;
 * only the loss of the device is returned. */
dp_status dpi_stream_drain(dp_stream *stream);

/* Locks and drains a stream that may be destroyed, so that `what`, such as "a module", can go. It
 * succeeds on a lost device, and is refused while the host program captures a graph there. */
dp_status dpi_stream_outlast(dp_stream *stream, const char *what);

/* Makes later work on `next` wait for the work so far on *latest, a reference that may be NULL, and
 * puts `next` in its place. `what` is the thing that moves. Neither stream is locked. */
dp_status dpi_stream_hand_over(dp_stream **latest, dp_stream *next, const char *what);

/* Which graph the driver is capturing on the locked stream, mostly for the host program, or 0. */
dp_status dpi_stream_capture(dp_stream *stream, uint64_t *out_capture);

/* Fails if the stream has a recorder. `deed` ends the sentence "a stream that is being captured
 * cannot ...". */
dp_status dpi_stream_check_plain(const dp_stream *stream, const char *deed);

/* Queues a copy on the locked stream. */
dp_status dpi_stream_copy(dp_stream *stream, void *target, const void *source, uint64_t bytes,
                          uint32_t direction);

/* The public function for that direction, and its name. */
dp_status dpi_copy(dp_stream *stream, void *target, const void *source, uint64_t bytes,
                   uint32_t direction);
const char *dpi_copy_name(uint32_t direction);

#endif
