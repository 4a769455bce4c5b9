#include "fixture.h"

SUITE(copies);

static unsigned char *pattern(uint64_t bytes)
{
    unsigned char *data = malloc(bytes);
    for (uint64_t i = 0; i < bytes; i++)
        data[i] = (unsigned char)(i % 251);
    return data;
}

ON_EVERY_DEVICE(copies, every_direction_at_odd_offsets)
{
    enum { BYTES = 1000 };
    unsigned char *source = pattern(BYTES);
    unsigned char result[BYTES] = {0};
    char *first = new_memory(stream, BYTES);
    char *second = new_memory(stream, BYTES);
    OK(dp_copy_to_device(stream, first + 1, source, 777));
    OK(dp_copy_on_device(stream, second + 5, first + 3, 775));
    OK(dp_copy_to_host(stream, result + 1, second + 5, 775));
    OK(dp_copy_to_host(stream, NULL, NULL, 0));
    OK(dp_stream_synchronize(stream));
    cr_assert_arr_eq(result + 1, source + 2, 775);
    cr_assert(result[0] == 0 && result[776] == 0);
    FAILS(dp_copy_on_device(stream, first + 9, first, 10), DP_ERROR_INVALID_ARGUMENT, "overlap");
    OK(dp_copy_on_device(stream, first + 10, first, 10));
    FAILS(dp_copy_to_host(stream, NULL, first, 1), DP_ERROR_INVALID_ARGUMENT, "target");
    free(source);
}

/* The source is filled just before the copy and overwritten just after it, and the target has an
 * earlier write queued: each ordering that is promised is needed for the right result. */
static void copy_between(const char *from, const char *to, uint64_t bytes)
{
    dp_device *devices[2];
    dp_stream *streams[2];
    char *memory[2];
    unsigned char *data = pattern(bytes + 1);
    unsigned char *result = calloc(1, bytes);
    for (int i = 0; i < 2; i++) {
        OK(dp_device_open(i ? to : from, &devices[i]));
        OK(dp_stream_create(devices[i], &streams[i]));
        memory[i] = new_memory(streams[i], bytes);
        OK(dp_copy_to_device(streams[i], memory[i], data + i, bytes));
    }
    OK(dp_copy_between(streams[1], memory[1], streams[0], memory[0], bytes));
    OK(dp_copy_to_device(streams[0], memory[0], data + 1, bytes));
    OK(dp_copy_to_host(streams[1], result, memory[1], bytes));
    for (int i = 0; i < 2; i++) {
        OK(dp_memory_free(streams[i], memory[i]));
        OK(dp_stream_destroy(streams[i]));
        dp_device_close(devices[i]);
    }
    cr_assert(memcmp(result, data, bytes) == 0, "from %s to %s", from, to);
    free(result);
    free(data);
}

ON_EVERY_DEVICE(copies, between_any_two_devices)
{
    const char *const names[] = {"cpu", "ref", "discrete:0", "discrete:1"};
    for (size_t from = 0; from < DP_COUNT_OF(names); from++)
        for (size_t to = 0; to < DP_COUNT_OF(names); to++)
            copy_between(names[from], names[to], 100003);
}

ON_ONE_DEVICE(copies, a_plugins_own_peer_copy_is_used)
{
    open_device("discrete", "");
    copy_between("discrete:0", "discrete:1", 10);
    cr_assert_eq(card->peer_copies, 1);
}

ON_ONE_DEVICE(copies, a_long_copy_through_the_host_goes_in_stages)
{
    open_device("discrete", "no-peers");
    copy_between("discrete:0", "discrete:1", (20 << 20) + 7);
}

ON_ONE_DEVICE(copies, a_failed_read_of_the_source_reaches_the_target)
{
    open_device("discrete", "");
    dp_device *cpu = NULL;
    dp_stream *target = NULL;
    char byte = 0;
    OK(dp_device_open("cpu", &cpu));
    OK(dp_stream_create(cpu, &target));
    card->fail_next_sync = DP_ERROR_DEVICE;
    OK(dp_copy_between(target, &byte, stream, new_memory(stream, 1), 1));
    FAILS(dp_stream_destroy(target), DP_ERROR_DEVICE, "PLANTED");
    FAILS(dp_stream_synchronize(stream), DP_ERROR_DEVICE, "PLANTED");
    dp_device_close(cpu);
}
