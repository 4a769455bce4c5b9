/* How references reach the elements of host tensors, whatever their strides. */
#ifndef DP_OPS_ELEMENTS_H
#define DP_OPS_ELEMENTS_H

#include <devplug/numeric.h>

static inline double dp_get(const dp_tensor *tensor, int64_t index)
{
    return dp_load(tensor->dtype, tensor->data, dp_tensor_offset(tensor, index));
}

static inline double dp_get_or(const dp_tensor *optional, int64_t index, double absent)
{
    return optional ? dp_get(optional, index) : absent;
}

static inline int64_t dp_get_int(const dp_tensor *tensor, int64_t index)
{
    return dp_load_int(tensor->dtype, tensor->data, dp_tensor_offset(tensor, index));
}

/* Rounds once. Does nothing to an optional output that was left out. */
static inline void dp_set(const dp_tensor *tensor, int64_t index, double value)
{
    if (tensor)
        dp_store(tensor->dtype, tensor->data, dp_tensor_offset(tensor, index), value);
}

static inline void dp_set_int(const dp_tensor *tensor, int64_t index, int64_t value)
{
    dp_store_int(tensor->dtype, tensor->data, dp_tensor_offset(tensor, index), value);
}

/* An operand or a scalar as a tensor: a number is seen in place, as an f64 or i64 of rank 0. */
static inline dp_tensor dp_view_operand(const dp_value *value)
{
    if (value->kind == DP_VALUE_TENSOR)
        return *value->as.tensor;
    return (dp_tensor){.data = (void *)&value->as,
                       .dtype = value->kind == DP_VALUE_FLOAT ? DP_F64 : DP_I64};
}

/* Writes an integer that wraps round, where dp_set_int would saturate. */
static inline void dp_set_wrapped(const dp_tensor *tensor, int64_t index, uint64_t value)
{
    const int64_t width = dp_dtype_bytes(tensor->dtype);
    memcpy((char *)tensor->data + dp_tensor_offset(tensor, index) * width, &value, (size_t)width);
}

/* Moves the bits of `count` consecutive elements between tensors of one dtype. */
void dp_move(const dp_tensor *target, int64_t target_index, const dp_tensor *source,
             int64_t source_index, int64_t count);

/* The product of the lengths of the axes from `begin` up to `end`. */
int64_t dp_count_axes(const dp_tensor *tensor, int32_t begin, int32_t end);

/* The tensor seen in the shape of `model`, except that it keeps its own last `kept` axes. */
dp_tensor dp_view_broadcast(const dp_tensor *tensor, const dp_tensor *model, int32_t kept);

/* The tensor with `axis` moved to the end and the others in their order. */
dp_tensor dp_view_axis_last(const dp_tensor *tensor, int32_t axis);

/* The vector along the last axis that is number `row` in row-major order. */
dp_tensor dp_view_row(const dp_tensor *tensor, int64_t row);

/* `count` places of the first axis. An optional tensor that was left out gives a dtype of 0. */
dp_tensor dp_view_range(const dp_tensor *tensor, int64_t first, int64_t count);

/* One place of the first axis, without that axis. The same holds for a tensor left out. */
dp_tensor dp_view_at(const dp_tensor *tensor, int64_t place);

void dp_fill_zeros(const dp_tensor *tensor);

#endif
