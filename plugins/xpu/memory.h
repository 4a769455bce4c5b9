/* Unified shared memory and copies, as dp_plugin describes them. */
#ifndef XPU_MEMORY_H
#define XPU_MEMORY_H

#include <devplug/plugin.h>

dp_status xpu_alloc(void *context, uint64_t bytes, void **out_memory);
dp_status xpu_pinned_alloc(void *context, uint64_t bytes, void **out_memory);
/* Frees either kind. */
dp_status xpu_free(void *context, void *memory);
dp_status xpu_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                   uint32_t direction);

#endif
