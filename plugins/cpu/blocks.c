#include "blocks.h"
#include "pool.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

enum { HUGE_PAGE = 2 << 20, COPY_GRAIN = 128 << 10 };

/* Lies just before each block. */
typedef struct {
    void *start;
    size_t bytes;
} mapping;

/* Blocks are mapped, not taken from malloc, so that freeing one always returns it to the system.
 * The slack that aligns a block to a huge page is never touched, and costs only addresses. */
dp_status cpu_alloc(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : page;
    mapping whole = {MAP_FAILED, bytes + alignment};
    errno = ENOMEM;
    if (bytes <= PTRDIFF_MAX)
        whole.start =
            mmap(NULL, whole.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (whole.start == MAP_FAILED)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "cannot map %" PRIu64 " bytes: %s", bytes,
                       strerror(errno));

    char *block = (char *)whole.start + alignment - (uintptr_t)whole.start % alignment;
    ((mapping *)block)[-1] = whole;
    if (bytes >= HUGE_PAGE && madvise(block, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE) != 0)
        dp_log(DP_LOG_DEBUG, "cpu: no huge pages: %s", strerror(errno));
    *out_memory = block;
    return DP_OK;
}

dp_status cpu_free(void *context, void *memory)
{
    (void)context;
    const mapping whole = ((const mapping *)memory)[-1];
    if (munmap(whole.start, whole.bytes) != 0)
        return dp_fail(DP_ERROR_SYSTEM, "cannot unmap %zu bytes: %s", whole.bytes, strerror(errno));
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
