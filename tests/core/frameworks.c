/* What the bridges ask of the core: numbers for devices, more places to search, and a framework's
 * own calls on the host. */
#include "fixture.h"

#include <stdio.h>

SUITE(numbering);
SUITE(host_calls);

static const char *numbered(void)
{
    static char text[512];
    const char *const *names = NULL;
    uint32_t count = 0;
    OK(dp_device_numbering(&names, &count));
    int length = 0;
    text[0] = '\0';
    for (uint32_t i = 0; i < count; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "<%s>", names[i]);
    return text;
}

Test(numbering, accelerators_come_before_the_host_whatever_their_priority)
{
    setenv("DEVPLUG_PATH", TEST_PLUGINS, 1);
    setenv("DEVPLUG_DISABLE", "cuda,hip,xpu", 1);
    setenv("DEVPLUG_DEVICES", " ", 1);
    cr_assert_str_eq(numbered(), "<discrete:0><discrete:1><cpu:0>");
}

Test(numbering, no_plugin_gives_no_device)
{
    setenv("DEVPLUG_DISABLE", "cpu,cuda,hip,xpu", 1);
    cr_assert_str_eq(numbered(), "");
}

Test(numbering, the_setting_is_taken_untried_and_once)
{
    setenv("DEVPLUG_DEVICES", " acme:1 ,CPU,\tref,\r\n", 1);
    cr_assert_str_eq(numbered(), "<acme:1><CPU><ref>");
    setenv("DEVPLUG_DEVICES", "cpu", 1);
    cr_assert_str_eq(numbered(), "<acme:1><CPU><ref>");
}

Test(numbering, a_malformed_setting_settles_nothing)
{
    const char *const settings[] = {",cpu", "cpu,,ref", "cpu ref", ","};
    const char *const *names = NULL;
    uint32_t count = 1;
    for (size_t i = 0; i < DP_COUNT_OF(settings); i++) {
        setenv("DEVPLUG_DEVICES", settings[i], 1);
        FAILS(dp_device_numbering(&names, &count), DP_ERROR_INVALID_ARGUMENT, settings[i]);
        cr_assert_eq(count, 0);
    }
    FAILS(dp_device_numbering(NULL, &count), DP_ERROR_INVALID_ARGUMENT, "NULL");
    setenv("DEVPLUG_DEVICES", "cpu", 1);
    cr_assert_str_eq(numbered(), "<cpu>");
}

Test(numbering, an_added_path_is_searched)
{
    FAILS(dp_device_open("discrete", &device), DP_ERROR_NOT_FOUND, "unknown device");
    FAILS(dp_plugin_path_add("/nonexistent"), DP_ERROR_NOT_FOUND, "/nonexistent");
    FAILS(dp_plugin_path_add(NULL), DP_ERROR_INVALID_ARGUMENT, "NULL");
    OK(dp_plugin_path_add(TEST_PLUGINS "/discrete.json"));
    OK(dp_plugin_path_add(TEST_PLUGINS));
    setenv("DEVPLUG_DISABLE", "cuda,hip,xpu", 1);
    cr_assert_str_eq(numbered(), "<discrete:0><discrete:1><cpu:0>");
}

static dp_host_call call_of(const char *name, dp_dtype dtype, double seconds)
{
    return (dp_host_call){.size = sizeof(dp_host_call),
                          .dtype = dtype,
                          .name = name,
                          .reason = "there is no such operator",
                          .copied_bytes = 100,
                          .seconds = seconds};
}

static void make_call(dp_host_call call)
{
    OK(dp_host_call_begin(stream, &call));
    OK(dp_host_call_end(stream, &call));
}

ON_ONE_DEVICE(host_calls, warn_once_and_are_counted_and_ranked)
{
    open_device("discrete", "");
    const char *logged = capture_log();
    char name[] = "aten::svd";
    make_call(call_of(name, DP_F32, 1));
    make_call(call_of("aten::fft", 0, 3));
    const size_t length = strlen(logged);
    make_call(call_of(name, DP_F32, 1));
    name[0] = '\0';
    cr_expect(strstr(logged, "discrete:0: aten::svd in f32 runs on the host") &&
                  strstr(logged, "aten::fft runs on the host") && strlen(logged) == length,
              "%s", logged);
    cr_expect_eq(dp_device_route_count(device, DP_ROUTE_HOST), 3);
    dp_route_loss losses[2] = {{.size = sizeof *losses}};
    uint32_t count = 0;
    OK(dp_device_route_summary(device, losses, 2, &count));
    cr_assert_eq(count, 2);
    cr_expect_str_eq(losses[0].name, "aten::fft");
    cr_expect_str_eq(losses[1].name, "aten::svd");
    cr_expect(losses[1].op == 0 && losses[1].calls == 2 && losses[1].copied_bytes == 200);
}

ON_ONE_DEVICE(host_calls, are_refused_like_the_host_route)
{
    open_device("discrete", "");
    dp_host_call call = call_of("aten::svd", DP_F32, 0);
    OK(dp_graph_begin(stream));
    FAILS(dp_host_call_begin(stream, &call), DP_ERROR_UNSUPPORTED, "run aten::svd on the host");
    OK(dp_graph_end(stream, 0, NULL));
    OK(dp_device_set_fallback(device, DP_FALLBACK_ERROR));
    FAILS(dp_host_call_begin(stream, &call), DP_ERROR_UNSUPPORTED,
          "discrete:0 cannot run aten::svd in f32: there is no such operator; DEVPLUG_FALLBACK");
    call.name = NULL;
    FAILS(dp_host_call_end(stream, &call), DP_ERROR_INVALID_ARGUMENT, "needs a name");
    call.size = 0;
    FAILS(dp_host_call_begin(stream, &call), DP_ERROR_INVALID_ARGUMENT, "size");
    cr_expect_eq(dp_device_route_count(device, DP_ROUTE_HOST), 0);
}

static void set_flag(void *flag)
{
    *(_Atomic int *)flag = 1;
}

ON_ONE_DEVICE(host_calls, wait_for_earlier_work_and_leave_its_errors)
{
    open_device("discrete", "");
    sem_t gate;
    _Atomic int done = 0;
    queue_fault(stream);
    gate_close(stream, &gate);
    OK(dp_stream_callback(stream, set_flag, &done));
    gate_open_later(&gate);
    const dp_host_call call = call_of("aten::svd", DP_F32, 0);
    OK(dp_host_call_begin(stream, &call));
    cr_expect(done);
    FAILS(dp_stream_synchronize(stream), DP_ERROR_BAD_DATA, "embedding");
}
