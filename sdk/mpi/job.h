/* MPI's life in this process, and its failure, which is for good. */
#ifndef DP_MPI_JOB_H
#define DP_MPI_JOB_H

#include "module.h"

#include <mpi.h>

/* Starts MPI if need be, and makes the members' communicator. */
dp_status job_join(const dpi_mpi_setup *setup, MPI_Comm *out_comm);
void job_leave(MPI_Comm comm);

/* MPI does not stop while it is held, which a call is from its queueing to its end. False if MPI is
 * stopping already. */
bool job_hold(void);
void job_release(void);

const char *job_library(void);

/* MPI cannot take back a message that is under way, and would go on using its buffer. So after a
 * failure it is never called again, for any communicator. The first failure's text is kept. Both
 * return DP_ERROR_COMMUNICATION. */
dp_status job_fail(const char *format, ...) DP_PRINTF(1);
dp_status job_fail_with_code(int code, const char *function);

/* NULL while all is well. */
const char *job_failure(void);

#endif
