/* Device memory, pinned memory and copies, as dp_plugin describes them. */
#ifndef CUDA_MEMORY_H
#define CUDA_MEMORY_H

#include <devplug/plugin.h>

dp_status cuda_alloc(void *context, uint64_t bytes, void **out_memory);
dp_status cuda_free(void *context, void *memory);
dp_status cuda_memory_available(void *context, uint64_t *out_bytes);
dp_status cuda_pinned_alloc(void *context, uint64_t bytes, void **out_memory);
dp_status cuda_pinned_free(void *context, void *memory);
dp_status cuda_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                    uint32_t direction);
dp_status cuda_peer_copy(void *context, void *stream, void *target, void *source_context,
                         const void *source, uint64_t bytes);

#endif
