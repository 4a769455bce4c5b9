/* The card's memory. An allocation is a mapping of two halves: callers get addresses in the first,
 * which nobody may touch, and the bytes are in the second. Freeing unmaps both, so queued work that
 * still uses them crashes. */
#include "discrete.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, MISALIGNMENT = 24, STALE_BYTES = 1 << 20 };

typedef struct region {
    struct region *next;
    char *mapping, *address;
    uint64_t bytes, half;
} region;

static region *map_region(uint64_t bytes, bool misaligned)
{
    region *made = calloc(1, sizeof *made);
    if (!made)
        return NULL;
    made->bytes = bytes;
    made->half = (bytes + MISALIGNMENT + PAGE - 1) / PAGE * PAGE;
    made->mapping = mmap(NULL, 2 * made->half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made->mapping == MAP_FAILED) {
        free(made);
        return NULL;
    }
    made->address = made->mapping + (misaligned ? MISALIGNMENT : 0);
    mprotect(made->mapping + made->half, made->half, PROT_READ | PROT_WRITE);
    /* A card's fresh memory is not zero. With a gate a program runs thousands of times, and the
     * page faults would be most of its cost. */
    const uint64_t stale = discrete_control.gate ? PAGE : STALE_BYTES;
    memset(made->address + made->half, 0xa5, bytes < stale ? bytes : stale);
    return made;
}

dp_status card_alloc(void *context, uint64_t bytes, void **out_memory)
{
    card *owner = context;
    journal("(allocation)");
    if (bytes > owner->max_allocation)
        return dp_fail(DP_ERROR_DEVICE, "DISCRETE_ERROR_TOO_LARGE");
    pthread_mutex_lock(&owner->lock);
    region *made =
        bytes <= owner->capacity - owner->used ? map_region(bytes, owner->misaligned) : NULL;
    if (made) {
        made->next = owner->regions;
        owner->regions = made;
        owner->used += bytes;
        discrete_control.live_blocks++;
        *out_memory = made->address;
    }
    pthread_mutex_unlock(&owner->lock);
    return made ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "DISCRETE_ERROR_FULL");
}

dp_status card_free(void *context, void *memory)
{
    card *owner = context;
    pthread_mutex_lock(&owner->lock);
    region **link = &owner->regions;
    while (*link && (*link)->address != memory)
        link = &(*link)->next;
    region *found = *link;
    if (found) {
        *link = found->next;
        owner->used -= found->bytes;
    }
    pthread_mutex_unlock(&owner->lock);
    if (!found)
        return dp_fail(DP_ERROR_DEVICE, "DISCRETE_ERROR_BAD_ADDRESS");
    munmap(found->mapping, 2 * found->half);
    free(found);
    discrete_control.live_blocks--;
    return DP_OK;
}

void card_free_all(card *owner)
{
    while (owner->regions)
        card_free(owner, owner->regions->address);
}

dp_status card_translate(card *owner, const void *address, int64_t begin, int64_t end,
                         void **out_host)
{
    *out_host = NULL;
    if (begin == end)
        return DP_OK;
    pthread_mutex_lock(&owner->lock);
    for (const region *at = owner->regions; at && !*out_host; at = at->next) {
        const int64_t offset = (int64_t)((uintptr_t)address - (uintptr_t)at->address);
        if (offset + begin >= 0 && offset + end <= (int64_t)at->bytes)
            *out_host = at->address + at->half + offset;
    }
    pthread_mutex_unlock(&owner->lock);
    return *out_host ? DP_OK : dp_fail(DP_ERROR_DEVICE, "DISCRETE_ERROR_BAD_ADDRESS");
}

typedef struct copy_job {
    void *target;
    void *source;
    uint64_t bytes;
} copy_job;

static void run_copy(void *payload)
{
    const copy_job *job = payload;
    if (!discrete_control.halted)
        memcpy(job->target, job->source, job->bytes);
}

/* A side without a card is host memory. */
static dp_status queue_copy(void *stream, card *target_card, void *target, card *source_card,
                            const void *source, uint64_t bytes)
{
    copy_job job = {target, (void *)source, bytes};
    journal("(copy)");
    dp_status status = planted_failure(&discrete_control.fail_next_copy);
    if (status == DP_OK && target_card)
        status = card_translate(target_card, target, 0, (int64_t)bytes, &job.target);
    if (status == DP_OK && source_card)
        status = card_translate(source_card, source, 0, (int64_t)bytes, &job.source);
    return status == DP_OK ? queue_push(stream, run_copy, &job, sizeof job) : status;
}

dp_status card_copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                    uint32_t direction)
{
    return queue_copy(stream, direction == DP_COPY_TO_HOST ? NULL : context, target,
                      direction == DP_COPY_TO_DEVICE ? NULL : context, source, bytes);
}

dp_status card_peer_copy(void *context, void *stream, void *target, void *source_context,
                         const void *source, uint64_t bytes)
{
    discrete_control.peer_copies++;
    return queue_copy(stream, context, target, source_context, source, bytes);
}
