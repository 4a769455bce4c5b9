/* The memory of a graph. */
#include "fixture.h"

SUITE(graph_memory);

enum { LENGTH = 1 << 14, BYTES = 4 * LENGTH };

static void do_nothing(void *user)
{
    (void)user;
}

/* Captures out = 1 + steps, through a new temporary for each step. All but the last `living` are
 * freed on the way. */
static void capture_steps(const dp_tensor *out, int steps, int living, bool with_callbacks)
{
    dp_tensor values[64];
    OK(dp_graph_begin(stream));
    values[0] = new_tensor(DP_F32, SHAPE(LENGTH), NULL);
    OK(dp_op_full(stream, dp_int(1), dp_ints(out->shape, 1), DP_F32, &values[0]));
    for (int i = 1; i <= steps; i++) {
        values[i] = new_tensor(DP_F32, SHAPE(LENGTH), NULL);
        OK(dp_op_add_values(stream, dp_tensor_value(&values[i - 1]), dp_int(1), &values[i]));
        if (with_callbacks)
            OK(dp_stream_callback(stream, do_nothing, NULL));
        if (i >= living)
            OK(dp_memory_free(stream, values[i - living].data));
    }
    OK(dp_op_copy(stream, &values[steps], out));
    for (int i = steps - living + 1; i <= steps; i++) {
        OK(dp_op_maximum(stream, &values[i], out, out));
        OK(dp_memory_free(stream, values[i].data));
    }
}

static void expect_last(dp_tensor tensor, double value)
{
    tensor.data = (float *)tensor.data + tensor.shape[0] - 1;
    tensor.shape[0] = 1;
    expect_values(&tensor, &value, 0);
}

ON_EVERY_DEVICE(graph_memory, temporaries_share_it_by_lifetime)
{
    const dp_tensor out = new_tensor(DP_F32, SHAPE(LENGTH), NULL);
    const uint64_t used = memory_stats().used_bytes;
    for (int with_callbacks = 0; with_callbacks <= 1; with_callbacks++) {
        capture_steps(&out, 40, 1, with_callbacks);
        dp_graph *graph = end_graph(DP_GRAPH_NO_FUSION);
        cr_assert_eq(graph_info(graph).memory_bytes / BYTES, 2);
        cr_assert_eq((memory_stats().used_bytes - used) / BYTES, 2);
        OK(dp_graph_replay(stream, graph));
        expect_last(out, 41);
        OK(dp_graph_destroy(graph));
        cr_assert_eq(memory_stats().used_bytes, used);
    }
}

ON_EVERY_DEVICE(graph_memory, nothing_else_is_given_it)
{
    const dp_tensor out = new_tensor(DP_F32, SHAPE(LENGTH), NULL);
    capture_steps(&out, 4, 2, false);
    dp_graph *graph = end_graph(DP_GRAPH_NO_FUSION);
    OK(dp_memory_trim(device));
    dp_tensor others[6];
    for (size_t i = 0; i < DP_COUNT_OF(others); i++) {
        others[i] = new_tensor(DP_F32, SHAPE(LENGTH), NULL);
        OK(dp_op_full(stream, dp_int(-7), dp_ints(out.shape, 1), DP_F32, &others[i]));
    }
    OK(dp_graph_replay(stream, graph));
    expect_last(out, 5);
    for (size_t i = 0; i < DP_COUNT_OF(others); i++)
        expect_last(others[i], -7);
    OK(dp_graph_destroy(graph));
}

ON_ONE_DEVICE(graph_memory, it_comes_in_pieces_that_the_device_can_give)
{
    setenv("DISCRETE_MAX_ALLOC", "163840", 1);
    open_device("discrete", "graphs");
    const dp_tensor out = new_tensor(DP_F32, SHAPE(LENGTH), NULL);
    capture_steps(&out, 12, 7, false);
    dp_graph *graph = end_graph(DP_GRAPH_NO_FUSION);
    cr_assert_geq(graph_info(graph).memory_bytes / BYTES, 7);
    OK(dp_graph_replay(stream, graph));
    expect_last(out, 13);
    OK(dp_graph_destroy(graph));
}

ON_ONE_DEVICE(graph_memory, a_drivers_graph_owns_its_scratch_memory)
{
    open_device("discrete", "graphs");
    const dp_tensor a = new_tensor(DP_F32, SHAPE(1, 1), VALUES(3));
    const dp_tensor out = new_tensor(DP_F32, SHAPE(1, 1), NULL);
    OK(dp_graph_begin(stream));
    for (int i = 0; i < 3; i++)
        OK(dp_op_matmul(stream, &a, &a, &out));
    dp_graph *graph = end_graph(0);
    const uint64_t bytes = graph_info(graph).memory_bytes;
    cr_assert(bytes >= 1000 && bytes < 2000);
    cr_assert_neq(new_memory(stream, 1000), card->last_scratch);
    OK(dp_graph_destroy(graph));
}

ON_EVERY_DEVICE(graph_memory, older_memory_is_kept_only_if_the_graph_uses_it)
{
    const dp_tensor used = new_tensor(DP_F32, SHAPE(1), VALUES(5));
    void *unused = new_memory(stream, BYTES);
    OK(dp_graph_begin(stream));
    const dp_tensor result = new_tensor(DP_F32, SHAPE(1), NULL);
    OK(dp_op_neg(stream, &used, &result));
    OK(dp_memory_free(stream, used.data));
    OK(dp_memory_free(stream, unused));
    FAILS(dp_memory_free(stream, used.data), DP_ERROR_INVALID_ARGUMENT, "freed already");
    FAILS(dp_memory_free(stream, unused), DP_ERROR_INVALID_ARGUMENT, "freed already");
    dp_graph *graph = end_graph(0);
    cr_assert_lt(memory_stats().used_bytes, BYTES);
    const dp_tensor later = new_tensor(DP_F32, SHAPE(1), VALUES(9));
    OK(dp_graph_replay(stream, graph));
    OK(dp_graph_destroy(graph));
    expect_values(&result, VALUES(-5), 0);
    OK(dp_memory_free(stream, result.data));
    OK(dp_memory_free(stream, later.data));
    cr_assert_eq(memory_stats().used_bytes, 0);
}

ON_EVERY_DEVICE(graph_memory, what_another_stream_fills_stays_where_it_is)
{
    const dp_tensor out = new_tensor(DP_F32, SHAPE(2), NULL);
    dp_stream *other = new_stream();
    OK(dp_stream_synchronize(stream));
    OK(dp_graph_begin(stream));
    const dp_tensor constant = new_tensor(DP_F32, SHAPE(2), NULL);
    const dp_tensor first = dp_tensor_make(constant.data, DP_F32, SHAPE(1));
    OK(dp_copy_to_device(other, constant.data, (const float[]){7, 8}, 8));
    OK(dp_stream_destroy(other));
    OK(dp_op_full(stream, dp_int(1), dp_ints(first.shape, 1), DP_F32, &first));
    OK(dp_op_neg(stream, &constant, &out));
    OK(dp_memory_free(stream, constant.data));
    const dp_tensor later = new_tensor(DP_F32, SHAPE(2), NULL);
    OK(dp_op_copy(stream, &out, &later));
    dp_graph *graph = end_graph(0);
    OK(dp_graph_replay(stream, graph));
    OK(dp_graph_replay(stream, graph));
    expect_values(&later, VALUES(-1, -8), 0);
    OK(dp_graph_destroy(graph));
}

ON_EVERY_DEVICE(graph_memory, a_fixed_temporarys_memory_suits_only_a_result_of_its_size)
{
    void *fixed = NULL;
    OK(dp_graph_begin(stream));
    OK(dp_memory_alloc(stream, BYTES, &fixed));
    OK(dp_stream_callback(stream, do_nothing, NULL));
    OK(dp_memory_free(stream, fixed));
    cr_assert_neq(new_memory(stream, 64), fixed);
    const dp_tensor x = new_tensor(DP_F32, SHAPE(LENGTH), NULL);
    cr_assert_eq(x.data, fixed);
    FAILS(dp_op_neg(stream, &x, &x), DP_ERROR_INVALID_ARGUMENT,
          "x is read before the graph writes");
    OK(dp_graph_end(stream, 0, NULL));
}

ON_EVERY_DEVICE(graph_memory, a_temporary_is_used_within_its_bounds_and_its_life)
{
    OK(dp_graph_begin(stream));
    dp_tensor x = new_tensor(DP_F32, SHAPE(8), NULL);
    x.shape[0] = 9;
    FAILS(dp_op_neg(stream, &x, &x), DP_ERROR_INVALID_ARGUMENT, "x reaches outside the 32 bytes");
    x.shape[0] = 8;
    OK(dp_memory_free(stream, x.data));
    FAILS(dp_op_neg(stream, &x, &x), DP_ERROR_INVALID_ARGUMENT, "that this capture has freed");
    FAILS(dp_copy_to_host(stream, &x, x.data, 4), DP_ERROR_INVALID_ARGUMENT, "source is in memory");
    OK(dp_graph_end(stream, 0, NULL));
}

ON_ONE_DEVICE(graph_memory, running_out_of_it_ends_the_capture_with_nothing_kept)
{
    open_device("discrete", "graphs");
    const dp_tensor out = new_tensor(DP_F32, SHAPE(LENGTH), NULL);
    const uint64_t used = memory_stats().used_bytes;
    dp_graph *graph = NULL;
    capture_steps(&out, 50, 50, false);
    OK(dp_memory_trim(device));
    OK(dp_memory_set_limit(device, memory_stats().held_bytes));
    FAILS(dp_graph_end(stream, DP_GRAPH_NO_FUSION, &graph), DP_ERROR_OUT_OF_MEMORY, "the limit");
    cr_assert_eq(memory_stats().used_bytes, used);
    OK(dp_stream_synchronize(stream));
}

ON_ONE_DEVICE(graph_memory, validation_sees_each_replay)
{
    setenv("DEVPLUG_VALIDATE", "1", 1);
    open_device("discrete", "graphs");
    const char *log = capture_log();
    const dp_tensor out = new_tensor(DP_F32, SHAPE(LENGTH), NULL);
    dp_stream *other = new_stream();
    dp_graph *graphs[2];
    for (int i = 0; i < 2; i++) {
        capture_steps(&out, 4, 2, i);
        graphs[i] = end_graph(0);
        OK(dp_graph_replay(stream, graphs[i]));
        OK(dp_graph_replay(other, graphs[i]));
        OK(dp_graph_replay(stream, graphs[i]));
    }
    OK(dp_graph_destroy(graphs[1]));
    OK(dp_stream_destroy(other));
    cr_assert_str_empty(log);
    OK(dp_memory_free(stream, out.data));
    FAILS(dp_graph_replay(stream, graphs[0]), DP_ERROR_INVALID_ARGUMENT, "use after free");
    OK(dp_graph_destroy(graphs[0]));
}
