#include "scatter.h"

#include <stdlib.h>

typedef struct total {
    double sum;
    double magnitude;
    int64_t terms;
} total;

static bool is_skipped(const dp_scatter *scatter, int64_t index)
{
    return scatter->skipped &&
           dp_get_int(&scatter->lookup.indices, index) == scatter->skipped->as.integer;
}

static void add_term(total *target, double term)
{
    target->sum = target->terms++ ? target->sum + term : term;
    target->magnitude += fabs(term);
}

/* One for each element of the result, for the caller to free. Those that no index names have no
 * terms. */
static dp_status find_totals(const dp_scatter *scatter, total **out_totals)
{
    const int64_t count = dp_tensor_count(&scatter->values);
    const dp_tensor alpha = dp_view_operand(&scatter->alpha);
    total *totals = calloc((size_t)dp_tensor_count(scatter->out) + 1, sizeof *totals);
    *out_totals = totals;
    if (!totals)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for the reference's sums");
    for (int64_t i = 0; i < count; i++) {
        const int64_t place = dp_lookup_find(&scatter->lookup, i);
        if (place < 0 || is_skipped(scatter, i))
            continue;
        if (totals[place].terms == 0)
            add_term(&totals[place], dp_get_or(scatter->start, place, 0));
        add_term(&totals[place], dp_get(&alpha, 0) * dp_get(&scatter->values, i));
    }
    return DP_OK;
}

static void write_start(const dp_scatter *scatter)
{
    const int64_t count = dp_tensor_count(scatter->out);
    if (scatter->start && scatter->start->data != scatter->out->data)
        dp_move(scatter->out, 0, scatter->start, 0, count);
    for (int64_t i = 0; !scatter->start && i < count; i++)
        dp_set(scatter->out, i, 0);
}

static void write_value(const dp_scatter *scatter, int64_t place, int64_t index)
{
    const dp_tensor *values = &scatter->values;
    const dp_tensor *out = scatter->out;
    if (scatter->accumulate)
        dp_set_wrapped(out, place,
                       (uint64_t)dp_get_int(out, place) + (uint64_t)scatter->alpha.as.integer *
                                                              (uint64_t)dp_get_int(values, index));
    else
        dp_move(out, place, values, index, 1);
}

dp_status dp_scatter_run(const dp_call *call, const dp_scatter *scatter)
{
    const int64_t count = dp_tensor_count(&scatter->values);
    total *totals = NULL;
    if (scatter->accumulate && dp_dtype_is_float(scatter->out->dtype)) {
        const dp_status status = find_totals(scatter, &totals);
        if (status != DP_OK)
            return status;
    }
    write_start(scatter);
    for (int64_t i = 0; i < count; i++) {
        const int64_t place = dp_lookup_find(&scatter->lookup, i);
        if (place < 0)
            dp_call_fault(call, DP_FAULT_INDEX);
        else if (!totals)
            write_value(scatter, place, i);
        else if (totals[place].terms > 0)
            dp_set(scatter->out, place, totals[place].sum);
    }
    free(totals);
    return DP_OK;
}

dp_status dp_scatter_bound(const dp_scatter *scatter, dp_dtype dtype, const dp_tensor *bound)
{
    const int64_t count = dp_tensor_count(bound);
    total *totals = NULL;
    if (!scatter->accumulate || !dp_dtype_is_float(dtype))
        return DP_OK;
    const dp_status status = find_totals(scatter, &totals);
    for (int64_t i = 0; totals && i < count; i++)
        dp_set(bound, i,
               totals[i].magnitude * dp_sum_error(totals[i].terms) / F32_ROUNDING *
                   dp_rounding(dtype));
    free(totals);
    return status;
}
