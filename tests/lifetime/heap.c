#include "heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/auxv.h>

/* ASan allocates while it starts, when instrumented code cannot run yet. */
#define EARLY __attribute__((no_sanitize("address", "undefined")))
#define CALLER __builtin_return_address(0)

enum { MOST_BLOCKS = 8192 };

typedef struct range {
    uintptr_t begin, end;
} range;

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t);
    void (*free)(void *);
} next;

static bool (*judge)(const void *caller);
static range linker, spared_object;
static bool busy;
static struct {
    const void *memory, *caller;
} blocks[MOST_BLOCKS];
static size_t block_count;

static int widen_to_object(struct dl_phdr_info *object, size_t size, void *user)
{
    (void)size;
    range *found = user;
    range whole = {UINTPTR_MAX, 0};
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        const uintptr_t begin = object->dlpi_addr + at->p_vaddr;
        if (at->p_type == PT_LOAD)
            whole = (range){whole.end ? whole.begin : begin, begin + at->p_memsz};
    }
    if (found->begin < whole.begin || found->begin >= whole.end)
        return 0;
    *found = whole;
    return 1;
}

static bool holds(range object, const void *address)
{
    return object.begin <= (uintptr_t)address && (uintptr_t)address < object.end;
}

void heap_watch(bool (*fails)(const void *caller), const void *spared)
{
    linker.begin = getauxval(AT_BASE);
    spared_object.begin = (uintptr_t)spared;
    dl_iterate_phdr(widen_to_object, &linker);
    dl_iterate_phdr(widen_to_object, &spared_object);
    judge = fails;
}

static void lock(void)
{
    while (__atomic_test_and_set(&busy, __ATOMIC_ACQUIRE))
        sched_yield();
}

static void unlock(void)
{
    __atomic_clear(&busy, __ATOMIC_RELEASE);
}

size_t heap_finish(const void **out_callers, size_t most)
{
    judge = NULL;
    for (size_t i = 0; i < block_count && i < most; i++)
        out_callers[i] = blocks[i].caller;
    return block_count;
}

EARLY static void *note(void *memory, const void *caller)
{
    if (!judge || !memory || holds(linker, caller))
        return memory;
    lock();
    if (block_count == MOST_BLOCKS)
        abort();
    blocks[block_count].memory = memory;
    blocks[block_count++].caller = caller;
    unlock();
    return memory;
}

/* From the end, since young blocks die first. */
EARLY static void forget(const void *memory)
{
    if (!judge || !memory)
        return;
    lock();
    size_t i = block_count;
    while (i > 0 && blocks[i - 1].memory != memory)
        i--;
    if (i > 0)
        blocks[i - 1] = blocks[--block_count];
    unlock();
}

EARLY static void find_next(void)
{
    if (next.free)
        return;
    *(void **)&next.malloc = dlsym(RTLD_NEXT, "malloc");
    *(void **)&next.calloc = dlsym(RTLD_NEXT, "calloc");
    *(void **)&next.realloc = dlsym(RTLD_NEXT, "realloc");
    *(void **)&next.memalign = dlsym(RTLD_NEXT, "memalign");
    *(void **)&next.free = dlsym(RTLD_NEXT, "free");
}

EARLY static bool refused(const void *caller)
{
    find_next();
    if (!judge || holds(linker, caller) || holds(spared_object, caller) || !judge(caller))
        return false;
    errno = ENOMEM;
    return true;
}

EARLY void *malloc(size_t size)
{
    return refused(CALLER) ? NULL : note(next.malloc(size), CALLER);
}

EARLY void *calloc(size_t nmemb, size_t size)
{
    return refused(CALLER) ? NULL : note(next.calloc(nmemb, size), CALLER);
}

EARLY void *realloc(void *ptr, size_t size)
{
    if (refused(CALLER))
        return NULL;
    forget(ptr);
    return note(next.realloc(ptr, size), CALLER);
}

EARLY void *aligned_alloc(size_t alignment, size_t size)
{
    return refused(CALLER) ? NULL : note(next.memalign(alignment, size), CALLER);
}

EARLY int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    if (refused(CALLER))
        return ENOMEM;
    *memptr = note(next.memalign(alignment, size), CALLER);
    return *memptr ? 0 : ENOMEM;
}

EARLY void free(void *ptr)
{
    find_next();
    forget(ptr);
    next.free(ptr);
}
