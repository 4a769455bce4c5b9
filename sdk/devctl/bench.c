#include "bench_collectives.h"
#include "bench_report.h"
#include "command.h"
#include "job.h"
#include "output.h"
#include "text.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

enum { OPTION_OP, OPTION_DTYPE, OPTION_TIME, OPTION_COLLECTIVES };

static const double DEFAULT_SECONDS = 0.2;
/* What many rows share by default. Sizing, filling and warming up take about twice as much again.
 */
static const double SHARED_SECONDS = 20;
static const dp_dtype float_dtypes[] = {DP_F32, DP_F16, DP_BF16};

typedef struct benchmark {
    const char *glob;
    dp_dtype dtype; /* 0 unless one was asked for */
    bool time_given;
    bench_timer timer;
    bench_subject *subjects;
    size_t count;
    ceilings limits;
    bench_report results;
    size_t failures;
} benchmark;

static bool add_subject(benchmark *self, bench_subject subject)
{
    if (!bench_subject_applies(&subject))
        return false;
    self->subjects = checked(reallocarray(self->subjects, self->count + 1, sizeof subject));
    self->subjects[self->count++] = subject;
    return true;
}

/* In the dtype that was asked for, else in the floats, else in the first that the case takes. */
static void add_case(benchmark *self, const dp_op_def *def, const dp_op_case *source)
{
    if (self->dtype) {
        add_subject(self, (bench_subject){def, source, self->dtype});
        return;
    }
    bool added = false;
    for (size_t index = 0; index < DP_COUNT_OF(float_dtypes); index++)
        added |= add_subject(self, (bench_subject){def, source, float_dtypes[index]});
    for (const dp_dtype *dtype = def->dtypes; !added && *dtype; dtype++)
        added = add_subject(self, (bench_subject){def, source, *dtype});
}

static void add_operator(benchmark *self, const dp_op_def *def)
{
    const size_t before = self->count;
    for (uint32_t index = 0; index < def->case_count; index++)
        if (dp_def_case(def, index)->flags & DP_CASE_BENCHMARK)
            add_case(self, def, dp_def_case(def, index));
    if (self->count == before)
        add_case(self, def, dp_def_case(def, 0));
}

static int list_subjects(benchmark *self)
{
    bool matched = false;
    const dp_op_def *def;
    for (uint32_t index = 0; (def = dp_op_at(index)); index++) {
        if (fnmatch(self->glob, def->name, 0) == 0) {
            matched = true;
            add_operator(self, def);
        }
    }
    if (!matched)
        return report("no operator matches '%s'", self->glob);
    if (self->count == 0)
        return report("no operator that matches '%s' takes %s", self->glob,
                      dp_dtype_name(self->dtype));
    return EXIT_DONE;
}

static void measure_ceiling(benchmark *self, ceiling_kind kind, dp_dtype dtype)
{
    ceiling *next = &self->limits.at[self->limits.count++];
    *next = (ceiling){.kind = kind, .dtype = dtype};
    progress("measuring the ceilings: %s %s", ceiling_name(kind),
             dtype ? dp_dtype_name(dtype) : "");
    ceiling_measure(&self->timer, next);
    bench_report_ceiling(&self->results, next);
    self->failures += next->failed;
}

static void measure_subject(benchmark *self, size_t index)
{
    const bench_subject *subject = &self->subjects[index];
    progress("%zu of %zu: %s/%s in %s", index + 1, self->count, subject->def->name,
             subject->source->name, dp_dtype_name(subject->dtype));
    bench_result result;
    const bool measured = bench_trim(&self->timer, bench_measure(&self->timer, subject, &result));
    if (measured)
        bench_report_result(&self->results, subject, &result,
                            ceilings_bound(&self->limits, &result));
    else
        bench_report_failure(&self->results, subject, self->timer.failure.text);
    self->failures += !measured;
}

static int measure_all(benchmark *self, bool json)
{
    self->results = bench_report_begin(self->timer.device, json);
    for (ceiling_kind kind = CEILING_MEMORY; kind < CEILING_ARITHMETIC; kind++)
        measure_ceiling(self, kind, 0);
    for (size_t index = 0; index < DP_COUNT_OF(float_dtypes); index++)
        if (!self->dtype || self->dtype == float_dtypes[index])
            measure_ceiling(self, CEILING_ARITHMETIC, float_dtypes[index]);
    if (!self->time_given)
        bench_timer_allow(&self->timer,
                          fmin(DEFAULT_SECONDS, SHARED_SECONDS / (double)self->count));
    bench_report_headings(&self->results, self->subjects, self->count);
    for (size_t index = 0; index < self->count; index++)
        measure_subject(self, index);
    bench_report_end(&self->results);
    if (self->failures)
        return report("%zu of %zu measurements failed", self->failures,
                      self->limits.count + self->count);
    return EXIT_DONE;
}

static int read_selection(const invocation *call, benchmark *self)
{
    const char *glob = option_value(call, OPTION_OP);
    const char *dtype = option_value(call, OPTION_DTYPE);
    self->glob = glob ? glob : "*";
    self->dtype = dtype ? dp_dtype_parse(dtype) : 0;
    if (!dtype || self->dtype)
        return EXIT_DONE;
    char *names = NULL;
    for (const dp_dtype_entry *entry = dp_dtype_table(); entry->dtype; entry++)
        text_append(&names, ", ", "%s", entry->name);
    const int status =
        usage_error(call->command, "--dtype takes one of %s, not '%s'", names, dtype);
    free(names);
    return status;
}

static int run_benchmark(const invocation *call)
{
    benchmark self = {.time_given = option_value(call, OPTION_TIME) != NULL};
    double seconds = DEFAULT_SECONDS;
    int status;
    if (read_selection(call, &self) || option_seconds(call, OPTION_TIME, &seconds))
        return EXIT_USAGE;
    if (option_value(call, OPTION_COLLECTIVES))
        return bench_collectives(
            &(collective_bench_options){.device = call->operand,
                                        .glob = self.glob,
                                        .dtype = self.dtype ? self.dtype : DP_F32,
                                        .row_seconds = seconds,
                                        .json = call->json});
    if (job_refuse_ranks(call) != EXIT_DONE)
        return EXIT_USAGE;
    /* Opening comes first, since it makes the plugin's own operators known. */
    if (!bench_timer_open(&self.timer, call->operand, seconds))
        status = report("%s", self.timer.failure.text);
    else if ((status = list_subjects(&self)) == EXIT_DONE)
        status = measure_all(&self, call->json);
    free(self.subjects);
    const int closed = check(bench_timer_close(&self.timer));
    return status != EXIT_DONE ? status : closed;
}

const command bench_command = {
    .name = "bench",
    .operand = "DEVICE",
    .summary = "each operator's time, against the device's own ceilings",
    .description =
        "Measures how fast the device copies, multiplies matrices and takes calls. Then times\n"
        "each operator's benchmark cases, and shows what share each reaches of the ceiling that\n"
        "bounds it. Cases are scaled down to the device's memory and speed.\n\n"
        "With --collectives it times those instead, in f32 from 256 bytes to 16 MiB, among the\n"
        "ranks that mpirun started.",
    .options =
        {
            [OPTION_OP] = {.name = "op", .value = "GLOB", .help = "only the operators that match"},
            [OPTION_DTYPE] = {.name = "dtype",
                              .value = "DTYPE",
                              .help = "this dtype, in place of f32, f16 and bf16"},
            [OPTION_TIME] = {.name = "time",
                             .value = "SECONDS",
                             .help =
                                 "for each row; more allows larger shapes (default: up to 0.2)"},
            [OPTION_COLLECTIVES] = {.name = "collectives",
                                    .help = "time the collectives, as one rank of a job"},
        },
    .run = run_benchmark,
};
