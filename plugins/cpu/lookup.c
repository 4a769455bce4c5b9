/* Describing a lookup; lookup_walk.c walks it. */
#include "lookup.h"

static int64_t step_of(const dp_tensor *tensor, int32_t axis)
{
    return tensor->shape[axis] == 1 ? 0 : tensor->strides[axis] * dp_dtype_bytes(tensor->dtype);
}

static cpu_lookup start(const dp_call *call, const dp_tensor *table, const dp_tensor *indices,
                        int32_t axis, int keys)
{
    cpu_lookup lookup = {.call = call,
                         .table = table->data,
                         .indices = indices->data,
                         .index_dtype = indices->dtype,
                         .keys = keys,
                         .from_end = true,
                         .skipped = -1};
    for (int key = 0; key < keys; key++)
        lookup.key[key] = (cpu_key){table->shape[axis + key], step_of(table, axis + key)};
    return lookup;
}

static void set_values(cpu_lookup *lookup, const dp_tensor *values)
{
    lookup->values = values->data;
    lookup->width = dp_dtype_bytes(values->dtype);
    for (int32_t axis = 0; axis < values->rank; axis++)
        lookup->axes[lookup->rank - values->rank + axis].values = step_of(values, axis);
}

/* Puts the first `rank` axes of `indices` in the place of those that they index. */
static void replace_axes(cpu_lookup *lookup, const dp_tensor *table, int32_t axis,
                         const dp_tensor *indices, int32_t rank)
{
    for (int32_t own = 0; own < table->rank; own++) {
        for (int32_t added = 0; own == axis && added < rank; added++)
            lookup->axes[lookup->rank++] =
                (cpu_lookup_axis){indices->shape[added], .indices = step_of(indices, added)};
        if (own < axis || own >= axis + lookup->keys)
            lookup->axes[lookup->rank++] =
                (cpu_lookup_axis){table->shape[own], .table = step_of(table, own)};
    }
}

cpu_lookup cpu_lookup_slices(const dp_call *call, const dp_tensor *table, const dp_tensor *indices,
                             int32_t axis, const dp_tensor *values)
{
    cpu_lookup lookup = start(call, table, indices, axis, 1);
    replace_axes(&lookup, table, axis, indices, indices->rank);
    set_values(&lookup, values);
    return lookup;
}

cpu_lookup cpu_lookup_along(const dp_call *call, const dp_tensor *table, const dp_tensor *indices,
                            int32_t axis, const dp_tensor *values)
{
    cpu_lookup lookup = start(call, table, indices, axis, 1);
    for (int32_t own = 0; own < table->rank; own++) {
        const bool stays = own == axis || table->shape[own] == 1;
        lookup.axes[lookup.rank++] =
            (cpu_lookup_axis){.length = (stays ? indices : table)->shape[own],
                              .table = stays ? 0 : step_of(table, own),
                              .indices = step_of(indices, own)};
    }
    set_values(&lookup, values);
    return lookup;
}

cpu_lookup cpu_lookup_leading(const dp_call *call, const dp_tensor *table, const dp_tensor *indices,
                              const dp_tensor *values)
{
    const int32_t last = indices->rank - 1;
    cpu_lookup lookup = start(call, table, indices, 0, (int)indices->shape[last]);
    lookup.key_step = step_of(indices, last);
    replace_axes(&lookup, table, 0, indices, last);
    set_values(&lookup, values);
    return lookup;
}

static bool continues(const cpu_lookup_axis *slow, const cpu_lookup_axis *fast)
{
    return slow->table == fast->table * fast->length &&
           slow->indices == fast->indices * fast->length &&
           slow->values == fast->values * fast->length;
}

void cpu_lookup_merge(cpu_lookup *lookup)
{
    cpu_lookup_axis *axes = lookup->axes;
    int kept = 0;
    for (int index = 0; index < lookup->rank; index++) {
        cpu_lookup_axis axis = axes[index];
        if (axis.length == 1)
            continue;
        if (kept > 0 && continues(&axes[kept - 1], &axis))
            axis.length *= axes[--kept].length;
        axes[kept++] = axis;
    }
    /* The elements of a scatter's run are distinct ones of the table. */
    const bool has_run =
        kept > 0 && axes[kept - 1].indices == 0 && (axes[kept - 1].table != 0 || lookup->keys == 0);
    lookup->run = has_run ? axes[--kept] : (cpu_lookup_axis){.length = 1};
    if (kept == 0)
        axes[kept++] = (cpu_lookup_axis){.length = 1};
    lookup->rank = kept;
}

int64_t cpu_lookup_runs(const cpu_lookup *lookup)
{
    int64_t count = 1;
    for (int axis = 0; axis < lookup->rank; axis++)
        count *= lookup->axes[axis].length;
    return count;
}
