#include "blocks.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rules.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *blocks;
static atomic_uint_fast64_t mapped;

/* Blocks that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const stand_in_block *a = left;
    const stand_in_block *b = right;
    return ((uintptr_t)a->start >= (uintptr_t)b->start + b->bytes) -
           ((uintptr_t)b->start >= (uintptr_t)a->start + a->bytes);
}

void stand_in_block_add(stand_in_block block)
{
    stand_in_block *copy = stand_in_create("allocation", sizeof *copy);
    *copy = block;
    pthread_mutex_lock(&lock);
    if (!tsearch(copy, &blocks, compare))
        stand_in_forbid("the host has no memory for the stand-in");
    pthread_mutex_unlock(&lock);
}

stand_in_block stand_in_block_find(const void *start, uint64_t bytes)
{
    const stand_in_block key = {.start = (char *)start, .bytes = 1};
    pthread_mutex_lock(&lock);
    stand_in_block **node = tfind(&key, &blocks, compare);
    const stand_in_block found = node ? **node : (stand_in_block){0};
    pthread_mutex_unlock(&lock);
    if (found.start && bytes > found.bytes - (uint64_t)(key.start - found.start))
        stand_in_forbid("%llu bytes at %p leave their allocation", (unsigned long long)bytes,
                        start);
    return found;
}

void stand_in_block_remove(const void *start)
{
    const stand_in_block key = {.start = (char *)start, .bytes = 1};
    pthread_mutex_lock(&lock);
    stand_in_block **node = tfind(&key, &blocks, compare);
    if (!node || (*node)->start != start)
        stand_in_forbid("%p is not the start of an allocation", start);
    stand_in_block *found = *node;
    tdelete(&key, &blocks, compare);
    pthread_mutex_unlock(&lock);
    stand_in_destroy("allocation", found);
}

uint64_t stand_in_capacity(void)
{
    return (uint64_t)stand_in_number("MEMORY", INT64_C(4) << 30);
}

uint64_t stand_in_available(void)
{
    return stand_in_capacity() - mapped;
}

static uint64_t in_pages(uint64_t bytes)
{
    const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    return (bytes + page - 1) / page * page;
}

void *stand_in_map(uint64_t bytes)
{
    if (bytes > stand_in_capacity())
        return NULL;
    const uint64_t usable = in_pages(bytes);
    if (atomic_fetch_add(&mapped, usable) + usable > stand_in_capacity()) {
        mapped -= usable;
        return NULL;
    }
    void *start = mmap(NULL, usable + in_pages(1), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || mprotect(start, usable, PROT_READ | PROT_WRITE) != 0)
        stand_in_forbid("the host has no memory for the stand-in");
    return start;
}

void stand_in_unmap(void *start, uint64_t bytes)
{
    munmap(start, in_pages(bytes) + in_pages(1));
    mapped -= in_pages(bytes);
}
