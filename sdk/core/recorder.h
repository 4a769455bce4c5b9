/* What takes a stream's work while it is captured. sdk/graph implements it. Each function is called
 * with the stream locked, and with arguments that plain execution would check first. */
#ifndef DP_CORE_RECORDER_H
#define DP_CORE_RECORDER_H

#include "arguments.h"

#include <devplug/modules.h>

typedef struct dpi_recorder dpi_recorder;

struct dpi_recorder {
    dp_status (*call)(dpi_recorder *self, const dpi_arguments *arguments);
    dp_status (*copy)(dpi_recorder *self, void *target, const void *source, uint64_t bytes,
                      uint32_t direction);
    /* `parameters` lie as the function's signature says. */
    dp_status (*launch)(dpi_recorder *self, dp_function *function, const dp_launch *launch,
                        const void *parameters);
    dp_status (*callback)(dpi_recorder *self, void (*function)(void *), void *user);
    dp_status (*alloc)(dpi_recorder *self, uint64_t bytes, void **out_memory);
    /* Unless it sets *out_kept, the memory is then freed as usual. */
    dp_status (*free)(dpi_recorder *self, void *memory, bool *out_kept);
    /* Ends the capture. */
    void (*discard)(dpi_recorder *self);
};

#endif
