/* What the kernels and plugin.c share. */
#ifndef KERNELS_H
#define KERNELS_H

#include "driver.h"

#include <devplug/plugin.h>

#define PLUGIN_NAME "%NAME%"

/* Turns the result of the driver's `function` into a status, with a message if it failed. */
dp_status check(int error, const char *function);

const char *embedding_accepts(const dp_call *call);
dp_status embedding_run(const dp_call *call);

#endif
