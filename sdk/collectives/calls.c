/* The public calls, and the checks of their arguments. */
#include "queue.h"

#include <devplug/numeric.h>

#include <inttypes.h>

/* Far above any memory, and low enough that nothing computed from it overflows. */
static const uint64_t MAX_COUNT = UINT64_C(1) << 56;

static dp_collective describe(uint32_t kind, void *target, uint64_t target_count,
                              const void *source, uint64_t source_count, dp_dtype dtype)
{
    return (dp_collective){.size = sizeof(dp_collective),
                           .kind = kind,
                           .dtype = dtype,
                           .target = target,
                           .source = source,
                           .target_count = target_count,
                           .source_count = source_count,
                           .from = -1,
                           .to = -1};
}

/* These two saturate. */
static uint64_t for_all_ranks(const dp_comm *comm, uint64_t count)
{
    return count > MAX_COUNT / (uint64_t)comm->ranks ? UINT64_MAX : count * (uint64_t)comm->ranks;
}

static uint64_t total(const dp_comm *comm, const uint64_t *counts)
{
    uint64_t sum = 0;
    for (int32_t rank = 0; rank < comm->ranks; rank++)
        if (__builtin_add_overflow(sum, counts[rank], &sum))
            return UINT64_MAX;
    return sum;
}

static dp_status check_types(const dp_collective *call)
{
    const dp_dtype dtype = call->dtype;
    const dp_reduction how = call->reduction;
    if (dp_dtype_parse(dp_dtype_name(dtype)) == 0)
        return dpi_invalid("0x%x is no dtype", dtype);
    if (call->kind != DP_COLLECTIVE_ALL_REDUCE && call->kind != DP_COLLECTIVE_REDUCE_SCATTER)
        return DP_OK;
    if (how < DP_REDUCE_SUM || how > DP_REDUCE_MEAN)
        return dpi_invalid("%d is no DP_REDUCE_* value", how);
    if (dtype == DP_F8E4M3 || dtype == DP_F8E5M2)
        return dpi_invalid("%s cannot be reduced; cast it to bf16 or f32", dp_dtype_name(dtype));
    if (dtype == DP_BOOL && how != DP_REDUCE_MIN && how != DP_REDUCE_MAX)
        return dpi_invalid("bool takes DP_REDUCE_MIN, for and, or DP_REDUCE_MAX, for or");
    if (how == DP_REDUCE_MEAN && !dp_dtype_is_float(dtype))
        return dpi_invalid("DP_REDUCE_MEAN is for floats, not %s", dp_dtype_name(dtype));
    return DP_OK;
}

static dp_status check_buffer(const char *name, const void *memory, uint64_t count, uint64_t width)
{
    if (count > MAX_COUNT || (uintptr_t)memory + count * width < (uintptr_t)memory)
        return dpi_invalid("the size of the %s overflows", name);
    if (count > 0 && !memory)
        return dpi_invalid("the %s is NULL", name);
    if (count > 0 && (uintptr_t)memory % width != 0)
        return dpi_invalid("the %s is not aligned to its elements of %" PRIu64 " bytes", name,
                           width);
    return DP_OK;
}

static dp_status check_overlap(const dp_comm *comm, const dp_collective *call, bool *out_apart)
{
    const uint64_t width = (uint64_t)dp_dtype_bytes(call->dtype);
    const uintptr_t target = (uintptr_t)call->target;
    const uintptr_t source = (uintptr_t)call->source;
    const uint64_t target_bytes = call->target_count * width;
    const uint64_t source_bytes = call->source_count * width;
    const uint64_t rank = (uint64_t)comm->rank;
    if (!target_bytes || !source_bytes || target >= source + source_bytes ||
        source >= target + target_bytes)
        return DP_OK;
    *out_apart = call->kind == DP_COLLECTIVE_ALL_TO_ALL || call->kind == DP_COLLECTIVE_SEND_RECEIVE;
    const bool in_place =
        call->kind == DP_COLLECTIVE_ALL_GATHER       ? source == target + rank * source_bytes
        : call->kind == DP_COLLECTIVE_REDUCE_SCATTER ? target == source + rank * target_bytes
                                                     : target == source;
    return in_place || *out_apart
               ? DP_OK
               : dpi_invalid("the source and the target overlap, and not as they do in place");
}

/* What a rank sends to itself it receives in the same call. */
static dp_status check_own_part(const dp_comm *comm, const dp_collective *call)
{
    const bool paired = call->kind == DP_COLLECTIVE_SEND_RECEIVE;
    if (paired && (call->to == comm->rank) != (call->from == comm->rank))
        return dpi_invalid("rank %d would wait for itself; name it on both sides of "
                           "dp_comm_send_receive",
                           comm->rank);
    if (call->kind != DP_COLLECTIVE_ALL_TO_ALL && !(paired && call->to == comm->rank))
        return DP_OK;
    const uint64_t sent = paired ? call->source_count : call->source_counts[comm->rank];
    const uint64_t received = paired ? call->target_count : call->target_counts[comm->rank];
    if (sent == received)
        return DP_OK;
    return dpi_invalid("rank %d sends itself %" PRIu64 " elements, and expects %" PRIu64,
                       comm->rank, sent, received);
}

static dp_status check_stream(const dp_stream *stream, const dp_comm *comm)
{
    if (stream->device != comm->device)
        return dpi_invalid("a communicator of %s cannot be used on a stream of %s",
                           comm->device->id, stream->device->id);
    return dpi_device_check(comm->device);
}

static dp_status check_peer(const dp_comm *comm, uint32_t kind, int32_t peer)
{
    if (peer >= 0 && peer < comm->ranks)
        return DP_OK;
    return dpi_invalid("%s: %s: there is no rank %d among %d", comm->device->id,
                       dp_collective_name(kind), peer, comm->ranks);
}

static dp_status submit(dp_stream *stream, dp_comm *comm, const dp_collective *call)
{
    const uint64_t width = (uint64_t)dp_dtype_bytes(call->dtype);
    bool apart = false;
    dp_status status = check_stream(stream, comm);
    if (status != DP_OK)
        return status;
    status = check_types(call);
    if (status == DP_OK)
        status = check_buffer("source", call->source, call->source_count, width);
    if (status == DP_OK)
        status = check_buffer("target", call->target, call->target_count, width);
    if (status == DP_OK)
        status = check_overlap(comm, call, &apart);
    if (status == DP_OK)
        status = check_own_part(comm, call);
    if (status == DP_OK)
        return dpi_collective_queue(stream, comm, call, apart);
    dpi_error_prefix("%s: %s", comm->device->id, dp_collective_name(call->kind));
    return status;
}

dp_status dp_comm_all_reduce(dp_stream *stream, dp_comm *comm, void *target, const void *source,
                             uint64_t count, dp_dtype dtype, dp_reduction reduction)
{
    dp_collective call = describe(DP_COLLECTIVE_ALL_REDUCE, target, count, source, count, dtype);
    call.reduction = reduction;
    return stream && comm ? submit(stream, comm, &call) : dpi_null_argument();
}

dp_status dp_comm_reduce_scatter(dp_stream *stream, dp_comm *comm, void *target, const void *source,
                                 uint64_t count, dp_dtype dtype, dp_reduction reduction)
{
    if (!stream || !comm)
        return dpi_null_argument();
    dp_collective call = describe(DP_COLLECTIVE_REDUCE_SCATTER, target, count, source,
                                  for_all_ranks(comm, count), dtype);
    call.reduction = reduction;
    return submit(stream, comm, &call);
}

dp_status dp_comm_all_gather(dp_stream *stream, dp_comm *comm, void *target, const void *source,
                             uint64_t count, dp_dtype dtype)
{
    if (!stream || !comm)
        return dpi_null_argument();
    const dp_collective call = describe(DP_COLLECTIVE_ALL_GATHER, target,
                                        for_all_ranks(comm, count), source, count, dtype);
    return submit(stream, comm, &call);
}

dp_status dp_comm_broadcast(dp_stream *stream, dp_comm *comm, void *memory, uint64_t count,
                            dp_dtype dtype, int32_t root)
{
    dp_collective call = describe(DP_COLLECTIVE_BROADCAST, memory, count, memory, count, dtype);
    call.from = root;
    const dp_status status =
        stream && comm ? check_peer(comm, call.kind, root) : dpi_null_argument();
    return status == DP_OK ? submit(stream, comm, &call) : status;
}

dp_status dp_comm_all_to_all(dp_stream *stream, dp_comm *comm, void *target,
                             const uint64_t *target_counts, const void *source,
                             const uint64_t *source_counts, dp_dtype dtype)
{
    if (!stream || !comm || !target_counts || !source_counts)
        return dpi_null_argument();
    dp_collective call = describe(DP_COLLECTIVE_ALL_TO_ALL, target, total(comm, target_counts),
                                  source, total(comm, source_counts), dtype);
    call.target_counts = target_counts;
    call.source_counts = source_counts;
    return submit(stream, comm, &call);
}

dp_status dp_comm_barrier(dp_stream *stream, dp_comm *comm)
{
    const dp_status status = stream && comm ? check_stream(stream, comm) : dpi_null_argument();
    return status == DP_OK ? dpi_collective_queue_barrier(stream, comm) : status;
}

dp_status dp_comm_send(dp_stream *stream, dp_comm *comm, const void *source, uint64_t count,
                       dp_dtype dtype, int32_t to)
{
    dp_collective call = describe(DP_COLLECTIVE_SEND_RECEIVE, NULL, 0, source, count, dtype);
    call.to = to;
    const dp_status status = stream && comm ? check_peer(comm, call.kind, to) : dpi_null_argument();
    return status == DP_OK ? submit(stream, comm, &call) : status;
}

dp_status dp_comm_receive(dp_stream *stream, dp_comm *comm, void *target, uint64_t count,
                          dp_dtype dtype, int32_t from)
{
    dp_collective call = describe(DP_COLLECTIVE_SEND_RECEIVE, target, count, NULL, 0, dtype);
    call.from = from;
    const dp_status status =
        stream && comm ? check_peer(comm, call.kind, from) : dpi_null_argument();
    return status == DP_OK ? submit(stream, comm, &call) : status;
}

dp_status dp_comm_send_receive(dp_stream *stream, dp_comm *comm, void *target,
                               uint64_t target_count, int32_t from, const void *source,
                               uint64_t source_count, int32_t to, dp_dtype dtype)
{
    dp_collective call =
        describe(DP_COLLECTIVE_SEND_RECEIVE, target, target_count, source, source_count, dtype);
    call.from = from;
    call.to = to;
    dp_status status = stream && comm ? check_peer(comm, call.kind, from) : dpi_null_argument();
    if (status == DP_OK)
        status = check_peer(comm, call.kind, to);
    return status == DP_OK ? submit(stream, comm, &call) : status;
}
