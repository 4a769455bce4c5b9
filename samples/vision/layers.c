#include "layers.h"

#include <devplug/ops.h>

#include <stdio.h>

operand temporary(trace *self, dp_tensor like)
{
    like.data = NULL;
    self->good = self->good && tensor_alloc(self->stream, &like);
    return (operand){like, like.data};
}

void drop(trace *self, operand x)
{
    const dp_status status = dp_memory_free(self->stream, x.memory);
    CALL(self, status);
}

/* The weights that come next, or NULL after a failure. They have no data until they are loaded. */
static affine *next_layer(trace *self)
{
    affine *layer = self->good ? weights_layer(self->weights, self->position++) : NULL;
    self->good = layer != NULL;
    return layer;
}

static void qualify(const trace *self, const char *name, char out_name[NAME_BYTES])
{
    snprintf(out_name, NAME_BYTES, "%s%s", self->scope, name);
}

static bool load(const trace *self, const char *const *names, int count, bool biased,
                 dp_tensor like, affine *layer)
{
    char full_names[MAX_STACKED][NAME_BYTES];
    for (int i = 0; i < count; i++)
        qualify(self, names[i], full_names[i]);
    layer->weight = like;
    return weights_load_layer(self->weights, full_names, count, biased, layer);
}

dp_tensor constant(trace *self, const char *name, dp_tensor like)
{
    affine *layer = next_layer(self);
    if (layer && !layer->weight.data) {
        char full_name[NAME_BYTES];
        qualify(self, name, full_name);
        layer->weight = like;
        self->good = weights_load_tensor(self->weights, full_name, &layer->weight);
    }
    return self->good && layer ? layer->weight : like;
}

static int64_t windows(int64_t length, int64_t kernel, int64_t stride, int64_t padding)
{
    return (length + 2 * padding - kernel) / stride + 1;
}

static bool load_convolution(const trace *self, const char *name, const convolution *shape,
                             const dp_tensor *x, affine *layer)
{
    char full_name[NAME_BYTES];
    qualify(self, name, full_name);
    layer->weight = channels_last(x->dtype, shape->channels, x->shape[1], shape->kernel[ROWS],
                                  shape->kernel[COLUMNS]);
    return shape->batch_norm ? weights_load_folded(self->weights, full_name, layer)
                             : load(self, &name, 1, true, layer->weight, layer);
}

operand convolve(trace *self, const char *name, convolution shape, operand x)
{
    int64_t size[AXES];
    for (int axis = 0; axis < AXES; axis++)
        size[axis] =
            windows(x.view.shape[2 + axis], shape.kernel[axis], shape.strides[axis], shape.padding);
    const operand out = temporary(self, channels_last(x.view.dtype, x.view.shape[0], shape.channels,
                                                      size[ROWS], size[COLUMNS]));
    affine *layer = next_layer(self);
    if (layer) {
        const dp_value args[DP_CONV2D_ARG_COUNT] = {
            [DP_CONV2D_X] = dp_tensor_value(&x.view),
            [DP_CONV2D_WEIGHT] = dp_tensor_value(&layer->weight),
            [DP_CONV2D_BIAS] = dp_tensor_value(&layer->bias),
            [DP_CONV2D_STRIDES] = dp_ints(shape.strides, AXES),
            [DP_CONV2D_PADDINGS] = dp_ints(&shape.padding, 1),
            [DP_CONV2D_OUT] = dp_tensor_value(&out.view)};
        if (!layer->weight.data)
            self->good = load_convolution(self, name, &shape, &x.view, layer) &&
                         weights_pack(self->weights, DP_OP_CONV2D, args, DP_COUNT_OF(args),
                                      DP_CONV2D_WEIGHT, &layer->weight);
        CALL(self, dp_op_call(self->stream, DP_OP_CONV2D, args, DP_COUNT_OF(args)));
    }
    drop(self, x);
    return out;
}

operand max_pool(trace *self, int64_t kernel, int64_t stride, int64_t padding, operand x)
{
    const int64_t *shape = x.view.shape;
    const operand out = temporary(self, channels_last(x.view.dtype, shape[0], shape[1],
                                                      windows(shape[2], kernel, stride, padding),
                                                      windows(shape[3], kernel, stride, padding)));
    const dp_value args[DP_MAX_POOL2D_ARG_COUNT] = {[DP_MAX_POOL2D_X] = dp_tensor_value(&x.view),
                                                    [DP_MAX_POOL2D_KERNEL] = dp_ints(&kernel, 1),
                                                    [DP_MAX_POOL2D_STRIDES] = dp_ints(&stride, 1),
                                                    [DP_MAX_POOL2D_PADDINGS] = dp_ints(&padding, 1),
                                                    [DP_MAX_POOL2D_OUT] =
                                                        dp_tensor_value(&out.view)};
    CALL(self, dp_op_call(self->stream, DP_OP_MAX_POOL2D, args, DP_COUNT_OF(args)));
    drop(self, x);
    return out;
}

operand average_pool(trace *self, operand x)
{
    const int64_t count = x.view.shape[0], channels = x.view.shape[1];
    const operand out = temporary(self, channels_last(x.view.dtype, count, channels, 1, 1));
    const dp_value args[DP_ADAPTIVE_AVG_POOL2D_ARG_COUNT] = {
        [DP_ADAPTIVE_AVG_POOL2D_X] = dp_tensor_value(&x.view),
        [DP_ADAPTIVE_AVG_POOL2D_SIZE] = dp_ints((int64_t[]){1, 1}, AXES),
        [DP_ADAPTIVE_AVG_POOL2D_OUT] = dp_tensor_value(&out.view)};
    CALL(self, dp_op_call(self->stream, DP_OP_ADAPTIVE_AVG_POOL2D, args, DP_COUNT_OF(args)));
    drop(self, x);
    return (operand){matrix(out.memory, x.view.dtype, count, channels), out.memory};
}

operand project(trace *self, projection shape, operand x)
{
    int count = 1;
    while (count < MAX_STACKED && shape.names[count])
        count++;
    const dp_tensor like = matrix(NULL, x.view.dtype, count * shape.outputs, x.view.shape[1]);
    const operand out = temporary(self, matrix(NULL, like.dtype, x.view.shape[0], like.shape[0]));
    affine *layer = next_layer(self);
    if (layer) {
        const dp_value args[DP_MATMUL_ARG_COUNT] = {
            [DP_MATMUL_A] = dp_tensor_value(&x.view),
            [DP_MATMUL_B] = dp_tensor_value(&layer->weight),
            [DP_MATMUL_BIAS] = dp_tensor_value(shape.unbiased ? NULL : &layer->bias),
            [DP_MATMUL_TRANSPOSE_B] = dp_bool(true),
            [DP_MATMUL_OUT] = dp_tensor_value(&out.view)};
        if (!layer->weight.data)
            self->good = load(self, shape.names, count, !shape.unbiased, like, layer) &&
                         weights_pack(self->weights, DP_OP_MATMUL, args, DP_COUNT_OF(args),
                                      DP_MATMUL_B, &layer->weight);
        CALL(self, dp_op_call(self->stream, DP_OP_MATMUL, args, DP_COUNT_OF(args)));
    }
    drop(self, x);
    return out;
}

operand normalize(trace *self, const char *name, double epsilon, operand x)
{
    const int64_t rows = x.view.shape[0], width = x.view.shape[1];
    const operand out = temporary(self, matrix(NULL, x.view.dtype, rows, width));
    affine *layer = next_layer(self);
    if (layer) {
        const dp_layer_norm_options options = {
            .weight = &layer->weight, .bias = &layer->bias, .eps = dp_float(epsilon)};
        if (!layer->weight.data)
            self->good = load(self, &name, 1, true, vector(NULL, x.view.dtype, width), layer);
        CALL(self, dp_op_layer_norm_with(self->stream, &x.view, &out.view, &options));
    }
    drop(self, x);
    return out;
}

static dp_status call_activation(dp_stream *stream, int activation, const dp_tensor *x,
                                 const dp_tensor *out)
{
    switch (activation) {
    case DP_ACTIVATION_RELU:
        return dp_op_relu(stream, x, out);
    case DP_ACTIVATION_RELU6:
        return dp_op_clip_with(stream, x, out, &(dp_clip_options){dp_float(0), dp_float(6)});
    case DP_ACTIVATION_SIGMOID:
        return dp_op_sigmoid(stream, x, out);
    case DP_ACTIVATION_TANH:
        return dp_op_tanh(stream, x, out);
    case DP_ACTIVATION_SILU:
        return dp_op_silu(stream, x, out);
    case DP_ACTIVATION_GELU_TANH:
        return dp_op_gelu_with(stream, x, out, &(dp_gelu_options){DP_GELU_TANH});
    default:
        return dp_op_gelu(stream, x, out);
    }
}

operand activate(trace *self, int activation, operand x)
{
    const operand out = temporary(self, x.view);
    CALL(self, call_activation(self->stream, activation, &x.view, &out.view));
    drop(self, x);
    return out;
}

operand add(trace *self, operand x, operand y)
{
    const operand out = temporary(self, x.view);
    CALL(self, dp_op_add(self->stream, &x.view, &y.view, &out.view));
    drop(self, x);
    drop(self, y);
    return out;
}
