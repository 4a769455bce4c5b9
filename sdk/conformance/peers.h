/* How the ranks of a job tell each other things: on a communicator of `ref`, which works however
 * wrong the device under test is. */
#ifndef DP_CONFORMANCE_PEERS_H
#define DP_CONFORMANCE_PEERS_H

#include "report.h"

#include <devplug/collectives.h>

typedef struct dp_peers {
    int32_t rank;
    int32_t ranks;
    bool lost; /* the others cannot be reached, now or later */
    dp_stream *stream;
    dp_comm *comm;
} dp_peers;

/* Waits for all ranks, for `seconds` or with 0 the library's default. Close it even on failure. */
bool dp_peers_open(dp_peers *peers, double seconds, dp_report *report);
dp_status dp_peers_close(dp_peers *peers);

/* Waits for every rank's `bytes`, and puts them in `out_all` in rank order. */
bool dp_peers_share(dp_peers *peers, const void *own, size_t bytes, void *out_all,
                    dp_report *report);

/* Returns once every rank has called it. */
bool dp_peers_meet(dp_peers *peers, dp_report *report);

#endif
