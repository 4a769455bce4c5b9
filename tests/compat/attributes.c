/* A kernel and its operator's schema from different releases. */
#include "reshape.h"

#include <devplug/graph.h>

TestSuite(attributes, .timeout = 60);

enum { X, FACTOR, OUT, OFFSET, SHIFT, RATE, FLIP, TERMS, BIAS, ARG_COUNT };

static dp_device *device;
static dp_stream *stream;
static dp_op scale;
static dp_tensor x, out;
static dp_op_def old_def;

static float *element(const dp_call *call, uint32_t index)
{
    return dp_call_tensor(call, index)->data;
}

static dp_status new_reference(const dp_call *call)
{
    const dp_value *args = call->args;
    const dp_status status = old_def.reference(call);
    double more = args[OFFSET].as.real + (double)args[SHIFT].as.integer +
                  (args[RATE].as.real == 0.1F ? 0 : args[RATE].as.real) +
                  (double)(args[FLIP].as.integer + args[TERMS].as.integers[1] - 3);
    if (dp_call_tensor(call, BIAS))
        more += *element(call, BIAS);
    *element(call, OUT) += (float)more;
    return status;
}

static dp_arg_def appended(const char *name, uint32_t kind, uint32_t flags, dp_value usual)
{
    return (dp_arg_def){sizeof(dp_arg_def), kind, DP_ARG_OPTIONAL | flags, .name = name,
                        .default_value = usual};
}

/* frozen.scale gains an argument of each sort, which adds to the result. Its kernel stays. */
static const dp_plugin *grow_schema(dp_plugin *table)
{
    static const int64_t terms[] = {1, 2};
    static dp_arg_def args[ARG_COUNT];
    static dp_op_def def;
    static const dp_op_def *const ops[] = {&def, NULL};
    memcpy(&old_def, table->ops[0], table->ops[0]->size);
    for (uint32_t i = 0; i < old_def.arg_count; i++) {
        memcpy(&args[i], dp_def_arg(&old_def, i), old_def.args->size);
        args[i].size = sizeof *args;
    }
    args[OFFSET] = appended("offset", DP_VALUE_FLOAT, 0, dp_float(0));
    args[SHIFT] = appended("shift", DP_VALUE_INT, DP_ARG_VARIES, dp_int(0));
    args[RATE] = appended("rate", DP_VALUE_FLOAT, DP_ARG_SCALAR, dp_float(0.1));
    args[FLIP] = appended("flip", DP_VALUE_BOOL, 0, dp_bool(1));
    args[TERMS] = appended("terms", DP_VALUE_INTS, 0, dp_ints(terms, 2));
    args[BIAS] = appended("bias", DP_VALUE_TENSOR, 0, dp_none());
    def = old_def;
    def.args = args;
    def.arg_count = ARG_COUNT;
    def.reference = new_reference;
    def.compose = NULL;
    table->ops = ops;
    return table;
}

static void open_with(const dp_plugin *(*change)(dp_plugin *))
{
    reshape("frozen", change);
    OK(dp_device_open("frozen", &device));
    OK(dp_stream_create(device, &stream));
    OK(dp_op_find("frozen.scale", &scale));
    x = out = dp_tensor_make(NULL, DP_F32, 0, NULL);
    OK(dp_memory_alloc(stream, sizeof(float), &x.data));
    OK(dp_memory_alloc(stream, sizeof(float), &out.data));
    OK(dp_copy_to_device(stream, x.data, &(float){5}, sizeof(float)));
}

static void expect_result(float wanted, uint32_t index)
{
    float got = 0;
    OK(dp_copy_to_host(stream, &got, out.data, sizeof got));
    OK(dp_stream_synchronize(stream));
    cr_assert_eq(got, wanted, "with argument %u it gives %g, not %g", index, got, wanted);
}

/* 2 * x with one more argument, as a call and in a graph. */
static void expect_call(uint32_t index, dp_value value, dp_route route, float wanted)
{
    dp_value args[ARG_COUNT] = {dp_tensor_value(&x), dp_float(2), dp_tensor_value(&out)};
    const uint64_t before = dp_device_route_count(device, route);
    dp_graph *graph;
    args[index] = value;
    OK(dp_op_call(stream, scale, args, ARG_COUNT));
    cr_assert_eq(dp_device_route_count(device, route), before + 1, "argument %u is not %s", index,
                 dp_route_name(route));
    expect_result(wanted, index);
    OK(dp_copy_on_device(stream, out.data, x.data, sizeof(float)));
    OK(dp_graph_begin(stream));
    OK(dp_op_call(stream, scale, args, ARG_COUNT));
    OK(dp_graph_end(stream, 0, &graph));
    OK(dp_graph_replay(stream, graph));
    expect_result(wanted, index);
    OK(dp_graph_destroy(graph));
}

Test(attributes, an_old_kernel_is_passed_over_only_when_a_new_argument_is_set)
{
    const struct {
        dp_value usual, other;
        float result;
    } trials[] = {[OFFSET] = {dp_int(0), dp_float(1), 11},
                  [SHIFT] = {dp_int(0), dp_int(2), 12},
                  [RATE] = {dp_float(0.1), dp_float(3), 13},
                  [FLIP] = {dp_bool(1), dp_bool(0), 9},
                  [TERMS] = {dp_ints((int64_t[]){1, 2}, 2), dp_ints((int64_t[]){1, 6}, 2), 14},
                  [BIAS] = {dp_tensor_value(NULL), dp_tensor_value(&x), 15}};
    open_with(grow_schema);
    /* Each call follows one of the other route, whose plan it must not take. */
    for (uint32_t i = OFFSET; i < ARG_COUNT; i++) {
        expect_call(i, dp_none(), DP_ROUTE_NATIVE, 10);
        expect_call(i, trials[i].other, DP_ROUTE_HOST, trials[i].result);
        expect_call(i, trials[i].usual, DP_ROUTE_NATIVE, 10);
    }
}

Test(attributes, an_old_kernel_says_why_it_is_passed_over_and_packs_nothing)
{
    open_with(grow_schema);
    const dp_value args[] = {dp_tensor_value(&x), dp_float(2), dp_tensor_value(&out), dp_float(1)};
    const char *reason;
    dp_route route;
    dp_tensor packed;
    OK(dp_op_route(device, scale, args, DP_COUNT_OF(args), &route, &reason));
    cr_assert(strstr(reason, "scale_f32 declines: it was built before an argument"), "%s", reason);
    OK(dp_tensor_pack(stream, scale, args, DP_COUNT_OF(args), X, &packed));
    cr_assert(packed.data == x.data && packed.layout == 0);
}

static dp_status run_newer(const dp_call *call)
{
    *element(call, OUT) = 0;
    for (uint32_t i = OFFSET; i < DP_MAX_ARGS; i++)
        if (call->args[i].kind == DP_VALUE_NONE && call->args[i].as.integer == 0)
            ++*element(call, OUT);
    return DP_OK;
}

static dp_status newer_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    static const dp_dtype dtypes[] = {DP_DTYPE(17, 8, 1), DP_F32, 0};
    static const dp_kernel kernels[] = {
        {sizeof(dp_kernel), 1, "not_yet_invented", .dtypes = dtypes, .run = run_newer},
        {sizeof(dp_kernel), DP_MAX_ARGS, "frozen.scale", .dtypes = dtypes, .run = run_newer}};
    (void)context;
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
    return DP_OK;
}

static const dp_plugin *make_newer(dp_plugin *table)
{
    table->abi_minor = DP_ABI_MINOR + 1;
    table->device_kernels = newer_kernels;
    return table;
}

Test(attributes, a_newer_kernel_gets_the_arguments_that_we_lack_left_out)
{
    open_with(make_newer);
    expect_call(OFFSET, dp_none(), DP_ROUTE_NATIVE, DP_MAX_ARGS - OFFSET);
}
