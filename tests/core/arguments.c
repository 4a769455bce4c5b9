#include "fixture.h"

SUITE(arguments);

#define REFUSED(call, text) FAILS(call, DP_ERROR_INVALID_ARGUMENT, text)

ON_EVERY_DEVICE(arguments, malformed_tensors_are_named)
{
    const dp_tensor good = new_tensor(DP_F32, SHAPE(2, 3), NULL);
    const dp_tensor out = new_tensor(DP_F32, SHAPE(2, 3), NULL);
    dp_tensor bad = good;
    REFUSED(dp_op_add(stream, &good, NULL, &out), ":0: add: y is required");
    bad.rank = 9;
    REFUSED(dp_op_add(stream, &good, &bad, &out), "y has rank 9");
    bad = good, bad.shape[1] = -3;
    REFUSED(dp_op_add(stream, &good, &bad, &out), "negative length -3 on axis 1");
    bad = good, bad.shape[0] = INT64_MAX / 2;
    REFUSED(dp_op_add(stream, &good, &bad, &out), "size of y overflows");
    bad = good, bad.strides[0] = INT64_MIN;
    REFUSED(dp_op_add(stream, &good, &bad, &out), "strides of y overflow");
    bad = good, bad.dtype = 12345;
    REFUSED(dp_op_add(stream, &good, &bad, &out), "unknown dtype");
    bad = good, bad.dtype = DP_I32;
    REFUSED(dp_op_gelu(stream, &bad, &out), "x has dtype i32; it must be f32, f16, bf16 or f64");
    bad = good, bad.data = (char *)good.data + 2;
    REFUSED(dp_op_add(stream, &good, &bad, &out), "not aligned");
    bad = good, bad.data = NULL;
    REFUSED(dp_op_add(stream, &good, &bad, &out), "y has no memory");
    bad = out, bad.shape[1] = 2;
    REFUSED(dp_op_add(stream, &good, &good, &bad), "f32[2, 2], but the inputs give f32[2, 3]");
    bad = out, bad.strides[0] = 2;
    REFUSED(dp_op_add(stream, &good, &good, &bad), "strides let elements overlap");
    cr_assert_eq(dp_device_route_count(device, DP_ROUTE_NATIVE), 0);
}

ON_ONE_DEVICE(arguments, malformed_attributes_are_named)
{
    open_device("discrete", "");
    const dp_tensor x = new_tensor(DP_F32, SHAPE(3), NULL);
    REFUSED(dp_op_gelu_with(stream, &x, &x, &(dp_gelu_options){.approximate = 2}),
            "approximate is 2; it takes 0 (none), 1 (tanh)");
    REFUSED(dp_op_softmax_with(stream, &x, &x, &(dp_softmax_options){.axis = dp_float(0)}),
            "axis must be an int, not a float");
    REFUSED(dp_op_softmax_with(stream, &x, &x, &(dp_softmax_options){.axis.as.integer = 1}),
            "axis has a value but no kind");
    REFUSED(dp_op_cast(stream, &x, 77, &x), "unknown dtype");
    const dp_value extra[] = {dp_tensor_value(&x), dp_tensor_value(&x), dp_int(1)};
    REFUSED(dp_op_call(stream, DP_OP_COPY, extra, 3), "knows only 2");
    FAILS(dp_op_call(stream, 0, extra, 2), DP_ERROR_NOT_FOUND, "no operator number 0");
    OK(dp_op_rms_norm_with(stream, &x, &x, &(dp_rms_norm_options){.eps = dp_int(1)}));
}

ON_ONE_DEVICE(arguments, a_warm_plan_still_checks_addresses)
{
    open_device("discrete", "");
    const dp_tensor a = new_tensor(DP_F32, SHAPE(2, 2), NULL);
    const dp_tensor out = new_tensor(DP_F32, SHAPE(2, 2), NULL);
    OK(dp_op_matmul(stream, &a, &a, &out));
    REFUSED(dp_op_matmul(stream, &a, &a, &a), "out overlaps a; it needs memory of its own");
    cr_assert_eq(card->plans_made, 1);
}

enum { BUFFER_BYTES = 512 };

static dp_tensor random_view(char *buffer, dp_dtype dtype, const int64_t *shape, unsigned *seed)
{
    dp_tensor view = dp_tensor_make(buffer + BUFFER_BYTES / 2, dtype, 2, shape);
    view.data = (char *)view.data + (rand_r(seed) % 17 - 8) * dp_dtype_bytes(dtype);
    for (int axis = 0; axis < 2; axis++)
        view.strides[axis] = rand_r(seed) % 19 - 9;
    return view;
}

static void mark_bytes(const dp_tensor *view, const char *buffer, bool *marks)
{
    const int64_t width = dp_dtype_bytes(view->dtype);
    for (int64_t i = 0; i < dp_tensor_count(view) * width; i++) {
        const int64_t row = i / width / view->shape[1];
        const int64_t column = i / width % view->shape[1];
        marks[(char *)view->data - buffer + i % width +
              (row * view->strides[0] + column * view->strides[1]) * width] = true;
    }
}

ON_ONE_DEVICE(arguments, overlap_is_judged_byte_for_byte)
{
    open_device("cpu", "");
    char *buffer = new_memory(stream, BUFFER_BYTES);
    memset(buffer, 0, BUFFER_BYTES);
    unsigned seed = 3;
    int verdicts[2] = {0};
    for (int round = 0; round < 20000; round++) {
        const int64_t shape[] = {1 + rand_r(&seed) % 3, 1 + rand_r(&seed) % 4};
        const dp_tensor x = random_view(buffer, DP_F16, shape, &seed);
        const dp_tensor out = random_view(buffer, DP_F32, shape, &seed);
        const dp_status status = dp_op_cast(stream, &x, DP_F32, &out);
        if (status != DP_OK && strstr(dp_last_error(), "let elements overlap"))
            continue;
        bool read[BUFFER_BYTES] = {0}, written[BUFFER_BYTES] = {0}, shared = false;
        mark_bytes(&x, buffer, read);
        mark_bytes(&out, buffer, written);
        for (int i = 0; i < BUFFER_BYTES; i++)
            shared |= read[i] && written[i];
        if (shared != (status != DP_OK))
            cr_assert_fail("round %d: %s", round, shared ? "overlap not seen" : dp_last_error());
        verdicts[shared]++;
    }
    cr_assert(verdicts[0] > 1000 && verdicts[1] > 1000);
}

ON_EVERY_DEVICE(arguments, an_output_may_be_its_input_or_lie_between_its_rows)
{
    const dp_tensor whole = new_tensor(DP_F32, SHAPE(2, 4), VALUES(1, 2, 0, 0, 3, 4, 0, 0));
    dp_tensor left = whole;
    left.shape[1] = 2;
    dp_tensor right = left, shifted = left;
    right.data = (float *)left.data + 2;
    shifted.data = (float *)left.data + 1;
    OK(dp_op_add(stream, &left, &left, &right));
    OK(dp_op_add(stream, &left, &right, &left));
    expect_values(&whole, VALUES(3, 6, 2, 4, 9, 12, 6, 8), 0);
    REFUSED(dp_op_add(stream, &left, &left, &shifted), "the very same view, or apart");
}

ON_ONE_DEVICE(arguments, inference_gives_contiguous_outputs)
{
    open_device("cpu", "");
    const dp_tensor x = dp_tensor_make(NULL, DP_BF16, SHAPE(2, 3, 4));
    dp_value args[DP_LAYER_NORM_ARG_COUNT] = {dp_tensor_value(&x)};
    args[DP_LAYER_NORM_AXIS] = dp_int(1);
    dp_tensor outputs[DP_LAYER_NORM_ARG_COUNT];
    OK(dp_op_infer(DP_OP_LAYER_NORM, args, DP_COUNT_OF(args), outputs));
    const dp_tensor mean = dp_tensor_make(NULL, DP_F32, SHAPE(2));
    cr_assert_arr_eq(&outputs[DP_LAYER_NORM_OUT], &x, sizeof x);
    cr_assert_arr_eq(&outputs[DP_LAYER_NORM_MEAN], &mean, sizeof mean);
    args[DP_LAYER_NORM_AXIS] = dp_int(3);
    REFUSED(dp_op_infer(DP_OP_LAYER_NORM, args, DP_COUNT_OF(args), outputs), "layer_norm: axis");
}
