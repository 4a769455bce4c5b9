#include "faults.h"

#include <stdlib.h>

static const char *const names[FAULT_COUNT] = {
    [FAULT_NONE] = "",
    [FAULT_NO_WAIT] = "no-wait",
    [FAULT_LYING_QUERY] = "lying-query",
    [FAULT_EARLY_EVENT_SYNCHRONIZE] = "early-event-synchronize",
    [FAULT_EARLY_STREAM_SYNCHRONIZE] = "early-stream-synchronize",
    [FAULT_MILLISECONDS] = "milliseconds",
    [FAULT_OUT_OF_ORDER] = "out-of-order",
    [FAULT_EAGER_CALLBACK] = "eager-callback",
    [FAULT_SHORT_COPY] = "short-copy",
    [FAULT_LONG_COPY] = "long-copy",
    [FAULT_ODD_OFFSET] = "odd-offset",
    [FAULT_OVERLAP] = "overlap",
    [FAULT_LEAK] = "leak",
    [FAULT_WRONG_STATUS] = "wrong-status",
    [FAULT_PAST_THE_END] = "past-the-end",
    [FAULT_UNWRITTEN_TAIL] = "unwritten-tail",
    [FAULT_IGNORED_STRIDES] = "ignored-strides",
    [FAULT_TRUNCATION] = "truncation",
    [FAULT_NARROW_SUM] = "narrow-sum",
    [FAULT_ONE_PASS_VARIANCE] = "one-pass-variance",
    [FAULT_DROPPED_NAN] = "dropped-nan",
    [FAULT_CHANGED_INPUT] = "changed-input",
    [FAULT_UNREPORTED_INDEX] = "unreported-index",
    [FAULT_FLUSHED_DENORMALS] = "flushed-denormals",
    [FAULT_CRASH] = "crash",
    [FAULT_HANG] = "hang",
};

fault chosen_fault(void)
{
    const char *name = getenv("DISCRETE_FAULT");
    fault found = FAULT_NONE;
    while (name && found < FAULT_COUNT && strcmp(names[found], name) != 0)
        found++;
    return found;
}

dp_status check_fault(void)
{
    if (chosen_fault() == FAULT_COUNT)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "DISCRETE_FAULT names no fault");
    return DP_OK;
}
