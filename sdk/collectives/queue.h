/* Gives a checked call to its communicator's transport. */
#ifndef DP_COLLECTIVES_QUEUE_H
#define DP_COLLECTIVES_QUEUE_H

#include "comm.h"

/* With `apart`, the buffers overlap, and the source is copied first. */
dp_status dpi_collective_queue(dp_stream *stream, dp_comm *comm, const dp_collective *call,
                               bool apart);

/* An all_reduce of a byte that nobody reads. */
dp_status dpi_collective_queue_barrier(dp_stream *stream, dp_comm *comm);

#endif
