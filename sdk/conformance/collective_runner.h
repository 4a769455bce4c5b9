/* Runs this rank's part of a collective case. Its data depend on the seed, the case's name and the
 * number of ranks alone. */
#ifndef DP_CONFORMANCE_COLLECTIVE_RUNNER_H
#define DP_CONFORMANCE_COLLECTIVE_RUNNER_H

#include "collective_cases.h"
#include "peers.h"
#include "runtime_session.h"
#include "suite.h"

/* The caller sets it up, and owns all of it. */
typedef struct dp_collective_runner {
    dp_peers *peers;
    dp_comm *comm;      /* of all ranks */
    dp_session session; /* open, on that communicator's device */
    uint64_t seed;
} dp_collective_runner;

/* Plain bytes, to be sent to the other ranks. */
typedef struct dp_rank_outcome {
    dp_verdict verdict; /* skipped if the vendor's library declined the call */
    bool broken;        /* a call failed, so the ranks may be out of step */
    uint64_t digest;    /* of results whose bits all ranks must share, or 0 */
    dp_report report;
} dp_rank_outcome;

/* A wrong result does not stop a rank from making the case's other calls. */
dp_rank_outcome dp_collective_run(dp_collective_runner *runner, const dp_collective_case *test);

#endif
