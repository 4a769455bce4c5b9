#include "move.h"

enum { LONG_FILL = 32, FILL_BYTES = 2048 };

static inline void copy_elements(int64_t width, cpu_row target, cpu_row source, int64_t length)
{
    for (int64_t index = 0; index < length; index++)
        memcpy(target.data + index * target.stride * width,
               source.data + index * source.stride * width, (size_t)width);
}

static void fill_elements(int64_t width, char *target, const char *element, int64_t length)
{
    uint64_t pattern[8] = {0};
    memcpy(pattern, element, (size_t)width);
    for (int64_t bits = 8 * width; bits < 64; bits *= 2)
        pattern[0] |= pattern[0] << bits;
    if (pattern[0] == (pattern[0] & 0xff) * (UINT64_MAX / 0xff)) {
        memset(target, *element, (size_t)(length * width));
        return;
    }
    for (size_t index = 1; index < DP_COUNT_OF(pattern); index++)
        pattern[index] = pattern[0];
    /* memcpy has wider stores than this file, and reads what it doubles from the cache. */
    const int64_t bytes = length * width;
    memcpy(target, pattern, (size_t)cpu_min(bytes, sizeof pattern));
    for (int64_t done = sizeof pattern, more; done < bytes; done += more) {
        more = cpu_min(cpu_min(done, FILL_BYTES), bytes - done);
        memcpy(target + done, target, (size_t)more);
    }
}

void cpu_copy_row(const cpu_row *target, const cpu_row *source, int64_t length)
{
    const int64_t width = dp_dtype_bytes(target->dtype);
    if (length == 0 || (target->data == source->data && target->stride == source->stride))
        return;
    if (target->stride == 1 && source->stride == 1)
        memcpy(target->data, source->data, (size_t)(length * width));
    else if (target->stride == 1 && source->stride == 0 && length >= LONG_FILL)
        fill_elements(width, target->data, source->data, length);
    else if (width == 1)
        copy_elements(1, *target, *source, length);
    else if (width == 2)
        copy_elements(2, *target, *source, length);
    else if (width == 4)
        copy_elements(4, *target, *source, length);
    else
        copy_elements(8, *target, *source, length);
}

void cpu_fill_tensor(const dp_tensor *target, const void *element)
{
    cpu_copy_tensor(target, &(dp_tensor){.data = (void *)element, .dtype = target->dtype});
}
