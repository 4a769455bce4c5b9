/* Runs a kernel on contiguous or widened copies of the tensors that it would not take. */
#include "route.h"

#include "builtins.h"
#include "device.h"
#include "util.h"

void dpi_staged_make(const dp_device *device, const dpi_arguments *arguments, dpi_staging staging,
                     dpi_staged *out_staged)
{
    void *least_aligned = (void *)(uintptr_t)device->properties.alignment;
    out_staged->arguments = *arguments;
    out_staged->arguments.tensors |= staging.copied;
    const dp_tensor number = {.dtype = staging.widened ? DP_F32 : dpi_arguments_dtype(arguments)};
    DPI_FOR_EACH_BIT (i, staging.copied) {
        const dp_tensor *tensor =
            arguments->tensors >> i & 1 ? dpi_argument_tensor(arguments, i) : &number;
        const dp_dtype dtype = staging.widened >> i & 1 ? DP_F32 : tensor->dtype;
        out_staged->tensors[i] = dp_tensor_make(least_aligned, dtype, tensor->rank, tensor->shape);
        out_staged->arguments.values[i] = dp_tensor_value(&out_staged->tensors[i]);
    }
}

static dp_status transfer(const dp_call *call, const dp_tensor *source, const dp_tensor *target)
{
    if (source->dtype == target->dtype) {
        const dp_value args[] = {dp_tensor_value(source), dp_tensor_value(target)};
        return dp_call_op(call, dp_builtins.relayout, args, DP_COUNT_OF(args));
    }
    const dp_value args[] = {dp_tensor_value(source), dp_dtype_value(target->dtype),
                             dp_tensor_value(target)};
    return dp_call_op(call, dp_builtins.convert, args, DP_COUNT_OF(args));
}

static dp_status fill(const dp_call *call, dp_value number, const dp_tensor *target)
{
    const dp_value args[] = {number, dp_ints(NULL, 0), dp_dtype_value(target->dtype),
                             dp_tensor_value(target)};
    return dp_call_op(call, dp_builtins.fill, args, DP_COUNT_OF(args));
}

dp_status dpi_staging_run(const dpi_frame *frame, const dpi_arguments *arguments,
                          dpi_staging staging)
{
    const dp_call *call = &frame->call;
    const dpi_op *op = arguments->op;
    dpi_staged staged;
    dpi_staged_make(frame->device, arguments, staging, &staged);
    dp_status status = DP_OK;
    DPI_FOR_EACH_BIT (i, staging.copied) {
        dp_tensor *copy = &staged.tensors[i];
        if (status == DP_OK)
            status = dp_call_scratch(call, dp_tensor_bytes(copy), &copy->data);
        if (status == DP_OK && !(op->outputs >> i & 1))
            status = arguments->tensors >> i & 1
                         ? transfer(call, dpi_argument_tensor(arguments, i), copy)
                         : fill(call, arguments->values[i], copy);
    }
    if (status == DP_OK)
        status = dp_call_op(call, call->op, staged.arguments.values, op->def.arg_count);
    DPI_FOR_EACH_BIT (i, staging.copied & op->outputs)
        if (status == DP_OK)
            status = transfer(call, &staged.tensors[i], dpi_argument_tensor(arguments, i));
    return status;
}
