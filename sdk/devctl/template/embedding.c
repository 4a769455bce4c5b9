/* embedding: out[i] = weight[x[i]]. Every kernel has these three parts: the code that runs on the
 * device, `accepts` and `run`. devplug has checked the call's dtypes and shapes already. */
#include "kernels.h"

#include <devplug/numeric.h>

/* The call is gone by the time that the device runs, so it gets copies of what it needs. */
typedef struct embedding_arguments {
    dp_tensor x, weight, out;
    volatile uint64_t *status;
    uint64_t ticket;
} embedding_arguments;

static void embedding_on_device(const void *arguments)
{
    const embedding_arguments *job = arguments;
    const int64_t element_bytes = dp_dtype_bytes(job->weight.dtype);
    const int64_t row_bytes = job->weight.shape[1] * element_bytes;
    const int64_t row_stride = job->weight.strides[0] * element_bytes;
    const char *weight = job->weight.data;
    char *out = job->out.data;

    for (int64_t i = 0; i < dp_tensor_count(&job->x); i++) {
        const int64_t row = dp_load_int(job->x.dtype, job->x.data, dp_tensor_offset(&job->x, i));
        if (row >= 0 && row < job->weight.shape[0])
            memcpy(out + i * row_bytes, weight + row * row_stride, (size_t)row_bytes);
        else if (*job->status == 0) /* the stream's next synchronisation returns the error */
            *job->status = job->ticket | DP_FAULT_INDEX;
    }
}

/* Take the common case and say why not to the rest, which devplug then runs by another route. */
const char *embedding_accepts(const dp_call *call)
{
    const dp_tensor *weight = dp_call_tensor(call, DP_EMBEDDING_WEIGHT);
    if (weight->shape[1] > 1 && weight->strides[1] != 1)
        return "the rows of weight are not contiguous";
    if (!dp_tensor_is_contiguous(dp_call_tensor(call, DP_EMBEDDING_OUT)))
        return "out is not contiguous";
    return NULL;
}

dp_status embedding_run(const dp_call *call)
{
    const embedding_arguments job = {
        .x = *dp_call_tensor(call, DP_EMBEDDING_X),
        .weight = *dp_call_tensor(call, DP_EMBEDDING_WEIGHT),
        .out = *dp_call_tensor(call, DP_EMBEDDING_OUT),
        .status = call->status,
        .ticket = call->ticket,
    };
    return check(driver_launch(call->stream, embedding_on_device, &job, sizeof job),
                 "driver_launch");
}
