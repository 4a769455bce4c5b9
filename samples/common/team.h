/* The processes that mpirun started, or one by itself, which needs no MPI. All ranks make the same
 * calls in the same order. A rank that fails between two of them just exits, and mpirun then ends
 * the others. */
#ifndef SAMPLES_TEAM_H
#define SAMPLES_TEAM_H

#include "extent.h"

#include <devplug/collectives.h>

enum { DEVICE_ID_BYTES = 80 };

/* The handles are NULL if there is one rank. */
typedef struct team {
    int32_t rank, ranks;
    dp_comm *devices;
    dp_comm *hosts; /* on the built-in device `ref`, whose memory is the host's */
    dp_stream *host_stream;
    bool stopping; /* all ranks know of a failure */
    bool silent;   /* and another one reports it */
} team;

/* Under a launcher other than mpirun, each process is by itself. Release even after a failure. */
bool team_join(team *out_team);
bool team_release(team *self);

/* Opens this rank's device, and once all have theirs, `devices`. */
bool team_open_device(team *self, const char *name, dp_device **out_device);

/* Whether `good` holds on every rank. If not, the next call is team_complain. */
bool team_agree(team *self, bool good);

/* As complain, with the rank unless that is 0. A reason that team_agree found on several ranks is
 * printed once. */
int team_complain(const team *self, const char *program, int status);

/* Something on which the order or the sizes of the collectives depend. */
typedef struct term {
    const char *name;
    int64_t value;
} term;

/* As team_agree, on whether every rank has rank 0's values. */
bool team_compare(team *self, const term *terms, size_t count);

/* These move host memory, and wait. */

/* From rank 0. */
bool team_broadcast(const team *self, void *memory, size_t bytes);
/* `all` gets `bytes` from each rank. */
bool team_gather(const team *self, const void *own, size_t bytes, void *all);
/* From rank `from` to rank 0. It does nothing on the others. */
bool team_hand_in(const team *self, int32_t from, void *memory, size_t bytes);

#endif
