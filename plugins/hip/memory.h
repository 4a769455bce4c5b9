/* Device memory, pinned memory and copies, as dp_plugin describes them. */
#ifndef HIP_MEMORY_H
#define HIP_MEMORY_H

#include <devplug/plugin.h>

dp_status hip_alloc(void *context, uint64_t bytes, void **out_memory);
dp_status hip_free(void *context, void *memory);
dp_status hip_memory_available(void *context, uint64_t *out_bytes);
dp_status hip_pinned_alloc(void *context, uint64_t bytes, void **out_memory);
dp_status hip_pinned_free(void *context, void *memory);
dp_status hip_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                   uint32_t direction);
dp_status hip_peer_copy(void *context, void *stream, void *target, void *source_context,
                        const void *source, uint64_t bytes);

#endif
