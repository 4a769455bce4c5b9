#include "fixture.h"

SUITE(routes);

static void expect_counts(uint64_t native, uint64_t composed, uint64_t host)
{
    cr_expect_eq(dp_device_route_count(device, DP_ROUTE_NATIVE), native);
    cr_expect_eq(dp_device_route_count(device, DP_ROUTE_COMPOSED), composed);
    cr_expect_eq(dp_device_route_count(device, DP_ROUTE_HOST), host);
}

static void expect_add_route(const dp_tensor *x, const dp_tensor *out, dp_route wanted,
                             const char *text)
{
    const dp_value args[] = {dp_tensor_value(x), dp_tensor_value(x), dp_tensor_value(out)};
    dp_route route = -1;
    const char *reason = NULL;
    OK(dp_op_route(device, DP_OP_ADD, args, 3, &route, &reason));
    cr_assert(route == wanted && strstr(reason, text), "%s: %s", dp_route_name(route), reason);
}

static dp_tensor transposed(dp_tensor matrix)
{
    dp_tensor view = matrix;
    for (int axis = 0; axis < 2; axis++) {
        view.shape[axis] = matrix.shape[1 - axis];
        view.strides[axis] = matrix.strides[1 - axis];
    }
    return view;
}

ON_EVERY_DEVICE(routes, a_kernel_is_native)
{
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1, 2), VALUES(1, 2));
    const dp_tensor scale = new_tensor(DP_F32, SHAPE(1), VALUES(0.5));
    const dp_tensor out = new_tensor(DP_F32, SHAPE(1, 1), NULL);
    OK(dp_op_fused_swiglu_scale(stream, &x, &scale, &out));
    expect_values(&out, VALUES(0.731059), 1e-6);
    expect_add_route(&x, &x, DP_ROUTE_NATIVE, "takes it");
    expect_counts(1, 0, 0);
}

ON_ONE_DEVICE(routes, strides_that_a_kernel_declines_are_copied_on_the_device)
{
    open_device("discrete", "contiguous-only");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(2, 3), VALUES(1, 2, 3, 4, 5, 6));
    const dp_tensor out = new_tensor(DP_F32, SHAPE(3, 2), NULL);
    const dp_tensor out_view = transposed(out);
    const uint64_t used = memory_stats().used_bytes;
    expect_add_route(&x, &out_view, DP_ROUTE_COMPOSED, "it needs contiguous, aligned tensors");
    OK(dp_op_add(stream, &x, &x, &out_view));
    expect_values(&out, VALUES(2, 8, 4, 10, 6, 12), 0);
    expect_counts(0, 1, 0);
    cr_assert_eq(memory_stats().used_bytes, used);
}

ON_ONE_DEVICE(routes, a_dtype_that_a_kernel_lacks_is_cast_on_the_device)
{
    open_device("discrete", "f32-only,contiguous-only");
    const dp_tensor x = new_tensor(DP_BF16, SHAPE(2, 2), VALUES(1, 2, 3, 4));
    const dp_tensor view = transposed(x);
    expect_add_route(&x, &x, DP_ROUTE_COMPOSED, "its kernels take only f32; it runs between casts");
    OK(dp_op_add(stream, &x, &x, &x));
    const dp_tensor out = new_tensor(DP_BF16, SHAPE(2, 2), NULL);
    OK(dp_op_add(stream, &x, &view, &out));
    expect_values(&out, VALUES(4, 10, 10, 16), 0);
    expect_counts(0, 2, 0);
}

ON_ONE_DEVICE(routes, a_fused_operator_is_composed_of_its_parts)
{
    setenv("DISCRETE_OPS", "add,rms_norm,cast,copy", 1);
    open_device("discrete", "");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(2), VALUES(1, 1));
    const dp_tensor residual = new_tensor(DP_F32, SHAPE(2), VALUES(2, 3));
    OK(dp_op_add_rms_norm(stream, &x, &residual, &x, &residual));
    expect_values(&x, VALUES(0.848528, 1.131371), 1e-5);
    expect_values(&residual, VALUES(3, 4), 0);
    expect_counts(0, 1, 0);
}

static void write_to_cache(const dp_tensor *cache)
{
    const dp_tensor k = new_tensor(DP_BF16, SHAPE(1, 1, 2), VALUES(8, 9));
    const dp_tensor slots = new_tensor(DP_I32, SHAPE(1), VALUES(1));
    const dp_tensor v_cache = new_tensor(DP_BF16, SHAPE(1, 1, 2, 2), NULL);
    OK(dp_op_kv_cache_write(stream, &k, &k, &slots, cache, &v_cache));
}

ON_ONE_DEVICE(routes, a_cache_is_never_staged_and_survives_the_host_route)
{
    open_device("discrete", "f32-only");
    OK(dp_device_set_fallback(device, DP_FALLBACK_ALLOW));
    const char *log = capture_log();
    const dp_tensor cache = new_tensor(DP_BF16, SHAPE(1, 1, 2, 2), VALUES(1, 2, 3, 4));
    write_to_cache(&cache);
    expect_values(&cache, VALUES(1, 2, 8, 9), 0);
    expect_counts(0, 0, 1);
    cr_assert_str_empty(log);
}

static void add_on_the_host(const char *host)
{
    setenv("DISCRETE_OPS", "", 1);
    open_device("discrete", "");
    const char *log = capture_log();
    const dp_tensor x = new_tensor(DP_F32, SHAPE(2, 2), VALUES(1, 2, 3, 4));
    const dp_tensor whole = new_tensor(DP_F32, SHAPE(2, 3), VALUES(7, 7, 7, 7, 7, 7));
    dp_tensor backwards = whole;
    backwards.data = (float *)whole.data + 1;
    backwards.shape[1] = 2;
    backwards.strides[1] = -1;
    expect_add_route(&x, &backwards, DP_ROUTE_HOST, "no kernel");
    cr_assert_str_empty(log);
    OK(dp_op_add(stream, &x, &x, &backwards));
    OK(dp_op_add(stream, &x, &x, &x));
    expect_values(&whole, VALUES(4, 2, 7, 8, 6, 7), 0);
    expect_values(&x, VALUES(2, 4, 6, 8), 0);
    expect_counts(0, 0, 2);
    cr_assert(strstr(log, "discrete:0: add in f32 runs on the host") == log && strstr(log, host));
    cr_assert_str_eq(strchr(log, '\n'), "\n", "one line for each operator and dtype: %s", log);
}

ON_ONE_DEVICE(routes, the_host_route_warns_once_and_keeps_the_gaps)
{
    add_on_the_host("(cpu:0)");
}

ON_ONE_DEVICE(routes, without_cpu_the_host_is_ref)
{
    setenv("DEVPLUG_DISABLE", "cpu", 1);
    add_on_the_host("(ref:0)");
}

ON_ONE_DEVICE(routes, bad_data_on_the_host_route_is_an_error_on_the_stream)
{
    setenv("DISCRETE_OPS", "", 1);
    setenv("DEVPLUG_FALLBACK", "allow", 1);
    open_device("discrete", "");
    queue_fault(stream);
    FAILS(dp_stream_synchronize(stream), DP_ERROR_BAD_DATA, "discrete:0, on the host route");
}

ON_ONE_DEVICE(routes, the_host_route_can_be_forbidden)
{
    setenv("DISCRETE_OPS", "add", 1);
    setenv("DEVPLUG_FALLBACK", "error", 1);
    open_device("discrete", "f32-only");
    const dp_tensor x = new_tensor(DP_BF16, SHAPE(1), VALUES(1));
    FAILS(dp_op_add(stream, &x, &x, &x), DP_ERROR_UNSUPPORTED,
          "discrete:0 cannot run add in bf16: its kernels take only f32");
    expect_values(&x, VALUES(1), 0);
    expect_counts(0, 0, 0);

    void *native = NULL;
    OK(dp_device_set_fallback(device, DP_FALLBACK_ALLOW));
    OK(dp_stream_native(stream, &native));
    card->capture = 1;
    FAILS(dp_op_add(stream, &x, &x, &x), DP_ERROR_UNSUPPORTED, "cannot be captured");
    card->capture = 0;
}

ON_ONE_DEVICE(routes, an_old_kernel_is_passed_over_when_a_later_argument_is_set)
{
    open_device("discrete", "old-layer-norm");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(1, 2), VALUES(1, 3));
    const dp_tensor out = new_tensor(DP_F32, SHAPE(1, 2), NULL);
    const dp_tensor mean = new_tensor(DP_F32, SHAPE(1), NULL);
    OK(dp_op_layer_norm(stream, &x, &out));
    OK(dp_op_layer_norm_with(stream, &x, &out, &(dp_layer_norm_options){.mean = &mean}));
    expect_values(&mean, VALUES(2), 0);
    expect_counts(1, 1, 0);
}

ON_ONE_DEVICE(routes, plans_are_made_once_ahead_and_bounded)
{
    open_device("discrete", "");
    dp_tensor x = new_tensor(DP_F32, SHAPE(4000), NULL);
    dp_tensor shape_only = x;
    shape_only.data = NULL;
    const dp_value args[] = {dp_tensor_value(&shape_only), dp_tensor_value(&shape_only),
                             dp_tensor_value(&shape_only)};
    OK(dp_op_prepare(stream, DP_OP_ADD, args, 3));
    cr_assert_eq(card->plans_made, 1);
    for (shape_only.shape[0] = 1; shape_only.shape[0] <= 3000; shape_only.shape[0]++) {
        OK(dp_op_prepare(stream, DP_OP_ADD, args, 3));
        if (shape_only.shape[0] % 500 == 0)
            OK(dp_op_add(stream, &x, &x, &x));
    }
    cr_assert_eq(card->plans_made, 3001, "the plan in use was evicted, or made twice");
    cr_assert_leq(card->live_plans, 1024);
}

static dp_tensor pack_b(const dp_tensor *a, const dp_tensor *b, const dp_tensor *out)
{
    const dp_value args[DP_MATMUL_ARG_COUNT] = {[DP_MATMUL_A] = dp_tensor_value(a),
                                                [DP_MATMUL_B] = dp_tensor_value(b),
                                                [DP_MATMUL_OUT] = dp_tensor_value(out)};
    dp_tensor packed;
    OK(dp_tensor_pack(stream, DP_OP_MATMUL, args, DP_COUNT_OF(args), DP_MATMUL_B, &packed));
    FAILS(dp_tensor_pack(stream, DP_OP_MATMUL, args, DP_COUNT_OF(args), DP_MATMUL_OUT, &packed),
          DP_ERROR_INVALID_ARGUMENT, "no input tensor");
    if (packed.data != b->data)
        OK(dp_memory_free(stream, b->data));
    return packed;
}

ON_EVERY_DEVICE(routes, a_packed_weight_replaces_its_source)
{
    const dp_tensor a = new_tensor(DP_F32, SHAPE(1, 2), VALUES(1, 10));
    const dp_tensor b = new_tensor(DP_F32, SHAPE(2, 3), VALUES(1, 2, 3, 4, 5, 6));
    const dp_tensor out = new_tensor(DP_F32, SHAPE(1, 3), NULL);
    const dp_tensor packed = pack_b(&a, &b, &out);
    new_tensor(DP_F32, SHAPE(2, 3), VALUES(0, 0, 0, 0, 0, 0));
    OK(dp_op_matmul(stream, &a, &packed, &out));
    expect_values(&out, VALUES(41, 52, 63), 0);
    expect_counts(1, 0, 0);
}

ON_ONE_DEVICE(routes, only_a_kernel_that_knows_the_layout_sees_a_packed_tensor)
{
    open_device("discrete", "");
    const dp_tensor a = new_tensor(DP_F32, SHAPE(2, 2), NULL);
    const dp_tensor b = new_tensor(DP_F32, SHAPE(2, 2), NULL);
    const dp_tensor out = new_tensor(DP_F32, SHAPE(2, 2), NULL);
    const dp_tensor packed = pack_b(&a, &b, &out);
    cr_assert_eq(packed.layout, DISCRETE_PACKED);
    FAILS(dp_op_add(stream, &packed, &a, &out), DP_ERROR_UNSUPPORTED, "cannot leave its device");
    FAILS(dp_op_add(stream, &a, &a, &packed), DP_ERROR_INVALID_ARGUMENT, "cannot be written");
}

ON_ONE_DEVICE(routes, a_device_without_the_kernel_packs_nothing)
{
    setenv("DISCRETE_OPS", "", 1);
    open_device("discrete", "");
    const dp_tensor a = new_tensor(DP_F32, SHAPE(2, 2), NULL);
    const dp_tensor out = new_tensor(DP_F32, SHAPE(2, 2), NULL);
    const dp_tensor packed = pack_b(&a, &a, &out);
    cr_assert_arr_eq(&packed, &a, sizeof a);
}

ON_ONE_DEVICE(routes, preparing_a_composed_call_plans_its_parts)
{
    open_device("discrete", "f32-only");
    const dp_tensor x = new_tensor(DP_BF16, SHAPE(2), VALUES(1, 2));
    const dp_value args[] = {dp_tensor_value(&x), dp_tensor_value(&x), dp_tensor_value(&x)};
    OK(dp_op_prepare(stream, DP_OP_ADD, args, 3));
    const int made = card->plans_made;
    OK(dp_op_add(stream, &x, &x, &x));
    cr_assert_eq(card->plans_made, made);
    expect_values(&x, VALUES(2, 4), 0);
}
