#include "fixture.h"

#include <pthread.h>
#include <unistd.h>

SUITE(streams);

typedef struct journal {
    int entries[8];
    int count;
} journal;

static void note_one(void *user)
{
    journal *notes = user;
    notes->entries[notes->count++] = 1;
}

static void note_two(void *user)
{
    journal *notes = user;
    notes->entries[notes->count++] = 2;
}

static void sleep_20_ms(void *user)
{
    (void)user;
    usleep(20000);
}

ON_ONE_DEVICE(streams, the_discrete_card_really_runs_later)
{
    open_device("discrete", "");
    journal notes = {0};
    sem_t gate;
    dp_event *event = new_event(0);
    int32_t done = 0;
    OK(dp_event_query(event, &done));
    cr_assert(done, "an event that was never recorded counts as done");
    gate_close(stream, &gate);
    OK(dp_stream_callback(stream, note_one, &notes));
    OK(dp_event_record(event, stream));
    OK(dp_event_query(event, &done));
    cr_assert(!done && notes.count == 0);
    gate_open(&gate);
    OK(dp_event_synchronize(event));
    OK(dp_event_query(event, &done));
    cr_assert(done && notes.count == 1);
    dp_event_destroy(event);
}

ON_EVERY_DEVICE(streams, a_wait_orders_two_streams_even_if_its_event_is_destroyed)
{
    journal notes = {0};
    dp_stream *second = new_stream();
    dp_event *event = new_event(0);
    OK(dp_stream_callback(stream, sleep_20_ms, NULL));
    OK(dp_stream_callback(stream, note_one, &notes));
    OK(dp_event_record(event, stream));
    OK(dp_stream_wait(second, event));
    dp_event_destroy(event);
    OK(dp_stream_callback(second, note_two, &notes));
    OK(dp_stream_destroy(second));
    cr_assert(notes.count == 2 && notes.entries[0] == 1 && notes.entries[1] == 2);
}

ON_EVERY_DEVICE(streams, events_time_the_work_between_them)
{
    dp_event *start = new_event(DP_EVENT_TIMED);
    dp_event *end = new_event(DP_EVENT_TIMED);
    dp_event *untimed = new_event(0);
    double seconds = 0;
    FAILS(dp_event_elapsed(start, end, &seconds), DP_ERROR_INVALID_ARGUMENT, "never recorded");
    OK(dp_event_record(start, stream));
    OK(dp_stream_callback(stream, sleep_20_ms, NULL));
    OK(dp_event_record(end, stream));
    OK(dp_event_elapsed(start, end, &seconds));
    cr_assert(seconds >= 0.02, "a sleep of 20 ms took %g s", seconds);
    FAILS(dp_event_elapsed(start, untimed, &seconds), DP_ERROR_INVALID_ARGUMENT, "DP_EVENT_TIMED");
    dp_event_destroy(start);
    dp_event_destroy(end);
    dp_event_destroy(untimed);
}

ON_EVERY_DEVICE(streams, an_error_stays_until_a_synchronisation_clears_it)
{
    dp_event *event = new_event(0);
    queue_fault(stream);
    OK(dp_event_record(event, stream));
    FAILS(dp_event_synchronize(event), DP_ERROR_BAD_DATA, "embedding: an index is out of range");
    FAILS(dp_stream_synchronize(stream), DP_ERROR_BAD_DATA, dp_device_id(device));
    OK(dp_stream_synchronize(stream));
    queue_fault(stream);
    FAILS(dp_stream_destroy(stream), DP_ERROR_BAD_DATA, "out of range");
    stream = NULL;
    dp_event_destroy(event);
}

ON_ONE_DEVICE(streams, the_first_error_wins)
{
    open_device("discrete", "");
    queue_fault(stream);
    card->fail_next_sync = DP_ERROR_DEVICE;
    FAILS(dp_stream_synchronize(stream), DP_ERROR_BAD_DATA, "out of range");
    card->fail_next_sync = DP_ERROR_DEVICE;
    FAILS(dp_stream_synchronize(stream), DP_ERROR_DEVICE, "discrete:0: synchronising: DISCRETE");
}

ON_EVERY_DEVICE(streams, errors_are_inherited_through_events_recorded_after_them)
{
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(1));
    dp_stream *early = new_stream();
    dp_stream *late = new_stream();
    dp_stream *third = new_stream();
    dp_event *event = new_event(0);
    OK(dp_op_add(stream, &x, &x, &x));
    OK(dp_event_record(event, stream));
    OK(dp_stream_wait(early, event));
    queue_fault(stream);
    OK(dp_event_record(event, stream));
    OK(dp_stream_wait(late, event));
    OK(dp_event_record(event, late));
    OK(dp_stream_wait(third, event));

    FAILS(dp_stream_synchronize(stream), DP_ERROR_BAD_DATA, "out of range");
    OK(dp_stream_destroy(early));
    FAILS(dp_stream_destroy(late), DP_ERROR_BAD_DATA, "waited for");
    FAILS(dp_stream_synchronize(third), DP_ERROR_BAD_DATA, "embedding");
    OK(dp_stream_destroy(third));
    dp_event_destroy(event);
}

ON_ONE_DEVICE(streams, another_plugins_stream_waits_and_inherits_too)
{
    open_device("discrete", "");
    dp_device *cpu = NULL;
    dp_stream *follower = NULL;
    OK(dp_device_open("cpu", &cpu));
    OK(dp_stream_create(cpu, &follower));
    dp_event *event = new_event(0);
    queue_fault(stream);
    FAILS(dp_event_record(event, follower), DP_ERROR_INVALID_ARGUMENT, "stream of cpu:0");
    OK(dp_event_record(event, stream));
    OK(dp_stream_wait(follower, event));
    FAILS(dp_stream_destroy(follower), DP_ERROR_BAD_DATA, "discrete:0: embedding");
    FAILS(dp_stream_synchronize(stream), DP_ERROR_BAD_DATA, "");
    dp_event_destroy(event);
    dp_device_close(cpu);
}

ON_ONE_DEVICE(streams, a_wrapped_stream_shares_its_queue_and_leaves_it_alive)
{
    open_device("discrete", "");
    journal notes = {0};
    sem_t gate;
    void *native = NULL;
    dp_stream *guest = NULL;
    OK(dp_stream_native(stream, &native));
    OK(dp_stream_wrap(device, native, &guest));
    gate_close(stream, &gate);
    OK(dp_stream_callback(stream, note_one, &notes));
    OK(dp_stream_callback(guest, note_two, &notes));
    gate_open_later(&gate);
    OK(dp_stream_destroy(guest));
    OK(dp_stream_callback(stream, note_one, &notes));
    OK(dp_stream_synchronize(stream));
    cr_assert_arr_eq(notes.entries, ((int[]){1, 2, 1}), 3 * sizeof(int));
}

ON_ONE_DEVICE(streams, a_device_without_native_streams_says_so)
{
    open_device("discrete", "no-streams");
    dp_stream *guest = NULL;
    FAILS(dp_stream_wrap(device, NULL, &guest), DP_ERROR_UNSUPPORTED, "no native streams");
}

ON_ONE_DEVICE(streams, the_priority_reaches_the_plugin)
{
    open_device("discrete", "");
    dp_stream *urgent = NULL;
    OK(dp_stream_create_with_priority(device, 3, &urgent));
    cr_assert_eq(card->last_priority, 3);
    OK(dp_stream_destroy(urgent));
}

static void *synchronize_stream(void *result)
{
    *(dp_status *)result = dp_stream_synchronize(stream);
    return NULL;
}

ON_ONE_DEVICE(streams, a_thread_that_synchronises_keeps_no_other_from_queueing)
{
    open_device("discrete", "");
    journal notes = {0};
    sem_t gate;
    gate_close(stream, &gate);
    pthread_t waiter;
    dp_status waited = -1;
    pthread_create(&waiter, NULL, synchronize_stream, &waited);
    sleep_20_ms(NULL);
    sem_t second_gate;
    gate_close(stream, &second_gate);
    gate_open(&gate);
    sleep_20_ms(NULL);
    OK(dp_stream_callback(stream, note_one, &notes));
    gate_open(&second_gate);
    pthread_join(waiter, NULL);
    OK(waited);
    OK(dp_stream_synchronize(stream));
    cr_assert_eq(notes.count, 1);
}

enum { THREADS = 4, ROUNDS = 200 };

static void *add_one_repeatedly(void *argument)
{
    const dp_tensor *operands = argument;
    for (int round = 0; round < ROUNDS; round++) {
        dp_tensor sum = operands[0];
        sum.data = new_memory(stream, sizeof(float));
        OK(dp_op_copy(stream, &operands[1], &sum));
        OK(dp_op_add(stream, &operands[0], &sum, &operands[0]));
        OK(dp_memory_free(stream, sum.data));
    }
    return NULL;
}

ON_EVERY_DEVICE(streams, threads_share_a_stream)
{
    dp_tensor operands[] = {new_tensor(DP_F32, SHAPE(1), VALUES(0)),
                            new_tensor(DP_F32, SHAPE(1), VALUES(1))};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, add_one_repeatedly, operands);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    expect_values(&operands[0], VALUES(THREADS * ROUNDS), 0);
}

ON_ONE_DEVICE(streams, destroying_a_stream_does_not_pass_off_lost_work_as_done)
{
    open_device("discrete", "");
    OK(dp_stream_callback(stream, sleep_20_ms, NULL));
    card->fail_next_sync = DP_ERROR_DEVICE_LOST;
    const dp_status status = dp_stream_destroy(stream);
    stream = NULL;
    FAILS(status, DP_ERROR_DEVICE_LOST, "PLANTED");
}

ON_ONE_DEVICE(streams, a_stream_that_is_captured_cannot_be_destroyed)
{
    open_device("discrete", "");
    void *native = NULL;
    OK(dp_stream_native(stream, &native));
    card->capture = 1;
    FAILS(dp_stream_destroy(stream), DP_ERROR_UNSUPPORTED, "captured");
    card->capture = 0;
}

ON_EVERY_DEVICE(streams, a_cleared_error_does_not_come_back_through_another_stream)
{
    dp_stream *streams[] = {stream, new_stream(), new_stream()};
    void *memory[] = {new_memory(stream, 1), new_memory(stream, 1), new_memory(stream, 1)};
    queue_fault(stream);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 2; i++)
            OK(dp_copy_between(streams[2], memory[2], streams[i], memory[i], 1));
        for (int i = 0; i < 2; i++)
            FAILS(dp_stream_synchronize(streams[i]), round ? DP_OK : DP_ERROR_BAD_DATA, "");
    }
    OK(dp_stream_destroy(streams[1]));
    FAILS(dp_stream_destroy(streams[2]), DP_ERROR_BAD_DATA, "embedding");
}
