/* The fallback setting: what is refused, said and counted when work leaves its device. */
#ifndef DP_CORE_FALLBACK_H
#define DP_CORE_FALLBACK_H

#include "stream.h"

/* On the locked stream. Fails if the setting, or a capture by the driver, forbids the call. */
dp_status dpi_fallback_check(dp_stream *stream, const dp_host_call *call);

/* Adds a call that ran on `host` to the summary. The first of an operator in a dtype warns. */
dp_status dpi_fallback_account(dp_device *device, dp_op op, const dp_host_call *call,
                               const char *host);

#endif
