#include "queue.h"

static uint64_t bytes_of(const dp_collective *call, uint64_t count)
{
    return count * (uint64_t)dp_dtype_bytes(call->dtype);
}

/* Among one rank, every collective is a copy. */
static dp_status run_alone(dp_stream *stream, const dp_collective *call)
{
    if (call->target == call->source || call->source_count == 0)
        return DP_OK;
    return dpi_stream_copy(stream, call->target, call->source, bytes_of(call, call->source_count),
                           DP_COPY_ON_DEVICE);
}

static dp_status run_over_mpi(dp_stream *stream, dp_comm *comm, const dp_collective *call)
{
    const char *name = dp_collective_name(call->kind);
    uint64_t capture = 0;
    const dp_status status = dpi_stream_capture(stream, &capture);
    if (status != DP_OK)
        return status;
    if (capture)
        return dpi_error(DP_ERROR_UNSUPPORTED, "%s: %s over MPI cannot be captured in a graph",
                         stream->device->id, name);
    return dpi_plugin_result(
        stream->device,
        comm->mpi_calls->run(comm->mpi, stream->handle, call, dpi_faults_promise(&stream->faults)),
        name);
}

static dp_status run(dp_stream *stream, dp_comm *comm, const dp_collective *call)
{
    if (comm->native) {
        const dp_status status = dpi_native_run(comm->native, stream, call);
        if (status != DP_ERROR_UNSUPPORTED || comm->wanted == DP_TRANSPORT_NATIVE ||
            (!comm->mpi && comm->ranks > 1))
            return status;
        if (!comm->warned && comm->ranks > 1 && comm->rank == 0 &&
            comm->device->fallback != DP_FALLBACK_ALLOW)
            dpi_log(DP_LOG_WARN, "%s; such calls go through the host", dp_last_error());
        comm->warned = true;
    }
    return comm->ranks == 1 ? run_alone(stream, call) : run_over_mpi(stream, comm, call);
}

static dp_status run_apart(dp_stream *stream, dp_comm *comm, const dp_collective *call)
{
    const uint64_t bytes = bytes_of(call, call->source_count);
    void *copy = NULL;
    dp_status status = dpi_scratch_take(stream, bytes, &copy);
    if (status == DP_OK)
        status = dpi_stream_copy(stream, copy, call->source, bytes, DP_COPY_ON_DEVICE);
    dp_collective moved = *call;
    moved.source = copy;
    return status == DP_OK ? run(stream, comm, &moved) : status;
}

static dp_status run_watched(dp_stream *stream, dp_comm *comm, const dp_collective *call,
                             bool apart)
{
    const bool broadcast = call->kind == DP_COLLECTIVE_BROADCAST;
    dpi_work work;
    dpi_work_init(&work, dp_collective_name(call->kind), "collective");
    if (!broadcast || comm->rank == call->from)
        dpi_work_add_bytes(&work, "the source", call->source, bytes_of(call, call->source_count),
                           DPI_READS);
    if (!broadcast || comm->rank != call->from)
        dpi_work_add_bytes(&work, "the target", call->target, bytes_of(call, call->target_count),
                           DPI_WRITES);
    dp_status status = dpi_work_begin(stream, &work);
    if (status == DP_OK) {
        status = apart ? run_apart(stream, comm, call) : run(stream, comm, call);
        dpi_work_end(stream, &work);
    }
    return status;
}

/* Locks both, whatever it returns. */
static dp_status enter(dp_stream *stream, dp_comm *comm, uint32_t *out_scratch_count)
{
    static const char deed[] = "take part in a collective";
    pthread_mutex_lock(&comm->lock);
    dp_status status = dpi_stream_check_plain(stream, deed);
    if (status == DP_OK)
        status = dpi_stream_hand_over(&comm->latest, stream, "a communicator");
    dpi_stream_lock(stream);
    *out_scratch_count = stream->scratch.count;
    /* Another thread may have begun a capture meanwhile. */
    return status == DP_OK ? dpi_stream_check_plain(stream, deed) : status;
}

static void leave(dp_stream *stream, dp_comm *comm, uint32_t scratch_count)
{
    dpi_scratch_unwind(stream, scratch_count);
    dpi_stream_unlock(stream);
    pthread_mutex_unlock(&comm->lock);
}

dp_status dpi_collective_queue(dp_stream *stream, dp_comm *comm, const dp_collective *call,
                               bool apart)
{
    uint32_t scratch_count = 0;
    dp_status status = enter(stream, comm, &scratch_count);
    if (status == DP_OK)
        status = run_watched(stream, comm, call, apart);
    leave(stream, comm, scratch_count);
    return status;
}

dp_status dpi_collective_queue_barrier(dp_stream *stream, dp_comm *comm)
{
    dp_collective call = {.size = sizeof call,
                          .kind = DP_COLLECTIVE_ALL_REDUCE,
                          .dtype = DP_U8,
                          .reduction = DP_REDUCE_MAX,
                          .target_count = 1,
                          .source_count = 1,
                          .from = -1,
                          .to = -1};
    uint32_t scratch_count = 0;
    dp_status status = enter(stream, comm, &scratch_count);
    if (status == DP_OK)
        status = dpi_scratch_take(stream, 1, &call.target);
    call.source = call.target;
    if (status == DP_OK)
        status = run_watched(stream, comm, &call, false);
    leave(stream, comm, scratch_count);
    return status;
}
