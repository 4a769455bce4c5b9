#include "pooling.h"

#include <inttypes.h>
#include <stdlib.h>

static bool count_windows(gpu_pool_side *axis, bool ceil_mode, const char *name)
{
    const int64_t extent = gpu_pool_extent(axis);
    const int64_t padding = axis->before > axis->after ? axis->before : axis->after;
    if (axis->input < 1 || axis->input > INT64_C(1) << 60)
        return dp_refuse("the image's %s is %" PRId64 ", which cannot be pooled", name,
                         axis->input);
    if (padding >= extent)
        return dp_refuse("paddings holds %" PRId64
                         ", but must be less than the window's %s of %" PRId64,
                         padding, name, extent);
    if (axis->before > 0 && axis->dilation > axis->input)
        return dp_refuse("dilations holds %" PRId64 ", so a window could step from the padding "
                         "over the image's %s of %" PRId64,
                         axis->dilation, name, axis->input);
    const int64_t padded = axis->before + axis->input + axis->after;
    const int64_t room = padded - extent + (ceil_mode ? axis->stride - 1 : 0);
    if (room < 0)
        return dp_refuse("the window's %s is %" PRId64 ", but the padded image's is only %" PRId64,
                         name, extent, padded);
    axis->output = room / axis->stride + 1;
    axis->output -= (axis->output - 1) * axis->stride >= axis->before + axis->input;
    return true;
}

static bool expect_lists(const dp_value *kernel)
{
    return (kernel->count > 0 || dp_refuse("kernel has no values")) &&
           dp_expect_list("kernel", kernel, 2, false, 1) &&
           dp_expect_list("strides", &kernel[1], 2, false, 1) &&
           dp_expect_list("paddings", &kernel[2], 2, true, 0);
}

static bool count_both(gpu_pool_window *pool, const dp_value *ceil_mode)
{
    return count_windows(&pool->axes[0], ceil_mode->as.integer, "height") &&
           count_windows(&pool->axes[1], ceil_mode->as.integer, "width");
}

bool dp_pool_read_max(const dp_value *kernel, const int64_t *size, gpu_pool_window *out_pool)
{
    enum { DILATIONS = 3, CEIL_MODE };
    if (!expect_lists(kernel) || !dp_expect_list("dilations", &kernel[DILATIONS], 2, false, 1))
        return false;
    *out_pool = gpu_pool_of_max(kernel, size, size);
    return count_both(out_pool, &kernel[CEIL_MODE]);
}

bool dp_pool_read_average(const dp_value *kernel, const int64_t *size, gpu_pool_window *out_pool)
{
    enum { CEIL_MODE = 3 };
    if (!expect_lists(kernel))
        return false;
    *out_pool = gpu_pool_of_average(kernel, size, size);
    if (out_pool->divisor < 0)
        return dp_refuse("divisor is %" PRId64 ", but must not be negative", out_pool->divisor);
    return count_both(out_pool, &kernel[CEIL_MODE]);
}

bool dp_pool_adapt(const int64_t *size, const int64_t *pooled, gpu_pool_window *out_pool)
{
    *out_pool = gpu_pool_adaptive(size, pooled);
    for (int i = 0; i < 2; i++)
        if (size[i] < 1 || pooled[i] < 1 || size[i] > (INT64_C(1) << 62) / pooled[i])
            return dp_refuse("an image of %s cannot be pooled to %s: lengths must be positive, "
                             "and their products at most 2^62",
                             dp_shape_format(2, size).text, dp_shape_format(2, pooled).text);
    return true;
}

bool dp_pool_read_size(const char *name, const dp_value *size, int64_t *out_size)
{
    if (size->count != 1 && size->count != 2)
        return dp_refuse("%s has %u values, but must have 1 or 2", name, size->count);
    out_size[0] = size->as.integers[0];
    out_size[1] = size->as.integers[size->count - 1];
    return true;
}

dp_tensor dp_pool_output(const gpu_pool_window *pool, const dp_tensor *model)
{
    return (dp_tensor){
        .dtype = model->dtype,
        .rank = 4,
        .shape = {model->shape[0], model->shape[1], pool->axes[0].output, pool->axes[1].output}};
}

bool dp_expect_pooled(const gpu_pool_window *pool, const dp_tensor *dout, const dp_tensor *x)
{
    const dp_tensor pooled = dp_pool_output(pool, x);
    return dp_expect_shape("dout", dout, 4, pooled.shape, "that of the pooled image") &&
           dp_expect_same_dtype("dout", dout, "x", x);
}

typedef struct window {
    gpu_pool_places rows, columns;
    int64_t width;
    int64_t plane; /* the index of its image's first element */
} window;

/* The window of element `index` of the result. */
static window window_of(const gpu_pool_window *pool, int64_t index)
{
    const gpu_pool_side *down = &pool->axes[0];
    const gpu_pool_side *across = &pool->axes[1];
    const int64_t row = index / across->output;
    return (window){.rows = gpu_pool_span(down, row % down->output),
                    .columns = gpu_pool_span(across, index % across->output),
                    .width = across->input,
                    .plane = row / down->output * down->input * across->input};
}

static int64_t area_of(const window *at)
{
    return at->rows.count * at->columns.count;
}

/* The index in x of a window's element number `tap`. */
static int64_t index_of(const window *at, int64_t tap)
{
    const int64_t columns = at->columns.count;
    return at->plane + (at->rows.first + tap / columns * at->rows.step) * at->width +
           at->columns.first + tap % columns * at->columns.step;
}

static double divisor_of(const gpu_pool_window *pool, const window *at)
{
    if (pool->divisor)
        return (double)pool->divisor;
    return (double)(pool->counts_padding ? at->rows.padded * at->columns.padded : area_of(at));
}

static int64_t index_of_largest(const window *at, const dp_tensor *x)
{
    int64_t best = index_of(at, 0);
    double largest = dp_get(x, best);
    for (int64_t tap = 1, area = area_of(at); tap < area && !isnan(largest); tap++) {
        const int64_t index = index_of(at, tap);
        const double value = dp_get(x, index);
        if (value > largest || isnan(value)) {
            largest = value;
            best = index;
        }
    }
    return best;
}

void dp_pool_max(const gpu_pool_window *pool, const dp_tensor *x, const dp_tensor *out,
                 const dp_tensor *indices)
{
    for (int64_t i = dp_tensor_count(out); i-- > 0;) {
        const window at = window_of(pool, i);
        const int64_t best = index_of_largest(&at, x);
        dp_move(out, i, x, best, 1);
        if (indices)
            dp_set_int(indices, i, best - at.plane);
    }
}

dp_status dp_pool_max_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    (void)args;
    (void)dtype;
    (void)bounds;
    return DP_OK;
}

/* The share of its terms' magnitudes by which a sum of quotients may be off. */
static double error_share(int64_t terms)
{
    return dp_sum_error(terms) + 6 * F32_ROUNDING;
}

void dp_pool_average(const gpu_pool_window *pool, const dp_tensor *x, const dp_tensor *out,
                     bool bounding)
{
    for (int64_t i = dp_tensor_count(out); i-- > 0;) {
        const window at = window_of(pool, i);
        const int64_t area = area_of(&at);
        double sum = 0;
        for (int64_t tap = 0; tap < area; tap++) {
            const double value = dp_get(x, index_of(&at, tap));
            sum += bounding ? fabs(value) : value;
        }
        dp_set(out, i, sum / divisor_of(pool, &at) * (bounding ? error_share(area) : 1));
    }
}

typedef struct total {
    double sum;
    int64_t terms;
} total;

static void add_term(total *to, double term)
{
    to->sum += term;
    to->terms++;
}

dp_status dp_pool_gradient(const gpu_pool_window *pool, const dp_tensor *dout, const dp_tensor *x,
                           const dp_tensor *dx, bool bounding)
{
    if (dp_tensor_count(dx) == 0)
        return DP_OK;
    const int64_t pixels = dp_count_axes(dx, 2, 4);
    const int64_t windows = dp_count_axes(dout, 2, 4);
    total *totals = calloc((size_t)pixels, sizeof *totals);
    if (!totals)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for %" PRId64 " sums", pixels);
    for (int64_t plane = 0; plane < dp_count_axes(dx, 0, 2); plane++) {
        for (int64_t i = plane * windows; i < (plane + 1) * windows; i++) {
            const window at = window_of(pool, i);
            const double term = bounding ? fabs(dp_get(dout, i)) : dp_get(dout, i);
            if (x)
                add_term(&totals[index_of_largest(&at, x) - at.plane], term);
            for (int64_t tap = x ? 0 : area_of(&at); tap-- > 0;)
                add_term(&totals[index_of(&at, tap) - at.plane], term / divisor_of(pool, &at));
        }
        for (int64_t i = 0; i < pixels; i++) {
            dp_set(dx, plane * pixels + i,
                   totals[i].sum * (bounding ? error_share(totals[i].terms) : 1));
            totals[i] = (total){0};
        }
    }
    free(totals);
    return DP_OK;
}
