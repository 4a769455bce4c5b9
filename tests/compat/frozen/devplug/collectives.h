/* Collectives among processes that have one device each. They work on every device: on the vendor's
 * library where all ranks can use it, and else over MPI. The first half is for frameworks, the
 * second for vendors who have such a library. docs/collectives.md has the rules. */
#ifndef DEVPLUG_COLLECTIVES_H
#define DEVPLUG_COLLECTIVES_H

#include <devplug/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DP_COLLECTIVES_EXTENSION "dp.collectives.1"

struct dp_device;
struct dp_stream;
typedef struct dp_comm dp_comm;

/* The job: the processes that mpirun started. A process that was started by itself is a job of
 * one, and needs no MPI. */

typedef struct dp_job_info {
    uint32_t size;
    int32_t rank;
    int32_t ranks;
    int32_t local_rank; /* among those on this machine */
} dp_job_info;

/* Waits for nobody. Under another launcher, such as torchrun, it fails with DP_ERROR_UNSUPPORTED,
 * and so do dp_job_open_device and dp_comm_create. */
DP_API dp_status dp_job_get_info(dp_job_info *info);

/* dp_device_open, except that a name without a number means the device of this process's local
 * rank. Where there are more ranks than devices, they share them in turn. */
DP_API dp_status dp_job_open_device(const char *name, struct dp_device **out_device);

/* Communicators */

enum {
    DP_TRANSPORT_AUTO = 0, /* as DEVPLUG_COMM_TRANSPORT says, else the first of these that works */
    DP_TRANSPORT_NATIVE = 1, /* the vendor's library */
    DP_TRANSPORT_MPI = 2
};

/* Zeros mean the defaults, and so does a NULL pointer to the struct. */
typedef struct dp_comm_options {
    uint32_t size;
    int32_t transport;
    /* The longest wait for another rank, from the creation on [DEVPLUG_COMM_TIMEOUT, or 600]. */
    double timeout_seconds;
    /* The ranks of the job that take part, in the order of their new ranks [all]. */
    const int32_t *members;
    uint32_t member_count;
} dp_comm_options;

/* Every member calls it, and it waits for them. Ranks that share several communicators create them
 * in one order. It starts MPI, unless the host program has. A communicator keeps its device alive.
 */
DP_API dp_status dp_comm_create(struct dp_device *device, const dp_comm_options *options,
                                dp_comm **out_comm);

/* This struct never changes. */
typedef struct dp_comm_id {
    uint8_t bytes[256];
} dp_comm_id;

/* Without mpirun, on the vendor's library alone: one rank makes an id, the caller hands it round,
 * and each rank joins with it. An id serves once. Both fail with DP_ERROR_UNSUPPORTED if the device
 * has no such library. */
DP_API dp_status dp_comm_id_create(struct dp_device *device, dp_comm_id *out_id);
DP_API dp_status dp_comm_create_from_id(struct dp_device *device, const dp_comm_id *id,
                                        int32_t rank, int32_t ranks, const dp_comm_options *options,
                                        dp_comm **out_comm);

/* Waits for the stream of the latest call, whose errors stay on it. The communicator is gone
 * whatever this returns, except that it is refused with DP_ERROR_UNSUPPORTED while the host program
 * captures a graph on that stream. */
DP_API dp_status dp_comm_destroy(dp_comm *comm);

typedef struct dp_comm_info {
    uint32_t size;
    int32_t rank;
    int32_t ranks;
    int32_t transport; /* DP_TRANSPORT_NATIVE or DP_TRANSPORT_MPI */
    double timeout_seconds;
    /* Both are owned by the communicator. */
    const char *library; /* "NCCL 2.28.3", "Open MPI v4.1.4", or "none" for a rank that is alone */
    const char *reason;  /* why the transport is not native, or "" */
} dp_comm_info;

DP_API dp_status dp_comm_get_info(const dp_comm *comm, dp_comm_info *info);

/* Holds for the calls that are queued already, too. */
DP_API dp_status dp_comm_set_timeout(dp_comm *comm, double seconds);

/* Calls are queued on any stream of the communicator's device, after its earlier calls. All ranks
 * make the same calls in the same order. Buffers are device memory, and counts are in elements.
 *
 * A rank that is dead, late or in another call is DP_ERROR_COMMUNICATION, from the call itself or
 * from the stream. The target's contents are then undefined, and every later call fails. */

/* For every integer dtype, f16, bf16, f32 and f64. Integers wrap round. */
typedef int32_t dp_reduction;
enum {
    DP_REDUCE_SUM = 0,
    DP_REDUCE_PRODUCT = 1,
    DP_REDUCE_MIN = 2, /* this and the next take bool too */
    DP_REDUCE_MAX = 3,
    DP_REDUCE_MEAN = 4 /* not for integers */
};

/* In place if target == source. */
DP_API dp_status dp_comm_all_reduce(struct dp_stream *stream, dp_comm *comm, void *target,
                                    const void *source, uint64_t count, dp_dtype dtype,
                                    dp_reduction reduction);

/* `source` has a block of `count` for each rank, and each gets the reduction of its blocks. In
 * place if `target` is this rank's block. */
DP_API dp_status dp_comm_reduce_scatter(struct dp_stream *stream, dp_comm *comm, void *target,
                                        const void *source, uint64_t count, dp_dtype dtype,
                                        dp_reduction reduction);

/* `target` gets a block of `count` from each rank. In place if `source` is this rank's block. */
DP_API dp_status dp_comm_all_gather(struct dp_stream *stream, dp_comm *comm, void *target,
                                    const void *source, uint64_t count, dp_dtype dtype);

DP_API dp_status dp_comm_broadcast(struct dp_stream *stream, dp_comm *comm, void *memory,
                                   uint64_t count, dp_dtype dtype, int32_t root);

/* Rank i is sent source_counts[i] elements, and target_counts[i] come from it. The blocks lie in
 * rank order without gaps, and the buffers may overlap. The counts are host memory, which is read
 * before the call returns. */
DP_API dp_status dp_comm_all_to_all(struct dp_stream *stream, dp_comm *comm, void *target,
                                    const uint64_t *target_counts, const void *source,
                                    const uint64_t *source_counts, dp_dtype dtype);

/* Later work on the stream waits until every rank's stream has come this far. */
DP_API dp_status dp_comm_barrier(struct dp_stream *stream, dp_comm *comm);

/* These three concern only the ranks that they name. A send may hold its stream until it is
 * received, so ranks that send to each other, or in a ring, use the third. Its buffers may overlap.
 */
DP_API dp_status dp_comm_send(struct dp_stream *stream, dp_comm *comm, const void *source,
                              uint64_t count, dp_dtype dtype, int32_t to);
DP_API dp_status dp_comm_receive(struct dp_stream *stream, dp_comm *comm, void *target,
                                 uint64_t count, dp_dtype dtype, int32_t from);
DP_API dp_status dp_comm_send_receive(struct dp_stream *stream, dp_comm *comm, void *target,
                                      uint64_t target_count, int32_t from, const void *source,
                                      uint64_t source_count, int32_t to, dp_dtype dtype);

/* For vendors */

enum {
    DP_COLLECTIVE_ALL_REDUCE = 0,
    DP_COLLECTIVE_REDUCE_SCATTER = 1,
    DP_COLLECTIVE_ALL_GATHER = 2,
    DP_COLLECTIVE_BROADCAST = 3, /* source == target, and `from` is the root */
    DP_COLLECTIVE_ALL_TO_ALL = 4,
    DP_COLLECTIVE_SEND_RECEIVE = 5 /* `to` or `from` may be -1, for nobody */
};

/* "all_reduce" and so on. */
static inline const char *dp_collective_name(uint32_t kind)
{
    static const char *const names[] = {"all_reduce", "reduce_scatter", "all_gather",
                                        "broadcast",  "all_to_all",     "send_receive"};
    return kind < DP_COUNT_OF(names) ? names[kind] : "an unknown collective";
}

/* One checked call, which lasts until `run` returns. The buffers overlap only where the call is in
 * place, so never in the last two kinds. One without elements may be NULL. */
typedef struct dp_collective {
    uint32_t size;
    uint32_t kind;
    dp_dtype dtype;
    dp_reduction reduction;
    void *target;
    const void *source;
    uint64_t target_count; /* these two are of the whole buffer */
    uint64_t source_count;
    const uint64_t *target_counts; /* these two are all_to_all's */
    const uint64_t *source_counts;
    int32_t from;
    int32_t to;
} dp_collective;

/* What get_extension gives for DP_COLLECTIVES_EXTENSION. All but `finish` are required, and so are
 * events. Calls that name one communicator never overlap.
 *
 * No function waits for another rank. Where it would, it returns and `poll` says that it is busy:
 * the core does the waiting, and keeps the time. */
typedef struct dp_collective_calls {
    uint32_t size;
    /* Opens the library, or fails with DP_ERROR_UNSUPPORTED and says what to install. Precedes the
     * others. Ranks use the library if they agree in *out_library, such as "NCCL 2.28.3", and no
     * two on a machine agree in *out_hardware, such as a PCI address; NULL lets ranks share a
     * device. Both last until the device closes. */
    dp_status (*open)(void *context, const char **out_library, const char **out_hardware);
    /* `id` has DP_COMM_ID_VENDOR_BYTES, all 0. */
    dp_status (*make_id)(void *context, void *id);
    dp_status (*create)(void *context, const void *id, int32_t rank, int32_t ranks,
                        void **out_comm);
    /* Queues the call on the plugin's stream. DP_ERROR_UNSUPPORTED leaves it to MPI, so that answer
     * depends on the kind, the dtype and the reduction alone. It is the answer to unknown ones. */
    dp_status (*run)(void *context, void *comm, void *stream, const dp_collective *call);
    /* Whether the latest `create`, `run` or `finish` still has work to do on the host. Fails if
     * the communicator has. Queued work that fails holds its stream until `destroy`, so that the
     * core can report the failure first. */
    dp_status (*poll)(void *context, void *comm, int32_t *out_busy);
    /* Starts an orderly end. No work is pending. */
    dp_status (*finish)(void *context, void *comm);
    /* With `abort` it may be busy, and its queued work must end, so that the streams go on. */
    void (*destroy)(void *context, void *comm, int32_t abort);
} dp_collective_calls;

#define DP_COMM_ID_VENDOR_BYTES 192

#ifdef __cplusplus
}
#endif

#endif
