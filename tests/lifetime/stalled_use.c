/* A block that is freed on one stream while its recorded use on another is stalled. */
#include "core/fixture.h"

#include <pthread.h>
#include <unistd.h>

SUITE(stalled_use);

enum { BYTES = 2 << 20 };

static void *destroy_stream(void *doomed)
{
    return (void *)(intptr_t)dp_stream_destroy(doomed);
}

static void expect_other_blocks(const void *block)
{
    dp_stream *heir = new_stream();
    for (int i = 0; i < 6; i++) {
        usleep(5000);
        cr_assert_neq(new_memory(i % 2 ? heir : stream, BYTES), block);
    }
    OK(dp_stream_destroy(heir));
}

static void stall_and_destroy(bool frees_first)
{
    open_device("discrete", "");
    dp_stream *user = new_stream();
    void *block = new_memory(stream, BYTES);
    sem_t gate;
    pthread_t destroyer;
    gate_close(user, &gate);
    OK(dp_memory_record_use(user, block));
    if (frees_first)
        OK(dp_memory_free(stream, block));
    cr_assert_eq(pthread_create(&destroyer, NULL, destroy_stream, user), 0);
    usleep(20000);
    if (!frees_first)
        OK(dp_memory_free(stream, block));
    expect_other_blocks(block);

    void *destroyed = NULL;
    gate_open(&gate);
    pthread_join(destroyer, &destroyed);
    cr_assert_null(destroyed);
    cr_assert_eq(new_memory(stream, BYTES), block);
}

ON_ONE_DEVICE(stalled_use, holds_the_block_while_its_stream_is_destroyed)
{
    stall_and_destroy(true);
}

ON_ONE_DEVICE(stalled_use, holds_a_block_that_is_freed_during_that)
{
    stall_and_destroy(false);
}
