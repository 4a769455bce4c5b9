#include "move.h"
#include "blocks.h"

static inline void copy_elements(int64_t width, cpu_row target, cpu_row source, int64_t length)
{
    for (int64_t index = 0; index < length; index++)
        memcpy(target.data + index * target.stride * width,
               source.data + index * source.stride * width, (size_t)width);
}

void cpu_copy_row(const cpu_row *target, const cpu_row *source, int64_t length)
{
    const int64_t width = dp_dtype_bytes(target->dtype);
    if (length == 0 || (target->data == source->data && target->stride == source->stride))
        return;
    if (target->stride == 1 && source->stride == 1)
        memcpy(target->data, source->data, (size_t)(length * width));
    else if (width == 1)
        copy_elements(1, *target, *source, length);
    else if (width == 2)
        copy_elements(2, *target, *source, length);
    else if (width == 4)
        copy_elements(4, *target, *source, length);
    else
        copy_elements(8, *target, *source, length);
}

static void copy_rows(const cpu_rows *rows)
{
    cpu_copy_row(&rows->row[0], &rows->row[1], rows->length);
}

void cpu_copy_tensor(const dp_tensor *target, const dp_tensor *source)
{
    const int64_t count = dp_tensor_count(target);
    if (count == 0)
        return;
    if (count == dp_tensor_count(source) && target->data != source->data &&
        dp_tensor_is_contiguous(target) && dp_tensor_is_contiguous(source))
        cpu_copy_bytes(target->data, source->data, dp_tensor_bytes(target));
    else
        cpu_walk_elements(&(cpu_walk){.function = copy_rows, .operands = {target, source}});
}
