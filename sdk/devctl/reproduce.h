/* The shell command that runs one failed case again. */
#ifndef DEVCTL_REPRODUCE_H
#define DEVCTL_REPRODUCE_H

#include "results.h"

/* `native` is whether routes other than native fail. The caller frees the text. */
char *reproduce_command(const results *run, const result *entry, bool native);

/* The same for a collective case, in a job of that description. */
char *reproduce_job_command(const json_t *job, const char *name, uint64_t seed, bool native);

#endif
