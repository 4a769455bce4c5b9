#include "lookup.h"

#include <inttypes.h>

static void add_axis(dp_lookup *lookup, int64_t length, int64_t place_stride, int64_t index_stride)
{
    const int32_t axis = lookup->places.rank++;
    lookup->indices.rank = lookup->places.rank;
    lookup->places.shape[axis] = lookup->indices.shape[axis] = length;
    lookup->places.strides[axis] = place_stride;
    lookup->indices.strides[axis] = index_stride;
}

static void add_table_axes(dp_lookup *lookup, int32_t begin, int32_t end)
{
    const dp_tensor *table = lookup->table;
    for (int32_t axis = begin; axis < end; axis++)
        add_axis(lookup, table->shape[axis], dp_count_axes(table, axis + 1, table->rank), 0);
}

static dp_lookup start(const dp_tensor *x, const dp_tensor *indices, int32_t axis, int32_t keys)
{
    return (dp_lookup){.places = {.dtype = x->dtype},
                       .indices = {.data = indices->data, .dtype = indices->dtype},
                       .keys = keys,
                       .axis = axis,
                       .from_end = true,
                       .table = x};
}

/* Puts the first `rank` axes of `indices` in the place of those that they index. */
static bool replace_axes(dp_lookup *lookup, const dp_tensor *indices, int32_t rank)
{
    const dp_tensor *x = lookup->table;
    if (x->rank - lookup->keys + rank > DP_MAX_RANK)
        return dp_refuse("x has shape %s and indices has %s, so what they name has a rank above %d",
                         dp_shape_format(x->rank, x->shape).text,
                         dp_shape_format(indices->rank, indices->shape).text, DP_MAX_RANK);
    add_table_axes(lookup, 0, lookup->axis);
    for (int32_t axis = 0; axis < rank; axis++)
        add_axis(lookup, indices->shape[axis], 0, indices->strides[axis]);
    add_table_axes(lookup, lookup->axis + lookup->keys, x->rank);
    return true;
}

bool dp_lookup_slices(const dp_tensor *x, const dp_tensor *indices, int64_t axis,
                      dp_lookup *out_lookup)
{
    *out_lookup = start(x, indices, dp_axis_index(axis, x), 1);
    return dp_expect_dtype("indices", indices, DP_I32, DP_I64) && dp_expect_axis(axis, x) &&
           replace_axes(out_lookup, indices, indices->rank);
}

bool dp_lookup_along(const dp_tensor *x, const dp_tensor *indices, int64_t axis,
                     dp_lookup *out_lookup)
{
    *out_lookup = start(x, indices, dp_axis_index(axis, x), 1);
    if (!dp_expect_dtype("indices", indices, DP_I32, DP_I64) || !dp_expect_axis(axis, x) ||
        !dp_expect_rank("indices", indices, x->rank, x->rank))
        return false;
    for (int32_t own = 0; own < x->rank; own++) {
        const int64_t in_x = own == out_lookup->axis ? 1 : x->shape[own];
        const int64_t in_indices = indices->shape[own];
        if (in_x != in_indices && in_x != 1 && in_indices != 1)
            return dp_refuse("x has shape %s and indices has %s, which do not broadcast on axis %d",
                             dp_shape_format(x->rank, x->shape).text,
                             dp_shape_format(indices->rank, indices->shape).text, own);
        add_axis(out_lookup, in_x == 1 ? in_indices : in_x,
                 in_x == 1 ? 0 : dp_count_axes(x, own + 1, x->rank),
                 in_indices == 1 ? 0 : indices->strides[own]);
    }
    return true;
}

bool dp_lookup_leading(const dp_tensor *x, const dp_tensor *indices, dp_lookup *out_lookup)
{
    *out_lookup = start(x, indices, 0, 0);
    if (!dp_expect_dtype("indices", indices, DP_I32, DP_I64) ||
        !dp_expect_rank("indices", indices, 1, DP_MAX_RANK))
        return false;
    const int64_t keys = dp_last_length(indices);
    if (keys < 1 || keys > x->rank)
        return dp_refuse("indices has rows of %" PRId64 ", but they need 1 to x's rank, %d", keys,
                         x->rank);
    out_lookup->keys = (int32_t)keys;
    out_lookup->key_stride = indices->strides[indices->rank - 1];
    return replace_axes(out_lookup, indices, indices->rank - 1);
}

int64_t dp_lookup_find(const dp_lookup *lookup, int64_t index)
{
    const dp_tensor *table = lookup->table;
    const dp_tensor *indices = &lookup->indices;
    const int64_t first = dp_tensor_offset(indices, index);
    int64_t place = dp_tensor_offset(&lookup->places, index);
    for (int32_t key = 0; key < lookup->keys; key++) {
        const int32_t axis = lookup->axis + key;
        const int64_t length = table->shape[axis];
        const int64_t at =
            dp_load_int(indices->dtype, indices->data, first + key * lookup->key_stride);
        if (at >= length || at < (lookup->from_end ? -length : 0))
            return -1;
        place += (at < 0 ? at + length : at) * dp_count_axes(table, axis + 1, table->rank);
    }
    return place;
}
