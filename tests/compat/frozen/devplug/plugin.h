/* The vendor's side of devplug. A plugin fills in a dp_plugin with DP_PLUGIN, exports nothing else
 * and does not link libdevplug.
 *
 * Any thread may call any function. Calls that name one stream never overlap; all others may. A
 * function leaves the calling thread's driver state as it found it, never aborts, and fails by
 * returning dp_fail(...). The core adds the device and the operation to that message. */
#ifndef DEVPLUG_PLUGIN_H
#define DEVPLUG_PLUGIN_H

#include <devplug/op_def.h>
#include <devplug/op_ids.h>
#include <devplug/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One checked call of an operator. It and its arguments last until the callback returns: work that
 * runs later copies what it needs. */
typedef struct dp_call {
    uint32_t size;
    dp_op op;
    void *context;
    void *stream;            /* the plugin's own; set in `run` and `pack` only */
    const dp_value *args;    /* in schema order, defaults filled in; absent tensors are NULL */
    const void *kernel_data; /* dp_kernel.data */
    void *plan;              /* what `prepare` gave */
    void *scratch;           /* device memory of the size that `prepare` asked for */
    /* The stream's status word, in memory from `pinned_alloc` if the plugin has that. A kernel that
     * meets bad data skips the access and, if the word is 0, stores `ticket | DP_FAULT_*` in it. */
    volatile uint64_t *status;
    uint64_t ticket;
} dp_call;

enum {
    DP_FAULT_INDEX = 1,    /* an index is out of range */
    DP_FAULT_LENGTH = 2,   /* lengths disagree with each other or with a tensor's shape */
    DP_FAULT_DIVISION = 3, /* an integer is divided by zero */
    DP_FAULT_WEIGHT = 4,   /* weights are no distribution to draw from */
    DP_FAULT_GROUPING = 5  /* two groups share a tile of rows, or two tokens a row */
};

/* What the message of DP_ERROR_BAD_DATA says about a DP_FAULT_*. */
static inline const char *dp_fault_text(uint32_t fault)
{
    switch (fault) {
    case DP_FAULT_INDEX:
        return "an index is out of range";
    case DP_FAULT_LENGTH:
        return "the lengths disagree with each other or with the tensors' shapes";
    case DP_FAULT_DIVISION:
        return "an integer is divided by zero";
    case DP_FAULT_WEIGHT:
        return "a weight or probability is out of range or NaN, or too few are above zero";
    case DP_FAULT_GROUPING:
        return "two groups share a tile of 128 rows, or a row is named twice";
    default:
        return "the kernel met bad data";
    }
}

/* An implementation of an operator. The core has checked the call against the schema, and does not
 * run one whose outputs are all empty. */
typedef struct dp_kernel {
    uint32_t size;
    /* How many of the operator's arguments the kernel knows. It is passed over when a later one is
     * set. Those that an older core does not know arrive left out. */
    uint32_t arg_count;
    const char *op;         /* the operator's name */
    const char *name;       /* optional, shown with the route */
    const dp_dtype *dtypes; /* the dtypes of the call that it takes, ended by 0 */
    const void *data;       /* optional, for kernels that share their functions */

    /* NULL to take the call, else a constant text that says why not. The core remembers the answer,
     * so it depends on the device, on dtypes, shapes, strides, layouts and attributes, and on the
     * alignment of addresses up to 256 bytes, and on nothing else. Absent: every call is taken. */
    const char *(*accepts)(const dp_call *call);

    /* Queues the work on call->stream. */
    dp_status (*run)(const dp_call *call);

    /* Optional. Does once what all calls that look alike to `accepts` share. Both results start as
     * 0. DP_ERROR_UNSUPPORTED declines the call after all. One thread at a time uses a plan. */
    dp_status (*prepare)(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
    /* Frees a plan that is not NULL. Work queued with it may still be running. */
    void (*release)(void *context, void *plan);

    /* Bit i: argument i may have a layout other than 0. No other argument ever has. */
    uint32_t packed_args;
    uint32_t deviations; /* DP_DEVIATION_*, which `devctl test` allows for and reports */
    /* Optional. The size that constant argument `index` takes in the form this kernel reads best,
     * or 0 to leave it as it is. `packed` arrives as its contiguous form; set `layout`, `strides`
     * or both. It is asked whether or not the kernel accepts the call as it stands. */
    uint64_t (*pack_size)(const dp_call *call, uint32_t index, dp_tensor *packed);
    /* Queues the filling of packed->data. For layout 0 the core copies instead. */
    dp_status (*pack)(const dp_call *call, uint32_t index, const dp_tensor *packed);

    /* Bit i: input i may be a number (DP_ARG_SCALAR). For any other, the core makes a tensor. */
    uint32_t scalar_args;
} dp_kernel;

/* An element of a kernel table: DP_KERNEL(RMS_NORM, .dtypes = floats, .run = rms_norm). */
#define DP_KERNEL(OP, ...)                                                                         \
    {                                                                                              \
        .size = sizeof(dp_kernel), .arg_count = DP_##OP##_ARG_COUNT, .op = DP_##OP##_NAME,         \
        __VA_ARGS__                                                                                \
    }

typedef struct dp_properties dp_properties;

/* The core's services. The inline functions and macros below are the way to call them. */
typedef struct dp_host {
    uint32_t size;
    uint16_t abi_major;
    uint16_t abi_minor;
    dp_status (*fail)(dp_status status, const char *format, ...) DP_PRINTF(2);
    void (*log)(dp_log_level level, const char *format, ...) DP_PRINTF(2);
    void (*set_property)(dp_properties *properties, const char *name, const dp_value *value);
    dp_status (*scratch)(const dp_call *call, uint64_t bytes, void **out_memory);
    dp_status (*call_op)(const dp_call *call, dp_op op, const dp_value *args, uint32_t count);
} dp_host;

enum { DP_COPY_TO_DEVICE = 0, DP_COPY_TO_HOST = 1, DP_COPY_ON_DEVICE = 2 };

typedef struct dp_plugin {
    uint32_t size;
    uint16_t abi_major;
    uint16_t abi_minor;

    /* The six that are required. */

    /* With no driver or no card, fails with DP_ERROR_NO_DEVICE and says what to install. Called
     * before any other function. */
    dp_status (*device_count)(int32_t *out_count);
    /* The context is the first argument of everything below. A device is open at most once, except
     * that a forked child opens it anew and never touches its parent's context. */
    dp_status (*device_open)(int32_t index, void **out_context);
    /* All of the device's memory, streams, events and plans have been released. */
    void (*device_close)(void *context);
    /* Called seldom, for large blocks that the core divides, aligns and caches. */
    dp_status (*alloc)(void *context, uint64_t bytes, void **out_memory);
    /* No queued work uses the memory any more. */
    dp_status (*free)(void *context, void *memory);
    /* Queues a copy of at least one byte between ranges that do not overlap, in a DP_COPY_*
     * direction. Host memory, pinned or not, stays valid until the copy has run. */
    dp_status (*copy)(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                      uint32_t direction);

    /* Names the device's properties with dp_set_property: DP_PROPERTY_* and any others. */
    dp_status (*device_describe)(void *context, dp_properties *properties);
    /* A table that lasts until the device closes. Of the kernels that take a call, the first runs.
     */
    dp_status (*device_kernels)(void *context, const dp_kernel **out_kernels, uint32_t *out_count);
    /* How much the driver could still give. */
    dp_status (*memory_available)(void *context, uint64_t *out_bytes);

    /* Streams run their work in order. Without them, `stream` is NULL everywhere and work is done
     * when its call returns. A greater priority is more urgent, 0 is normal; clamp to what exists.
     */
    dp_status (*stream_create)(void *context, int32_t priority, void **out_stream);
    /* The stream is idle. A wrapped native stream is left alive. */
    void (*stream_destroy)(void *context, void *stream);
    dp_status (*stream_synchronize)(void *context, void *stream);
    /* Queues a host function. Absent: the core synchronises and calls it. */
    dp_status (*stream_callback)(void *context, void *stream, void (*function)(void *), void *user);
    /* A stream on the driver's own handle, and the handle of a stream. */
    dp_status (*stream_wrap)(void *context, void *native, void **out_stream);
    dp_status (*stream_native)(void *context, void *stream, void **out_native);
    /* A number that is unique to the graph that the host program is capturing on the stream, or 0.
     */
    dp_status (*stream_capture)(void *context, void *stream, uint64_t *out_capture);

    /* Events: all seven, or the core emulates them by synchronising. An event is recorded before
     * it is queried or waited for, may be recorded again, and may be destroyed while pending; a
     * wait is for the record that was the latest when the wait was asked for. */
    dp_status (*event_create)(void *context, int32_t timed, void **out_event);
    void (*event_destroy)(void *context, void *event);
    dp_status (*event_record)(void *context, void *event, void *stream);
    dp_status (*event_query)(void *context, void *event, int32_t *out_done);
    dp_status (*event_synchronize)(void *context, void *event);
    /* Both events are timed and done. */
    dp_status (*event_elapsed)(void *context, void *start, void *end, double *out_seconds);
    dp_status (*stream_wait)(void *context, void *stream, void *event);

    /* Host memory that copies fast and that kernels can write at the same address: both or neither.
     */
    dp_status (*pinned_alloc)(void *context, uint64_t bytes, void **out_memory);
    dp_status (*pinned_free)(void *context, void *memory);

    /* Queues a copy into this device from another device of the plugin. Absent, or on
     * DP_ERROR_UNSUPPORTED, the core goes through the host. */
    dp_status (*peer_copy)(void *context, void *stream, void *target, void *source_context,
                           const void *source, uint64_t bytes);

    /* The table of an extension such as DP_MODULE_EXTENSION, or NULL. It lasts until the device
     * closes. */
    const void *(*get_extension)(void *context, const char *name);

    /* Operators of the vendor's own, ended by NULL. Each is named "PLUGIN.NAME", and has `infer`,
     * `reference` and at least one case. Its kernels are listed like any other, with that name as
     * their `op`. */
    const dp_op_def *const *ops;
} dp_plugin;

/* The one symbol that a plugin exports. It is called once. */
DP_API const dp_plugin *dp_plugin_entry(const dp_host *host);

/* Private to each plugin, and set before any of its functions is called. */
extern __attribute__((visibility("hidden"))) const dp_host *dp_plugin_host;

/* Defines the entry point from designated initialisers of dp_plugin. Use it in one file. */
#define DP_PLUGIN(...)                                                                             \
    const dp_host *dp_plugin_host;                                                                 \
    const dp_plugin *dp_plugin_entry(const dp_host *host)                                          \
    {                                                                                              \
        static const dp_plugin plugin = {.size = sizeof(dp_plugin),                                \
                                         .abi_major = DP_ABI_MAJOR,                                \
                                         .abi_minor = DP_ABI_MINOR,                                \
                                         __VA_ARGS__};                                             \
        dp_plugin_host = host;                                                                     \
        return &plugin;                                                                            \
    }

/* dp_fail(status, format, ...) sets the calling thread's message and returns the status. Name the
 * driver's own error and, where there is one, the remedy. */
#define dp_fail(...) dp_plugin_host->fail(__VA_ARGS__)

/* dp_log(level, format, ...) writes one line to the host program's log. */
#define dp_log(...) dp_plugin_host->log(__VA_ARGS__)

/* Takes an int, a float, a bool or a string. The name and the value are copied. */
static inline void dp_set_property(dp_properties *properties, const char *name, dp_value value)
{
    dp_plugin_host->set_property(properties, name, &value);
}

/* Device memory for the work that this `run`, `pack` or `compose` queues. The core frees it, in
 * stream order. Like dp_call_op, it takes the core's own `call`, on the thread that received it. */
static inline dp_status dp_call_scratch(const dp_call *call, uint64_t bytes, void **out_memory)
{
    return dp_plugin_host->scratch(call, bytes, out_memory);
}

/* Queues another operator on the call's stream. */
static inline dp_status dp_call_op(const dp_call *call, dp_op op, const dp_value *args,
                                   uint32_t count)
{
    return dp_plugin_host->call_op(call, op, args, count);
}

/* NULL for an optional tensor that was left out, and for one that is given as a number. */
static inline const dp_tensor *dp_call_tensor(const dp_call *call, uint32_t index)
{
    return dp_value_tensor(&call->args[index]);
}

/* Reports a DP_FAULT_* from a kernel that runs on the host, on any thread. */
static inline void dp_call_fault(const dp_call *call, uint32_t fault)
{
    uint64_t clear = 0;
    __atomic_compare_exchange_n(call->status, &clear, call->ticket | fault, 0, __ATOMIC_RELEASE,
                                __ATOMIC_RELAXED);
}

#ifdef __cplusplus
}
#endif

#endif
