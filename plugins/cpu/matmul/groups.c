#include "matmul/groups.h"
#include "matmul/matrices.h"
#include "views.h"

/* Returns a DP_FAULT_*, or 0. */
static uint32_t count_spans(const dp_tensor *group, int64_t groups, int64_t *out_count)
{
    int64_t of_tile = -1, previous = -1, count = 0;
    for (int64_t row = 0; row < group->shape[0]; row++) {
        const int64_t own = cpu_index_at(group, row);
        if (own < -1 || own >= groups)
            return DP_FAULT_INDEX;
        if (row % SCALED_BLOCK == 0 || of_tile < 0)
            of_tile = own;
        if (own >= 0 && own != of_tile)
            return DP_FAULT_GROUPING;
        count += row == 0 || own != previous;
        previous = own;
    }
    *out_count = count;
    return 0;
}

static void fill_spans(const dp_tensor *group, cpu_span *spans, int64_t count)
{
    int64_t row = 0;
    for (cpu_span *span = spans; span < spans + count; span++) {
        *span = (cpu_span){.first = row, .group = cpu_index_at(group, row)};
        while (row < group->shape[0] && cpu_index_at(group, row) == span->group)
            row++;
        span->count = row - span->first;
    }
}

dp_status cpu_read_groups(const dp_call *call, const dp_tensor *group, int64_t groups,
                          cpu_grouping *out_grouping)
{
    int64_t count = 0;
    const uint32_t fault = count_spans(group, groups, &count);
    *out_grouping = (cpu_grouping){.faulted = fault != 0};
    if (fault)
        dp_call_fault(call, fault);
    if (count == 0)
        return DP_OK;
    void *spans = NULL;
    const dp_status status = dp_call_scratch(call, (uint64_t)count * sizeof(cpu_span), &spans);
    if (status != DP_OK)
        return status;
    fill_spans(group, spans, count);
    *out_grouping = (cpu_grouping){spans, count, false};
    return DP_OK;
}
