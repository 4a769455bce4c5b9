/* Pooling, its gradients, and interpolate. */
#include "kernels/kernels.h"
#include "move.h"
#include "vision/filter.h"

typedef struct {
    uint32_t result; /* the first argument is always its source */
    uint32_t kernel; /* 0 for adaptive windows */
    bool maximum, backward;
} image_op;

static const image_op *op_of(const dp_call *call)
{
    return call->kernel_data;
}

static const char *accepts_image(const dp_call *call)
{
    const dp_tensor *images[] = {call->args[0].as.tensor,
                                 call->args[op_of(call)->result].as.tensor};
    for (size_t i = 0; i < DP_COUNT_OF(images); i++) {
        int64_t places = 1;
        for (int32_t axis = 2; axis < images[i]->rank; axis++)
            places *= images[i]->shape[axis];
        if (places >= INT32_MAX)
            return "the places of an image do not fit 32 bits";
    }
    return NULL;
}

static gpu_pool_window windows_of(const dp_call *call, const dp_tensor *image,
                                  const dp_tensor *pooled)
{
    const image_op *op = op_of(call);
    const dp_value *kernel = &call->args[op->kernel];
    if (!op->kernel)
        return gpu_pool_adaptive(image->shape + 2, pooled->shape + 2);
    return op->maximum ? gpu_pool_of_max(kernel, image->shape + 2, pooled->shape + 2)
                       : gpu_pool_of_average(kernel, image->shape + 2, pooled->shape + 2);
}

static dp_status run_pool(const dp_call *call)
{
    const image_op *op = op_of(call);
    const dp_tensor *source = call->args[0].as.tensor, *result = call->args[op->result].as.tensor;
    const gpu_pool_window pool =
        op->backward ? windows_of(call, result, source) : windows_of(call, source, result);
    if (op->maximum && op->backward)
        return PER_ISA(cpu_pool_max_gradient)(call, &pool, source, call->args[1].as.tensor, result);
    const dp_tensor *indices = op->maximum ? dp_call_tensor(call, op->result + 1) : NULL;
    if (indices) {
        PER_ISA(cpu_pool_indices)(&pool, source, result, indices);
        return DP_OK;
    }
    cpu_taps taps[2];
    dp_status status = DP_OK;
    for (int axis = 0; status == DP_OK && axis < 2; axis++)
        status = cpu_pool_taps(call, &pool, axis, op->backward, &taps[axis]);
    return status == DP_OK ? PER_ISA(cpu_filter)(call, source, result, taps, op->maximum) : status;
}

/* A small plane has too little work for the filter's two stages. */
static bool is_global_over_planes(const dp_tensor *image, const dp_tensor *pooled)
{
    return pooled->shape[2] * pooled->shape[3] == 1 && image->strides[3] == 1;
}

static dp_status run_adaptive_average(const dp_call *call)
{
    const dp_value x = call->args[DP_ADAPTIVE_AVG_POOL2D_X];
    const dp_value out = call->args[DP_ADAPTIVE_AVG_POOL2D_OUT];
    if (!is_global_over_planes(x.as.tensor, out.as.tensor))
        return run_pool(call);
    const dp_value args[] = {x, dp_ints((const int64_t[]){2, 3}, 2), dp_bool(true), out};
    return dp_call_op(call, DP_OP_MEAN, args, DP_COUNT_OF(args));
}

static dp_status run_adaptive_average_bwd(const dp_call *call)
{
    const dp_tensor *dout = call->args[DP_ADAPTIVE_AVG_POOL2D_BWD_DOUT].as.tensor;
    const dp_tensor *dx = call->args[DP_ADAPTIVE_AVG_POOL2D_BWD_DX].as.tensor;
    if (!is_global_over_planes(dx, dout))
        return run_pool(call);
    dp_tensor shares = dp_tensor_make(NULL, dout->dtype, dout->rank, dout->shape);
    dp_status status = dp_call_scratch(call, dp_tensor_bytes(&shares), &shares.data);
    const dp_value args[] = {dp_tensor_value(dout), dp_int(dx->shape[2] * dx->shape[3]),
                             dp_tensor_value(&shares)};
    if (status == DP_OK)
        status = dp_call_op(call, DP_OP_DIVIDE, args, DP_COUNT_OF(args));
    if (status == DP_OK)
        cpu_copy_tensor(dx, &shares);
    return status;
}

static dp_status run_interpolate(const dp_call *call)
{
    const dp_tensor *x = call->args[DP_INTERPOLATE_X].as.tensor;
    const dp_tensor *out = call->args[DP_INTERPOLATE_OUT].as.tensor;
    cpu_taps taps[DP_MAX_RANK];
    dp_status status = DP_OK;
    for (int32_t axis = 2; status == DP_OK && axis < x->rank; axis++) {
        const gpu_resize_side along =
            gpu_resize_side_of(&call->args[DP_INTERPOLATE_MODE], x, out, axis);
        status = cpu_resize_taps(call, &along, &taps[axis - 2]);
    }
    return status == DP_OK ? PER_ISA(cpu_filter)(call, x, out, taps, false) : status;
}

#define IMAGE_KERNEL(OP, function, RESULT, ...)                                                    \
    DP_KERNEL(OP, .dtypes = cpu_float_dtypes, .accepts = accepts_image, .run = (function),         \
              .data = &(const image_op){.result = DP_##OP##_##RESULT, __VA_ARGS__})

const dp_kernel PER_ISA(cpu_pooling_kernels)[] = {
    IMAGE_KERNEL(MAX_POOL2D, run_pool, OUT, .kernel = DP_MAX_POOL2D_KERNEL, .maximum = true),
    IMAGE_KERNEL(MAX_POOL2D_BWD, run_pool, DX, .kernel = DP_MAX_POOL2D_BWD_KERNEL, .maximum = true,
                 .backward = true),
    IMAGE_KERNEL(AVG_POOL2D, run_pool, OUT, .kernel = DP_AVG_POOL2D_KERNEL),
    IMAGE_KERNEL(AVG_POOL2D_BWD, run_pool, DX, .kernel = DP_AVG_POOL2D_BWD_KERNEL,
                 .backward = true),
    IMAGE_KERNEL(ADAPTIVE_MAX_POOL2D, run_pool, OUT, .maximum = true),
    IMAGE_KERNEL(ADAPTIVE_MAX_POOL2D_BWD, run_pool, DX, .maximum = true, .backward = true),
    IMAGE_KERNEL(ADAPTIVE_AVG_POOL2D, run_adaptive_average, OUT, .maximum = false),
    IMAGE_KERNEL(ADAPTIVE_AVG_POOL2D_BWD, run_adaptive_average_bwd, DX, .backward = true),
    IMAGE_KERNEL(INTERPOLATE, run_interpolate, OUT, .maximum = false),
    {0},
};
