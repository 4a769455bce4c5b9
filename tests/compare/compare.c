/* dp-compare runs the operator suite on one device. It needs no test framework.
 *
 * It is built in sdk/conformance and not installed. To put it into an installed tree, from the top
 * of the build tree:
 *
 *     ./libtool --mode=install install sdk/conformance/dp-compare PREFIX/bin/
 */
#include "../../sdk/conformance/suite.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "usage: dp-compare DEVICE [--op GLOB] [--seed N] [--large] [--native] [--quick] [--verbose]\n"
    "  --op       operators by name, or with a slash trials: 'matmul/decode*/bf16/*'\n"
    "  --seed     other random data\n"
    "  --large    also the cases beyond 2^31 elements\n"
    "  --native   a route other than native fails\n"
    "  --quick    a small subset with every operator, dtype and variant\n"
    "  --verbose  name each trial before it runs, to find one that crashes\n";

typedef struct settings {
    const char *device;
    dp_selection selection;
    uint64_t seed;
    bool native;
    bool verbose;
} settings;

typedef struct tally {
    size_t verdicts[DP_SKIPPED + 1];
    size_t routes[DP_ROUTE_HOST + 1];
} tally;

static bool parse_seed(const char *text, uint64_t *out_seed)
{
    char *end;
    errno = 0;
    *out_seed = strtoull(text, &end, 10);
    return end != text && !*end && errno == 0;
}

static bool parse(int argc, char **argv, settings *out_settings)
{
    static const struct option options[] = {{"op", required_argument, NULL, 'o'},
                                            {"seed", required_argument, NULL, 's'},
                                            {"large", no_argument, NULL, 'l'},
                                            {"native", no_argument, NULL, 'n'},
                                            {"quick", no_argument, NULL, 'q'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?' || (option == 's' && !parse_seed(optarg, &out_settings->seed)))
            return false;
        if (option == 'o')
            out_settings->selection.pattern = optarg;
        out_settings->selection.large |= option == 'l';
        out_settings->selection.quick |= option == 'q';
        out_settings->native |= option == 'n';
        out_settings->verbose |= option == 'v';
    }
    out_settings->device = argv[optind];
    return optind + 1 == argc;
}

static void run_trial(dp_runner *runner, const dp_trial *trial, const settings *given,
                      tally *counts)
{
    if (given->verbose)
        printf("RUN  %s\n", dp_trial_name(trial).text);
    dp_outcome outcome = dp_runner_run(runner, trial);
    if (outcome.route != DP_ROUTE_UNKNOWN) {
        counts->routes[outcome.route]++;
        if (given->native && outcome.route != DP_ROUTE_NATIVE)
            outcome.verdict = DP_FAILED;
    }
    counts->verdicts[outcome.verdict]++;
    if (outcome.verdict != DP_PASSED)
        printf("%s %s: %s\n", outcome.verdict == DP_FAILED ? "FAIL" : "SKIP",
               dp_trial_name(trial).text, outcome.report.text);
}

static bool run_suite(const dp_suite *suite, const settings *given, tally *counts,
                      dp_report *report)
{
    dp_device *device;
    dp_runner *runner;
    if (suite->count == 0)
        return dp_report_fail(report, "no trial matches %s", given->selection.pattern);
    if (!dp_report_status(report, dp_device_open(given->device, &device)))
        return false;
    const bool created = dp_runner_create(device, given->seed, &runner, report);
    dp_device_close(device);
    for (size_t i = 0; created && i < suite->count; i++)
        run_trial(runner, &suite->trials[i], given, counts);
    return created && dp_report_status(report, dp_runner_destroy(runner));
}

int main(int argc, char **argv)
{
    settings given = {0};
    tally counts = {0};
    dp_suite suite;
    dp_report report;
    if (!parse(argc, argv, &given)) {
        fputs(usage, stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    const bool ran = dp_suite_list(&given.selection, &suite, &report) &&
                     run_suite(&suite, &given, &counts, &report);
    dp_suite_free(&suite);
    if (!ran) {
        fprintf(stderr, "dp-compare: %s\n", report.text);
        return 1;
    }
    printf("routes: %zu native, %zu composed, %zu host\n", counts.routes[DP_ROUTE_NATIVE],
           counts.routes[DP_ROUTE_COMPOSED], counts.routes[DP_ROUTE_HOST]);
    printf("%zu passed, %zu failed, %zu skipped\n", counts.verdicts[DP_PASSED],
           counts.verdicts[DP_FAILED], counts.verdicts[DP_SKIPPED]);
    return counts.verdicts[DP_FAILED] > 0;
}
