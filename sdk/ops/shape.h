/* What shape rules share. A dp_expect_* function returns false after dp_fail, and passes an
 * optional tensor that was left out, so a rule is one chain of them ended by dp_verdict. */
#ifndef DP_OPS_SHAPE_H
#define DP_OPS_SHAPE_H

#include <devplug/plugin.h>

#include <stdbool.h>

/* A rank and a shape as two arguments: SHAPE(rows, 2 * half). */
#define SHAPE(...)                                                                                 \
    (int32_t) DP_COUNT_OF(((const int64_t[]){__VA_ARGS__})), ((const int64_t[]){__VA_ARGS__})

typedef struct dp_shape_text {
    char text[DP_MAX_RANK * 22 + 3];
} dp_shape_text;

/* "[2, 3]" */
dp_shape_text dp_shape_format(int32_t rank, const int64_t *shape);

static inline dp_status dp_verdict(bool valid)
{
    return valid ? DP_OK : DP_ERROR_INVALID_ARGUMENT;
}

/* Fails with the message, and is false. */
#define dp_refuse(...) (dp_fail(DP_ERROR_INVALID_ARGUMENT, __VA_ARGS__), false)

bool dp_expect_rank(const char *name, const dp_tensor *tensor, int32_t lowest, int32_t highest);
/* `why` ends the sentence "x has shape [7], but must have [8], ...". */
bool dp_expect_shape(const char *name, const dp_tensor *tensor, int32_t rank, const int64_t *shape,
                     const char *why);
/* One of two dtypes, which may be the same. */
bool dp_expect_dtype(const char *name, const dp_tensor *tensor, dp_dtype one, dp_dtype other);
bool dp_expect_same_dtype(const char *name, const dp_tensor *tensor, const char *model_name,
                          const dp_tensor *model);
/* The same dtype and shape. */
bool dp_expect_like(const char *name, const dp_tensor *tensor, const char *model_name,
                    const dp_tensor *model);
/* A vector of x's dtype, as long as x's last axis. */
bool dp_expect_row_of_x(const char *name, const dp_tensor *tensor, const dp_tensor *x);
/* `axis` names one of x's, from either end. */
bool dp_expect_axis(int64_t axis, const dp_tensor *x);
bool dp_expect_epsilon(double eps);
/* An attribute of a sliding window: no values, one, or one for each spatial axis, or two for each
 * if `two_sided`; all from `least` to INT32_MAX. */
bool dp_expect_list(const char *name, const dp_value *list, int32_t axes, bool two_sided,
                    int64_t least);

/* Makes *out_tensor a tensor of `dtype` whose shape is the attribute `shape`. */
bool dp_expect_shape_attribute(const dp_value *shape, dp_dtype dtype, dp_tensor *out_tensor);

/* Broadcasts the shapes of a and b, leaving out their last `kept` axes, into out's rank and shape.
 * Returns false, without a message, if they do not fit. */
bool dp_broadcast_shapes(const dp_tensor *a, const dp_tensor *b, int32_t kept, dp_tensor *out);

static inline int32_t dp_axis_index(int64_t axis, const dp_tensor *tensor)
{
    return (int32_t)(axis < 0 ? axis + tensor->rank : axis);
}

static inline int64_t dp_last_length(const dp_tensor *tensor)
{
    return tensor->shape[tensor->rank - 1];
}

static inline int64_t dp_count_blocks(int64_t length, int64_t block)
{
    return length / block + (length % block != 0);
}

/* A contiguous tensor of the model's shape, without data. */
static inline dp_tensor dp_shaped_like(const dp_tensor *model, dp_dtype dtype)
{
    return dp_tensor_make(NULL, dtype, model->rank, model->shape);
}

#endif
