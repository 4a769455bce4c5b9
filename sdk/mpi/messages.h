/* Moves a set of messages between host buffers, within the time allowed. */
#ifndef DP_MPI_MESSAGES_H
#define DP_MPI_MESSAGES_H

#include "job.h"

typedef struct message {
    int32_t peer;
    bool incoming;
    int tag;
    char *at;
    uint64_t bytes;
    bool started, done;
    MPI_Request request;
} message;

typedef struct post {
    MPI_Comm comm;
    const _Atomic double *timeout;
    message *messages; /* room for one each way with every rank */
    uint32_t count;
} post;

/* What both ends of a message must agree on. `bytes` is the size of the whole of which it is a
 * part. */
int messages_tag(const dp_collective *call, uint64_t bytes, bool last);

void messages_add(post *self, int32_t peer, bool incoming, int tag, char *at, uint64_t bytes);

/* Completes those that were added, and forgets them. A failure is the job's. */
dp_status messages_move(post *self);

#endif
