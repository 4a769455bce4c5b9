#include "handles.h"

#include <math.h>

SUITE(losses);

static void lose(const handles *victim)
{
    card->fail_next_sync = DP_ERROR_DEVICE_LOST;
    FAILS(dp_stream_synchronize(victim->stream), DP_ERROR_DEVICE_LOST, "discrete:0");
}

ON_ONE_DEVICE(losses, every_call_fails_and_every_release_works_and_the_device_opens_again)
{
    const handles victim = open_handles(ALL_EXTENSIONS);
    lose(&victim);
    const char *call = call_that_is_not_refused(&victim, "discrete:0 is lost");
    cr_assert_null(call, "%s: %s", call, dp_last_error());
    FAILS(dp_device_open("discrete", &device), DP_ERROR_DEVICE_LOST, "discrete:0 is lost");
    OK(dp_memory_free(victim.stream, victim.tensor.data));
    for (handle which = 0; which < HANDLE_COUNT; which++)
        OK(release_handle(&victim, which));
    open_device("discrete", "");
}

ON_ONE_DEVICE(losses, a_device_that_deals_with_a_lost_one_goes_on)
{
    const handles victim = open_handles(ALL_EXTENSIONS);
    open_device("discrete:1", "");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(3));
    OK(dp_stream_wait(stream, victim.event));
    lose(&victim);
    FAILS(dp_stream_wait(stream, victim.event), DP_ERROR_DEVICE_LOST, "discrete:0 is lost");
    FAILS(dp_copy_between(stream, x.data, victim.stream, victim.tensor.data, 4),
          DP_ERROR_DEVICE_LOST, "discrete:0 is lost");
    FAILS(dp_copy_between(victim.stream, victim.tensor.data, stream, x.data, 4),
          DP_ERROR_DEVICE_LOST, "discrete:0 is lost");
    OK(dp_op_add(stream, &x, &x, &x));
    expect_values(&x, VALUES(6), 0);
    for (handle which = 0; which < HANDLE_COUNT; which++)
        OK(release_handle(&victim, which));
}

ON_ONE_DEVICE(losses, the_host_route_leaves_a_lost_host_for_ref)
{
    capture_log();
    setenv("DISCRETE_OPS", "copy", 1);
    OK(dp_plugin_path_add(TEST_PLUGINS "/../chatty"));
    open_device("discrete", "");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(1));
    FAILS(dp_op_sin(stream, &x, &x), DP_ERROR_DEVICE, "chatty:0: sin: CHATTY_ERROR_GONE");
    OK(dp_op_sin(stream, &x, &x));
    expect_values(&x, VALUES(sin(1)), 1e-6);
}
