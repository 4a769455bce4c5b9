#include "module.h"

#include "pipeline.h"

#include <stdlib.h>

const dp_host *dp_plugin_host;

struct dpi_mpi_comm {
    dpi_mpi_setup setup;
    group group;
    pipeline *pipeline;
    bool broken; /* a call is queued in part, so later callbacks would run the wrong rounds */
};

static void release(dpi_mpi_comm *comm)
{
    pipeline_destroy(comm->pipeline);
    group_release(&comm->group);
    free(comm);
}

static dp_status create(const dpi_mpi_setup *setup, dpi_mpi_comm **out_comm)
{
    dpi_mpi_comm *comm = calloc(1, sizeof *comm);
    if (!comm)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "out of host memory");
    comm->setup = *setup;
    dp_status status = group_init(&comm->group, setup->rank, setup->ranks);
    comm->group.post.timeout = setup->timeout;
    if (status == DP_OK)
        status = pipeline_create(&comm->setup, &comm->group, &comm->pipeline);
    if (status == DP_OK)
        status = job_join(setup, &comm->group.post.comm);
    if (status == DP_OK)
        *out_comm = comm;
    else
        release(comm);
    return status;
}

static void destroy(dpi_mpi_comm *comm)
{
    MPI_Comm members = comm->group.post.comm;
    release(comm);
    job_leave(members);
}

static dp_status refuse_at_exit(void)
{
    return dp_fail(DP_ERROR_COMMUNICATION, "MPI has stopped, since the process is ending");
}

static dp_status share(dpi_mpi_comm *comm, void *all, const void *own, uint64_t bytes)
{
    const dp_collective call = {.kind = DP_COLLECTIVE_ALL_GATHER,
                                .dtype = DP_U8,
                                .target = all,
                                .source = own,
                                .target_count = bytes * (uint64_t)comm->setup.ranks,
                                .source_count = bytes};
    if (!job_hold())
        return refuse_at_exit();
    const dp_status status = pipeline_run_now(comm->pipeline, &call);
    job_release();
    return status;
}

static dp_status check(const dpi_mpi_comm *comm)
{
    int stopped = 0;
    if (job_failure())
        return dp_fail(DP_ERROR_COMMUNICATION, "after an earlier failure: %s", job_failure());
    if (comm->broken)
        return dp_fail(DP_ERROR_COMMUNICATION, "an earlier call could not be queued");
    MPI_Finalized(&stopped);
    return stopped ? job_fail("the host program has called MPI_Finalize") : DP_OK;
}

static dp_status run(dpi_mpi_comm *comm, void *stream, const dp_collective *call,
                     dpi_promise promise)
{
    const bool held = job_hold();
    dp_status status = held ? check(comm) : refuse_at_exit();
    if (status == DP_OK && (comm->setup.has_streams || !comm->setup.host_addressable)) {
        status = pipeline_queue(comm->pipeline, stream, call, promise);
        comm->broken = status != DP_OK;
        return status;
    }
    promise.settle(&promise, DP_OK, NULL, NULL);
    if (status == DP_OK)
        status = pipeline_run_now(comm->pipeline, call);
    if (held)
        job_release();
    return status;
}

const dpi_mpi_calls *dp_mpi_entry(const dp_host *host)
{
    static const dpi_mpi_calls calls = {PACKAGE_VERSION, create, job_library, share, run, destroy};
    dp_plugin_host = host;
    return &calls;
}
