#include "handles.h"

#include <pthread.h>
#include <stdio.h>

SUITE(releases);

/* Order number `rank` of them all. */
static void release_in_order(const handles *self, int rank)
{
    handle left[HANDLE_COUNT];
    for (handle which = 0; which < HANDLE_COUNT; which++)
        left[which] = which;
    for (int count = HANDLE_COUNT; count > 0; rank /= count--) {
        OK(release_handle(self, left[rank % count]));
        left[rank % count] = left[count - 1];
    }
}

Test(releases, in_any_order_with_work_pending)
{
    /* This stride meets each of the 210 ways to choose the first three. */
    enum { ORDERS = 5040, STRIDE = 23 };
    for (int rank = 0; rank < ORDERS; rank += STRIDE) {
        const handles all = open_handles("lazy," ALL_EXTENSIONS);
        release_in_order(&all, rank);
        close_device();
    }
}

typedef struct releaser {
    pthread_t thread;
    const handles *all;
    pthread_barrier_t *start;
    handle which;
    dp_status status;
} releaser;

static void *release_one(void *argument)
{
    releaser *self = argument;
    pthread_barrier_wait(self->start);
    self->status = release_handle(self->all, self->which);
    return NULL;
}

Test(releases, from_other_threads_all_at_once)
{
    for (int round = 0; round < 30; round++) {
        const handles all = open_handles(ALL_EXTENSIONS);
        releaser releasers[HANDLE_COUNT];
        pthread_barrier_t start;
        pthread_barrier_init(&start, NULL, HANDLE_COUNT);
        for (handle which = 0; which < HANDLE_COUNT; which++) {
            releaser *one = &releasers[which];
            *one = (releaser){.all = &all, .which = which, .start = &start};
            cr_assert_eq(pthread_create(&one->thread, NULL, release_one, one), 0);
        }
        for (handle which = 0; which < HANDLE_COUNT; which++) {
            pthread_join(releasers[which].thread, NULL);
            OK(releasers[which].status);
        }
        pthread_barrier_destroy(&start);
        close_device();
    }
}

static const char *logged;

static void expect_twice(const char *step)
{
    char lines[64];
    snprintf(lines, sizeof lines, "chatty %s\nchatty %s\n", step, step);
    cr_assert(strstr(logged, lines), "%s is missing from:\n%s", step, logged);
}

Test(releases, a_plugin_may_call_services_while_it_starts_and_stops)
{
    logged = capture_log();
    OK(dp_plugin_path_add(TEST_PLUGINS "/../chatty"));
    open_device("chatty", "");
    new_memory(stream, 1);
    FAILS(dp_memory_free(stream, &logged), DP_ERROR_INVALID_ARGUMENT, "is not from");
    close_device();
    cr_assert(strstr(dp_last_error(), "is not from"), "the message became %s", dp_last_error());
    const char *const steps[] = {"entry", "count", "open", "describe", "free", "close"};
    for (size_t i = 0; i < DP_COUNT_OF(steps); i++)
        expect_twice(steps[i]);
}
