/* A sub-group's lanes take turns from one shuffle to the next, and it runs on to a barrier before
 * the next sub-group starts. So a shuffle cannot hide a missing barrier. A thread that ends without
 * having waited hands its stack to the next, which then costs one call. */
#include "block.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "context.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

/* NaN as f16, bf16, f32 and f64, and far outside any tensor as an index. */
#define POISON 0x7ff77ff7u

/* Shared memory takes a slot like a stack's, and one more leaves room to align them. */
enum { MAPPED_BYTES = (SIMT_THREADS + 2) * SIMT_STACK_BYTES };

typedef enum stop_kind { AT_END, AT_BARRIER, AT_SHUFFLE } stop_kind;

/* Where a thread gave way. All threads of a block must stop at the same places in the same order.
 */
typedef struct stop {
    stop_kind kind;
    const char *place;
    uint32_t shuffles; /* since the last barrier */
    uint32_t thread;
} stop;

struct simt_block {
    const simt_launch *launch;
    uint32_t index;
    uint32_t turn;     /* of the running thread; each sub-group's turns are neighbours */
    uint32_t started;  /* turns */
    uint32_t order;    /* a turn ^ order is its thread */
    uint32_t shuffles; /* that the running sub-group has finished since the last barrier */
    stop lane_stop;    /* of its first lane */
    stop group_stop;   /* of the first sub-group */
    int is_poisoned;
    /* A lane may offer its next value before another has read its last. */
    uint32_t offered[2][SIMT_THREADS];
    uint64_t votes[2];
    char *mapping, *slots;
    char complaint[512];
    simt_context host;
    simt_context fibres[SIMT_THREADS]; /* by turn */
};

static char *slot_of(const simt_block *block, uint32_t index)
{
    return block->slots + (size_t)index * SIMT_STACK_BYTES;
}

/* A guard page lies below each stack, and above shared memory, which is slot 0. */
simt_block *simt_block_create(void)
{
    simt_block *block = calloc(1, sizeof *block);
    if (!block)
        return NULL;
    block->mapping = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block->mapping == MAP_FAILED) {
        free(block);
        return NULL;
    }
    block->slots = block->mapping + -(uintptr_t)block->mapping % SIMT_STACK_BYTES;
    for (uint32_t i = 1; i <= SIMT_THREADS; i++) {
        if (mprotect(slot_of(block, i), (size_t)sysconf(_SC_PAGESIZE), PROT_NONE) != 0) {
            simt_block_destroy(block);
            return NULL;
        }
    }
    return block;
}

void simt_block_destroy(simt_block *block)
{
    if (!block)
        return;
    ASAN_UNPOISON_MEMORY_REGION(block->mapping, MAPPED_BYTES);
    munmap(block->mapping, MAPPED_BYTES);
    free(block);
}

/* Does not return: the block's fibres are abandoned. */
__attribute__((format(printf, 2, 3))) static void complain(simt_block *block, const char *format,
                                                           ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(block->complaint, sizeof block->complaint, format, values);
    va_end(values);
    simt_context_switch(&block->fibres[block->turn], &block->host);
}

static void expect_same(simt_block *block, const stop *first, const stop *other)
{
    static const char *const kinds[] = {
        [AT_END] = "the end", [AT_BARRIER] = "the barrier at ", [AT_SHUFFLE] = "the shuffle at "};
    if (first->kind == other->kind && first->shuffles == other->shuffles &&
        (first->place == other->place || strcmp(first->place, other->place) == 0))
        return;
    complain(block,
             "in block %u, thread %u reached %s%s after %u shuffles, but thread %u reached %s%s "
             "after %u",
             block->index, first->thread, kinds[first->kind], first->place, first->shuffles,
             other->thread, kinds[other->kind], other->place, other->shuffles);
}

/* Moves to the next turn, which is SIMT_THREADS once the block has ended. */
static void pass_turn(simt_block *block, stop_kind kind, const char *place)
{
    const uint32_t lanes = block->launch->lanes;
    const stop here = {kind, place, block->shuffles, block->turn ^ block->order};
    if ((block->turn & (lanes - 1)) == 0)
        block->lane_stop = here;
    else
        expect_same(block, &block->lane_stop, &here);
    if ((block->turn & (lanes - 1)) != lanes - 1) {
        block->turn++;
    } else if (kind == AT_SHUFFLE) {
        block->shuffles++;
        block->turn -= lanes - 1;
    } else {
        if (block->turn < lanes)
            block->group_stop = here;
        expect_same(block, &block->group_stop, &here);
        block->shuffles = 0;
        block->turn = kind == AT_END ? block->turn + 1 : (block->turn + 1) % SIMT_THREADS;
    }
}

static void start_fibre(simt_block *block);

static void resume_turn(simt_block *block, simt_context *from)
{
    if (block->turn == SIMT_THREADS) {
        simt_context_switch(from, &block->host);
        return;
    }
    if (block->turn == block->started)
        start_fibre(block);
    simt_context_switch(from, &block->fibres[block->turn]);
}

static void wait_at(simt_block *block, stop_kind kind, const char *place)
{
    simt_context *own = &block->fibres[block->turn];
    pass_turn(block, kind, place);
    resume_turn(block, own);
}

static void run_threads(void)
{
    simt_thread *self = simt_self();
    simt_block *block = self->owner;
    simt_context *own;
    do {
        self->thread = block->turn ^ block->order;
        block->started = block->turn + 1;
        block->launch->kernel(block->launch->args);
        own = &block->fibres[block->turn];
        pass_turn(block, AT_END, "");
    } while (block->turn == block->started && block->turn < SIMT_THREADS);
    resume_turn(block, own);
}

static void barrier(const char *place)
{
    wait_at(simt_self()->owner, AT_BARRIER, place);
}

static uint32_t shuffle(const char *place, uint32_t value, uint32_t lane)
{
    const uint32_t thread = simt_self()->thread;
    simt_block *block = simt_self()->owner;
    const uint32_t lanes = block->launch->lanes;
    uint32_t *offered = block->offered[block->shuffles % 2];
    if (lane >= lanes)
        complain(block, "the shuffle at %s reads lane %u of %u", place, lane, lanes);
    offered[thread] = value;
    wait_at(block, AT_SHUFFLE, place);
    return offered[(thread & ~(lanes - 1)) + lane];
}

static uint64_t ballot(const char *place, int truth)
{
    simt_block *block = simt_self()->owner;
    const uint32_t lanes = block->launch->lanes;
    uint64_t *votes = &block->votes[block->shuffles % 2];
    if ((block->turn & (lanes - 1)) == 0)
        *votes = 0;
    *votes |= (uint64_t)(truth != 0) << (simt_self()->thread & (lanes - 1));
    wait_at(block, AT_SHUFFLE, place);
    return *votes;
}

static float *shared(uint32_t words)
{
    simt_block *block = simt_self()->owner;
    const uint32_t padded = (words + 3) & ~3u;
    if (words > SIMT_SHARED_BYTES / sizeof(float))
        complain(block, "%u words of shared memory are more than 48 KiB", words);
    uint32_t *start = (uint32_t *)slot_of(block, 1) - padded;
    for (uint32_t i = 0; !block->is_poisoned && i < padded; i++)
        start[i] = POISON;
    block->is_poisoned = 1;
    return (float *)start;
}

static void misaligned(const char *place, uint64_t address)
{
    complain(simt_self()->owner, "the access at %s to %#" PRIx64 " is misaligned", place, address);
}

/* The stacks end at different places of a page, or they would all share a few sets of the cache. */
static void start_fibre(simt_block *block)
{
    static const simt_services services = {barrier, shuffle, ballot, shared, misaligned};
    char *stack = slot_of(block, 1 + block->turn);
    ASAN_UNPOISON_MEMORY_REGION(stack, SIMT_STACK_BYTES);
    *simt_thread_at((uintptr_t)stack) =
        (simt_thread){.services = &services, .owner = block, .block = block->index};
    simt_context_init(&block->fibres[block->turn], stack,
                      SIMT_STACK_BYTES - 64 - block->turn % 16 * 192, run_threads);
}

const char *simt_block_run(simt_block *block, const simt_launch *launch, uint32_t index)
{
    block->launch = launch;
    block->index = index;
    block->order = simt_mix(launch->seed + index) % SIMT_THREADS;
    block->turn = block->started = block->shuffles = 0;
    block->is_poisoned = 0;
    block->complaint[0] = '\0';
    resume_turn(block, &block->host);
    return block->complaint[0] ? block->complaint : NULL;
}
