/* The framework's side of devplug: devices, streams, events, memory, copies and operator calls.
 * ops.h adds a typed function for each operator.
 *
 * Any thread may use any handle. A handle keeps its device alive, so handles can be released in any
 * order, and releasing NULL does nothing. A struct that starts with `size` may grow at its end: set
 * `size` to its sizeof before passing one in. */
#ifndef DEVPLUG_DEVPLUG_H
#define DEVPLUG_DEVPLUG_H

#include <devplug/op_def.h>
#include <devplug/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dp_device dp_device;
typedef struct dp_stream dp_stream;
typedef struct dp_event dp_event;
typedef struct dp_plugin_list dp_plugin_list;

/* The library's release, such as "1.0.0". */
DP_API const char *dp_version(void);

/* Errors and the log */

/* What the calling thread's latest failure was about. Valid until its next devplug call. */
DP_API const char *dp_last_error(void);

/* "out of memory" and so on. */
DP_API const char *dp_status_name(dp_status status);

/* Sends the log to `handler`, one line without its newline at a time; NULL restores stderr. Calls
 * of the handler never overlap, and it may not call devplug. */
typedef void (*dp_log_handler)(void *user, dp_log_level level, const char *line);
DP_API void dp_log_set_handler(dp_log_handler handler, void *user);

/* Overrides DEVPLUG_LOG. */
DP_API void dp_log_set_level(dp_log_level level);

/* What is installed */

enum {
    DP_PLUGIN_READY = 0,
    DP_PLUGIN_NO_DEVICE = 1,
    DP_PLUGIN_ERROR = 2,
    DP_PLUGIN_SHADOWED = 3,
    DP_PLUGIN_DISABLED = 4,
    DP_PLUGIN_NOT_PROBED = 5
};

typedef struct dp_device_info {
    uint32_t size;
    const char *id; /* "cuda:0" */
    const char *name;
    uint64_t memory_bytes; /* 0 if unknown */
} dp_device_info;

/* Strings are never NULL: what is unknown is empty. They hold whatever the plugin wrote, so escape
 * them before showing them. */
typedef struct dp_plugin_info {
    uint32_t size;
    int32_t status; /* DP_PLUGIN_* */
    const char *name;
    const char *reason; /* why it is not ready */
    const char *version;
    const char *abi;
    const char *vendor;
    const char *description;
    const char *manifest; /* its path */
    int32_t priority;
    uint32_t device_count;
    const dp_device_info *const *devices;
} dp_plugin_info;

/* Lists every manifest on the search path, in its order. The plugins are tried side by side, each
 * in a helper process that gets `probe_seconds` to answer. With 0, no plugin code runs at all. */
DP_API dp_status dp_plugin_list_create(double probe_seconds, dp_plugin_list **out_list);
/* Owned by the list; NULL past its end. */
DP_API const dp_plugin_info *dp_plugin_list_at(const dp_plugin_list *list, uint32_t index);
DP_API void dp_plugin_list_destroy(dp_plugin_list *list);

/* Searches a folder or a manifest too from now on, after DEVPLUG_PATH and those added earlier. */
DP_API dp_status dp_plugin_path_add(const char *path);

/* The names of the devices that frameworks call 0, 1 and so on. They are those of DEVPLUG_DEVICES,
 * which are not tried. Without it the plugins are probed, and they are every working device by its
 * plugin's priority, with the host's last. The first call that succeeds settles them for the
 * process, which owns them. */
DP_API dp_status dp_device_numbering(const char *const **out_names, uint32_t *out_count);

/* Devices */

/* Opens "cuda", "cuda:1" or an alias in any letter case; "auto", the working device of the highest
 * priority; or "ref", which runs each operator's reference. A process has each device once:
 * opening it again gives the same handle, and every open needs its close. */
DP_API dp_status dp_device_open(const char *name, dp_device **out_device);
/* When the device's last handle of any kind goes, memory still allocated on it is freed. */
DP_API void dp_device_close(dp_device *device);

/* "cuda:0". Owned by the device, like the strings of its properties. */
DP_API const char *dp_device_id(const dp_device *device);

/* A DP_PROPERTY_* or one of the plugin's own. DP_ERROR_NOT_FOUND if there is none of that name. */
DP_API dp_status dp_device_property(const dp_device *device, const char *name, dp_value *out_value);
/* NULL past the last. */
DP_API const char *dp_device_property_name(const dp_device *device, uint32_t index);

/* The extensions that the device has and this devplug knows, such as "dp.module.1"; NULL past the
 * last. */
DP_API const char *dp_device_extension_name(const dp_device *device, uint32_t index);

/* Streams */

DP_API dp_status dp_stream_create(dp_device *device, dp_stream **out_stream);
/* A greater priority is more urgent and 0 is normal; the device takes the nearest that it has. */
DP_API dp_status dp_stream_create_with_priority(dp_device *device, int32_t priority,
                                                dp_stream **out_stream);

/* A stream that queues on the host program's own, such as a CUstream, which must outlive it. Keep
 * it as long as any graph that was captured through it: the graph uses its memory. */
DP_API dp_status dp_stream_wrap(dp_device *device, void *native, dp_stream **out_stream);
/* The driver's handle, still owned by the stream. */
DP_API dp_status dp_stream_native(dp_stream *stream, void **out_native);

/* Synchronises, and returns what that returns; a lost device counts only if the stream was used
 * since its last synchronisation. The stream is gone either way, except that this is refused with
 * DP_ERROR_UNSUPPORTED while the host program captures a graph on it. */
DP_API dp_status dp_stream_destroy(dp_stream *stream);

/* Borrowed: not to be closed. */
DP_API dp_device *dp_stream_device(const dp_stream *stream);

/* Waits for the work queued so far. Returns and clears the first error that it met, or that the
 * stream inherited by waiting for an event. */
DP_API dp_status dp_stream_synchronize(dp_stream *stream);

/* Runs `function` on some thread, after the work queued so far and before later work. It may not
 * call devplug or the device's driver. */
DP_API dp_status dp_stream_callback(dp_stream *stream, void (*function)(void *), void *user);

/* Later work on `stream` waits for the event's latest record. The call blocks only if the event is
 * another device's. */
DP_API dp_status dp_stream_wait(dp_stream *stream, dp_event *event);

/* Events. One that was never recorded counts as done. */

enum { DP_EVENT_TIMED = 1 << 0 };

DP_API dp_status dp_event_create(dp_device *device, uint32_t flags, dp_event **out_event);
/* Never blocks; waits that were queued still hold. */
DP_API void dp_event_destroy(dp_event *event);
/* Marks the work queued so far on `stream`, which is of the event's device. */
DP_API dp_status dp_event_record(dp_event *event, dp_stream *stream);
DP_API dp_status dp_event_query(dp_event *event, int32_t *out_done);
/* Returns the first error of the marked work, and leaves it on its stream. */
DP_API dp_status dp_event_synchronize(dp_event *event);
/* Waits for two timed events of one device, and gives the device's time from one to the other. */
DP_API dp_status dp_event_elapsed(dp_event *start, dp_event *end, double *out_seconds);

/* Memory */

/* Device memory for the work queued on `stream` from now on. 0 bytes give NULL. */
DP_API dp_status dp_memory_alloc(dp_stream *stream, uint64_t bytes, void **out_memory);

/* Gives `memory` back to the cache. It is reused only after the work queued so far on `stream`, on
 * the stream that allocated it and on those named to dp_memory_record_use. On a device with events
 * it does not wait for that work. */
DP_API dp_status dp_memory_free(dp_stream *stream, void *memory);

/* Says that work on `stream` uses `memory`, an address that dp_memory_alloc gave. */
DP_API dp_status dp_memory_record_use(dp_stream *stream, void *memory);

typedef struct dp_memory_stats {
    uint32_t size;
    uint64_t used_bytes; /* in blocks that callers hold, with their rounding */
    uint64_t held_bytes; /* taken from the driver: used and cached */
    uint64_t peak_used_bytes;
    uint64_t peak_held_bytes;
    uint64_t limit_bytes;     /* 0 if there is none */
    uint64_t available_bytes; /* what the driver could still give; UINT64_MAX if unknown */
    uint64_t allocations;
    uint64_t driver_allocations;
} dp_memory_stats;

DP_API dp_status dp_memory_get_stats(dp_device *device, dp_memory_stats *stats);
/* Caps held_bytes for later allocations; 0 lifts the cap. */
DP_API dp_status dp_memory_set_limit(dp_device *device, uint64_t bytes);
/* Gives cached memory back to the driver, waiting for the work that still uses it. */
DP_API dp_status dp_memory_trim(dp_device *device);

/* A host program's own allocator. Both functions are stream-ordered like the two above, run on the
 * thread that called the operator, and may call only dp_stream_native and dp_stream_device. Memory
 * honours the device's alignment; `bytes` includes its tail padding. */
typedef struct dp_allocator {
    uint32_t size;
    void *user;
    void *(*alloc)(void *user, dp_stream *stream, uint64_t bytes); /* NULL if it has none */
    void (*free)(void *user, dp_stream *stream, void *memory);
} dp_allocator;

/* Takes the scratch memory of later operator calls from `allocator`, which is copied. NULL returns
 * to devplug's own. Scratch memory is freed before the call that took it returns. */
DP_API dp_status dp_device_set_allocator(dp_device *device, const dp_allocator *allocator);

/* Host memory that the device copies at full speed. It keeps the device alive. Free it once no
 * queued work uses it. */
DP_API dp_status dp_pinned_alloc(dp_device *device, uint64_t bytes, void **out_memory);
DP_API dp_status dp_pinned_free(dp_device *device, void *memory);

/* Tells DEVPLUG_VALIDATE about memory on `device` that the host program allocated, and that it is
 * about to free. Both do nothing while that is off. */
DP_API dp_status dp_memory_register(dp_device *device, const void *memory, uint64_t bytes);
DP_API dp_status dp_memory_unregister(dp_device *device, const void *memory);

/* Copies are queued like other work: host memory, pinned or not, must stay valid, and a source
 * unchanged, until the stream has run the copy. The ranges may not overlap. */

DP_API dp_status dp_copy_to_device(dp_stream *stream, void *target, const void *source,
                                   uint64_t bytes);
DP_API dp_status dp_copy_to_host(dp_stream *stream, void *target, const void *source,
                                 uint64_t bytes);
DP_API dp_status dp_copy_on_device(dp_stream *stream, void *target, const void *source,
                                   uint64_t bytes);
/* Between any two devices, of one plugin or two: after the work queued so far on both streams, and
 * before later work on either. May block if the devices differ. */
DP_API dp_status dp_copy_between(dp_stream *target_stream, void *target, dp_stream *source_stream,
                                 const void *source, uint64_t bytes);

/* Operators. `args` is in the order of the operator's schema; those past `count` are left out. */

/* Definitions last as long as the process. Both give NULL where there is none. */
DP_API const dp_op_def *dp_op_definition(dp_op op);
DP_API const dp_op_def *dp_op_at(uint32_t index);
/* A vendor's operators are known once its plugin is loaded, which asking for "PLUGIN.NAME" does. */
DP_API dp_status dp_op_find(const char *name, dp_op *out_op);

/* Checks inputs and attributes, ignoring addresses and outputs. For each output argument i, makes
 * out_tensors[i] the contiguous tensor that it needs, without data. `out_tensors` has room for
 * `count` elements, so `count` reaches the outputs that are wanted. */
DP_API dp_status dp_op_infer(dp_op op, const dp_value *args, uint32_t count,
                             dp_tensor *out_tensors);

/* Queues one operator. The `host` route also waits for it. */
DP_API dp_status dp_op_call(dp_stream *stream, dp_op op, const dp_value *args, uint32_t count);

/* Plans a call ahead, so that the first one like it on `stream` is as quick as the rest. Addresses
 * count by their alignment only, and NULL is fully aligned. */
DP_API dp_status dp_op_prepare(dp_stream *stream, dp_op op, const dp_value *args, uint32_t count);

/* Lets the device repack constant argument `index` of calls like this one, whose addresses other
 * than the constant's may be NULL. The result keeps its dtype and shape, and replaces the constant
 * in calls that differ only in their other tensors. If out_packed->data is not the constant's own
 * address, it is new memory of `stream` for the caller to free, and the constant may be freed. */
DP_API dp_status dp_tensor_pack(dp_stream *stream, dp_op op, const dp_value *args, uint32_t count,
                                uint32_t index, dp_tensor *out_packed);

/* Routes */

typedef int32_t dp_route;
enum {
    DP_ROUTE_NATIVE = 0,   /* a kernel of the plugin */
    DP_ROUTE_COMPOSED = 1, /* on the device: other operators, or a kernel between casts or copies */
    DP_ROUTE_HOST = 2      /* copied to the host, computed there and copied back */
};

/* "native", "composed" or "host". */
DP_API const char *dp_route_name(dp_route route);

/* The route that a call would take, whatever the fallback setting; nothing runs, and addresses
 * count as for dp_op_prepare. *out_reason, if asked for, names the kernel or says why each one
 * declined, and is valid until the thread's next devplug call. */
DP_API dp_status dp_op_route(dp_device *device, dp_op op, const dp_value *args, uint32_t count,
                             dp_route *out_route, const char **out_reason);

/* The DP_DEVIATION_* that the kernels on that route declare. */
DP_API dp_status dp_op_deviations(dp_device *device, dp_op op, const dp_value *args, uint32_t count,
                                  uint32_t *out_deviations);

/* How many calls took `route` on the device since it was opened. */
DP_API uint64_t dp_device_route_count(const dp_device *device, dp_route route);

/* The calls of one operator in one dtype that took the `host` route. */
typedef struct dp_route_loss {
    uint32_t size;
    dp_op op; /* 0 for a framework's own operator */
    dp_dtype dtype;
    uint64_t calls;
    uint64_t copied_bytes; /* to the host and back */
    double seconds;        /* copying and computing, without the wait for earlier work */
    const char *name;      /* the operator's; owned by the device */
} dp_route_loss;

/* What has left the device since it was opened, most time first: the kernels to write next. Fills
 * at most `capacity` elements, of the size set in the first, and counts all that there are. */
DP_API dp_status dp_device_route_summary(dp_device *device, dp_route_loss *losses,
                                         uint32_t capacity, uint32_t *out_count);

enum { DP_FALLBACK_WARN = 0, DP_FALLBACK_ALLOW = 1, DP_FALLBACK_ERROR = 2 };

/* What the `host` route does on this device; overrides DEVPLUG_FALLBACK. */
DP_API dp_status dp_device_set_fallback(dp_device *device, int32_t fallback);

/* A call of a framework's own operator, which it computes on the host for want of one here. */
typedef struct dp_host_call {
    uint32_t size;
    dp_dtype dtype;     /* 0 if there is none, or devplug lacks it */
    const char *name;   /* such as "aten::linalg_svd" */
    const char *reason; /* why the device cannot run it */
    uint64_t copied_bytes;
    double seconds;
} dp_host_call;

/* Ask before such a call. Fails where the `host` route would be refused, and else waits for the
 * work queued so far, leaving its errors on the stream. */
DP_API dp_status dp_host_call_begin(dp_stream *stream, const dp_host_call *call);
/* Afterwards, with its cost: warns of it, counts it and ranks it as a `host` route. */
DP_API dp_status dp_host_call_end(dp_stream *stream, const dp_host_call *call);

#ifdef __cplusplus
}
#endif

#endif
