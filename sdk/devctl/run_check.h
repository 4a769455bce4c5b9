/* The parts of `devctl run` that compare a device with the reference. */
#ifndef DEVCTL_RUN_CHECK_H
#define DEVCTL_RUN_CHECK_H

#include <expected.h>

/* Starts as all zeros. */
typedef struct run_check {
    dp_stream *ref;
    dp_case test;
    dp_expected expected;
} run_check;

/* `args` is a whole call, and host[i] holds the elements of its tensor i: before the call for
 * run_check_prepare, after it for run_check_judge. Both return an EXIT_* status, having reported
 * any failure. */
int run_check_prepare(run_check *self, const dp_op_def *def, const dp_value *args,
                      void *const *host);
int run_check_judge(const run_check *self, dp_device *device, const dp_value *args,
                    void *const *host);

/* Returns the error of closing the reference's stream. */
dp_status run_check_free(run_check *self);

typedef struct trial_options {
    const char *op;
    const char *name; /* CASE/DTYPE/VARIANT */
    uint64_t seed;
    bool native;
    bool json;
} trial_options;

/* Runs one trial of `devctl test` in this process, where a debugger can follow it, and prints the
 * outcome. Returns an EXIT_* status. */
int run_check_trial(dp_device *device, const trial_options *options);

#endif
