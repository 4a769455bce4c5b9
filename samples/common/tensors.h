/* Small helpers over devplug. */
#ifndef SAMPLES_TENSORS_H
#define SAMPLES_TENSORS_H

#include "failure.h"

#include <devplug/devplug.h>

/* Turns devplug's error into this program's. */
static inline bool ok(dp_status status)
{
    return status == DP_OK || FAIL("%s", dp_last_error());
}

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

/* A rank and a shape, as arguments. */
#define SHAPE(...)                                                                                 \
    (int32_t) DP_COUNT_OF(((const int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__})

static inline dp_tensor vector(void *data, dp_dtype dtype, int64_t length)
{
    return dp_tensor_make(data, dtype, 1, &length);
}

static inline dp_tensor matrix(void *data, dp_dtype dtype, int64_t rows, int64_t columns)
{
    return dp_tensor_make(data, dtype, 2, (int64_t[]){rows, columns});
}

/* Gives memory to a tensor that has its shape. */
static inline bool tensor_alloc(dp_stream *stream, dp_tensor *tensor)
{
    return ok(dp_memory_alloc(stream, dp_tensor_bytes(tensor), &tensor->data));
}

/* The same, and fills it from the host before returning. */
static inline bool tensor_create(dp_stream *stream, const void *values, dp_tensor *tensor)
{
    return tensor_alloc(stream, tensor) &&
           ok(dp_copy_to_device(stream, tensor->data, values, dp_tensor_bytes(tensor))) &&
           ok(dp_stream_synchronize(stream));
}

static inline bool free_each(dp_stream *stream, void *const *blocks, size_t count)
{
    bool good = true;
    for (size_t i = 0; i < count; i++)
        good = (!blocks[i] || ok(dp_memory_free(stream, blocks[i]))) && good;
    return good;
}

/* Frees the device memory at the addresses that follow, any of which may be NULL. */
#define FREE_ALL(stream, ...)                                                                      \
    free_each(stream, (void *[]){__VA_ARGS__}, DP_COUNT_OF(((void *[]){__VA_ARGS__})))

/* A view of `count` indices of one axis. */
static inline dp_tensor slice(dp_tensor tensor, int axis, int64_t first, int64_t count)
{
    tensor.data = (char *)tensor.data + first * tensor.strides[axis] * dp_dtype_bytes(tensor.dtype);
    tensor.shape[axis] = count;
    return tensor;
}

#endif
