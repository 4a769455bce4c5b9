/* Decides how a device runs a checked call. Nothing here queues work. */
#ifndef DP_CORE_ROUTE_H
#define DP_CORE_ROUTE_H

#include "arguments.h"
#include "device.h"

typedef enum dpi_method {
    DPI_NOTHING, /* every output is empty */
    DPI_KERNEL,
    DPI_STAGED, /* a kernel, between casts or contiguous copies */
    DPI_COMPOSITION,
    DPI_HOST
} dpi_method;

/* The tensors that a kernel gets as contiguous copies, numbers among them, and those that become
 * f32. */
typedef struct dpi_staging {
    uint32_t copied;
    uint32_t widened;
} dpi_staging;

typedef struct dpi_choice {
    dpi_method method;
    const dp_kernel *kernel; /* these three for DPI_KERNEL */
    void *plan;
    uint64_t scratch_bytes;
    dpi_staging staging;
    uint32_t deviations; /* of every kernel on the way */
} dpi_choice;

/* One level of operators that call operators. A plugin's services find it from its `call`. */
typedef struct dpi_frame {
    dp_call call;
    dp_device *device;
    dp_stream *stream; /* a dry run with one leaves its plans there */
    const struct dpi_frame *parent;
    enum { DPI_PURE, DPI_DRY, DPI_LIVE } mode; /* a pure callback may use no service */
    uintptr_t made_up;                         /* the next address of a dry run */
    uint32_t deviations;                       /* of the calls that a dry run has made */
} dpi_frame;

/* For a callback that takes `arguments`. `kernel` and `parent` may be NULL. Inline, because
 * copying a frame that was just written stalls every call. */
static inline dpi_frame dpi_frame_make(dp_device *device, dpi_arguments *arguments,
                                       const dp_kernel *kernel, const dpi_frame *parent)
{
    for (uint32_t i = arguments->op->def.arg_count; kernel && i < kernel->arg_count; i++)
        arguments->values[i] = dp_none();
    return (dpi_frame){.call = {.size = sizeof(dp_call),
                                .op = arguments->op->def.number,
                                .context = device->context,
                                .args = arguments->values,
                                .kernel_data = kernel ? kernel->data : NULL},
                       .device = device,
                       .parent = parent,
                       .mode = DPI_PURE};
}

/* Whether argument `index` is as if it were left out, so that a kernel need not know it. */
bool dpi_argument_is_default(const dpi_arguments *arguments, uint32_t index);

/* Adds to `why` what was chosen, or why each way was not. */
dp_status dpi_route_choose(dp_device *device, dpi_arguments *arguments, const dpi_frame *parent,
                           dpi_choice *out_choice, dpi_text *why);
void dpi_choice_release(dp_device *device, dpi_choice *choice);

/* Checks and plans a call of `parent`. DP_ERROR_UNSUPPORTED if it would leave the device. */
dp_status dpi_route_rehearse(dpi_frame *parent, dp_op op, const dp_value *args, uint32_t count);

/* The kernels that a device has for an operator, in order. `cursor` starts as 0. */
const dp_kernel *dpi_kernel_next(const dp_device *device, const dpi_op *op, uint32_t *cursor);

/* NULL if the kernel takes the call's dtype and knows every argument that is set. */
const char *dpi_kernel_mismatch(const dp_kernel *kernel, const dpi_arguments *arguments);

static inline dp_route dpi_method_route(dpi_method method)
{
    return method <= DPI_KERNEL ? DP_ROUTE_NATIVE
           : method == DPI_HOST ? DP_ROUTE_HOST
                                : DP_ROUTE_COMPOSED;
}

/* staging.c */

/* A call whose staged tensors are replaced, by tensors with the least alignment of scratch memory.
 */
typedef struct dpi_staged {
    dpi_arguments arguments;
    dp_tensor tensors[DP_MAX_ARGS];
} dpi_staged;

void dpi_staged_make(const dp_device *device, const dpi_arguments *arguments, dpi_staging staging,
                     dpi_staged *out_staged);

/* Copies in, calls the operator and copies out, through the frame's services: dry or live. */
dp_status dpi_staging_run(const dpi_frame *frame, const dpi_arguments *arguments,
                          dpi_staging staging);

#endif
