/* Runs calls in a stream's order, from its callbacks, and stages the memory that the host cannot
 * reach. */
#ifndef DP_MPI_PIPELINE_H
#define DP_MPI_PIPELINE_H

#include "round.h"

typedef struct pipeline pipeline;

/* Both outlive the pipeline. */
dp_status pipeline_create(const dpi_mpi_setup *setup, group *members, pipeline **out_pipeline);
/* No further callback will start. Waits for one that is under way, as a lost device's
 * synchronisation does not. Takes NULL too. */
void pipeline_destroy(pipeline *self);

/* Calls on different streams are ordered by the caller. A failure may leave a part queued. Takes
 * over a hold of the job, whatever it returns. */
dp_status pipeline_queue(pipeline *self, void *stream, const dp_collective *call,
                         dpi_promise promise);

/* Does a whole call on host memory, in this thread. No callback is pending. */
dp_status pipeline_run_now(pipeline *self, const dp_collective *call);

#endif
