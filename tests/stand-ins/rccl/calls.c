/* The collectives. Each is a piece to and from every rank, moved by a callback on the stream. */
#include "comm.h"

#include <hip/hip_runtime_api.h>
#include <stdlib.h>

struct rccl_job {
    nccl_comm comm;
    hipStream_t stream;
    rccl_piece sent[MOST_RANKS], received[MOST_RANKS];
    char *parts; /* this and the rest are a reduction's */
    void *target;
    size_t count;
    nccl_type type;
    nccl_fold fold;
};

static _Thread_local struct {
    bool open;
    rccl_job *job;
    nccl_result failure;
} group;

static rccl_job *create_job(nccl_comm comm, hipStream_t stream)
{
    rccl_job *job = stand_in_allocate(sizeof *job);
    *job = (rccl_job){.comm = comm, .stream = stream};
    comm->holders++;
    return job;
}

void rccl_job_release(rccl_job *job)
{
    rccl_drop(job->comm);
    free(job->parts);
    free(job);
}

static void run_job(void *user)
{
    rccl_job *job = user;
    if (rccl_exchange(job->comm, job->sent, job->received) && job->parts)
        rccl_fold(job->target, job->parts, job->count, job->comm->ranks, job->type, job->fold);
    rccl_job_release(job);
}

void rccl_job_queue(rccl_job *job)
{
    hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
    unsigned long long id = 0;
    hipError_t error = hipStreamGetCaptureInfo(job->stream, &capture, &id);
    if (capture != hipStreamCaptureStatusNone)
        stand_in_forbid("the stand-in's collectives cannot be captured");
    if (error == hipSuccess)
        error = hipLaunchHostFunc(job->stream, run_job, job);
    if (error == hipSuccess)
        return;
    job->comm->failure = rccl_warn(NCCL_DRIVER_ERROR, "HIP error %d", (int)error);
    rccl_job_release(job);
}

/* As with NCCL_CHECK_POINTERS. */
static nccl_result enter(const char *function, nccl_comm comm, const void *source, void *target)
{
    if (group.open)
        stand_in_forbid("the stand-in's groups hold no %s", function);
    if (!source || !target)
        return rccl_warn(NCCL_INVALID_ARGUMENT, "%s has a NULL buffer", function);
    return rccl_enter(function, comm);
}

static rccl_piece block(const void *memory, size_t bytes, int index)
{
    return (rccl_piece){(char *)memory + bytes * (size_t)index, bytes};
}

static nccl_result reduce(rccl_job *job, const void *source, bool scatters)
{
    const size_t bytes = job->count * rccl_width(job->type);
    job->parts = stand_in_allocate(bytes * (size_t)job->comm->ranks);
    for (int rank = 0; rank < job->comm->ranks; rank++) {
        job->sent[rank] = block(source, bytes, scatters ? rank : 0);
        job->received[rank] = block(job->parts, bytes, rank);
    }
    return rccl_defer(job->comm, job);
}

static rccl_job *set_reduction(rccl_job *job, void *target, size_t count, nccl_type type,
                               nccl_fold fold)
{
    job->target = target;
    job->count = count;
    job->type = type;
    job->fold = fold;
    return job;
}

nccl_result ncclAllReduce(const void *source, void *target, size_t count, nccl_type type,
                          nccl_fold fold, nccl_comm comm, nccl_stream stream)
{
    const nccl_result result = enter(__func__, comm, source, target);
    if (result != NCCL_SUCCESS)
        return result;
    return reduce(set_reduction(create_job(comm, stream), target, count, type, fold), source,
                  false);
}

nccl_result ncclReduceScatter(const void *source, void *target, size_t count, nccl_type type,
                              nccl_fold fold, nccl_comm comm, nccl_stream stream)
{
    const nccl_result result = enter(__func__, comm, source, target);
    if (result != NCCL_SUCCESS)
        return result;
    return reduce(set_reduction(create_job(comm, stream), target, count, type, fold), source, true);
}

nccl_result ncclAllGather(const void *source, void *target, size_t count, nccl_type type,
                          nccl_comm comm, nccl_stream stream)
{
    const nccl_result result = enter(__func__, comm, source, target);
    if (result != NCCL_SUCCESS)
        return result;
    rccl_job *job = create_job(comm, stream);
    for (int rank = 0; rank < comm->ranks; rank++) {
        job->sent[rank] = block(source, count * rccl_width(type), 0);
        job->received[rank] = block(target, count * rccl_width(type), rank);
    }
    return rccl_defer(comm, job);
}

nccl_result ncclBroadcast(const void *source, void *target, size_t count, nccl_type type, int root,
                          nccl_comm comm, nccl_stream stream)
{
    const nccl_result result = enter(__func__, comm, source, target);
    if (result != NCCL_SUCCESS)
        return result;
    if (root < 0 || root >= comm->ranks)
        return rccl_warn(NCCL_INVALID_ARGUMENT, "there is no root %d", root);
    rccl_job *job = create_job(comm, stream);
    for (int rank = 0; comm->rank == root && rank < comm->ranks; rank++)
        job->sent[rank] = block(source, count * rccl_width(type), 0);
    job->received[root] = block(target, count * rccl_width(type), 0);
    return rccl_defer(comm, job);
}

nccl_result ncclGroupStart(void)
{
    if (group.open)
        stand_in_forbid("a group was not ended");
    group.open = true;
    group.job = NULL;
    group.failure = NCCL_SUCCESS;
    return NCCL_SUCCESS;
}

static nccl_result add(const char *function, nccl_comm comm, hipStream_t stream, rccl_piece piece,
                       int peer, bool sends)
{
    if (!group.open)
        stand_in_forbid("the stand-in takes %s only in a group", function);
    nccl_result result = rccl_enter(function, comm);
    if (result == NCCL_SUCCESS && (peer < 0 || peer >= comm->ranks))
        result = rccl_warn(NCCL_INVALID_ARGUMENT, "there is no peer %d", peer);
    if (result != NCCL_SUCCESS)
        return group.failure = result;
    if (!group.job)
        group.job = create_job(comm, stream);
    rccl_piece *place = sends ? &group.job->sent[peer] : &group.job->received[peer];
    if (place->bytes || group.job->comm != comm || group.job->stream != stream)
        stand_in_forbid("the stand-in's groups have one stream, and one piece each way per rank");
    *place = piece;
    return NCCL_SUCCESS;
}

nccl_result ncclSend(const void *source, size_t count, nccl_type type, int peer, nccl_comm comm,
                     nccl_stream stream)
{
    return add(__func__, comm, stream, block(source, count * rccl_width(type), 0), peer, true);
}

nccl_result ncclRecv(void *target, size_t count, nccl_type type, int peer, nccl_comm comm,
                     nccl_stream stream)
{
    return add(__func__, comm, stream, block(target, count * rccl_width(type), 0), peer, false);
}

nccl_result ncclGroupEnd(void)
{
    if (!group.open)
        return rccl_warn(NCCL_INVALID_USAGE, "no group was started");
    group.open = false;
    rccl_job *job = group.job;
    if (!job)
        return group.failure;
    const int own = job->comm->rank;
    if (group.failure == NCCL_SUCCESS && job->sent[own].bytes != job->received[own].bytes)
        group.failure =
            rccl_warn(NCCL_INVALID_USAGE, "a rank does not receive what it sends itself");
    if (group.failure == NCCL_SUCCESS)
        return rccl_defer(job->comm, job);
    rccl_job_release(job);
    return group.failure;
}
