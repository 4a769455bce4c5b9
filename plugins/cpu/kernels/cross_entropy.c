/* cross_entropy and its gradient. Threads take rows; what spans rows is summed by one. */
#include "kernels/kernels.h"
#include "vector/weights.h"
#include "views.h"

#include <devplug/numeric.h>

/* LOSS is out, or dout. */
enum { X, TARGET, LSE, LOSS, DX };

typedef struct {
    const dp_call *call;
    cpu_row weight; /* without data if left out */
    int64_t classes, ignore_index, reduction;
    double kept, spread;         /* 1 - s, and s / C */
    double all_weights, divisor; /* of the gradient */
} loss;

/* `weight` is followed by the three attributes. */
static loss describe(const dp_call *call, const dp_tensor *x, uint32_t weight)
{
    const dp_tensor *weights = dp_call_tensor(call, weight);
    const double smoothing = call->args[weight + 2].as.real;
    return (loss){.call = call,
                  .weight = weights ? cpu_tensor_row(weights, 1, NULL) : (cpu_row){0},
                  .classes = x->shape[1],
                  .ignore_index = call->args[weight + 1].as.integer,
                  .reduction = call->args[weight + 3].as.integer,
                  .kept = 1 - smoothing,
                  .spread = smoothing / (double)x->shape[1]};
}

static bool counts(const loss *of, int64_t target)
{
    if (target == of->ignore_index)
        return false;
    if (target >= 0 && target < of->classes)
        return true;
    dp_call_fault(of->call, DP_FAULT_INDEX);
    return false;
}

static double class_weight(const loss *of, int64_t column)
{
    return of->weight.data ? dp_load(of->weight.dtype, of->weight.data, column * of->weight.stride)
                           : 1;
}

INLINE vfloat class_weights(const loss *of, int64_t column)
{
    return of->weight.data ? load(0, of->weight, column, of->classes) : vsplat(1);
}

static double divisor_of(const loss *of, const dp_tensor *targets)
{
    double total = 0;
    if (of->reduction != DP_REDUCTION_MEAN)
        return 1;
    for (int64_t row = 0; row < targets->shape[0]; row++) {
        const int64_t target = cpu_index_at(targets, row);
        total += counts(of, target) ? class_weight(of, target) : 0;
    }
    return total;
}

static int64_t target_of(const cpu_rows *rows)
{
    return dp_load_int(rows->row[TARGET].dtype, rows->row[TARGET].data, 0);
}

INLINE void row_loss(dp_dtype dense, const cpu_rows *rows)
{
    const loss *of = rows->user;
    const cpu_row x = rows->row[X];
    const int64_t length = rows->length, target = target_of(rows);
    const bool counted = counts(of, target);
    double value = 0;
    if (counted || rows->row[LSE].data) {
        const float largest = row_largest(dense, x, length);
        const float log_sum = logf((float)row_weight(dense, x, length, largest, NULL));
        row_sum surprises = {0};
        for (int64_t i = 0; i < length && counted && of->spread > 0; i += LANES)
            sum_add(&surprises,
                    class_weights(of, i) * (largest - load(dense, x, i, length) + log_sum), i,
                    length);
        value = of->spread * sum_total(&surprises);
        if (counted && of->kept > 0)
            value += of->kept * class_weight(of, target) *
                     (largest - load_scalar(cpu_row_from(x, target)) + log_sum);
        store_scalar(rows->row[LSE], largest + log_sum);
    }
    store_scalar(rows->row[LOSS], (float)value);
}

static void loss_rows(const cpu_rows *rows)
{
    specialize(row_loss, rows);
}

/* Walks the rows of x, with one element of the first three others for each. */
static void walk(const loss *of, cpu_row_function *function, const dp_tensor *const *operands)
{
    dp_tensor views[DX];
    cpu_walk rows = {.user = of,
                     .function = function,
                     .operands = {[X] = operands[X], [DX] = operands[DX]},
                     .outputs = 1 << DX,
                     .scalars = 1 << TARGET | 1 << LSE | 1 << LOSS};
    for (int operand = TARGET; operand <= LOSS; operand++) {
        if (!operands[operand])
            continue;
        views[operand] = cpu_view_padded(operands[operand], 2);
        rows.operands[operand] = &views[operand];
    }
    if (operands[X]->shape[0] > 0)
        cpu_walk_rows(&rows);
}

static dp_status run_forward(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DP_CROSS_ENTROPY_X);
    const dp_tensor *targets = dp_call_tensor(call, DP_CROSS_ENTROPY_TARGET);
    const dp_tensor *out = dp_call_tensor(call, DP_CROSS_ENTROPY_OUT);
    const loss of = describe(call, x, DP_CROSS_ENTROPY_WEIGHT);
    const bool reduces = of.reduction != DP_REDUCTION_NONE;
    dp_tensor losses = reduces ? dp_tensor_make(NULL, DP_F32, 1, x->shape) : *out;
    const dp_status status =
        reduces ? dp_call_scratch(call, dp_tensor_bytes(&losses), &losses.data) : DP_OK;
    if (status != DP_OK)
        return status;
    walk(&of, loss_rows,
         (const dp_tensor *[]){x, targets, dp_call_tensor(call, DP_CROSS_ENTROPY_LSE), &losses,
                               NULL});
    if (!reduces)
        return DP_OK;
    double total = 0;
    for (int64_t row = 0; row < x->shape[0]; row++)
        total += ((const float *)losses.data)[row];
    dp_store(out->dtype, out->data, 0, total / divisor_of(&of, targets));
    return DP_OK;
}

INLINE void row_gradient(dp_dtype dense, const cpu_rows *rows)
{
    const loss *of = rows->user;
    const cpu_row x = rows->row[X], dx = rows->row[DX];
    const int64_t length = rows->length, target = target_of(rows);
    if (!counts(of, target)) {
        for (int64_t i = 0; i < length; i += LANES)
            store(dense, dx, i, length, vsplat(0));
        return;
    }
    const float lse = *(const float *)rows->row[LSE].data, spread = (float)of->spread;
    const float scale = (float)(load_scalar(rows->row[LOSS]) / of->divisor);
    const float label = (float)(of->kept * class_weight(of, target));
    const float mass = (float)(label + of->spread * of->all_weights);
    for (int64_t i = 0; i < length; i += LANES) {
        vfloat wanted = spread > 0 ? class_weights(of, i) * spread : vsplat(0);
        if ((uint64_t)(target - i) < LANES)
            wanted += vselect(vlanes() == (int32_t)(target - i), vsplat(label), vsplat(0));
        store(dense, dx, i, length,
              (vexp(load(dense, x, i, length) - lse) * mass - wanted) * scale);
    }
}

static void gradient_rows(const cpu_rows *rows)
{
    specialize(row_gradient, rows);
}

static dp_status run_backward(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, DP_CROSS_ENTROPY_BWD_X);
    const dp_tensor *targets = dp_call_tensor(call, DP_CROSS_ENTROPY_BWD_TARGET);
    loss of = describe(call, x, DP_CROSS_ENTROPY_BWD_WEIGHT);
    row_sum weights = {0};
    for (int64_t i = 0; i < of.classes && of.spread > 0; i += LANES)
        sum_add(&weights, class_weights(&of, i), i, of.classes);
    of.all_weights = sum_total(&weights);
    of.divisor = divisor_of(&of, targets);
    walk(&of, gradient_rows,
         (const dp_tensor *[]){x, targets, dp_call_tensor(call, DP_CROSS_ENTROPY_BWD_LSE),
                               dp_call_tensor(call, DP_CROSS_ENTROPY_BWD_DOUT),
                               dp_call_tensor(call, DP_CROSS_ENTROPY_BWD_DX)});
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_cross_entropy_kernels)[] = {
    DP_KERNEL(CROSS_ENTROPY, .dtypes = cpu_float_dtypes, .run = run_forward),
    DP_KERNEL(CROSS_ENTROPY_BWD, .dtypes = cpu_float_dtypes, .run = run_backward),
    {0},
};
