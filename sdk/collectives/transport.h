/* How the ranks of a job agree on a transport. */
#ifndef DP_COLLECTIVES_TRANSPORT_H
#define DP_COLLECTIVES_TRANSPORT_H

#include "comm.h"

/* Sets comm->native if every rank can use one vendor's library, and else comm->reason. All ranks
 * come to the same result. */
dp_status dpi_transport_choose(dp_comm *comm);

#endif
