/* DEVPLUG_VALIDATE names each misuse, also on devices where it happens to do no harm. */
#include "fixture.h"

static const char *logged;

static void validate(void)
{
    setenv("DEVPLUG_VALIDATE", "1", 1);
    logged = capture_log();
}

TestSuite(validate, .init = validate, .timeout = 60);

/* The misuse is both returned and logged. */
#define REFUSED(call, text)                                                                        \
    do {                                                                                           \
        FAILS(call, DP_ERROR_INVALID_ARGUMENT, text);                                              \
        cr_assert(strstr(logged, text), "the log has: %s", logged);                                \
    } while (0)

static dp_tensor four(void)
{
    return new_tensor(DP_F32, SHAPE(4), VALUES(1, 2, 3, 4));
}

static void wait_for(dp_stream *waiter, dp_stream *other)
{
    dp_event *event = new_event(0);
    OK(dp_event_record(event, other));
    OK(dp_stream_wait(waiter, event));
    dp_event_destroy(event);
}

ON_EVERY_DEVICE(validate, use_after_free)
{
    const dp_tensor x = four();
    const dp_tensor out = four();
    float host[4];
    OK(dp_memory_free(stream, x.data));
    const dp_tensor next_tenant = four();
    cr_assert_neq(next_tenant.data, x.data);
    REFUSED(dp_op_add(stream, &out, &x, &out), "add: validation: use after free: y at ");
    REFUSED(dp_copy_to_host(stream, host, x.data, sizeof host), "use after free");
    REFUSED(dp_memory_free(stream, x.data), "dp_memory_free: validation: use after free");
    expect_values(&out, VALUES(1, 2, 3, 4), 0);
}

ON_EVERY_DEVICE(validate, out_of_bounds)
{
    const dp_tensor x = four();
    const dp_tensor out = four();
    dp_tensor shifted = x;
    shifted.data = (float *)x.data + 1;
    REFUSED(dp_op_copy(stream, &shifted, &out), "out of bounds: x at");
    cr_assert(strstr(dp_last_error(), "(16 bytes at") &&
              strstr(dp_last_error(), "from its byte 4 up to 20"));
    shifted.strides[0] = -1;
    REFUSED(dp_op_copy(stream, &out, &shifted), "from its byte -8 up to 8");
    const char host[17] = {0};
    REFUSED(dp_copy_to_device(stream, x.data, host, sizeof host), "from its byte 0 up to 17");
    shifted.data = (float *)x.data + 3;
    OK(dp_op_copy(stream, &shifted, &out));
    expect_values(&out, VALUES(4, 3, 2, 1), 0);
}

ON_ONE_DEVICE(validate, the_wrong_devices_memory)
{
    open_device("discrete", "");
    const dp_tensor x = four();
    dp_device *cpu = NULL;
    dp_stream *cpu_stream = NULL;
    OK(dp_device_open("cpu", &cpu));
    OK(dp_stream_create(cpu, &cpu_stream));
    dp_tensor foreign = x;
    foreign.data = new_memory(cpu_stream, 16);
    REFUSED(dp_op_copy(stream, &foreign, &x), "the wrong device's memory: x at");
    cr_assert(strstr(dp_last_error(), "of cpu:0"));
    REFUSED(dp_op_copy(cpu_stream, &x, &foreign), "of discrete:0");
    REFUSED(dp_copy_to_device(stream, x.data, four().data, 16), "and must be host memory");
    REFUSED(dp_memory_free(stream, foreign.data), "the wrong device's memory");
    OK(dp_copy_between(cpu_stream, foreign.data, stream, x.data, 16));
    OK(dp_memory_free(cpu_stream, foreign.data));
    OK(dp_stream_destroy(cpu_stream));
    dp_device_close(cpu);
}

ON_ONE_DEVICE(validate, host_memory_on_a_card)
{
    open_device("discrete", "");
    float host[4] = {0};
    const dp_tensor x = four();
    const dp_tensor stray = dp_tensor_make(host, DP_F32, SHAPE(4));
    REFUSED(dp_op_copy(stream, &stray, &x), "unknown memory: x at");
}

ON_EVERY_DEVICE(validate, a_missing_stream_wait)
{
    const dp_tensor x = four();
    const dp_tensor y = four();
    const dp_tensor z = four();
    dp_stream *other = new_stream();
    OK(dp_op_add(stream, &x, &x, &y));
    OK(dp_op_copy(other, &x, &z));
    REFUSED(dp_op_copy(other, &y, &z), "is read on stream 2, which has not waited for add on");
    REFUSED(dp_op_copy(other, &z, &x), "missing stream wait: out at");
    wait_for(other, stream);
    OK(dp_op_copy(other, &y, &z));
    OK(dp_stream_synchronize(other));
    expect_values(&z, VALUES(2, 4, 6, 8), 0);
    OK(dp_stream_destroy(other));
}

ON_EVERY_DEVICE(validate, a_wait_covers_only_the_work_before_its_record)
{
    const dp_tensor x = four();
    const dp_tensor y = four();
    const dp_tensor z = four();
    dp_stream *second = new_stream();
    dp_stream *third = new_stream();
    OK(dp_op_add(stream, &x, &x, &x));
    wait_for(second, stream);
    OK(dp_op_add(stream, &y, &y, &y));
    wait_for(third, second);
    OK(dp_op_copy(third, &x, &z));
    REFUSED(dp_op_copy(third, &y, &z), "missing stream wait");
    OK(dp_stream_destroy(second));
    OK(dp_stream_destroy(third));
}

ON_EVERY_DEVICE(validate, streams_may_write_other_parts_of_one_block)
{
    const dp_tensor x = four();
    dp_stream *other = new_stream();
    const dp_tensor front = dp_tensor_make(x.data, DP_F32, SHAPE(2));
    const dp_tensor back = dp_tensor_make((float *)x.data + 2, DP_F32, SHAPE(2));
    OK(dp_op_add(stream, &front, &front, &front));
    OK(dp_op_add(other, &back, &back, &back));
    OK(dp_stream_destroy(other));
    expect_values(&x, VALUES(2, 4, 6, 8), 0);
}

ON_EVERY_DEVICE(validate, freeing_what_another_stream_uses)
{
    const dp_tensor x = four();
    dp_stream *other = new_stream();
    OK(dp_op_add(other, &x, &x, &x));
    REFUSED(dp_memory_free(stream, x.data), "may still be in use by add on stream 2");
    OK(dp_memory_record_use(other, x.data));
    OK(dp_memory_free(stream, x.data));
    OK(dp_stream_destroy(other));
}

ON_EVERY_DEVICE(validate, freeing_pinned_memory_before_its_copy)
{
    const dp_tensor x = four();
    void *pinned = NULL;
    OK(dp_pinned_alloc(device, 16, &pinned));
    OK(dp_copy_to_host(stream, pinned, x.data, 16));
    REFUSED(dp_pinned_free(device, pinned), "synchronise that stream first");
    OK(dp_stream_synchronize(stream));
    OK(dp_pinned_free(device, pinned));
}

ON_ONE_DEVICE(validate, registered_memory_is_checked_like_an_allocation)
{
    open_device("cpu", "");
    float host[8] = {1, 2, 3, 4};
    const dp_tensor inside = dp_tensor_make(host, DP_F32, SHAPE(4));
    const dp_tensor beyond = dp_tensor_make(host, DP_F32, SHAPE(5));
    OK(dp_memory_register(device, host, 16));
    REFUSED(dp_memory_register(device, host + 3, 16), "overlap registered memory");
    REFUSED(dp_op_add(stream, &beyond, &beyond, &beyond), "is in registered memory (16 bytes");
    OK(dp_op_add(stream, &inside, &inside, &inside));
    expect_values(&inside, VALUES(2, 4, 6, 8), 0);
    OK(dp_memory_unregister(device, host));
    REFUSED(dp_memory_unregister(device, host), "is not from dp_memory_register");
}

ON_ONE_DEVICE(validate, the_neighbours_of_registered_memory_are_let_through)
{
    open_device("cpu", "");
    float host[8] = {0};
    const dp_tensor next = dp_tensor_make(host + 4, DP_F32, SHAPE(4));
    OK(dp_memory_register(device, host, 16));
    OK(dp_op_add(stream, &next, &next, &next));
    const dp_tensor padding = dp_tensor_make((float *)four().data + 4, DP_F32, SHAPE(4));
    REFUSED(dp_op_copy(stream, &padding, &next), "out of bounds");
}

ON_ONE_DEVICE(validate, registered_host_memory_serves_every_host_device)
{
    open_device("ref", "");
    float host[4] = {0};
    const dp_tensor x = dp_tensor_make(host, DP_F32, SHAPE(4));
    dp_device *cpu = NULL;
    OK(dp_device_open("cpu", &cpu));
    OK(dp_memory_register(cpu, host, sizeof host));
    OK(dp_op_add(stream, &x, &x, &x));
    dp_device_close(cpu);
}

ON_ONE_DEVICE(validate, pinned_memory_is_not_a_cards_own)
{
    open_device("discrete", "");
    const dp_tensor x = four();
    dp_tensor pinned = x;
    OK(dp_pinned_alloc(device, 16, &pinned.data));
    REFUSED(dp_op_copy(stream, &pinned, &x), "and must be device memory");
    OK(dp_pinned_free(device, pinned.data));
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

ON_EVERY_DEVICE(validate, a_callback_that_has_run_covers_the_work_before_it)
{
    const dp_tensor x = four();
    void *before = NULL;
    void *after = NULL;
    sem_t ran;
    sem_init(&ran, 0, 0);
    OK(dp_pinned_alloc(device, 16, &before));
    OK(dp_pinned_alloc(device, 16, &after));
    OK(dp_copy_to_host(stream, before, x.data, 16));
    OK(dp_stream_callback(stream, post, &ran));
    OK(dp_copy_to_host(stream, after, x.data, 16));
    sem_wait(&ran);
    OK(dp_pinned_free(device, before));
    REFUSED(dp_pinned_free(device, after), "synchronise that stream first");
    OK(dp_stream_synchronize(stream));
    OK(dp_pinned_free(device, after));
}

ON_ONE_DEVICE(validate, a_copy_between_devices_orders_both_streams)
{
    open_device("discrete", "");
    const dp_tensor x = four();
    const dp_tensor y = four();
    dp_stream *other = new_stream();
    dp_device *cpu = NULL;
    dp_stream *cpu_stream = NULL;
    OK(dp_device_open("cpu", &cpu));
    OK(dp_stream_create(cpu, &cpu_stream));
    void *host = new_memory(cpu_stream, 16);
    OK(dp_op_add(other, &x, &x, &x));
    wait_for(cpu_stream, other);
    OK(dp_copy_between(cpu_stream, host, stream, x.data, 16));
    OK(dp_copy_between(stream, y.data, cpu_stream, host, 16));
    OK(dp_stream_synchronize(cpu_stream));
    OK(dp_op_add(other, &y, &y, &y));
    OK(dp_stream_destroy(other));
    expect_values(&y, VALUES(4, 8, 12, 16), 0);
    OK(dp_stream_destroy(cpu_stream));
    dp_device_close(cpu);
}

/* The host may synchronise an exposed stream by the driver, and with it all that it waits for. */
ON_ONE_DEVICE(validate, an_exposed_stream_is_trusted_at_once)
{
    open_device("discrete", "");
    const dp_tensor x = four();
    const dp_tensor y = four();
    dp_stream *exposed = new_stream();
    dp_stream *third = new_stream();
    void *native = NULL;
    OK(dp_op_add(exposed, &x, &x, &x));
    OK(dp_stream_native(exposed, &native));
    OK(dp_memory_free(stream, x.data));
    OK(dp_op_add(third, &y, &y, &y));
    wait_for(exposed, third);
    OK(dp_memory_free(stream, y.data));
    OK(dp_stream_destroy(exposed));
    OK(dp_stream_destroy(third));
}

ON_ONE_DEVICE(validate, a_captured_graph_reuses_its_memory)
{
    open_device("discrete", "");
    void *native = NULL;
    OK(dp_stream_native(stream, &native));
    card->capture = 1;
    for (int round = 0; round < 40; round++)
        OK(dp_memory_free(stream, new_memory(stream, 2 << 20)));
    card->capture = 0;
    cr_expect_eq(card->live_blocks, 1);
}

static void exit_with_7(void *user, dp_log_level level, const char *line)
{
    (void)user;
    (void)level;
    exit(strstr(line, "use after free") ? 7 : 1);
}

Test(validate, a_log_handler_may_exit, .exit_code = 7, .timeout = 60)
{
    open_device("cpu", "");
    void *memory = new_memory(stream, 16);
    OK(dp_memory_free(stream, memory));
    dp_log_set_handler(exit_with_7, NULL);
    OK(dp_memory_free(stream, memory));
}

ON_EVERY_DEVICE(validate, a_correct_program_hears_nothing)
{
    for (int round = 0; round < 100; round++) {
        const dp_tensor x = four();
        OK(dp_op_add(stream, &x, &x, &x));
        OK(dp_memory_free(stream, x.data));
    }
    close_device();
    cr_assert_str_empty(logged);
    open_device("cpu", "");
}

Test(validate, a_leak)
{
    open_device("discrete", "");
    OK(dp_memory_free(stream, new_memory(stream, 5)));
    new_memory(stream, 100);
    new_memory(stream, 23);
    close_device();
    cr_assert(strstr(logged, "leak: 123 bytes in 2 blocks not freed when the device closed") &&
                  strstr(logged, "allocation 2 (100 bytes") && !strstr(logged, "allocation 1 "),
              "%s", logged);
}

Test(validate, an_unknown_setting_is_refused)
{
    setenv("DEVPLUG_VALIDATE", "yes", 1);
    FAILS(dp_device_open("cpu", &device), DP_ERROR_INVALID_ARGUMENT, "it takes 1 or 0");
}
