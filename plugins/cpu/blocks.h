/* The device's memory, which is the host's. */
#ifndef CPU_BLOCKS_H
#define CPU_BLOCKS_H

#include <devplug/plugin.h>

enum { CPU_CACHE_LINE = 64 };

/* An output of this size would push itself out of the cache, so it is written past it. That also
 * saves reading each line before it is overwritten. */
enum { CPU_STREAMING_BYTES = 16 << 20 };

dp_status cpu_alloc(void *context, uint64_t bytes, void **out_memory);
dp_status cpu_free(void *context, void *memory);

/* memcpy on all threads. */
void cpu_copy_bytes(void *target, const void *source, uint64_t bytes);

/* Makes this thread's streamed stores visible to the others. */
static inline void cpu_finish_streaming(void)
{
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

#endif
