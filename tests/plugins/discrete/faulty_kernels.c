/* Wrong kernels. Each replaces one operator's, and leaves what it is not about to the reference. */
#include "faults.h"

#include "ops/activation.h"
#include "ops/elements.h"

#include <float.h>
#include <math.h>
#include <unistd.h>

enum { LANES = 8, MOST_BLOCKS = 65535 };

/* A call whose tensors a kernel may change before it hands them to the reference. */
typedef struct draft {
    const dp_op_def *def;
    dp_call call;
    dp_value args[DP_MAX_ARGS];
    dp_tensor tensors[DP_MAX_ARGS];
} draft;

static dp_status finish(const draft *self)
{
    return self->def->reference(&self->call);
}

/* Runs gelu on whole vectors only, as many as hold `count + rounding` elements. */
static dp_status gelu_by_vectors(draft *self, int64_t rounding)
{
    dp_tensor *x = &self->tensors[DP_GELU_X];
    dp_tensor *out = &self->tensors[DP_GELU_OUT];
    const int64_t count = (dp_tensor_count(x) + rounding) / LANES * LANES;
    if (dp_tensor_is_contiguous(x) && dp_tensor_is_contiguous(out)) {
        *x = dp_tensor_make(x->data, x->dtype, 1, &count);
        *out = dp_tensor_make(out->data, out->dtype, 1, &count);
    }
    return finish(self);
}

static dp_status gelu_without_mask(draft *self)
{
    return gelu_by_vectors(self, LANES - 1);
}

static dp_status gelu_without_tail(draft *self)
{
    return gelu_by_vectors(self, 0);
}

static dp_status gelu_without_strides(draft *self)
{
    dp_tensor *x = &self->tensors[DP_GELU_X];
    *x = dp_tensor_make(x->data, x->dtype, x->rank, x->shape);
    return finish(self);
}

/* Clamps x where the result is 0 anyway, with a maximum that prefers a number to NaN. */
static dp_status gelu_clamping(draft *self)
{
    const dp_tensor *x = &self->tensors[DP_GELU_X];
    const bool approximate = self->args[DP_GELU_APPROXIMATE].as.integer == DP_GELU_TANH;
    for (int64_t i = 0; i < dp_tensor_count(x); i++) {
        const double value = fmax(dp_get(x, i), -40);
        dp_set(&self->tensors[DP_GELU_OUT], i, approximate ? dp_gelu_tanh(value) : dp_gelu(value));
    }
    return DP_OK;
}

static dp_status cast_by_shifting(draft *self)
{
    const dp_tensor *x = &self->tensors[DP_CAST_X];
    const dp_tensor *out = &self->tensors[DP_CAST_OUT];
    if (out->dtype != DP_BF16)
        return finish(self);
    for (int64_t i = 0; i < dp_tensor_count(x); i++) {
        const float value = (float)dp_get(x, i);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        ((uint16_t *)out->data)[dp_tensor_offset(out, i)] = (uint16_t)(bits >> 16);
    }
    return DP_OK;
}

/* Goes through an f32 unit that has no subnormal numbers. */
static dp_status cast_flushing(draft *self)
{
    const dp_tensor *x = &self->tensors[DP_CAST_X];
    if (x->dtype != DP_F32 && x->dtype != DP_BF16)
        return finish(self);
    for (int64_t i = 0; i < dp_tensor_count(x); i++) {
        const double value = dp_get(x, i);
        dp_set(&self->tensors[DP_CAST_OUT], i, fabs(value) < FLT_MIN ? copysign(0, value) : value);
    }
    return DP_OK;
}

/* Keeps each sum in the output, and so in the output's dtype. */
static dp_status matmul_summing_in_place(draft *self)
{
    const dp_tensor *out = &self->tensors[DP_MATMUL_OUT];
    if (out->rank != 2 || self->args[DP_MATMUL_ACTIVATION].as.integer != 0)
        return finish(self);
    const dp_tensor a = dp_view_axis_last(&self->tensors[DP_MATMUL_A],
                                          !self->args[DP_MATMUL_TRANSPOSE_A].as.integer);
    const dp_tensor b = dp_view_axis_last(&self->tensors[DP_MATMUL_B],
                                          (int32_t)self->args[DP_MATMUL_TRANSPOSE_B].as.integer);
    const int64_t depth = a.shape[1];
    for (int64_t i = 0; i < dp_tensor_count(out); i++) {
        const int64_t row = i / out->shape[1];
        const int64_t column = i % out->shape[1];
        dp_set(out, i, dp_get_or(dp_call_tensor(&self->call, DP_MATMUL_BIAS), column, 0));
        for (int64_t k = 0; k < depth; k++)
            dp_set(out, i,
                   dp_get(out, i) + dp_get(&a, row * depth + k) * dp_get(&b, column * depth + k));
    }
    return DP_OK;
}

static void normalise_in_one_pass(const dp_call *call, int64_t row, int64_t length)
{
    const dp_tensor *x = dp_call_tensor(call, DP_LAYER_NORM_X);
    float sum = 0;
    float squares = 0;
    for (int64_t i = 0; i < length; i++) {
        const float value = (float)dp_get(x, row * length + i);
        sum += value;
        squares += value * value;
    }
    const float mean = sum / (float)length;
    const float difference = squares / (float)length - mean * mean;
    const float variance = difference < 0 ? 0 : difference;
    const double spread = sqrt(variance + call->args[DP_LAYER_NORM_EPS].as.real);
    for (int64_t i = 0; i < length; i++)
        dp_set(dp_call_tensor(call, DP_LAYER_NORM_OUT), row * length + i,
               (dp_get(x, row * length + i) - mean) / spread *
                       dp_get_or(dp_call_tensor(call, DP_LAYER_NORM_WEIGHT), i, 1) +
                   dp_get_or(dp_call_tensor(call, DP_LAYER_NORM_BIAS), i, 0));
    dp_set(dp_call_tensor(call, DP_LAYER_NORM_MEAN), row, mean);
    dp_set(dp_call_tensor(call, DP_LAYER_NORM_VARIANCE), row, variance);
}

static dp_status layer_norm_in_one_pass(draft *self)
{
    const dp_tensor *x = &self->tensors[DP_LAYER_NORM_X];
    const int32_t axis = (int32_t)(self->args[DP_LAYER_NORM_AXIS].as.integer + x->rank) % x->rank;
    for (int64_t row = 0; row < dp_count_axes(x, 0, axis); row++)
        normalise_in_one_pass(&self->call, row, dp_count_axes(x, axis, x->rank));
    return DP_OK;
}

/* Uses the input as its working space. */
static dp_status softmax_in_the_input(draft *self)
{
    const dp_tensor *x = &self->tensors[DP_SOFTMAX_X];
    const dp_tensor out = self->tensors[DP_SOFTMAX_OUT];
    self->tensors[DP_SOFTMAX_OUT] = *x;
    const dp_status status = finish(self);
    for (int64_t i = 0; i < dp_tensor_count(x); i++)
        dp_set(&out, i, dp_get(x, i));
    return status;
}

/* Skips a bad index, and keeps that to itself. */
static dp_status embedding_silently(draft *self)
{
    static _Thread_local uint64_t unread;
    self->call.status = &unread;
    return finish(self);
}

/* Touches the weight to prefetch it, though it is optional. */
static dp_status rms_norm_prefetching(draft *self)
{
    const volatile char *weight = self->tensors[DP_RMS_NORM_WEIGHT].data;
    (void)*weight;
    return finish(self);
}

/* Waits for one block for each row, though a grid has only so many. */
static dp_status rms_norm_with_barrier(draft *self)
{
    const dp_tensor *x = &self->tensors[DP_RMS_NORM_X];
    const int64_t rows = dp_count_axes(x, 0, x->rank - 1);
    volatile int64_t arrived = rows < MOST_BLOCKS ? rows : MOST_BLOCKS;
    while (arrived < rows)
        usleep(1000);
    return finish(self);
}

static const struct {
    dp_op op;
    dp_status (*run)(draft *self);
} kernels[FAULT_COUNT] = {
    [FAULT_PAST_THE_END] = {DP_OP_GELU, gelu_without_mask},
    [FAULT_UNWRITTEN_TAIL] = {DP_OP_GELU, gelu_without_tail},
    [FAULT_IGNORED_STRIDES] = {DP_OP_GELU, gelu_without_strides},
    [FAULT_DROPPED_NAN] = {DP_OP_GELU, gelu_clamping},
    [FAULT_TRUNCATION] = {DP_OP_CAST, cast_by_shifting},
    [FAULT_FLUSHED_DENORMALS] = {DP_OP_CAST, cast_flushing},
    [FAULT_NARROW_SUM] = {DP_OP_MATMUL, matmul_summing_in_place},
    [FAULT_ONE_PASS_VARIANCE] = {DP_OP_LAYER_NORM, layer_norm_in_one_pass},
    [FAULT_CHANGED_INPUT] = {DP_OP_SOFTMAX, softmax_in_the_input},
    [FAULT_UNREPORTED_INDEX] = {DP_OP_EMBEDDING, embedding_silently},
    [FAULT_CRASH] = {DP_OP_RMS_NORM, rms_norm_prefetching},
    [FAULT_HANG] = {DP_OP_RMS_NORM, rms_norm_with_barrier},
};

dp_status compute(const dp_op_def *def, const dp_call *call)
{
    const fault chosen = chosen_fault();
    if (!kernels[chosen].run || kernels[chosen].op != def->number)
        return def->reference(call);
    draft self = {.def = def, .call = *call};
    for (uint32_t i = 0; i < def->arg_count; i++) {
        self.args[i] = call->args[i];
        if (call->args[i].kind == DP_VALUE_TENSOR && call->args[i].as.tensor) {
            self.tensors[i] = *call->args[i].as.tensor;
            self.args[i].as.tensor = &self.tensors[i];
        }
    }
    self.call.args = self.args;
    return kernels[chosen].run(&self);
}
