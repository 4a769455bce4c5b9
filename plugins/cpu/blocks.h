/* The device's memory, which is the host's. */
#ifndef CPU_BLOCKS_H
#define CPU_BLOCKS_H

#include <devplug/plugin.h>

#include <pthread.h>

enum { CPU_CACHE_LINE = 64 };

/* An output of this size would push itself out of the cache, so it is written past it. That also
 * saves reading each line before it is overwritten. */
enum { CPU_STREAMING_BYTES = 16 << 20 };

/* The unused rest of a mapping. Blocks are cut from it one after another, so that they share huge
 * pages whatever their sizes, and each is unmapped by itself when it is freed. */
typedef struct {
    pthread_mutex_t lock;
    char *start;
    size_t bytes;
} cpu_arena;

dp_status cpu_arena_take(cpu_arena *arena, uint64_t bytes, void **out_memory);
void cpu_arena_drop(cpu_arena *arena);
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
