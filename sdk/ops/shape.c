#include "shape.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

dp_shape_text dp_shape_format(int32_t rank, const int64_t *shape)
{
    dp_shape_text result = {"["};
    size_t used = 1;
    for (int32_t axis = 0; axis < rank; axis++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    result.text[used] = ']';
    return result;
}

static bool has_shape(const dp_tensor *tensor, int32_t rank, const int64_t *shape)
{
    return tensor->rank == rank && memcmp(tensor->shape, shape, (size_t)rank * sizeof *shape) == 0;
}

bool dp_expect_rank(const char *name, const dp_tensor *tensor, int32_t lowest, int32_t highest)
{
    if (!tensor || (tensor->rank >= lowest && tensor->rank <= highest))
        return true;
    const bool too_low = tensor->rank < lowest;
    const char *limit = too_low ? "at least " : "at most ";
    return dp_refuse("%s has shape %s, but its rank must be %s%d", name,
                     dp_shape_format(tensor->rank, tensor->shape).text,
                     lowest == highest ? "" : limit, too_low ? lowest : highest);
}

bool dp_expect_shape(const char *name, const dp_tensor *tensor, int32_t rank, const int64_t *shape,
                     const char *why)
{
    return !tensor || has_shape(tensor, rank, shape) ||
           dp_refuse("%s has shape %s, but must have %s, %s", name,
                     dp_shape_format(tensor->rank, tensor->shape).text,
                     dp_shape_format(rank, shape).text, why);
}

bool dp_expect_dtype(const char *name, const dp_tensor *tensor, dp_dtype one, dp_dtype other)
{
    return !tensor || tensor->dtype == one || tensor->dtype == other ||
           dp_refuse("%s has dtype %s, but must have %s%s%s", name, dp_dtype_name(tensor->dtype),
                     dp_dtype_name(one), one == other ? "" : " or ",
                     one == other ? "" : dp_dtype_name(other));
}

bool dp_expect_same_dtype(const char *name, const dp_tensor *tensor, const char *model_name,
                          const dp_tensor *model)
{
    return !tensor || !model || tensor->dtype == model->dtype ||
           dp_refuse("%s has dtype %s, but %s has %s", name, dp_dtype_name(tensor->dtype),
                     model_name, dp_dtype_name(model->dtype));
}

bool dp_expect_like(const char *name, const dp_tensor *tensor, const char *model_name,
                    const dp_tensor *model)
{
    if (tensor && !has_shape(tensor, model->rank, model->shape))
        return dp_refuse("%s has shape %s, but %s has %s", name,
                         dp_shape_format(tensor->rank, tensor->shape).text, model_name,
                         dp_shape_format(model->rank, model->shape).text);
    return dp_expect_same_dtype(name, tensor, model_name, model);
}

bool dp_expect_row_of_x(const char *name, const dp_tensor *tensor, const dp_tensor *x)
{
    if (tensor && !has_shape(tensor, SHAPE(dp_last_length(x))))
        return dp_refuse("%s has shape %s, but x's last axis has %" PRId64 " elements", name,
                         dp_shape_format(tensor->rank, tensor->shape).text, dp_last_length(x));
    return dp_expect_same_dtype(name, tensor, "x", x);
}

bool dp_expect_axis(int64_t axis, const dp_tensor *x)
{
    return (axis >= -x->rank && axis < x->rank) ||
           dp_refuse("axis %" PRId64 " is out of range: x has shape %s", axis,
                     dp_shape_format(x->rank, x->shape).text);
}

bool dp_expect_epsilon(double eps)
{
    return (eps >= 0 && isfinite(eps)) ||
           dp_refuse("eps is %g, but must be finite and not negative", eps);
}

bool dp_expect_list(const char *name, const dp_value *list, int32_t axes, bool two_sided,
                    int64_t least)
{
    const int64_t count = list->kind == DP_VALUE_INTS ? list->count : 0;
    if (count > 1 && count != axes && !(two_sided && count == 2 * (int64_t)axes))
        return dp_refuse("%s has %" PRId64 " values, but must have one, or %s for each of the %d "
                         "spatial axes",
                         name, count, two_sided ? "one or two" : "one", axes);
    for (int64_t i = 0; i < count; i++)
        if (list->as.integers[i] < least || list->as.integers[i] > INT32_MAX)
            return dp_refuse("%s holds %" PRId64 ", but its values must be from %" PRId64 " to %d",
                             name, list->as.integers[i], least, INT32_MAX);
    return true;
}

bool dp_expect_shape_attribute(const dp_value *shape, dp_dtype dtype, dp_tensor *out_tensor)
{
    if (shape->count > DP_MAX_RANK)
        return dp_refuse("shape has %u lengths; ranks run from 0 to %d", shape->count, DP_MAX_RANK);
    *out_tensor = dp_tensor_make(NULL, dtype, (int32_t)shape->count, shape->as.integers);
    return true;
}

bool dp_broadcast_shapes(const dp_tensor *a, const dp_tensor *b, int32_t kept, dp_tensor *out)
{
    out->rank = a->rank > b->rank ? a->rank : b->rank;
    for (int32_t back = kept + 1; back <= out->rank; back++) {
        const int64_t left = back <= a->rank ? a->shape[a->rank - back] : 1;
        const int64_t right = back <= b->rank ? b->shape[b->rank - back] : 1;
        if (left != right && left != 1 && right != 1)
            return false;
        out->shape[out->rank - back] = left == 1 ? right : left;
    }
    return true;
}
