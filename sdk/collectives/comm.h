/* A communicator. job.c knows the launcher, transport.c chooses between the MPI module and a
 * vendor's library, which native.c drives, calls.c checks the calls and queue.c queues them. */
#ifndef DP_COLLECTIVES_COMM_H
#define DP_COLLECTIVES_COMM_H

#include "core/stream.h"
#include "mpi/module.h"

typedef struct dpi_native dpi_native;

struct dp_comm {
    dp_device *device;
    int32_t rank;
    int32_t ranks;
    _Atomic double timeout;
    int32_t wanted;     /* a DP_TRANSPORT_* */
    dpi_native *native; /* NULL unless that is the transport */
    const dpi_mpi_calls *mpi_calls;
    dpi_mpi_comm *mpi; /* NULL in a job of one, and if it was made from an id */
    const char *library;
    char reason[400];

    pthread_mutex_t lock; /* taken before a stream's, and guards the rest */
    dp_stream *latest;    /* a reference: the stream of the latest call, or NULL */
    bool warned;          /* of a call that the vendor's library left to MPI */
};

/* job.c */
dp_status dpi_job_read(dp_job_info *out_job);
dp_status dpi_job_load_mpi(const dpi_mpi_calls **out_calls);

/* native.c. Failures name the device. */

dp_status dpi_native_open(dp_device *device, const char **out_library, const char **out_hardware);
/* Waits for the other ranks, and sets comm->native. */
dp_status dpi_native_create(dp_comm *comm, const void *id);
/* On the locked stream. */
dp_status dpi_native_run(dpi_native *self, dp_stream *stream, const dp_collective *call);
/* For these two, its streams are idle, and it may be NULL. The second waits for no other rank. */
dp_status dpi_native_destroy(dpi_native *self);
void dpi_native_abandon(dpi_native *self);

#endif
