#include "runtime.h"

#include "random.h"
#include "runtime_session.h"

static const dp_runtime_case *case_at(size_t index)
{
    /* Copies come first, because every other case relies on them. */
    static const dp_runtime_case *const groups[] = {
        dp_copy_cases, dp_stream_cases,   dp_event_cases, dp_memory_cases,
        dp_leak_cases, dp_lifetime_cases, dp_graph_cases};
    for (size_t group = 0; group < DP_COUNT_OF(groups); group++)
        for (const dp_runtime_case *test = groups[group]; test->name; test++)
            if (index-- == 0)
                return test;
    return NULL;
}

const char *dp_runtime_case_name(size_t index)
{
    const dp_runtime_case *test = case_at(index);
    return test ? test->name : NULL;
}

dp_outcome dp_runtime_case_run(size_t index, const char *device_name, uint64_t seed)
{
    const dp_runtime_case *test = case_at(index);
    dp_outcome outcome = {.verdict = DP_FAILED, .route = DP_ROUTE_UNKNOWN};
    if (!test) {
        dp_report_set(&outcome.report, "there is no runtime case %zu", index);
        return outcome;
    }
    dp_session session = {.device_name = device_name, .random = dp_random_branch(seed, test->name)};
    const bool good = dp_session_open(&session) && test->run(&session);
    if (dp_session_close(&session, good || session.skipped))
        outcome.verdict = session.skipped ? DP_SKIPPED : DP_PASSED;
    outcome.report = session.report;
    return outcome;
}
