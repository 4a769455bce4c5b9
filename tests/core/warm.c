/* Once warm, operator calls, allocations and events call no malloc. A plain program, because it
 * replaces malloc. */
#include <devplug/ops.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { SKIPPED = 77 };

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
int main(void)
{
    puts("skipped: the sanitizer has replaced malloc already");
    return SKIPPED;
}
#else
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

void *__libc_memalign(size_t alignment, size_t size);

static _Atomic long allocations;

void *aligned_alloc(size_t alignment, size_t size)
{
    allocations++;
    return __libc_memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = aligned_alloc(alignment, size);
    return *memptr ? 0 : ENOMEM;
}

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    allocations++;
    return __libc_realloc(ptr, size);
}

static int step(dp_stream *stream, dp_event *event)
{
    static const float zeros[64 * 64];
    dp_tensor x = dp_tensor_make(NULL, DP_F32, 2, (int64_t[]){64, 64});
    dp_tensor out = x;
    return dp_memory_alloc(stream, sizeof zeros, &x.data) ||
           dp_memory_alloc(stream, sizeof zeros, &out.data) ||
           dp_copy_to_device(stream, x.data, zeros, sizeof zeros) ||
           dp_op_matmul(stream, &x, &x, &out) || dp_op_rms_norm(stream, &out, &x) ||
           dp_event_record(event, stream) || dp_memory_free(stream, x.data) ||
           dp_memory_free(stream, out.data) || dp_stream_synchronize(stream);
}

int main(void)
{
    dp_device *device = NULL;
    dp_stream *stream = NULL;
    dp_event *event = NULL;
    int failed = dp_device_open("cpu", &device) || dp_stream_create(device, &stream) ||
                 dp_event_create(device, 0, &event) || step(stream, event);
    const long cold = allocations;
    for (int i = 0; i < 100 && !failed; i++)
        failed = step(stream, event);
    const long warm = allocations - cold;
    printf("%ld allocations while cold, %ld while warm %s\n", cold, warm, dp_last_error());
    return failed || cold == 0 || warm != 0;
}
#endif
