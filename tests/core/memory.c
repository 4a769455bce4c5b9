#include "fixture.h"

#include <pthread.h>
#include <unistd.h>

SUITE(memory);

enum { MIB = 1 << 20 };

ON_EVERY_DEVICE(memory, a_freed_block_is_reused_at_once_on_its_stream)
{
    void *first = new_memory(stream, 3 * MIB);
    OK(dp_memory_free(stream, first));
    cr_assert_eq(new_memory(stream, 3 * MIB - 100), first);
    const dp_memory_stats stats = memory_stats();
    cr_assert(stats.allocations == 2 && stats.used_bytes >= 3 * MIB - 100);
    cr_assert_leq(stats.held_bytes, 3 * MIB + 8192);
}

ON_EVERY_DEVICE(memory, wrong_addresses_are_refused)
{
    cr_assert_null(new_memory(stream, 0));
    OK(dp_memory_free(stream, NULL));
    char *memory = new_memory(stream, 1000);
    FAILS(dp_memory_free(stream, memory + 256), DP_ERROR_INVALID_ARGUMENT, "not from");
    OK(dp_memory_free(stream, memory));
    FAILS(dp_memory_free(stream, memory), DP_ERROR_INVALID_ARGUMENT, "freed already");
    FAILS(dp_memory_record_use(stream, memory), DP_ERROR_INVALID_ARGUMENT, "freed already");
    void *huge = memory;
    FAILS(dp_memory_alloc(stream, UINT64_MAX, &huge), DP_ERROR_OUT_OF_MEMORY, "largest");
    cr_assert_null(huge);
}

/* The model is a list of ranges: none may meet another, whatever was split and merged. */
ON_EVERY_DEVICE(memory, random_blocks_are_aligned_padded_and_apart)
{
    enum { SLOTS = 64 };
    struct {
        char *address;
        uint64_t reach;
    } held[SLOTS] = {0};
    dp_value alignment, padding;
    OK(dp_device_property(device, DP_PROPERTY_ALIGNMENT, &alignment));
    OK(dp_device_property(device, DP_PROPERTY_TAIL_PADDING, &padding));
    dp_stream *streams[] = {stream, new_stream()};
    unsigned seed = 5;
    for (int step = 0; step < 4000; step++) {
        const int slot = rand_r(&seed) % SLOTS;
        OK(dp_memory_free(streams[rand_r(&seed) % 2], held[slot].address));
        const uint64_t bytes = 1 + (uint64_t)rand_r(&seed) % (UINT64_C(1) << rand_r(&seed) % 23);
        char *address = new_memory(streams[rand_r(&seed) % 2], bytes);
        held[slot].address = address;
        held[slot].reach = bytes + (uint64_t)padding.as.integer;
        cr_assert_eq((uintptr_t)address % (uintptr_t)alignment.as.integer, 0);
        for (int other = 0; other < SLOTS; other++)
            if (other != slot && held[other].address &&
                address < held[other].address + held[other].reach &&
                held[other].address < address + held[slot].reach)
                cr_assert_fail("step %d gave memory that is in use", step);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        OK(dp_memory_free(stream, held[slot].address));
    OK(dp_stream_destroy(streams[1]));
    OK(dp_memory_trim(device));
    const dp_memory_stats stats = memory_stats();
    cr_assert(stats.used_bytes == 0 && stats.held_bytes == 0 && card->live_blocks == 0);
    cr_assert_lt(stats.driver_allocations, stats.allocations / 10);
}

ON_ONE_DEVICE(memory, a_block_waits_for_the_other_streams_that_use_it)
{
    open_device("discrete", "");
    dp_stream *user = new_stream();
    sem_t gate;
    void *recorded = new_memory(stream, 2 * MIB);
    void *freed_elsewhere = new_memory(stream, 2 * MIB);
    gate_close(user, &gate);
    OK(dp_memory_record_use(user, recorded));
    OK(dp_memory_free(stream, recorded));
    OK(dp_memory_free(user, freed_elsewhere));
    for (int i = 0; i < 2; i++) {
        const void *fresh = new_memory(i ? user : stream, 2 * MIB);
        cr_assert(fresh != recorded && fresh != freed_elsewhere);
    }
    gate_open(&gate);
    OK(dp_stream_destroy(user));
    const void *reused = new_memory(stream, 2 * MIB);
    cr_assert(reused == recorded || reused == freed_elsewhere);
}

ON_EVERY_DEVICE(memory, a_block_outlives_the_streams_that_made_and_used_it)
{
    dp_stream *maker = new_stream();
    dp_stream *user = new_stream();
    void *memory = new_memory(maker, MIB);
    OK(dp_memory_record_use(user, memory));
    OK(dp_stream_destroy(user));
    OK(dp_stream_destroy(maker));
    OK(dp_memory_free(stream, memory));
    OK(dp_memory_trim(device));
    cr_assert_eq(memory_stats().held_bytes, 0);
}

/* Had the cache been freed without a wait, the stalled copy would write to unmapped memory. */
ON_ONE_DEVICE(memory, a_full_device_frees_its_cache_after_the_work_that_uses_it)
{
    setenv("DISCRETE_MEMORY", "10485760", 1);
    open_device("discrete", "");
    dp_stream *other = new_stream();
    static char data[MIB];
    sem_t gate;
    void *cached = new_memory(other, 6 * MIB);
    gate_close(other, &gate);
    OK(dp_copy_to_device(other, cached, data, sizeof data));
    OK(dp_memory_free(other, cached));
    gate_open_later(&gate);
    new_memory(stream, 7 * MIB - DISCRETE_TAIL_PADDING);

    void *more = NULL;
    FAILS(dp_memory_alloc(stream, 4 * MIB - DISCRETE_TAIL_PADDING, &more), DP_ERROR_OUT_OF_MEMORY,
          "discrete:0: out of memory: asked for 4194304 bytes, with 7340032 held (7340032 in use) "
          "and 3145728 free on the device: DISCRETE_ERROR_FULL");
    new_memory(stream, 3 * MIB - DISCRETE_TAIL_PADDING);
    OK(dp_stream_destroy(other));
}

ON_EVERY_DEVICE(memory, the_limit_holds_even_below_one_segment)
{
    void *more = NULL;
    OK(dp_memory_set_limit(device, MIB));
    new_memory(stream, 1000);
    FAILS(dp_memory_alloc(stream, MIB, &more), DP_ERROR_OUT_OF_MEMORY, "the limit is 1048576");
    cr_assert_leq(memory_stats().peak_held_bytes, MIB);
    OK(dp_memory_set_limit(device, 0));
    OK(dp_memory_alloc(stream, MIB, &more));
}

ON_ONE_DEVICE(memory, the_largest_allocation_is_honoured)
{
    setenv("DISCRETE_MAX_ALLOC", "65536", 1);
    open_device("discrete", "");
    void *more = NULL;
    for (int i = 0; i < 4; i++)
        new_memory(stream, 65536 - DISCRETE_TAIL_PADDING);
    FAILS(dp_memory_alloc(stream, 65536, &more), DP_ERROR_OUT_OF_MEMORY, "allocation is 65536");
}

ON_EVERY_DEVICE(memory, growing_requests_do_not_pile_up)
{
    for (uint64_t size = 32; size < 96; size++)
        OK(dp_memory_free(stream, new_memory(stream, size * MIB)));
    cr_assert_lt(memory_stats().peak_held_bytes, 600 * MIB);
}

static dp_status multiply(void)
{
    const dp_tensor a = new_tensor(DP_F32, SHAPE(1, 1), VALUES(2));
    const dp_tensor out = new_tensor(DP_F32, SHAPE(1, 1), NULL);
    return dp_op_matmul(stream, &a, &a, &out);
}

typedef struct lender {
    void *memory;
    uint64_t asked;
    int outstanding;
} lender;

static void *lend(void *user, dp_stream *borrower, uint64_t bytes)
{
    lender *self = user;
    cr_assert_eq(borrower, stream);
    self->asked = bytes;
    self->outstanding += self->memory != NULL;
    return self->memory;
}

static void take_back(void *user, dp_stream *borrower, void *memory)
{
    lender *self = user;
    cr_assert(borrower == stream && memory == self->memory);
    self->outstanding--;
}

ON_ONE_DEVICE(memory, scratch_comes_from_the_hosts_allocator)
{
    open_device("discrete", "");
    lender host = {.memory = new_memory(stream, 4096)};
    OK(dp_device_set_allocator(device,
                               &(dp_allocator){sizeof(dp_allocator), &host, lend, take_back}));
    OK(multiply());
    cr_assert(card->last_scratch == host.memory && host.outstanding == 0);
    cr_assert_eq(host.asked, 1000 + DISCRETE_TAIL_PADDING);
    host.memory = (char *)host.memory + 16;
    FAILS(multiply(), DP_ERROR_INVALID_ARGUMENT, "not aligned to 512");
    host.memory = NULL;
    FAILS(multiply(), DP_ERROR_OUT_OF_MEMORY, "discrete:0: matmul: out of memory: the host");
    OK(dp_device_set_allocator(device, NULL));
    OK(multiply());
    cr_assert(card->last_scratch && host.outstanding == 0);
}

ON_ONE_DEVICE(memory, scratch_of_a_captured_graph_is_never_handed_to_other_work)
{
    open_device("discrete", "");
    void *native = NULL;
    OK(dp_stream_native(stream, &native));
    const dp_tensor a = new_tensor(DP_F32, SHAPE(1, 1), VALUES(2));
    const dp_tensor out = new_tensor(DP_F32, SHAPE(1, 1), NULL);
    void *scratch[4];
    const uint64_t captures[] = {5, 5, 6, 0};
    for (int i = 0; i < 4; i++) {
        card->capture = captures[i];
        OK(dp_op_matmul(stream, &a, &a, &out));
        scratch[i] = card->last_scratch;
    }
    cr_assert(scratch[0] == scratch[1] && scratch[2] != scratch[0]);
    cr_assert(scratch[3] != scratch[0] && scratch[3] != scratch[2]);
    OK(dp_memory_trim(device));
    cr_assert_eq(card->live_blocks, 3);
    card->capture = 7;
    FAILS(dp_stream_synchronize(stream), DP_ERROR_UNSUPPORTED, "captured");
    card->capture = 0;
}

ON_ONE_DEVICE(memory, a_block_that_a_captured_stream_uses_waits_for_the_capture)
{
    open_device("discrete", "");
    dp_stream *captured = new_stream();
    void *native = NULL;
    OK(dp_stream_native(captured, &native));
    void *memory = new_memory(stream, 2 * MIB);
    card->capture = 1;
    OK(dp_memory_free(captured, memory));
    OK(dp_memory_trim(device));
    cr_assert_eq(card->live_blocks, 1);
    card->capture = 0;
    OK(dp_memory_trim(device));
    cr_assert_eq(card->live_blocks, 0);
    OK(dp_stream_destroy(captured));
}

static void *trim(void *result)
{
    *(dp_status *)result = dp_memory_trim(device);
    return NULL;
}

ON_ONE_DEVICE(memory, memory_that_another_thread_is_reclaiming_is_waited_for)
{
    open_device("discrete", "");
    OK(dp_memory_set_limit(device, 10 * MIB));
    dp_stream *stalled = new_stream();
    sem_t gate;
    gate_close(stalled, &gate);
    OK(dp_memory_free(stalled, new_memory(stalled, 6 * MIB)));
    pthread_t trimmer;
    dp_status trimmed = -1;
    pthread_create(&trimmer, NULL, trim, &trimmed);
    usleep(20000);
    gate_open_later(&gate);
    new_memory(stream, 6 * MIB);
    pthread_join(trimmer, NULL);
    OK(trimmed);
    OK(dp_stream_destroy(stalled));
}
