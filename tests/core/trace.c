/* DEVPLUG_TRACE and the route summary. */
#include "fixture.h"

#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

static char path[] = "trace-XXXXXX";

static void trace(void)
{
    cr_assert(close(mkstemp(path)) == 0);
    setenv("DEVPLUG_TRACE", path, 1);
    setenv("DEVPLUG_FALLBACK", "allow", 1);
}

static void remove_trace(void)
{
    unlink(path);
}

TestSuite(trace, .init = trace, .fini = remove_trace, .timeout = 60);
SUITE(summary);

typedef struct slice {
    double start, end;
    int track;
    char category[16], detail[64];
} slice;

/* The last slice of that name in the file as it is now, with one of its `args` as JSON. */
static slice find_slice(const char *name, const char *key)
{
    json_error_t error;
    json_t *events = json_load_file(path, 0, &error);
    cr_assert(events, "line %d: %s", error.line, error.text);
    slice found = {.track = -1};
    for (size_t i = 0; i < json_array_size(events); i++) {
        const char *its_name = NULL, *category = NULL;
        json_t *detail = NULL;
        slice its = {0};
        if (json_unpack(json_array_get(events, i), "{ss ss sF sF si s{so}}", "name", &its_name,
                        "cat", &category, "ts", &its.start, "dur", &its.end, "tid", &its.track,
                        "args", key, &detail) != 0 ||
            strcmp(its_name, name) != 0)
            continue;
        its.end += its.start;
        snprintf(its.category, sizeof its.category, "%s", category);
        json_dumpb(detail, its.detail, sizeof its.detail - 1, JSON_ENCODE_ANY);
        found = its;
    }
    json_decref(events);
    cr_assert(found.track >= 0, "the trace has no %s with %s", name, key);
    return found;
}

static dp_tensor pair(void)
{
    return new_tensor(DP_F32, SHAPE(2), VALUES(1, 2));
}

ON_EVERY_DEVICE(trace, is_whole_after_each_synchronisation)
{
    const dp_tensor x = pair();
    OK(dp_op_add(stream, &x, &x, &x));
    expect_values(&x, VALUES(2, 4), 0);
    const slice upload = find_slice("dp_copy_to_device", "bytes");
    const slice add = find_slice("add", "out");
    const slice download = find_slice("dp_copy_to_host", "bytes");
    cr_expect_str_eq(upload.detail, "8");
    cr_expect_str_eq(add.category, "native");
    cr_expect_str_eq(add.detail, "\"f32[2]\"");
    const double rounding = 1e-3;
    cr_expect(upload.end <= add.start + rounding && add.start <= add.end &&
              add.end <= download.start + rounding);
}

/* The host queues `add` before `copy`, and the device runs them the other way round. */
ON_ONE_DEVICE(trace, shows_the_devices_time)
{
    open_device("discrete", "");
    const dp_tensor x = pair();
    const dp_tensor y = pair();
    const dp_tensor z = pair();
    dp_stream *other = new_stream();
    sem_t gate;
    gate_close(stream, &gate);
    OK(dp_op_add(stream, &x, &x, &x));
    OK(dp_op_copy(other, &y, &z));
    OK(dp_stream_destroy(other));
    gate_open_later(&gate);
    OK(dp_stream_synchronize(stream));
    const slice add = find_slice("add", "route");
    const slice copy = find_slice("copy", "route");
    cr_expect(add.track != copy.track && copy.start < add.start);
}

ON_ONE_DEVICE(trace, nests_the_parts_of_a_composed_call_and_shows_the_host_route)
{
    setenv("DISCRETE_OPS", "add,rms_norm,cast,copy", 1);
    open_device("discrete", "");
    const dp_tensor x = pair();
    const dp_tensor residual = pair();
    OK(dp_op_add_rms_norm(stream, &x, &residual, &x, &residual));
    OK(dp_op_softmax(stream, &x, &x));
    OK(dp_stream_synchronize(stream));
    const slice whole = find_slice("add_rms_norm", "route");
    const slice part = find_slice("rms_norm", "route");
    cr_expect_str_eq(whole.category, "composed");
    cr_expect(whole.start <= part.start && part.end <= whole.end + 1e-3);
    cr_expect_str_eq(find_slice("softmax", "route").detail, "\"host\"");
}

ON_ONE_DEVICE(trace, does_not_wait_for_a_stream_at_its_first_work)
{
    open_device("discrete", "");
    const dp_tensor x = pair();
    dp_stream *other = new_stream();
    sem_t gate;
    gate_close(other, &gate);
    OK(dp_op_add(other, &x, &x, &x));
    gate_open(&gate);
    OK(dp_stream_destroy(other));
    cr_expect_str_eq(find_slice("add", "route").category, "native");
}

ON_ONE_DEVICE(trace, leaves_a_file_in_use_alone)
{
    const int held = open(path, O_RDWR);
    cr_assert(flock(held, LOCK_EX) == 0 && write(held, "x", 1) == 1);
    open_device("cpu", "");
    char own[64];
    snprintf(own, sizeof own, "%s.%d", path, getpid());
    cr_expect(unlink(own) == 0 && lseek(held, 0, SEEK_END) == 1);
    close(held);
}

ON_ONE_DEVICE(trace, stays_valid_when_the_file_cannot_grow)
{
    open_device("cpu", "");
    const char *logged = capture_log();
    const dp_tensor x = pair();
    struct rlimit usual;
    signal(SIGXFSZ, SIG_IGN);
    cr_assert(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    cr_assert(setrlimit(RLIMIT_FSIZE, &(struct rlimit){2000, usual.rlim_max}) == 0);
    for (int round = 0; round < 100; round++) {
        OK(dp_op_add(stream, &x, &x, &x));
        OK(dp_stream_synchronize(stream));
    }
    cr_assert(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    cr_expect(strstr(logged, "so the trace ends here: File too large"), "%s", logged);
    cr_expect_str_eq(find_slice("add", "route").category, "native");
}

Test(trace, a_file_that_cannot_be_written_is_refused)
{
    setenv("DEVPLUG_TRACE", "/nonexistent/trace.json", 1);
    FAILS(dp_device_open("cpu", &device), DP_ERROR_SYSTEM,
          "cannot write /nonexistent/trace.json: No such file");
}

/* Two calls of add and one of softmax leave the device. */
static void lose_time(void)
{
    setenv("DISCRETE_OPS", "copy", 1);
    setenv("DEVPLUG_FALLBACK", "allow", 1);
    open_device("discrete", "");
    const dp_tensor x = pair();
    const dp_tensor y = pair();
    const dp_tensor out = pair();
    OK(dp_op_add(stream, &x, &y, &out));
    OK(dp_op_copy(stream, &x, &out));
    OK(dp_op_softmax(stream, &x, &out));
    OK(dp_op_add(stream, &x, &y, &out));
}

ON_ONE_DEVICE(summary, ranks_what_left_the_device)
{
    lose_time();
    dp_route_loss losses[3] = {{.size = sizeof *losses}};
    uint32_t count = 0;
    OK(dp_device_route_summary(device, NULL, 0, &count));
    cr_assert_eq(count, 2);
    OK(dp_device_route_summary(device, losses, 3, &count));
    cr_expect(count == 2 && losses[0].seconds >= losses[1].seconds && losses[1].seconds > 0);
    const dp_route_loss *add = &losses[losses[1].op == DP_OP_ADD];
    const dp_route_loss *softmax = &losses[losses[1].op != DP_OP_ADD];
    cr_expect(add->op == DP_OP_ADD && add->dtype == DP_F32 && add->calls == 2);
    cr_expect_eq(add->copied_bytes, sizeof(float) * 2 * 3 * 2);
    cr_expect(softmax->op == DP_OP_SOFTMAX && softmax->calls == 1);
    losses[0].size = 0;
    FAILS(dp_device_route_summary(device, losses, 3, &count), DP_ERROR_INVALID_ARGUMENT, "size");
}

Test(summary, is_logged_when_the_device_closes)
{
    setenv("DEVPLUG_LOG", "info", 1);
    lose_time();
    const char *logged = capture_log();
    close_device();
    cr_assert(strstr(logged, "discrete:0: routes: 1 native, 0 composed, 3 host") &&
                  strstr(logged, ". add ") && strstr(logged, ". softmax "),
              "%s", logged);
}
