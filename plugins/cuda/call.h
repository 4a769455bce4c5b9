/* What the plugin's own kernels all do with a call and its plan. */
#ifndef CUDA_CALL_H
#define CUDA_CALL_H

#include <stdlib.h>
#include <string.h>

#include <devplug/plugin.h>

/* 0 for a tensor that was left out. */
static inline uint64_t cuda_address_of(const dp_call *call, uint32_t index)
{
    const dp_tensor *tensor = dp_call_tensor(call, index);
    return tensor ? (uintptr_t)tensor->data : 0;
}

/* Makes the copy of a plan that dp_kernel.prepare gives back. */
static inline dp_status cuda_keep_plan(const void *plan, size_t bytes, void **out_plan)
{
    *out_plan = malloc(bytes);
    if (!*out_plan)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a plan");
    memcpy(*out_plan, plan, bytes);
    return DP_OK;
}

/* dp_kernel.release for a plan that is one block of the heap. */
static inline void cuda_free_plan(void *context, void *plan)
{
    (void)context;
    free(plan);
}

#endif
