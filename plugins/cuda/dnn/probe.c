/* Shows what a plan computes, by results whose sum has a single product. Some of cuDNN 9.19's
 * engines round before they add the bias, turn f16's -inf into 0, or misplace unequal paddings, and
 * no note says so. The residual lies in the result, as a call's may. */
#include <math.h>

#include <devplug/numeric.h>

#include "trial.h"

/* Every dtype holds it, and only f32 holds its square. */
#define FACTOR (1 + 0x1p-7)
/* A little more than one rounding to bf16. */
#define SMOOTH_ERROR 0x1.4p-8

typedef struct probe {
    dnn_trial *trial;
    const dnn_graph *graph;
    dp_dtype dtype;
    dnn_part result;
    cudnnPointwiseMode_t ending; /* the activation, or else an addition */
    dnn_id ids[DNN_PARTS];
    int64_t places[DNN_PARTS]; /* of the element that matters, in each */
} probe;

static const dnn_tensor *tensor_of(const probe *self, dnn_part part)
{
    return &self->graph->tensors[self->ids[part]];
}

static CUdeviceptr address_of(const probe *self, dnn_part part)
{
    return (uintptr_t)self->trial->work.addresses[self->ids[part]] +
           (uintptr_t)(self->places[part] * dp_dtype_bytes(self->dtype));
}

/* The driver has read pageable memory when it returns. */
static void put(const probe *self, dnn_part part, double value)
{
    double element = 0; /* room for any dtype */
    dp_store(self->dtype, &element, 0, value);
    const size_t bytes = (size_t)dp_dtype_bytes(self->dtype);
    dnn_trial_check(self->trial, cuda.cuMemcpyHtoDAsync(address_of(self, part), &element, bytes,
                                                        self->trial->bench.stream));
}

static bool is_smooth(const probe *self)
{
    return self->ending != CUDNN_POINTWISE_ADD && self->ending != CUDNN_POINTWISE_RELU_FWD;
}

/* The two kinds of gelu differ by less than result_is allows. */
static double activate(const probe *self, double x)
{
    switch (self->ending) {
    case CUDNN_POINTWISE_ADD:
        return x;
    case CUDNN_POINTWISE_RELU_FWD:
        return x < 0 ? 0 : x;
    case CUDNN_POINTWISE_SIGMOID_FWD:
        return 1 / (1 + exp(-x));
    case CUDNN_POINTWISE_TANH_FWD:
        return tanh(x);
    case CUDNN_POINTWISE_SWISH_FWD:
        return x / (1 + exp(-x));
    default:
        return x * erfc(-x * M_SQRT1_2) / 2;
    }
}

static bool result_is(const probe *self, double expected)
{
    double element = 0, rounded = 0;
    const size_t bytes = (size_t)dp_dtype_bytes(self->dtype);
    CUstream stream = self->trial->bench.stream;
    dnn_trial_check(self->trial, cuda.cuMemcpyDtoHAsync(&element, address_of(self, self->result),
                                                        bytes, stream));
    dnn_trial_check(self->trial, cuda.cuStreamSynchronize(stream));
    dp_store(self->dtype, &rounded, 0, expected);
    const double actual = dp_load(self->dtype, &element, 0);
    if (isnan(expected))
        return isnan(actual);
    return is_smooth(self) ? fabs(actual - expected) <= SMOOTH_ERROR * fabs(expected)
                           : actual == dp_load(self->dtype, &rounded, 0);
}

static void move(probe *self, dnn_part part, int32_t axis, int64_t index)
{
    self->places[part] += index * tensor_of(self, part)->strides[axis];
}

/* To the first or the last window and tap that meet the image. False if all meet padding. */
static bool leave_padding(probe *self, int32_t axis, bool is_last)
{
    const gpu_window *window = &self->graph->window;
    const int64_t taps = tensor_of(self, DNN_WEIGHT)->shape[axis];
    const int64_t pairs = tensor_of(self, DNN_FEATURES)->shape[axis] * taps;
    for (int64_t i = 0; i < pairs; i++) {
        const int64_t pair = is_last ? pairs - 1 - i : i, place = pair / taps, tap = pair % taps;
        const int64_t at = place * window->strides[axis - 2] + tap * window->dilations[axis - 2] -
                           window->before[axis - 2];
        if (at < 0 || at >= tensor_of(self, DNN_IMAGE)->shape[axis])
            continue;
        move(self, DNN_IMAGE, axis, at);
        move(self, DNN_WEIGHT, axis, tap);
        move(self, DNN_FEATURES, axis, place);
        return true;
    }
    return false;
}

static bool find_corner(probe *self, bool is_last)
{
    memset(self->places, 0, sizeof self->places);
    for (dnn_part part = DNN_IMAGE; is_last && part <= DNN_BIAS; part++)
        for (int32_t axis = 0; self->ids[part] && axis < 2; axis++)
            move(self, part, axis, tensor_of(self, part)->shape[axis] - 1);
    for (int32_t axis = 2; axis < tensor_of(self, DNN_IMAGE)->rank; axis++)
        if (!leave_padding(self, axis, is_last))
            return false;
    return true;
}

static void find_parts(probe *self)
{
    const dnn_graph *graph = self->graph;
    const dnn_node *last = &graph->nodes[graph->node_count - 1];
    const cudnnDataType_t type = graph->tensors[last->output].type;
    self->dtype = type == CUDNN_DATA_FLOAT ? DP_F32 : type == CUDNN_DATA_HALF ? DP_F16 : DP_BF16;
    self->result = (dnn_part)graph->nodes[0].mode;
    self->ending =
        last->kind == DNN_POINTWISE ? (cudnnPointwiseMode_t)last->mode : CUDNN_POINTWISE_ADD;
    for (dnn_id id = 1; id <= graph->tensor_count; id++)
        if (graph->tensors[id].place == DNN_ARGUMENT)
            self->ids[graph->tensors[id].as.argument] = id;
}

/* The residual and the bias cancel all but the bits that an early rounding would lose. */
static bool multiplies(const probe *self, cudnnBackendDescriptor_t plan, double value)
{
    const double residual = self->ids[DNN_RESIDUAL] ? -1 : 0;
    const double bias = !self->ids[DNN_BIAS] ? 0 : self->ids[DNN_RESIDUAL] ? -0x1p-8 : -FACTOR;
    const double sum = value * FACTOR + residual + bias;
    put(self, self->result == DNN_IMAGE ? DNN_FEATURES : DNN_IMAGE, value);
    put(self, self->result == DNN_WEIGHT ? DNN_FEATURES : DNN_WEIGHT, FACTOR);
    put(self, self->result, residual);
    if (self->ids[DNN_BIAS])
        put(self, DNN_BIAS, bias);
    return dnn_trial_run(self->trial, plan) && result_is(self, activate(self, sum));
}

const char *dnn_trial_probe(dnn_trial *trial, cudnnBackendDescriptor_t plan)
{
    probe self = {.trial = trial, .graph = trial->work.graph};
    find_parts(&self);
    if (self.ids[DNN_RESIDUAL])
        trial->work.addresses[self.ids[DNN_RESIDUAL]] =
            trial->work.addresses[self.ids[self.result]];
    for (int is_last = 0; is_last <= 1; is_last++) {
        if (!find_corner(&self, is_last))
            return "its windows meet only padding";
        dnn_trial_check(trial, cuda.cuMemsetD8Async((uintptr_t)trial->bench.memory, 0, trial->bytes,
                                                    trial->bench.stream));
        if (!multiplies(&self, plan, FACTOR))
            return "its engine rounds twice, or misplaces a product";
        if ((!is_smooth(&self) && !multiplies(&self, plan, -INFINITY)) ||
            !multiplies(&self, plan, NAN))
            return "its engine loses infinity or NaN";
    }
    return NULL;
}
