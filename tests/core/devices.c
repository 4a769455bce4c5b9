#include "fixture.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

SUITE(devices);

ON_ONE_DEVICE(devices, every_spelling_gives_the_one_handle)
{
    open_device("discrete", "");
    const char *const names[] = {"discrete:0", "DISCRETE", "Card:0"};
    for (size_t i = 0; i < DP_COUNT_OF(names); i++) {
        dp_device *again = NULL;
        OK(dp_device_open(names[i], &again));
        cr_assert_eq(again, device);
        dp_device_close(again);
    }
    cr_assert_str_eq(dp_device_id(device), "discrete:0");
    cr_assert_eq(card->open_devices, 1);
}

ON_ONE_DEVICE(devices, a_bad_name_is_answered_with_the_good_ones)
{
    open_device("discrete", "");
    dp_device *other = device;
    FAILS(dp_device_open("tpu", &other), DP_ERROR_NOT_FOUND, "discrete (also card)");
    cr_assert_null(other);
    FAILS(dp_device_open("discrete:2", &other), DP_ERROR_NOT_FOUND, "last device is discrete:1");
    FAILS(dp_device_open("cpu:-1", &other), DP_ERROR_INVALID_ARGUMENT, "NAME:NUMBER");
    FAILS(dp_device_open("cpu:", &other), DP_ERROR_INVALID_ARGUMENT, "NAME:NUMBER");
    FAILS(dp_device_open("auto:1", &other), DP_ERROR_INVALID_ARGUMENT, "auto takes no number");
    FAILS(dp_device_open("", &other), DP_ERROR_NOT_FOUND, "unknown device");
    FAILS(dp_device_open(NULL, &other), DP_ERROR_INVALID_ARGUMENT, "NULL");
}

ON_ONE_DEVICE(devices, properties_are_the_plugins_or_the_defaults)
{
    setenv("DISCRETE_SEED", "41", 1);
    open_device("discrete:1", "");
    dp_value value;
    OK(dp_device_property(device, "seed", &value));
    cr_assert(value.kind == DP_VALUE_INT && value.as.integer == 42);
    OK(dp_device_property(device, DP_PROPERTY_NAME, &value));
    cr_assert_str_eq(value.as.string, "Discrete test card");
    OK(dp_device_property(device, DP_PROPERTY_HOST_ADDRESSABLE, &value));
    cr_assert(value.kind == DP_VALUE_BOOL && !value.as.integer);
    FAILS(dp_device_property(device, "colour", &value), DP_ERROR_NOT_FOUND, "colour");
    cr_assert_str_eq(dp_device_property_name(device, 7), "seed");
    cr_assert_null(dp_device_property_name(device, 8));
}

ON_ONE_DEVICE(devices, the_host_cannot_read_the_discrete_card)
{
    open_device("discrete", "");
    int ends[2];
    cr_assert_eq(pipe(ends), 0);
    const long written = syscall(SYS_write, ends[1], new_memory(stream, 1), 1);
    cr_assert(written == -1 && errno == EFAULT);
}

ON_EVERY_DEVICE(devices, handles_are_released_in_any_order)
{
    dp_event *event = new_event(0);
    void *pinned = NULL;
    OK(dp_pinned_alloc(device, 100, &pinned));
    void *memory = new_memory(stream, 100);
    dp_device *closed = device;
    dp_device_close(device);
    device = NULL;

    memset(pinned, 7, 100);
    OK(dp_copy_to_device(stream, memory, pinned, 100));
    OK(dp_event_record(event, stream));
    OK(dp_stream_destroy(stream));
    stream = NULL;
    OK(dp_event_synchronize(event));
    dp_event_destroy(event);
    FAILS(dp_pinned_free(closed, (char *)pinned + 1), DP_ERROR_INVALID_ARGUMENT, "not from");
    OK(dp_pinned_free(closed, pinned));
}

ON_ONE_DEVICE(devices, a_lost_device_fails_all_but_releases_and_harms_no_other)
{
    open_device("discrete", "");
    char byte = 0;
    void *memory = new_memory(stream, 1);
    dp_event *event = new_event(0);
    card->fail_next_copy = DP_ERROR_DEVICE_LOST;
    FAILS(dp_copy_to_host(stream, &byte, memory, 1), DP_ERROR_DEVICE_LOST, "PLANTED");

    const char *message = "discrete:0 is lost: copying to the host: DISCRETE_ERROR_PLANTED";
    void *more = NULL;
    FAILS(dp_memory_alloc(stream, 1, &more), DP_ERROR_DEVICE_LOST, message);
    FAILS(dp_event_record(event, stream), DP_ERROR_DEVICE_LOST, message);
    FAILS(dp_stream_synchronize(stream), DP_ERROR_DEVICE_LOST, message);
    OK(dp_memory_free(stream, memory));
    dp_event_destroy(event);

    dp_device *other = NULL;
    dp_stream *other_stream = NULL;
    OK(dp_device_open("discrete:1", &other));
    OK(dp_stream_create(other, &other_stream));
    OK(dp_stream_destroy(other_stream));
    dp_device_close(other);
}

ON_ONE_DEVICE(devices, a_plugin_that_gives_no_reason_gets_no_stale_one)
{
    open_device("discrete", "");
    char byte = 0;
    void *memory = new_memory(stream, 1);
    card->fail_next_copy = DP_ERROR_DEVICE;
    FAILS(dp_copy_to_host(stream, &byte, memory, 1), DP_ERROR_DEVICE, "PLANTED");
    card->fail_silently = 1;
    card->fail_next_copy = DP_ERROR_DEVICE;
    FAILS(dp_copy_to_device(stream, memory, &byte, 1), DP_ERROR_DEVICE, "");
    cr_assert_str_eq(dp_last_error(), "discrete:0: copying to the device: device error (the plugin "
                                      "gave no reason)");
}

static bool child_behaves(void)
{
    dp_device *own = NULL;
    dp_stream *own_stream = NULL;
    return dp_stream_synchronize(stream) == DP_ERROR_DEVICE_LOST &&
           strstr(dp_last_error(), "forked") && dp_stream_destroy(stream) == DP_OK &&
           dp_device_open("cpu", &own) == DP_OK && own != device &&
           dp_stream_create(own, &own_stream) == DP_OK && dp_stream_destroy(own_stream) == DP_OK;
}

ON_EVERY_DEVICE(devices, a_forked_child_gets_an_error_and_can_open_its_own)
{
    const pid_t child = fork();
    if (child == 0)
        _exit(child_behaves() ? 0 : 1);
    int result = -1;
    waitpid(child, &result, 0);
    cr_assert_eq(result, 0);
}

ON_ONE_DEVICE(devices, a_misspelt_fallback_setting_is_refused)
{
    open_device("discrete", "");
    setenv("DEVPLUG_FALLBACK", "eror", 1);
    dp_device *other = NULL;
    FAILS(dp_device_open("discrete:1", &other), DP_ERROR_INVALID_ARGUMENT, "warn, allow or error");
}
