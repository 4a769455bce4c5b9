/* Walks tensors of any strides on all threads, and hands a kernel one row of each at a time. */
#ifndef CPU_ROWS_H
#define CPU_ROWS_H

#include <devplug/plugin.h>

#include <stdbool.h>

enum { CPU_MAX_OPERANDS = 8 };

typedef struct {
    char *data;     /* NULL for an operand that was left out */
    int64_t stride; /* in elements */
    dp_dtype dtype;
    bool streamed; /* stores pass the cache by; `data` is aligned to a cache line */
} cpu_row;

typedef struct {
    const dp_call *call;
    const void *user;
    int64_t length;
    /* The dtype of all rows if they share one and have no gaps, else 0. */
    dp_dtype dense;
    cpu_row row[CPU_MAX_OPERANDS];
} cpu_rows;

typedef void cpu_row_function(const cpu_rows *rows);

typedef struct {
    const dp_call *call; /* this and `user` are only passed on */
    const void *user;
    cpu_row_function *function;
    /* Strided tensors or NULL. The others broadcast to the shape of the first. */
    const dp_tensor *operands[CPU_MAX_OPERANDS];
    /* Bit i: operand i is written once and not read, so its rows may be streamed. */
    uint32_t outputs;
    /* Bit i: operand i has one element for each row, and does not count for `dense`. */
    uint32_t scalars;
    /* How many elements' work the function does for each one, if more than 1. */
    int64_t weight;
} cpu_walk;

/* Rows are whole runs of the last axis, empty ones too. */
void cpu_walk_rows(const cpu_walk *walk);

/* For kernels that treat elements one by one: rows are whichever runs are quickest. */
void cpu_walk_elements(const cpu_walk *walk);

/* The row from element `index` on. */
static inline cpu_row cpu_row_from(cpu_row row, int64_t index)
{
    row.data += index * row.stride * dp_dtype_bytes(row.dtype);
    row.streamed = false;
    return row;
}

/* An empty tensor's address may be NULL, to which C allows nothing to be added. */
static inline char *cpu_moved(const void *data, int64_t bytes)
{
    return (char *)((uintptr_t)data + (uintptr_t)bytes);
}

/* The run of the last axis at the given indices of all others. */
static inline cpu_row cpu_tensor_row(const dp_tensor *tensor, int32_t rank, const int64_t *indices)
{
    int64_t offset = 0;
    for (int32_t axis = 0; axis < rank - 1; axis++)
        offset += indices[axis] * tensor->strides[axis];
    return (cpu_row){cpu_moved(tensor->data, offset * dp_dtype_bytes(tensor->dtype)),
                     tensor->strides[rank - 1], tensor->dtype, false};
}

/* A row of f32 without gaps. */
static inline cpu_row cpu_float_row(const float *data)
{
    return (cpu_row){(char *)data, 1, DP_F32, false};
}

static inline int64_t cpu_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t cpu_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t cpu_divide_up(int64_t value, int64_t unit)
{
    return (value + unit - 1) / unit;
}

static inline int64_t cpu_round_up(int64_t value, int64_t unit)
{
    return cpu_divide_up(value, unit) * unit;
}

#endif
