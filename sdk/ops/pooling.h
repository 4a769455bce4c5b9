/* What the definitions of the pooling operators share. */
#ifndef DP_OPS_POOLING_H
#define DP_OPS_POOLING_H

#include "../gpu/host/pool_window.h"
#include "define.h"

/* Each reads the attributes that start at `kernel`, in the order of its operator, for an image
 * of `size`. Like a dp_expect_* function it is false after dp_fail. */
bool dp_pool_read_max(const dp_value *kernel, const int64_t *size, gpu_pool_window *out_pool);
bool dp_pool_read_average(const dp_value *kernel, const int64_t *size, gpu_pool_window *out_pool);
bool dp_pool_adapt(const int64_t *size, const int64_t *pooled, gpu_pool_window *out_pool);

/* The attribute called `name`, as a height and a width. */
bool dp_pool_read_size(const char *name, const dp_value *size, int64_t *out_size);

/* The batch, the channels and the dtype of `model`, with the size of the pool's result. */
dp_tensor dp_pool_output(const gpu_pool_window *pool, const dp_tensor *model);
bool dp_expect_pooled(const gpu_pool_window *pool, const dp_tensor *dout, const dp_tensor *x);

/* The references. With `bounding` they write the tolerance in place of the result. */
void dp_pool_max(const gpu_pool_window *pool, const dp_tensor *x, const dp_tensor *out,
                 const dp_tensor *indices);
void dp_pool_average(const gpu_pool_window *pool, const dp_tensor *x, const dp_tensor *out,
                     bool bounding);
/* The gradient of the maximum of `x`, or of the average if that is NULL. */
dp_status dp_pool_gradient(const gpu_pool_window *pool, const dp_tensor *dout, const dp_tensor *x,
                           const dp_tensor *dx, bool bounding);

/* A maximum is exact, but for the sign of a zero. */
dp_status dp_pool_max_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds);

#define POOL_WINDOW_ARGS(first)                                                                    \
    [first] = ARG(DP_VALUE_INTS, 0, "kernel", "the window's height and width, or one for both"),   \
    ARG(DP_VALUE_INTS, DP_ARG_OPTIONAL, "strides", "one or two; by default `kernel`"),             \
    ARG(DP_VALUE_INTS, DP_ARG_OPTIONAL, "paddings",                                                \
        "one, two, or top, bottom, left and right; each shorter than the window; by default 0")
#define POOL_CEIL_ARG BOOL_OPTION("ceil_mode", false, "keeps a last window that overhangs")

#endif
