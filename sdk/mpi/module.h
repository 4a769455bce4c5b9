/* What libdevplug and its MPI module know of each other. The module is to any device what the
 * collectives extension is to one vendor's. This is private: both come from one release. */
#ifndef DP_MPI_MODULE_H
#define DP_MPI_MODULE_H

#include "core/promise.h"

#include <devplug/collectives.h>
#include <devplug/plugin.h>

#include <stdbool.h>

#define DPI_LATE_REMEDY "if it is only slow, raise the timeout (DEVPLUG_COMM_TIMEOUT)"

typedef struct dpi_mpi_comm dpi_mpi_comm;

typedef struct dpi_mpi_setup {
    dp_job_info job;
    const int32_t *members; /* read during `create` only */
    int32_t rank;
    int32_t ranks;
    const _Atomic double *timeout;
    const dp_plugin *device; /* with the core's defaults filled in */
    void *context;
    bool has_streams;
    bool host_addressable;
} dpi_mpi_setup;

/* They fail as a plugin's functions do. Calls that name one communicator never overlap. */
typedef struct dpi_mpi_calls {
    const char *release;
    dp_status (*create)(const dpi_mpi_setup *setup, dpi_mpi_comm **out_comm);
    /* After a `create` that succeeded. */
    const char *(*library)(void);
    /* An all_gather of host memory, for a communicator without queued calls. */
    dp_status (*share)(dpi_mpi_comm *comm, void *all, const void *own, uint64_t bytes);
    /* Settles the promise sooner or later, whatever it returns. */
    dp_status (*run)(dpi_mpi_comm *comm, void *stream, const dp_collective *call,
                     dpi_promise promise);
    /* Its streams are idle, or their device is lost. */
    void (*destroy)(dpi_mpi_comm *comm);
} dpi_mpi_calls;

DP_API const dpi_mpi_calls *dp_mpi_entry(const dp_host *host);

#endif
