/* What a case must give, and whether a device's result is that. */
#ifndef DP_CONFORMANCE_EXPECTED_H
#define DP_CONFORMANCE_EXPECTED_H

#include "data.h"

typedef struct dp_expected {
    dp_variant variant;
    dp_operands inputs;
    dp_operands
        results; /* the reference's; for f16 and bf16 in f32, unless it must match bit for bit */
    dp_operands bounds; /* for each result, the error allowed; no data where bits must match */
    bool bitwise;
} dp_expected;

/* Makes the inputs of a variant and runs them on `ref`, a stream of the device of that name. Free
 * it whether or not this succeeds. */
bool dp_expected_create(dp_stream *ref, const dp_case *test, dp_variant variant, uint64_t seed,
                        dp_expected *out_expected, dp_report *report);
void dp_expected_free(dp_expected *expected);

/* Whether the results are within the bounds; if not, describes the worst element. */
bool dp_judge_results(const dp_case *test, const dp_expected *expected, const dp_operands *results,
                      dp_report *report);

/* Whether the results have the values that the case's text gives. */
bool dp_judge_known(const dp_case *test, const dp_operands *results, dp_report *report);

/* Whether two runs with different poison gave the same bits. */
bool dp_judge_repeat(const dp_case *test, const dp_operands *first, const dp_operands *second,
                     dp_report *report);

#endif
