/* Other views of a tensor's elements, which turn an operator's axes into rows. */
#ifndef CPU_VIEWS_H
#define CPU_VIEWS_H

#include <devplug/plugin.h>

#include <stdbool.h>

/* An `axis` attribute, which may count from the end. */
static inline int32_t cpu_axis(const dp_call *call, uint32_t index, const dp_tensor *tensor)
{
    const int64_t axis = call->args[index].as.integer;
    return (int32_t)(axis < 0 ? axis + tensor->rank : axis);
}

/* Element `index` of a vector of integers. */
int64_t cpu_index_at(const dp_tensor *vector, int64_t index);

/* Half 0 or 1 of the last axis. */
dp_tensor cpu_view_half(const dp_tensor *tensor, int half);

/* With `axis` moved to the end. */
dp_tensor cpu_view_axis_last(const dp_tensor *tensor, int32_t axis);

/* With axes of length 1 added at the end, up to `rank`. */
dp_tensor cpu_view_padded(const dp_tensor *tensor, int32_t rank);

/* Joins `axis` and all later axes into one. Where the strides do not allow that, the result is in
 * the call's scratch memory instead, and holds a copy if `read` is set. */
dp_status cpu_flatten(const dp_call *call, const dp_tensor *tensor, int32_t axis, bool read,
                      dp_tensor *out_flat);

/* Completes the writing of `tensor` through what cpu_flatten gave for it. */
void cpu_unflatten(const dp_tensor *tensor, const dp_tensor *flat);

#endif
