/* One call of a collective case, as one rank sees it. Counts and data follow from the seed, so each
 * rank knows what every other one sends. */
#ifndef DP_CONFORMANCE_EXCHANGE_H
#define DP_CONFORMANCE_EXCHANGE_H

#include "collective_cases.h"

typedef struct dp_exchange {
    const dp_collective_case *test;
    uint64_t seed;
    int32_t rank;
    int32_t ranks;
    int32_t step; /* the root, the distance round a ring, or the direction in a pair */

    /* dp_exchange_plan sets the rest, except for the call's addresses. The source and the target
     * lie in one block of `bytes`, between guards. */
    dp_collective call;
    uint64_t source_at;
    uint64_t target_at;
    uint64_t bytes;
} dp_exchange;

int32_t dp_exchange_steps(const dp_collective_form *form, int32_t ranks);

/* `counts` has room for two for each rank, and lasts as long as the call. */
void dp_exchange_plan(dp_exchange *exchange, uint64_t *counts);

/* How many elements go from one rank to another, and where they start in the sender's source. */
uint64_t dp_exchange_count(const dp_exchange *exchange, int32_t from, int32_t to);
uint64_t dp_exchange_start(const dp_exchange *exchange, int32_t from, int32_t to);

/* Makes the public call that `call` describes. Its kind may be DP_KIND_BARRIER. */
dp_status dp_exchange_queue(dp_stream *stream, dp_comm *comm, const dp_collective *call);

/* exchange_data.c: writes this rank's source into a host image of the block. */
void dp_exchange_fill(const dp_exchange *exchange, uint8_t *image);

/* Compares the block after the call with what a single process would make of `before`. */
bool dp_exchange_check(const dp_exchange *exchange, const uint8_t *before, const uint8_t *after,
                       dp_report *report);

#endif
