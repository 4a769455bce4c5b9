#include "blocks.h"
#include "pool.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum { ARENA_BYTES = 64 << 20, COPY_GRAIN = 128 << 10 };

void cpu_arena_drop(cpu_arena *arena)
{
    if (arena->bytes > 0 && munmap(arena->start, arena->bytes) != 0)
        dp_log(DP_LOG_WARN, "cpu: cannot unmap %zu bytes: %s", arena->bytes, strerror(errno));
    arena->bytes = 0;
}

static dp_status refill(cpu_arena *arena, size_t bytes)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "cannot map %zu bytes: %s", bytes, strerror(errno));
    if (madvise(start, bytes, MADV_HUGEPAGE) != 0)
        dp_log(DP_LOG_DEBUG, "cpu: no huge pages: %s", strerror(errno));
    cpu_arena_drop(arena);
    arena->start = start;
    arena->bytes = bytes;
    return DP_OK;
}

/* The page before each block holds the size of both. */
dp_status cpu_arena_take(cpu_arena *arena, uint64_t bytes, void **out_memory)
{
    if (bytes > PTRDIFF_MAX)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "%" PRIu64 " bytes exceed the address space", bytes);
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t whole = (bytes + 2 * page - 1) / page * page;
    dp_status status = DP_OK;
    pthread_mutex_lock(&arena->lock);
    if (whole > arena->bytes)
        status = refill(arena, whole > ARENA_BYTES ? whole : ARENA_BYTES);
    if (status == DP_OK) {
        *(size_t *)arena->start = whole;
        *out_memory = arena->start + page;
        arena->start += whole;
        arena->bytes -= whole;
    }
    pthread_mutex_unlock(&arena->lock);
    return status;
}

dp_status cpu_free(void *context, void *memory)
{
    (void)context;
    void *start = (char *)memory - sysconf(_SC_PAGESIZE);
    const size_t whole = *(const size_t *)start;
    if (munmap(start, whole) != 0)
        return dp_fail(DP_ERROR_SYSTEM, "cannot unmap %zu bytes: %s", whole, strerror(errno));
    return DP_OK;
}

typedef struct {
    char *target;
    const char *source;
    int64_t bytes, tasks;
} copy_job;

/* memcpy sees only one task's share, and would take it for small enough to cache. */
static void copy_streaming(char *target, const char *source, int64_t bytes)
{
    int64_t done = 0;
#ifdef __x86_64__
    done = (int64_t)(-(uintptr_t)target % CPU_CACHE_LINE);
    memcpy(target, source, (size_t)done);
    for (; done + CPU_CACHE_LINE <= bytes; done += CPU_CACHE_LINE) {
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++)
            _mm_stream_si128((__m128i *)(target + done) + part,
                             _mm_loadu_si128((const __m128i *)(source + done) + part));
    }
    cpu_finish_streaming();
#endif
    memcpy(target + done, source + done, (size_t)(bytes - done));
}

static void copy_task(const void *data, int64_t task, int thread)
{
    (void)thread;
    const copy_job *job = data;
    const int64_t begin = cpu_share(job->bytes, job->tasks, task);
    const int64_t bytes = cpu_share(job->bytes, job->tasks, task + 1) - begin;
    if (job->bytes >= CPU_STREAMING_BYTES)
        copy_streaming(job->target + begin, job->source + begin, bytes);
    else
        memcpy(job->target + begin, job->source + begin, (size_t)bytes);
}

void cpu_copy_bytes(void *target, const void *source, uint64_t bytes)
{
    const copy_job job = {target, source, (int64_t)bytes,
                          cpu_pool_split((int64_t)bytes, COPY_GRAIN)};
    cpu_pool_run(copy_task, &job, job.tasks);
}
