/* Running one trial, from its text to its verdict. */
#include "execute.h"
#include "stretch.h"

#include <devplug/graph.h>

#include <stdlib.h>

struct dp_runner {
    dp_stream *stream;
    dp_stream *ref;
    bool has_graphs; /* its plugin has that extension */
    uint64_t seed;
    dp_case test;
    uint64_t case_seed;
    dp_trial loaded; /* what `expected` belongs to; no `def` if it is not valid */
    dp_expected expected;
};

bool dp_runner_create(dp_device *device, uint64_t seed, dp_runner **out_runner, dp_report *report)
{
    dp_runner *runner = calloc(1, sizeof *runner);
    dp_device *ref = NULL;
    *out_runner = NULL;
    if (!runner)
        return dp_report_fail(report, "no memory for the runner");
    runner->seed = seed;
    for (uint32_t i = 0; dp_device_extension_name(device, i); i++)
        runner->has_graphs |= strcmp(dp_device_extension_name(device, i), DP_GRAPH_EXTENSION) == 0;
    const bool good = dp_report_status(report, dp_device_open("ref", &ref)) &&
                      dp_report_status(report, dp_stream_create(ref, &runner->ref)) &&
                      dp_report_status(report, dp_stream_create(device, &runner->stream));
    dp_device_close(ref);
    if (good)
        *out_runner = runner;
    else
        dp_runner_destroy(runner);
    return good;
}

dp_status dp_runner_destroy(dp_runner *runner)
{
    if (!runner)
        return DP_OK;
    const dp_status of_ref = dp_stream_destroy(runner->ref);
    const dp_status of_device = dp_stream_destroy(runner->stream);
    dp_expected_free(&runner->expected);
    free(runner);
    return of_device != DP_OK ? of_device : of_ref;
}

bool dp_runner_is_usable(dp_runner *runner)
{
    return dp_stream_synchronize(runner->stream) == DP_OK;
}

static bool load(dp_runner *runner, const dp_trial *trial, dp_report *report)
{
    const dp_trial wanted = {trial->def, trial->case_index, trial->dtype,
                             dp_variant_values(trial->variant)};
    const dp_trial *have = &runner->loaded;
    if (have->def == wanted.def && have->case_index == wanted.case_index &&
        have->dtype == wanted.dtype && have->variant == wanted.variant)
        return true;
    runner->loaded.def = NULL;
    dp_expected_free(&runner->expected);
    if (!dp_expected_create(runner->ref, &runner->test, wanted.variant, runner->case_seed,
                            &runner->expected, report))
        return false;
    runner->loaded = wanted;
    return true;
}

/* Leaves the outcome alone unless it fails. */
static bool repeats(const dp_runner *runner, const dp_execution *how, const dp_operands *first,
                    dp_outcome *outcome)
{
    dp_operands second = {0};
    dp_outcome again = *outcome;
    const bool good = dp_execute(how, &second, &again) &&
                      (how->test->def->flags & DP_OP_UNORDERED
                           ? dp_expected_check(&runner->expected, how->test, &second, &again)
                           : dp_judge_repeat(how->test, first, &second, &again.report));
    dp_data_free(&second);
    if (!good)
        dp_report_set(&outcome->report, "%s%s", how->replayed ? "in a graph: " : "",
                      again.report.text);
    return good;
}

static bool run_twice(const dp_runner *runner, dp_variant variant, dp_outcome *outcome)
{
    const dp_case *test = &runner->test;
    dp_execution how = {runner->stream,  test, &runner->expected.inputs, variant, runner->case_seed,
                        DP_POISON_FIRST, false};
    dp_operands first = {0};
    bool good = dp_execute(&how, &first, outcome);
    if (good && !test->fault) {
        how.poison = DP_POISON_SECOND;
        how.replayed = runner->has_graphs && variant == DP_VARIANT_PLAIN;
        good = dp_expected_check(&runner->expected, test, &first, outcome);
        /* A kernel whose values cannot be compared must still repeat them. */
        if ((good || outcome->verdict == DP_SKIPPED) && !repeats(runner, &how, &first, outcome)) {
            outcome->verdict = DP_FAILED;
            good = false;
        }
    }
    dp_data_free(&first);
    return good;
}

static bool writes_nothing(const dp_case *test)
{
    for (uint32_t i = 0; i < test->call.count; i++)
        if (dp_case_writes(test, i) && dp_tensor_count(&test->call.tensors[i]) > 0)
            return false;
    return true;
}

/* The core answers an empty call by itself, which must not earn a pass for an operator that the
 * device lacks. */
static bool device_has_operator(const dp_runner *runner, dp_outcome *outcome)
{
    dp_case ordinary;
    dp_operands call;
    if (!dp_case_read_ordinary(runner->test.def, runner->test.dtype, &ordinary, &outcome->report))
        return false;
    dp_execute_layout(&ordinary, DP_VARIANT_PLAIN, runner->case_seed, &call);
    return dp_execute_route(runner->stream, &ordinary, &call, outcome);
}

/* Spares the reference's work for a trial that is skipped. Packing may change the route. */
static bool is_worth_running(const dp_runner *runner, dp_variant variant, dp_outcome *outcome)
{
    dp_operands call;
    if (writes_nothing(&runner->test) && !device_has_operator(runner, outcome))
        return false;
    if (variant == DP_VARIANT_PACKED || runner->test.rows)
        return true;
    dp_execute_layout(&runner->test, variant, runner->case_seed, &call);
    return dp_execute_route(runner->stream, &runner->test, &call, outcome);
}

dp_outcome dp_runner_run(dp_runner *runner, const dp_trial *trial)
{
    dp_outcome outcome = {.verdict = DP_FAILED, .route = DP_ROUTE_UNKNOWN};
    if (dp_trial_read(trial, runner->seed, &runner->test, &runner->case_seed, &outcome.report) &&
        is_worth_running(runner, trial->variant, &outcome) &&
        load(runner, trial, &outcome.report) &&
        (runner->test.rows
             ? dp_stretch_run(runner->stream, &runner->test, &runner->expected, &outcome)
             : run_twice(runner, trial->variant, &outcome)))
        outcome.verdict = DP_PASSED;
    outcome.composite = trial->def->flags & DP_OP_COMPOSITE;
    return outcome;
}

void dp_outcome_demand_native(dp_outcome *outcome)
{
    const bool meant = outcome->composite && outcome->route == DP_ROUTE_COMPOSED;
    if (outcome->route == DP_ROUTE_UNKNOWN || outcome->route == DP_ROUTE_NATIVE || meant ||
        outcome->verdict == DP_FAILED)
        return;
    outcome->verdict = DP_FAILED;
    dp_report_set(&outcome->report, "is not native: %s", outcome->report.text);
}
