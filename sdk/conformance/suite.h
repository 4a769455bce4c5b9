/* The operator suite: every case of every operator, in each dtype and variant, run on a device and
 * compared with `ref`. A trial's data depend on the seed and on its name alone, so any trial can be
 * run by itself, in any process. */
#ifndef DP_CONFORMANCE_SUITE_H
#define DP_CONFORMANCE_SUITE_H

#include "variant.h"

typedef struct dp_trial {
    const dp_op_def *def;
    uint32_t case_index;
    dp_dtype dtype;
    dp_variant variant;
} dp_trial;

/* "matmul/decode/bf16/padded" */
dp_report dp_trial_name(const dp_trial *trial);

/* The reverse. A vendor's operator is found only once its plugin is loaded. */
bool dp_trial_find(const char *name, dp_trial *out_trial, dp_report *report);

/* Reads the trial's case, and gives the seed from which its data and layouts follow. */
bool dp_trial_read(const dp_trial *trial, uint64_t seed, dp_case *out_case, uint64_t *out_seed,
                   dp_report *report);

typedef struct dp_selection {
    const char *pattern; /* a glob for operators, or with a slash for trials; NULL is all */
    bool large;          /* adds the cases with DP_CASE_LARGE */
    bool quick;          /* the first case in full, and one trial of each other that is not big */
} dp_selection;

typedef struct dp_suite {
    dp_trial *trials;
    size_t count;
    size_t capacity;
} dp_suite;

/* Lists the trials in a fixed order, in which neighbours share the reference's result. A case that
 * cannot be read is listed, and fails when it is run. Free the suite even if this fails. */
bool dp_suite_list(const dp_selection *selection, dp_suite *out_suite, dp_report *report);
void dp_suite_free(dp_suite *suite);

typedef enum dp_verdict { DP_FAILED, DP_PASSED, DP_SKIPPED } dp_verdict;

enum { DP_ROUTE_UNKNOWN = -1 };

typedef struct dp_outcome {
    dp_verdict verdict;
    dp_route route;      /* DP_ROUTE_UNKNOWN if the trial did not get that far */
    dp_report report;    /* why it failed or was skipped; after a pass, why it took its route */
    uint32_t deviations; /* the DP_DEVIATION_* declared on that route */
    bool composite;      /* the operator has DP_OP_COMPOSITE */
} dp_outcome;

/* Makes any route other than native a failure, except the composed one if it is `composite`. */
void dp_outcome_demand_native(dp_outcome *outcome);

/* Runs trials on one device, for one thread at a time. */
typedef struct dp_runner dp_runner;

bool dp_runner_create(dp_device *device, uint64_t seed, dp_runner **out_runner, dp_report *report);
/* Returns the first error of closing its streams. NULL is ignored. */
dp_status dp_runner_destroy(dp_runner *runner);

dp_outcome dp_runner_run(dp_runner *runner, const dp_trial *trial);

/* False once the device is lost, or fails without being given any work. */
bool dp_runner_is_usable(dp_runner *runner);

#endif
