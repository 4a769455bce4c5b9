/* A librccl for the hip stand-in. Each rank has a local socket to every rank, itself included. */
#ifndef STAND_IN_RCCL_COMM_H
#define STAND_IN_RCCL_COMM_H

#include <stdatomic.h>

#include <host/nccl_abi.h>

#include "common/rules.h"

#define RCCL_DECLARE(result, name, ...) STAND_IN_API result name(__VA_ARGS__);
NCCL_FUNCTIONS(RCCL_DECLARE)

enum { MOST_RANKS = 8 };

typedef struct rccl_job rccl_job;

struct nccl_communicator {
    nccl_id id;
    int rank, ranks, device;
    int listener; /* -1 once every rank has joined */
    int to[MOST_RANKS], from[MOST_RANKS], devices[MOST_RANKS];
    int polls_left;    /* until the latest call is no longer in progress */
    rccl_job *waiting; /* that call, which is not yet on its stream */
    bool finalized;
    atomic_int holders; /* the caller and each job */
    atomic_bool aborted;
    _Atomic nccl_result failure;
};

/* Keeps the text for ncclGetLastError, and returns `result`. */
nccl_result rccl_warn(nccl_result result, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Starts every call on a communicator, and gives the error that ends it early. */
nccl_result rccl_enter(const char *function, nccl_comm comm);
/* Leaves the communicator in progress. `job` may be NULL. */
nccl_result rccl_defer(nccl_comm comm, rccl_job *job);
void rccl_drop(nccl_comm comm);

/* links.c. None of the first three waits. */
void rccl_listen(nccl_comm comm);
bool rccl_connect(nccl_comm comm); /* whether every rank has come */
void rccl_disconnect(nccl_comm comm);

typedef struct rccl_piece {
    char *start;
    size_t bytes;
} rccl_piece;

/* Sends and receives a piece for each rank, and says whether all arrived. As a kernel would, it
 * waits for a rank that is gone until the communicator is aborted. */
bool rccl_exchange(nccl_comm comm, rccl_piece *sent, rccl_piece *received);

/* calls.c */
void rccl_job_queue(rccl_job *job);
void rccl_job_release(rccl_job *job);

/* fold.c */
size_t rccl_width(nccl_type type);
/* `parts` has `count` elements for each rank. */
void rccl_fold(void *target, const void *parts, size_t count, int ranks, nccl_type type,
               nccl_fold fold);

#endif
