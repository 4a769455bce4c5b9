/* What a case must give, and whether a device's result is that. */
#ifndef DP_CONFORMANCE_EXPECTED_H
#define DP_CONFORMANCE_EXPECTED_H

#include "data.h"
#include "suite.h"

typedef struct dp_expected {
    dp_stream *ref; /* borrowed */
    dp_variant variant;
    dp_operands inputs;
    dp_operands results; /* the reference's; f16 and bf16 are f32, unless bits must match */
    dp_operands bounds;  /* for each result, the error allowed; no data where bits must match */
    bool bitwise;
} dp_expected;

/* Makes the inputs of a variant and runs them on `ref`, a stream of the device of that name. Free
 * it whether or not this succeeds. */
bool dp_expected_create(dp_stream *ref, const dp_case *test, dp_variant variant, uint64_t seed,
                        dp_expected *out_expected, dp_report *report);
/* The same for inputs that the caller has, in host memory. They are copied. */
bool dp_expected_compute(dp_stream *ref, const dp_case *test, const dp_operands *inputs,
                         dp_expected *out_expected, dp_report *report);
void dp_expected_free(dp_expected *expected);

/* The whole verdict on a device's results, allowing for the outcome's deviations. False, with
 * the outcome skipped, if one of them leaves nothing to compare. */
bool dp_expected_check(const dp_expected *expected, const dp_case *test, const dp_operands *results,
                       dp_outcome *outcome);

/* Whether the results are within the bounds; if not, describes the worst element. `flushed` is
 * NULL, or what follows from subnormal inputs being 0: then each element may agree with either,
 * and a subnormal one may be 0. */
bool dp_judge_results(const dp_case *test, const dp_expected *expected, const dp_expected *flushed,
                      const dp_operands *results, dp_report *report);

/* The smallest positive number that is not subnormal; 0 unless the dtype is a float. */
double dp_smallest_normal(dp_dtype dtype);

/* Whether the results have the values that the case's text gives. */
bool dp_judge_known(const dp_case *test, const dp_operands *results, dp_report *report);

/* Whether two runs with different poison gave the same bits. */
bool dp_judge_repeat(const dp_case *test, const dp_operands *first, const dp_operands *second,
                     dp_report *report);

#endif
