/* Runs a kernel that was compiled with dialect.h on the CPU. It knows nothing of devplug, so a
 * stand-in for a vendor's driver can use it too. */
#ifndef SIMT_EXECUTOR_H
#define SIMT_EXECUTOR_H

#include "block.h"

enum { SIMT_COMPLAINT_BYTES = 512 };

typedef struct simt_executor simt_executor;

/* NULL without memory. */
simt_executor *simt_executor_create(void);
void simt_executor_destroy(simt_executor *executor);

/* Returns when all blocks have run, or one has done what a GPU does not allow: then it returns 0,
 * and says what in `complaint`. Any thread may call it; launches run one at a time. */
int simt_executor_run(simt_executor *executor, const simt_launch *launch,
                      char complaint[SIMT_COMPLAINT_BYTES]);

#endif
