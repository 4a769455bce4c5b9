/* A communicator's life. What RCCL leaves to a thread is done while the caller polls, so a caller
 * that does not wait for it always fails. */
#include "comm.h"

#include <hip/hip_runtime_api.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { POLLS_IN_PROGRESS = 3 };

static const char KIND[] = "communicator";

static char warning[256];

nccl_result rccl_warn(nccl_result result, const char *format, ...)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    va_list values;
    va_start(values, format);
    pthread_mutex_lock(&lock);
    vsnprintf(warning, sizeof warning, format, values);
    pthread_mutex_unlock(&lock);
    va_end(values);
    return result;
}

const char *ncclGetLastError(nccl_comm comm)
{
    (void)comm;
    return warning;
}

const char *ncclGetErrorString(nccl_result result)
{
    return result == NCCL_REMOTE_ERROR    ? "remote error"
           : result == NCCL_INVALID_USAGE ? "invalid usage"
                                          : "an error of the stand-in";
}

nccl_result ncclGetVersion(int *out_version)
{
    *out_version = (int)stand_in_number("RCCL", 22606);
    return NCCL_SUCCESS;
}

nccl_result ncclGetUniqueId(nccl_id *out_id)
{
    *out_id = (nccl_id){0};
    snprintf(out_id->bytes, sizeof out_id->bytes, "%d-%.9f", getpid(), stand_in_seconds());
    return (nccl_result)stand_in_injected(__func__);
}

static int current_device(void)
{
    int device = -1;
    if (hipGetDevice(&device) != hipSuccess)
        stand_in_forbid("RCCL is used without a device");
    return device;
}

nccl_result ncclCommInitRankConfig(nccl_comm *out_comm, int ranks, nccl_id id, int rank,
                                   nccl_config *config)
{
    *out_comm = NULL;
    if (config->size < sizeof *config || config->magic != NCCL_ABI_MAGIC)
        return rccl_warn(NCCL_INVALID_ARGUMENT, "the config is not initialised");
    if (config->version < NCCL_ABI_VERSION || config->blocking != 0)
        stand_in_forbid("a blocking communicator could wait for ever");
    if (rank < 0 || rank >= ranks || ranks > MOST_RANKS)
        return rccl_warn(NCCL_INVALID_ARGUMENT, "rank %d of %d is out of range", rank, ranks);
    nccl_comm comm = stand_in_create(KIND, sizeof *comm);
    *comm = (struct nccl_communicator){
        .id = id, .rank = rank, .ranks = ranks, .device = current_device(), .holders = 1};
    rccl_listen(comm);
    comm->failure = (nccl_result)stand_in_injected(__func__);
    *out_comm = comm;
    return comm->failure != NCCL_SUCCESS ? comm->failure : rccl_defer(comm, NULL);
}

static nccl_result check_devices(nccl_comm comm)
{
    for (int rank = 0; rank < comm->ranks; rank++)
        for (int other = 0; other < rank; other++)
            if (comm->devices[rank] == comm->devices[other])
                return rccl_warn(NCCL_INVALID_USAGE, "ranks %d and %d share a GPU", other, rank);
    return NCCL_SUCCESS;
}

static void launch(nccl_comm comm)
{
    const int before = current_device();
    if (hipSetDevice(comm->device) != hipSuccess)
        stand_in_forbid("the communicator's device cannot be chosen");
    rccl_job_queue(comm->waiting);
    comm->waiting = NULL;
    if (hipSetDevice(before) != hipSuccess)
        stand_in_forbid("the caller's device cannot be chosen");
}

static void advance(nccl_comm comm)
{
    if (comm->listener < 0) {
        if (comm->polls_left > 0 && --comm->polls_left == 0 && comm->waiting)
            launch(comm);
    } else if (rccl_connect(comm)) {
        comm->failure = check_devices(comm);
    }
}

static nccl_result state_of(nccl_comm comm)
{
    const nccl_result failure = comm->failure;
    return failure == NCCL_SUCCESS && comm->polls_left > 0 ? NCCL_IN_PROGRESS : failure;
}

nccl_result ncclCommGetAsyncError(nccl_comm comm, nccl_result *out_state)
{
    if (state_of(stand_in_check(KIND, comm)) == NCCL_IN_PROGRESS)
        advance(comm);
    *out_state = state_of(comm);
    return NCCL_SUCCESS;
}

nccl_result rccl_enter(const char *function, nccl_comm comm)
{
    const nccl_result state = state_of(stand_in_check(KIND, comm));
    if (comm->aborted || comm->device != current_device())
        stand_in_forbid("%s is called after an abort, or on another device", function);
    if (state == NCCL_IN_PROGRESS)
        return rccl_warn(NCCL_INVALID_ARGUMENT, "%s comes while a call is in progress", function);
    return state != NCCL_SUCCESS ? state : (nccl_result)stand_in_injected(function);
}

nccl_result rccl_defer(nccl_comm comm, rccl_job *job)
{
    if (comm->finalized)
        stand_in_forbid("a communicator is used after ncclCommFinalize");
    comm->waiting = job;
    comm->polls_left = POLLS_IN_PROGRESS;
    return NCCL_IN_PROGRESS;
}

void rccl_drop(nccl_comm comm)
{
    if (--comm->holders > 0)
        return;
    rccl_disconnect(comm);
    stand_in_destroy(KIND, comm);
}

nccl_result ncclCommFinalize(nccl_comm comm)
{
    nccl_result result = rccl_enter(__func__, comm);
    if (result == NCCL_SUCCESS)
        result = rccl_defer(comm, NULL);
    comm->finalized = true;
    return result;
}

nccl_result ncclCommDestroy(nccl_comm comm)
{
    const nccl_result result = rccl_enter(__func__, comm);
    if (!comm->finalized)
        stand_in_forbid("without ncclCommFinalize, ncclCommDestroy could wait for ever");
    if (result == NCCL_SUCCESS)
        rccl_drop(comm);
    return result;
}

nccl_result ncclCommAbort(nccl_comm comm)
{
    if (atomic_exchange(&((nccl_comm)stand_in_check(KIND, comm))->aborted, true))
        stand_in_forbid("a communicator is aborted twice");
    if (comm->waiting)
        rccl_job_release(comm->waiting);
    rccl_drop(comm);
    return NCCL_SUCCESS;
}
