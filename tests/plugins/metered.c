/* A small device for `devctl bench`, whose events read a clock that only its work moves, so that
 * every time and share is known. It keeps quiet about its memory if METERED_QUIET is set. */
#include <devplug/plugin.h>

#include <stdlib.h>

enum { X, OUT, ARG_COUNT };
enum { MEMORY_BYTES = 64 << 20, HEADER_BYTES = 64, FAULTY_COUNT = 7, MANY_CASES = 1000 };

static const double CALL_SECONDS = 1e-6;
static const double COPY_RATES[] = {
    [DP_COPY_TO_DEVICE] = 3e9, [DP_COPY_TO_HOST] = 2e9, [DP_COPY_ON_DEVICE] = 5e9};
static const double KERNEL_RATE = 4e9; /* of reads and writes together */

static double now;
static uint64_t held_bytes;

static void spend(uint64_t bytes, double rate)
{
    const double seconds = (double)bytes / rate;
    now += seconds > CALL_SECONDS ? seconds : CALL_SECONDS;
}

static dp_status count_devices(int32_t *out_count)
{
    *out_count = 1;
    return DP_OK;
}

static dp_status open_device(int32_t index, void **out_context)
{
    (void)index;
    *out_context = NULL;
    return DP_OK;
}

static void close_device(void *context)
{
    (void)context;
}

static dp_status describe(void *context, dp_properties *properties)
{
    (void)context;
    if (!getenv("METERED_QUIET"))
        dp_set_property(properties, DP_PROPERTY_MEMORY_BYTES, dp_int(MEMORY_BYTES));
    return DP_OK;
}

static dp_status allocate(void *context, uint64_t bytes, void **out_memory)
{
    (void)context;
    char *block = held_bytes + bytes <= MEMORY_BYTES ? calloc(HEADER_BYTES + bytes, 1) : NULL;
    if (!block)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "the device is full");
    memcpy(block, &bytes, sizeof bytes);
    held_bytes += bytes;
    *out_memory = block + HEADER_BYTES;
    return DP_OK;
}

static dp_status release(void *context, void *memory)
{
    (void)context;
    uint64_t *block = (uint64_t *)((char *)memory - HEADER_BYTES);
    held_bytes -= *block;
    free(block);
    return DP_OK;
}

static dp_status copy(void *context, void *stream, void *target, const void *source, uint64_t bytes,
                      uint32_t direction)
{
    (void)context, (void)stream;
    memcpy(target, source, bytes);
    spend(bytes, COPY_RATES[direction]);
    return DP_OK;
}

/* The core takes a plugin's events only together with its streams. */
static dp_status create_stream(void *context, int32_t priority, void **out_stream)
{
    (void)context, (void)priority;
    *out_stream = &now;
    return DP_OK;
}

static dp_status create_event(void *context, int32_t timed, void **out_event)
{
    (void)context, (void)timed;
    *out_event = calloc(1, sizeof now);
    return *out_event ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for an event");
}

static void destroy_event(void *context, void *event)
{
    (void)context;
    free(event);
}

static dp_status record_event(void *context, void *event, void *stream)
{
    (void)context, (void)stream;
    *(double *)event = now;
    return DP_OK;
}

static dp_status query_event(void *context, void *event, int32_t *out_done)
{
    (void)context, (void)event;
    *out_done = 1;
    return DP_OK;
}

static dp_status synchronize(void *context, void *handle)
{
    (void)context, (void)handle;
    return DP_OK;
}

static dp_status elapsed(void *context, void *start, void *end, double *out_seconds)
{
    (void)context;
    *out_seconds = *(double *)end - *(double *)start;
    return DP_OK;
}

static dp_status wait_for_event(void *context, void *stream, void *event)
{
    (void)stream;
    return synchronize(context, event);
}

static dp_status infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    outputs[OUT] = dp_tensor_make(NULL, x->dtype, x->rank, x->shape);
    return DP_OK;
}

/* Computes nothing, and refuses data that would make a measurement worthless. */
static dp_status run(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const float *values = x->data;
    const int64_t count = dp_tensor_count(x);
    if (values[0] == 0 || values[count - 1] == 0 || values[count - 1] == values[count - 2])
        return dp_fail(DP_ERROR_DEVICE, "x is not random");
    if (count == FAULTY_COUNT)
        dp_call_fault(call, DP_FAULT_INDEX);
    spend(2 * dp_tensor_bytes(x), KERNEL_RATE);
    return DP_OK;
}

static const dp_dtype dtypes[] = {DP_F32, 0};

static const dp_arg_def args[] = {
    [X] = {sizeof(dp_arg_def), DP_VALUE_TENSOR, .name = "x", .doc = "any shape"},
    [OUT] = {sizeof(dp_arg_def), DP_VALUE_TENSOR, DP_ARG_OUTPUT, .name = "out", .doc = "as x"},
};

static const dp_op_case cases[] = {
    {sizeof(dp_op_case), 0, "small", "x=[3,5]"},
    {sizeof(dp_op_case), DP_CASE_BENCHMARK, "marked", "x=[1024,{1048576}]"},
    {sizeof(dp_op_case), DP_CASE_BENCHMARK, "unmarked", "x=[1048576,1024]"},
    {sizeof(dp_op_case), DP_CASE_BENCHMARK, "faulty", "x=[1,7]"},
    {sizeof(dp_op_case), DP_CASE_BENCHMARK, "unreadable", "y=[4]"},
    {sizeof(dp_op_case), DP_CASE_BENCHMARK, "too_large", "x=[1,4294967296]"},
    {sizeof(dp_op_case), DP_CASE_BENCHMARK, "last", "x=[1,4096]"},
};

static const dp_op_case many_cases[] = {
    [0 ... MANY_CASES - 1] = {sizeof(dp_op_case), DP_CASE_BENCHMARK, "same", "x=[1024,{1048576}]"}};

#define OPERATOR(op_name, table, count)                                                            \
    &(const dp_op_def)                                                                             \
    {                                                                                              \
        .size = sizeof(dp_op_def), .name = (op_name), .doc = "Takes time.", .dtypes = dtypes,      \
        .args = args, .arg_count = ARG_COUNT, .cases = (table), .case_count = (count),             \
        .infer = infer, .reference = run                                                           \
    }

static const dp_op_def *const operators[] = {
    OPERATOR("metered.plain", cases, 1), OPERATOR("metered.sound", cases, 3),
    OPERATOR("metered.broken", cases, DP_COUNT_OF(cases)),
    OPERATOR("metered.many", many_cases, MANY_CASES), NULL};

static dp_status list_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    static const dp_kernel kernels[] = {
        {sizeof(dp_kernel), ARG_COUNT, "metered.plain", .dtypes = dtypes, .run = run},
        {sizeof(dp_kernel), ARG_COUNT, "metered.sound", .dtypes = dtypes, .run = run},
        {sizeof(dp_kernel), ARG_COUNT, "metered.many", .dtypes = dtypes, .run = run},
        {sizeof(dp_kernel), ARG_COUNT, "metered.broken", .dtypes = dtypes, .run = run},
    };
    (void)context;
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
    return DP_OK;
}

DP_PLUGIN(.device_count = count_devices, .device_open = open_device, .device_close = close_device,
          .alloc = allocate, .free = release, .copy = copy, .device_describe = describe,
          .device_kernels = list_kernels, .stream_create = create_stream,
          .stream_synchronize = synchronize, .event_create = create_event,
          .event_destroy = destroy_event, .event_record = record_event, .event_query = query_event,
          .event_synchronize = synchronize, .event_elapsed = elapsed, .stream_wait = wait_for_event,
          .ops = operators)
