/* Which trials there are. */
#include "suite.h"
#include "random.h"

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

static bool find_case(const char *name, dp_trial *trial, dp_report *report)
{
    uint32_t found = 0;
    for (uint32_t index = 0; index < trial->def->case_count; index++) {
        const dp_op_case *source = dp_def_case(trial->def, index);
        if (!(source->flags & DP_CASE_BENCHMARK) && strcmp(source->name, name) == 0) {
            trial->case_index = index;
            found++;
        }
    }
    return found == 1 || dp_report_fail(report, "%s has %s case named '%s'", trial->def->name,
                                        found ? "more than one" : "no", name);
}

/* Ends the text at `slash`, and returns what follows. NULL if `slash` is. */
static char *cut_at(char *slash)
{
    if (slash)
        *slash++ = '\0';
    return slash;
}

bool dp_trial_find(const char *name, dp_trial *out_trial, dp_report *report)
{
    dp_report parts;
    dp_op op;
    dp_report_set(&parts, "%s", name);
    /* From both ends, since the name of a vendor's case may hold slashes. */
    const char *variant = cut_at(strrchr(parts.text, '/'));
    const char *dtype = cut_at(strrchr(parts.text, '/'));
    const char *case_name = cut_at(strchr(parts.text, '/'));
    if (!variant || !dtype || !case_name)
        return dp_report_fail(report, "'%s' is not of the form OP/CASE/DTYPE/VARIANT", name);
    if (!dp_report_status(report, dp_op_find(parts.text, &op)))
        return false;
    *out_trial = (dp_trial){.def = dp_op_definition(op), .dtype = dp_dtype_parse(dtype)};
    if (!out_trial->dtype)
        return dp_report_fail(report, "there is no dtype named '%s'", dtype);
    for (; out_trial->variant < DP_VARIANT_COUNT; out_trial->variant++)
        if (strcmp(dp_variant_name(out_trial->variant), variant) == 0)
            return find_case(case_name, out_trial, report);
    return dp_report_fail(report, "there is no variant named '%s'", variant);
}

bool dp_trial_read(const dp_trial *trial, uint64_t seed, dp_case *out_case, uint64_t *out_seed,
                   dp_report *report)
{
    if (!dp_case_read(trial->def, trial->case_index, trial->dtype, out_case, report))
        return false;
    if (out_case->excluded)
        return dp_report_fail(report, "the case is not for %s", dp_dtype_name(trial->dtype));
    if (!dp_variant_applies(out_case, trial->variant))
        return dp_report_fail(report, "the case has no variant %s",
                              dp_variant_name(trial->variant));
    *out_seed = dp_random_branch(dp_random_branch(seed, trial->def->name), out_case->source->name);
    return true;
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
