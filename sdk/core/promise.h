/* The outcome of some queued work, which another thread reports to its stream. */
#ifndef DP_CORE_PROMISE_H
#define DP_CORE_PROMISE_H

#include <devplug/types.h>

typedef struct dpi_promise {
    /* Call it once, and for a failure before the stream gets past the work. It takes no stream's
     * lock and calls no driver. */
    void (*settle)(const struct dpi_promise *self, dp_status status, const char *name,
                   const char *message);
    struct dpi_epoch *epoch;
    uint32_t call;
} dpi_promise;

#endif
