/* A collective as rounds of messages, each round of a bounded size. Ranks cut a call alike whatever
 * their devices, which is what lets a group mix vendors.
 *
 * MPI's own collectives would not do: those that can be given up are slow, none has 16-bit floats,
 * none says which rank is missing, and their sums change with the number of machines. */
#ifndef DP_MPI_ROUND_H
#define DP_MPI_ROUND_H

#include "messages.h"

/* What a round reads for one rank, or writes from it. */
typedef struct piece {
    bool present; /* even an empty one is a message, so that ranks notice if they disagree */
    int tag;
    char *at;
    uint64_t bytes;
} piece;

typedef struct cut {
    piece *sources; /* by rank, like the next */
    piece *targets;
} cut;

typedef struct group {
    int32_t rank;
    int32_t ranks;
    uint64_t window; /* no piece is larger */
    post post;
    char *arrivals;     /* a window for each rank's part of a reduction */
    const char **parts; /* by rank */
} group;

/* Release a group whatever this returns; its post still lacks a communicator. */
dp_status group_init(group *self, int32_t rank, int32_t ranks);
void group_release(group *self);

/* free(cut->sources) releases it. */
dp_status cut_init(cut *self, int32_t ranks);

/* At least 1. */
uint64_t round_count(const group *self, const dp_collective *call);

/* The pieces, as addresses in the call's buffers. */
void round_cut(const group *self, const dp_collective *call, uint64_t round, const cut *pieces);

/* The pieces are host memory by now. Those that were adjacent still are. */
dp_status round_run(group *self, const dp_collective *call, const cut *pieces);

#endif
