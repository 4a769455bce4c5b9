/* Which trials there are. */
#include "suite.h"

#include <fnmatch.h>
#include <stdlib.h>

/* The most elements that a case may have, in all its tensors, to be part of a quick run. */
enum { QUICK_ELEMENTS = 1 << 17 };

dp_report dp_trial_name(const dp_trial *trial)
{
    dp_report name;
    dp_report_set(&name, "%s/%s/%s/%s", trial->def->name,
                  dp_def_case(trial->def, trial->case_index)->name, dp_dtype_name(trial->dtype),
                  dp_variant_name(trial->variant));
    return name;
}

static bool append(dp_suite *suite, const char *pattern, dp_trial trial)
{
    if (pattern &&
        fnmatch(pattern, strchr(pattern, '/') ? dp_trial_name(&trial).text : trial.def->name, 0) !=
            0)
        return true;
    if (suite->count == suite->capacity) {
        const size_t capacity = 2 * suite->capacity + 256;
        dp_trial *trials = realloc(suite->trials, capacity * sizeof *trials);
        if (!trials)
            return false;
        suite->trials = trials;
        suite->capacity = capacity;
    }
    suite->trials[suite->count++] = trial;
    return true;
}

static bool is_big(const dp_case *test)
{
    int64_t elements = 0;
    for (uint32_t i = 0; i < test->call.count; i++)
        elements += dp_operands_has(&test->call, i) ? dp_tensor_count(&test->call.tensors[i]) : 0;
    return elements > QUICK_ELEMENTS && !(test->source->flags & DP_CASE_LARGE);
}

static bool list_case(dp_suite *suite, const dp_selection *selection, const dp_op_def *def,
                      uint32_t index)
{
    const bool single = selection->quick && index > 0;
    uint32_t dtype_count = 0;
    while (def->dtypes[dtype_count])
        dtype_count++;
    for (uint32_t step = 0; step < dtype_count; step++) {
        /* The cases of a quick run take turns at the dtypes. */
        const dp_dtype dtype = def->dtypes[(step + (single ? index : 0)) % dtype_count];
        dp_case test;
        dp_report unread;
        const bool readable = dp_case_read(def, index, dtype, &test, &unread);
        if (readable && (test.excluded || (single && is_big(&test))))
            continue;
        for (dp_variant variant = 0; variant < (readable && !single ? DP_VARIANT_COUNT : 1);
             variant++)
            if (dp_variant_applies(&test, variant) &&
                !append(suite, selection->pattern, (dp_trial){def, index, dtype, variant}))
                return false;
        if (single)
            break;
    }
    return true;
}

bool dp_suite_list(const dp_selection *selection, dp_suite *out_suite, dp_report *report)
{
    const uint32_t unwanted = DP_CASE_BENCHMARK | (selection->large ? 0 : DP_CASE_LARGE);
    *out_suite = (dp_suite){0};
    for (uint32_t op = 0; dp_op_at(op); op++) {
        const dp_op_def *def = dp_op_at(op);
        for (uint32_t index = 0; index < def->case_count; index++)
            if (!(dp_def_case(def, index)->flags & unwanted) &&
                !list_case(out_suite, selection, def, index))
                return dp_report_fail(report, "no memory for the list of trials");
    }
    return true;
}

void dp_suite_free(dp_suite *suite)
{
    free(suite->trials);
    *suite = (dp_suite){0};
}
