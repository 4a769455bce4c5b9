/* Capture and replay: order, routes, errors and lifetimes. */
#include "fixture.h"

#include <time.h>

SUITE(graphs);

/* Adds 1 to x. */
static dp_graph *capture_increment(const dp_tensor *x)
{
    OK(dp_graph_begin(stream));
    OK(dp_op_add_values(stream, dp_tensor_value(x), dp_int(1), x));
    return end_graph(0);
}

static void count_call(void *counter)
{
    ++*(int *)counter;
}

ON_EVERY_DEVICE(graphs, work_runs_at_each_replay_and_not_before)
{
    const dp_tensor x = new_tensor(DP_F32, SHAPE(2), VALUES(7, 7));
    float given[2] = {1, 2};
    float taken[2] = {0, 0};
    int calls = 0;
    OK(dp_graph_begin(stream));
    OK(dp_copy_to_device(stream, x.data, given, sizeof given));
    OK(dp_op_multiply(stream, &x, &x, &x));
    OK(dp_copy_to_host(stream, taken, x.data, sizeof taken));
    OK(dp_stream_callback(stream, count_call, &calls));
    dp_graph *graph = end_graph(0);
    expect_values(&x, VALUES(7, 7), 0);
    cr_assert(calls == 0 && dp_device_route_count(device, DP_ROUTE_NATIVE) == 0);
    for (int round = 1; round <= 3; round++) {
        given[1] = (float)round;
        OK(dp_graph_replay(stream, graph));
        OK(dp_stream_synchronize(stream));
        cr_assert(taken[0] == 1 && taken[1] == (float)(round * round) && calls == round);
        cr_assert_eq(dp_device_route_count(device, DP_ROUTE_NATIVE), (uint64_t)round);
    }
    const bool by_driver =
        strcmp(getenv("DISCRETE_TRAITS"), "graphs") == 0; /* the other takes no callbacks */
    cr_assert_eq(graph_info(graph).by_driver, by_driver);
    cr_assert_eq(card->graph_launches, by_driver ? 3 : 0);
    OK(dp_graph_destroy(graph));
}

ON_EVERY_DEVICE(graphs, what_cannot_be_captured_is_refused_and_the_capture_goes_on)
{
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1, 1), VALUES(1));
    const dp_tensor y = new_tensor(DP_F32, SHAPE(1, 1), VALUES(1));
    const dp_tensor wide = new_tensor(DP_F32, SHAPE(1, 2), NULL);
    dp_graph *earlier = capture_increment(&x);
    dp_event *event = new_event(0);
    dp_stream *other = new_stream();
    void *native = NULL;
    dp_tensor packed;
    const dp_value product[DP_MATMUL_ARG_COUNT] = {
        dp_tensor_value(&x), dp_tensor_value(&x), [DP_MATMUL_OUT] = dp_tensor_value(&y)};
    FAILS(dp_graph_end(stream, 0, NULL), DP_ERROR_INVALID_ARGUMENT, "call dp_graph_begin first");
    OK(dp_graph_begin(stream));
    FAILS(dp_graph_begin(stream), DP_ERROR_UNSUPPORTED, "captured already");
    FAILS(dp_stream_synchronize(stream), DP_ERROR_UNSUPPORTED, "captured cannot be synchronised");
    FAILS(dp_event_record(event, stream), DP_ERROR_UNSUPPORTED, "cannot record an event");
    FAILS(dp_stream_wait(stream, event), DP_ERROR_UNSUPPORTED, "cannot wait for an event");
    FAILS(dp_stream_native(stream, &native), DP_ERROR_UNSUPPORTED, "its native handle");
    FAILS(dp_graph_replay(stream, earlier), DP_ERROR_UNSUPPORTED, "cannot replay a graph");
    FAILS(dp_copy_between(other, y.data, stream, x.data, 4), DP_ERROR_UNSUPPORTED, "two streams");
    FAILS(dp_copy_between(stream, y.data, other, x.data, 4), DP_ERROR_UNSUPPORTED, "two streams");
    FAILS(dp_tensor_pack(stream, DP_OP_MATMUL, product, DP_COUNT_OF(product), DP_MATMUL_B, &packed),
          DP_ERROR_UNSUPPORTED, "cannot pack a tensor");
    FAILS(dp_op_neg(stream, &x, &wide), DP_ERROR_INVALID_ARGUMENT, "neg: out has dtype and shape");
    FAILS(dp_op_matmul(stream, &x, &y, &x), DP_ERROR_INVALID_ARGUMENT, "out overlaps a");
    OK(dp_op_neg(stream, &x, &x));
    dp_graph *graph = end_graph(0);
    cr_assert_eq(graph_info(graph).nodes, 1);
    OK(dp_graph_replay(stream, graph));
    expect_values(&x, VALUES(-1), 0);
    OK(dp_graph_destroy(graph));
    OK(dp_graph_destroy(earlier));
    OK(dp_stream_destroy(other));
    dp_event_destroy(event);
}

ON_EVERY_DEVICE(graphs, a_capture_can_be_given_up)
{
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(1));
    dp_graph *graph = NULL;
    OK(dp_graph_begin(stream));
    OK(dp_op_neg(stream, &x, &x));
    OK(dp_graph_end(stream, 0, NULL));
    OK(dp_graph_begin(stream));
    OK(dp_op_neg(stream, &x, &x));
    FAILS(dp_graph_end(stream, 64, &graph), DP_ERROR_INVALID_ARGUMENT, "unknown graph flags 0x40");
    cr_assert_null(graph);
    expect_values(&x, VALUES(1), 0);
    OK(dp_graph_begin(stream)); /* destroying the stream ends this one */
    OK(dp_op_neg(stream, &x, &x));
    OK(dp_memory_free(stream, x.data));
}

ON_EVERY_DEVICE(graphs, an_empty_graph_replays)
{
    OK(dp_graph_begin(stream));
    dp_graph *graph = end_graph(0);
    OK(dp_graph_replay(stream, graph));
    const char *text = NULL;
    OK(dp_graph_describe(graph, DP_GRAPH_TEXT, &text));
    cr_assert(strstr(text, "nodes: 0 of 0 captured"), "%s", text);
    FAILS(dp_graph_describe(graph, 2, &text), DP_ERROR_INVALID_ARGUMENT, "DP_GRAPH_GRAPHVIZ");
    OK(dp_graph_destroy(graph));
}

ON_ONE_DEVICE(graphs, replays_on_two_streams_keep_their_order)
{
    open_device("discrete", "graphs");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(0));
    dp_graph *graph = capture_increment(&x);
    dp_stream *other = new_stream();
    dp_event *done = new_event(0);
    sem_t gate;
    int32_t is_done = 1;
    gate_close(stream, &gate);
    OK(dp_graph_replay(stream, graph));
    OK(dp_graph_replay(other, graph));
    OK(dp_event_record(done, other));
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    OK(dp_event_query(done, &is_done));
    cr_assert(!is_done);
    gate_open(&gate);
    OK(dp_stream_destroy(other));
    OK(dp_graph_replay(stream, graph));
    expect_values(&x, VALUES(3), 0);
    dp_event_destroy(done);
    OK(dp_graph_destroy(graph));
}

ON_EVERY_DEVICE(graphs, a_graph_outlives_its_stream_and_its_device)
{
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(0));
    dp_graph *graph = capture_increment(&x);
    OK(dp_stream_destroy(stream));
    stream = new_stream();
    OK(dp_graph_replay(stream, graph));
    expect_values(&x, VALUES(1), 0);
    OK(dp_stream_destroy(stream));
    dp_device_close(device);
    stream = NULL;
    device = NULL;
    OK(dp_graph_destroy(graph));
}

ON_EVERY_DEVICE(graphs, a_fault_belongs_to_the_replay_and_its_stream)
{
    const dp_tensor x = new_tensor(DP_I32, SHAPE(1), VALUES(6));
    const dp_tensor zero = new_tensor(DP_I32, SHAPE(1), VALUES(0));
    OK(dp_graph_begin(stream));
    OK(dp_op_floor_divide(stream, &x, &zero, &x));
    dp_graph *graph = end_graph(0);
    dp_stream *streams[] = {stream, new_stream(), stream};
    dp_event *before = new_event(0);
    dp_event *after = new_event(0);
    for (size_t i = 0; i < DP_COUNT_OF(streams); i++) {
        OK(dp_event_record(before, streams[i]));
        OK(dp_graph_replay(streams[i], graph));
        OK(dp_event_record(after, streams[i]));
        FAILS(dp_event_synchronize(after), DP_ERROR_BAD_DATA, "floor_divide: an integer is");
        OK(dp_event_synchronize(before));
        OK(dp_stream_synchronize(streams[!i || i == 2]));
        FAILS(dp_stream_synchronize(streams[i]), DP_ERROR_BAD_DATA, "divided by zero");
    }
    OK(dp_graph_destroy(graph));
    OK(dp_stream_destroy(streams[1]));
    dp_event_destroy(before);
    dp_event_destroy(after);
}

ON_ONE_DEVICE(graphs, a_host_route_is_counted_and_governed_at_each_replay)
{
    setenv("DISCRETE_OPS", "add", 1);
    open_device("discrete", "graphs");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(0));
    const char *log = capture_log();
    OK(dp_graph_begin(stream));
    OK(dp_op_add_values(stream, dp_tensor_value(&x), dp_int(1), &x));
    OK(dp_op_multiply(stream, &x, &x, &x));
    dp_graph *graph = end_graph(0);
    cr_assert(!graph_info(graph).by_driver && graph_info(graph).host_nodes == 1);
    OK(dp_graph_replay(stream, graph));
    OK(dp_graph_replay(stream, graph));
    cr_assert(strstr(log, "multiply in f32 runs on the host"), "%s", log);
    OK(dp_device_set_fallback(device, DP_FALLBACK_ERROR));
    FAILS(dp_graph_replay(stream, graph), DP_ERROR_UNSUPPORTED, "cannot run multiply in f32");
    expect_values(&x, VALUES(4), 0);
    cr_assert_eq(dp_device_route_count(device, DP_ROUTE_HOST), 2);
    cr_assert_eq(dp_device_route_count(device, DP_ROUTE_NATIVE), 2);
    OK(dp_graph_destroy(graph));
}

ON_ONE_DEVICE(graphs, the_core_replays_what_the_driver_declines)
{
    open_device("discrete", "graphs");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(0));
    const char *text = NULL;
    card->fail_next_graph = DP_ERROR_UNSUPPORTED;
    dp_graph *graph = capture_increment(&x);
    OK(dp_graph_replay(stream, graph));
    expect_values(&x, VALUES(1), 0);
    OK(dp_graph_describe(graph, DP_GRAPH_TEXT, &text));
    cr_assert(strstr(text, "by the core: discrete:0: recording a graph: DISCRETE_ERROR_PLANTED"));
    OK(dp_graph_destroy(graph));

    card->fail_next_graph = DP_ERROR_DEVICE;
    OK(dp_graph_begin(stream));
    OK(dp_op_neg(stream, &x, &x));
    FAILS(dp_graph_end(stream, 0, &graph), DP_ERROR_DEVICE, "DISCRETE_ERROR_PLANTED");
}

ON_ONE_DEVICE(graphs, the_hosts_capture_takes_a_graph_node_by_node)
{
    open_device("discrete", "graphs");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(0));
    void *native = NULL;
    OK(dp_stream_native(stream, &native));
    dp_graph *graph = capture_increment(&x);
    card->capture = 1;
    FAILS(dp_graph_begin(stream), DP_ERROR_UNSUPPORTED, "by the host program");
    OK(dp_graph_replay(stream, graph));
    FAILS(dp_graph_destroy(graph), DP_ERROR_UNSUPPORTED, "a graph cannot be destroyed while");
    card->capture = 0;
    cr_assert_eq(card->graph_launches, 0);
    expect_values(&x, VALUES(1), 0);
    OK(dp_graph_destroy(graph));
}

ON_ONE_DEVICE(graphs, a_graph_keeps_more_plans_than_a_stream_would)
{
    enum { COUNT = 1100 };
    open_device("discrete", "graphs");
    dp_tensor a = new_tensor(DP_F32, SHAPE(COUNT, 1), NULL);
    dp_tensor out = new_tensor(DP_F32, SHAPE(COUNT, 1), NULL);
    const dp_tensor b = new_tensor(DP_F32, SHAPE(1, 1), VALUES(1));
    OK(dp_graph_begin(stream));
    for (a.shape[0] = 1; a.shape[0] <= COUNT; a.shape[0]++) {
        out.shape[0] = a.shape[0];
        OK(dp_op_matmul(stream, &a, &b, &out));
    }
    dp_graph *graph = end_graph(0);
    cr_assert(card->live_plans == COUNT && card->plans_made == COUNT);
    OK(dp_graph_destroy(graph));
    cr_assert_eq(card->live_plans, 0);
}

ON_ONE_DEVICE(graphs, a_lost_device_fails_replays_and_lets_the_graph_go)
{
    open_device("discrete", "graphs");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1), VALUES(0));
    OK(dp_graph_begin(stream));
    OK(dp_op_neg(stream, &x, &x));
    OK(dp_memory_free(stream, x.data));
    dp_graph *graph = end_graph(0);
    card->fail_next_sync = DP_ERROR_DEVICE_LOST;
    FAILS(dp_stream_synchronize(stream), DP_ERROR_DEVICE_LOST, "PLANTED");
    FAILS(dp_graph_replay(stream, graph), DP_ERROR_DEVICE_LOST, "PLANTED");
    OK(dp_stream_destroy(stream));
    stream = NULL;
    OK(dp_graph_destroy(graph));
}
