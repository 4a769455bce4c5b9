/* This process as one rank of `devctl test --collectives` or `devctl bench --collectives`. Unless
 * said otherwise, all ranks call a function together and get the same EXIT_* status, and a failure
 * has been reported. */
#ifndef DEVCTL_JOB_H
#define DEVCTL_JOB_H

#include "command.h"

#include <jansson.h>
#include <peers.h>

/* The caller sets the first two, and the rest starts as zeros. */
typedef struct job {
    double seconds;    /* the longest wait in a call; 0 is the library's default */
    int32_t transport; /* the DP_TRANSPORT_* to ask for */
    dp_peers peers;
    dp_device *device;
    dp_comm *comm;
    dp_comm_info info;
    json_t *description; /* the ranks' devices and the transport */
} job;

/* For a command that was not given --collectives: wrong usage if mpirun started several ranks. */
int job_refuse_ranks(const invocation *call);

/* `plan` describes the work, and must be the same on all ranks. Finish the job even on failure. */
int job_start(job *self, const char *device_name, const char *plan);

/* Makes the communicator, or another in its place. */
int job_connect(job *self);

/* Fails if any rank is not `good`, with that rank's `reason`. */
int job_agree(job *self, bool good, const dp_report *reason);

/* Like dp_peers_share, but gives memory for the caller to free, or NULL. */
void *job_share(job *self, const void *own, size_t bytes);

/* This rank alone reports at once, since the others may never hear of it. Returns EXIT_FAILED. */
int job_report(const job *self, const char *reason);

/* Prints the devices and the transport, for people. One rank calls it. */
void job_print(const job *self);

/* Releases everything, and returns `status` unless that fails. No rank returns before rank 0 has
 * written its results, since mpirun ends the job with the first rank that fails. */
int job_finish(job *self, int status);

#endif
