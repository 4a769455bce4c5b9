/* An input is a call (see call_text.h). It is inferred, then routed on `ref` and on a device that
 * composes all but the primitives. If it is small it runs on `ref`, in memory with no spare byte.
 */
#include "call_text.h"

#include "core/layer.h"

#include <devplug/numeric.h>

#include <math.h>
#include <stdlib.h>

const char fuzz_name[] = "operators";

/* The core is linked alone, so that libFuzzer sees into it. */
const dpi_layer *const dpi_layers[DPI_MAX_LAYERS];

/* Routing a composition rehearses each of its calls, whose number may grow with the tensors. */
enum { MOST_TO_RUN = 2048, MOST_TO_COMPOSE = 1 << 13 };

typedef struct built_call {
    const dp_op_def *def;
    dp_value args[DP_MAX_ARGS];
    dp_tensor tensors[DP_MAX_ARGS];
    char *blocks[DP_MAX_ARGS];
} built_call;

static dp_device *reference, *composing;
static dp_stream *stream;

static void close_devices(void)
{
    REQUIRE(dp_stream_destroy(stream) == DP_OK);
    dp_device_close(reference);
    dp_device_close(composing);
}

static void open_devices(void)
{
    REQUIRE(setenv("DEVPLUG_PATH", TEST_PLUGINS "/discrete.json", 1) == 0);
    REQUIRE(setenv("DISCRETE_TRAITS", "primitives", 1) == 0);
    REQUIRE(dp_device_open("discrete", &composing) == DP_OK);
    REQUIRE(dp_device_open("ref", &reference) == DP_OK);
    REQUIRE(dp_stream_create(reference, &stream) == DP_OK && atexit(close_devices) == 0);
}

static int64_t first_of(const written_argument *arg, int list)
{
    return arg->lists[list].count ? arg->lists[list].at[0] : 0;
}

static void lay_out(const written_argument *arg, dp_tensor *tensor)
{
    const number_list *strides = &arg->lists[LIST_STRIDES];
    for (uint32_t axis = 0; axis < strides->count && axis < DP_MAX_RANK; axis++)
        tensor->strides[axis] = strides->at[axis];
    tensor->layout = (uint64_t)first_of(arg, LIST_LAYOUT);
}

static dp_value build_value(const written_argument *arg, dp_tensor *tensor)
{
    const number_list *shape = &arg->lists[LIST_SHAPE], *values = &arg->lists[LIST_VALUES];
    switch (arg->kind) {
    case DP_VALUE_TENSOR:
        *tensor = dp_tensor_make(NULL, arg->dtype, (int32_t)shape->count, shape->at);
        lay_out(arg, tensor);
        return dp_tensor_value(tensor);
    case DP_VALUE_FLOAT:
        return dp_float(arg->real);
    case DP_VALUE_DTYPE:
        return dp_dtype_value(arg->dtype);
    case DP_VALUE_INTS:
        return dp_ints(values->at, values->count);
    default:
        return dp_value_make(arg->kind, first_of(arg, LIST_VALUES));
    }
}

static bool build(const written_call *text, built_call *call)
{
    const dp_op_def *def = call->def = text->def;
    dp_tensor outputs[DP_MAX_ARGS];
    for (uint32_t i = 0; i < def->arg_count; i++)
        call->args[i] = build_value(&text->args[i], &call->tensors[i]);
    if (dp_op_infer(def->number, call->args, def->arg_count, outputs) != DP_OK)
        return false;
    for (uint32_t i = 0; i < def->arg_count; i++) {
        if (dp_def_arg(def, i)->flags & DP_ARG_OUTPUT && !text->args[i].dtype) {
            call->tensors[i] = outputs[i];
            lay_out(&text->args[i], &call->tensors[i]);
        }
    }
    return true;
}

static dp_status route_on(dp_device *device, const built_call *call)
{
    dp_route route;
    return dp_op_route(device, call->def->number, call->args, call->def->arg_count, &route, NULL);
}

/* An empty tensor's other lengths count, since a reference may loop over them. */
static bool is_within(const dp_tensor *tensor, int64_t most)
{
    int64_t count = 1, begin, end;
    if (tensor->layout != 0)
        return false;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis] ? tensor->shape[axis] : 1;
    dp_tensor_span(tensor, &begin, &end);
    return count <= most && end - begin <= most * (int64_t)sizeof(double);
}

static bool all_within(const built_call *call, int64_t most)
{
    for (uint32_t i = 0; i < call->def->arg_count; i++)
        if (call->args[i].kind == DP_VALUE_TENSOR && !is_within(&call->tensors[i], most))
            return false;
    return true;
}

/* In a float, the two ends of int64_t stand for NaN and infinity. */
static void fill(const dp_tensor *tensor, const number_list *values)
{
    const int64_t count = dp_tensor_count(tensor);
    for (int64_t i = 0; i < count; i++) {
        const int64_t value = values->count ? values->at[i % values->count] : 1 + i * 3 % 5;
        const double real = value == INT64_MIN   ? NAN
                            : value == INT64_MAX ? INFINITY
                                                 : (double)value;
        if (dp_dtype_is_float(tensor->dtype))
            dp_store(tensor->dtype, tensor->data, dp_tensor_offset(tensor, i), real / 4);
        else
            dp_store_int(tensor->dtype, tensor->data, dp_tensor_offset(tensor, i), value);
    }
}

/* Gives one block to `owner` and to the tensors that name it as their memory. */
static void give_memory(const written_call *text, built_call *call, uint32_t owner)
{
    int64_t places[DP_MAX_ARGS], size = 0;
    uint32_t users = 0;
    for (uint32_t i = 0; i < call->def->arg_count; i++) {
        const written_argument *arg = &text->args[i];
        const uint64_t wanted = arg->lists[LIST_MEMORY].count ? first_of(arg, LIST_MEMORY) : i;
        if (arg->kind != DP_VALUE_TENSOR || wanted % call->def->arg_count != owner)
            continue;
        int64_t begin, end;
        dp_tensor_span(&call->tensors[i], &begin, &end);
        places[i] = (uint8_t)first_of(arg, LIST_OFFSET) - begin;
        size = size > places[i] + end ? size : places[i] + end;
        users |= 1U << i;
    }
    call->blocks[owner] = size ? calloc((size_t)size, 1) : NULL;
    REQUIRE(call->blocks[owner] || size == 0);
    for (uint32_t i = 0; size && i < call->def->arg_count; i++) {
        dp_tensor *tensor = &call->tensors[i];
        if (!(users >> i & 1))
            continue;
        tensor->data = call->blocks[owner] + places[i];
        if ((places[i] & (dp_dtype_bytes(tensor->dtype) - 1)) == 0)
            fill(tensor, &text->args[i].lists[LIST_VALUES]);
    }
}

static bool run(const written_call *text, built_call *call)
{
    const dp_op_def *def = call->def;
    for (uint32_t i = 0; i < def->arg_count; i++)
        give_memory(text, call, i);
    const dp_status queued = dp_op_call(stream, def->number, call->args, def->arg_count);
    const dp_status finished = dp_stream_synchronize(stream);
    REQUIRE(finished == DP_OK || finished == DP_ERROR_BAD_DATA);
    for (uint32_t i = 0; i < def->arg_count; i++)
        free(call->blocks[i]);
    return queued == DP_OK && finished == DP_OK;
}

bool fuzz_one(fuzz_input input)
{
    static written_call text;
    built_call call = {0};
    if (!stream)
        open_devices();
    if (!call_parse(input, &text))
        return false;
    const bool inferred = build(&text, &call);
    const dp_status status = route_on(reference, &call);
    REQUIRE(inferred || status != DP_OK);
    if (status != DP_OK) {
        REQUIRE(strstr(dp_last_error(), text.def->name));
        return false;
    }
    /* Whether it composes is the device's affair; what matters here is that asking is harmless. */
    if (all_within(&call, MOST_TO_COMPOSE))
        (void)route_on(composing, &call);
    return !all_within(&call, MOST_TO_RUN) || run(&text, &call);
}
