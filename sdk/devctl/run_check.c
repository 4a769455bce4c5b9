#include "run_check.h"

#include "command.h"
#include "results.h"
#include "table.h"
#include "text.h"

#include <execute.h>
#include <inttypes.h>
#include <stdlib.h>

static void bind_host(const dp_case *test, void *const *host, dp_operands *out_operands)
{
    dp_operands_copy(out_operands, &test->call);
    for (uint32_t index = 0; index < out_operands->count; index++)
        out_operands->tensors[index].data = host[index];
}

int run_check_prepare(run_check *self, const dp_op_def *def, const dp_value *args,
                      void *const *host)
{
    static const dp_op_case source = {.size = sizeof source, .name = "file", .text = ""};
    dp_operands *call = &self->test.call;
    self->test = (dp_case){.def = def,
                           .source = &source,
                           .dtype = dp_def_dtype(def, args),
                           .call.count = def->arg_count};
    for (uint32_t index = 0; index < call->count; index++) {
        const bool given = args[index].kind != DP_VALUE_NONE;
        call->args[index] = given ? args[index] : dp_def_arg(def, index)->default_value;
        if (dp_operands_has(call, index)) {
            call->tensors[index] = *args[index].as.tensor;
            call->tensors[index].data = NULL;
            call->args[index] = dp_tensor_value(&call->tensors[index]);
        }
    }

    dp_device *ref;
    if (check(dp_device_open("ref", &ref)) != EXIT_DONE)
        return EXIT_FAILED;
    const int status = check(dp_stream_create(ref, &self->ref));
    dp_device_close(ref);
    dp_operands inputs;
    dp_report reason;
    bind_host(&self->test, host, &inputs);
    progress("running %s on the reference", def->name);
    if (status || dp_expected_compute(self->ref, &self->test, &inputs, &self->expected, &reason))
        return status;
    return report("%s", reason.text);
}

int run_check_judge(const run_check *self, dp_device *device, const dp_value *args,
                    void *const *host)
{
    const dp_op_def *def = self->test.def;
    dp_outcome outcome = {0};
    dp_operands outputs;
    bind_host(&self->test, host, &outputs);
    if (check(dp_op_deviations(device, def->number, args, def->arg_count, &outcome.deviations)))
        return EXIT_FAILED;
    if (dp_expected_check(&self->expected, &self->test, &outputs, &outcome))
        return EXIT_DONE;
    return report("%s on %s: %s", def->name, dp_device_id(device), outcome.report.text);
}

dp_status run_check_free(run_check *self)
{
    dp_expected_free(&self->expected);
    return dp_stream_destroy(self->ref);
}

static void list_cell(table *rows, const char *label, const int64_t *numbers, int32_t count)
{
    char *text = NULL;
    for (int32_t index = 0; index < count; index++)
        text_append(&text, ", ", "%" PRId64, numbers[index]);
    table_cell(rows, STYLE_PLAIN, "%s[%s]", label, text ? text : "");
    free(text);
}

static void print_layout(const dp_case *test, dp_variant variant, uint64_t seed)
{
    enum { ALIGNMENT = 256 };
    table rows = {.indent = 2};
    dp_operands call;
    dp_execute_layout(test, variant, seed, &call);
    for (uint32_t index = 0; index < call.count; index++) {
        const dp_tensor *tensor = &call.tensors[index];
        const uint32_t owner = dp_variant_owner(test, variant, index);
        if (!dp_operands_has(&call, index))
            continue;
        table_cell(&rows, STYLE_PLAIN, "%s", dp_case_arg_name(test, index));
        table_cell(&rows, STYLE_PLAIN, "%s", dp_dtype_name(tensor->dtype));
        list_cell(&rows, "", tensor->shape, tensor->rank);
        list_cell(&rows, "strides ", tensor->strides, tensor->rank);
        table_cell(&rows, STYLE_PLAIN, "address %% %d = %u", ALIGNMENT,
                   (unsigned)((uintptr_t)tensor->data % ALIGNMENT));
        if (owner != index)
            table_cell(&rows, STYLE_PLAIN, "over %s", dp_case_arg_name(test, owner));
        else if (variant == DP_VARIANT_PACKED && test->recipes[index].constant)
            table_cell(&rows, STYLE_PLAIN, "then packed");
        table_end_row(&rows);
    }
    table_print(&rows);
}

/* Before the call, since a crash or a hang leaves nothing else to read. */
static void print_trial(const dp_trial *trial, const dp_case *test, uint64_t seed)
{
    table line = {0};
    table_cell(&line, STYLE_HEADING, "%s: %s", dp_trial_name(trial).text, test->source->text);
    table_print(&line);
    print_layout(test, trial->variant, seed);
    output_flush();
}

static void print_outcome(const dp_outcome *outcome)
{
    static const char *const words[] = {
        [DP_FAILED] = "FAIL", [DP_PASSED] = "PASS", [DP_SKIPPED] = "SKIP"};
    static const style looks[] = {
        [DP_FAILED] = STYLE_BAD, [DP_PASSED] = STYLE_GOOD, [DP_SKIPPED] = STYLE_WARNING};
    char *deviations = results_deviation_names(outcome->deviations);
    table line = {0};
    table_cell(&line, looks[outcome->verdict], "%s", words[outcome->verdict]);
    table_cell(&line, STYLE_PLAIN, "%s", outcome->report.text);
    if (deviations)
        table_cell(&line, STYLE_FAINT, "(declares %s)", deviations);
    table_print(&line);
    free(deviations);
}

int run_check_trial(dp_device *device, const trial_options *options)
{
    dp_report name, reason;
    dp_trial trial;
    dp_case test;
    uint64_t seed;
    dp_runner *runner;
    dp_report_set(&name, "%s/%s", options->op, options->name);
    if (!dp_trial_find(name.text, &trial, &reason) ||
        !dp_trial_read(&trial, options->seed, &test, &seed, &reason) ||
        !dp_runner_create(device, options->seed, &runner, &reason))
        return report("%s", reason.text);
    if (!options->json)
        print_trial(&trial, &test, seed);

    dp_outcome outcome = dp_runner_run(runner, &trial);
    if (options->native)
        dp_outcome_demand_native(&outcome);
    if (options->json)
        print_json(results_outcome_json(name.text, &outcome));
    else
        print_outcome(&outcome);
    output_flush();
    const dp_status destroyed = dp_runner_destroy(runner);
    return outcome.verdict == DP_FAILED ? EXIT_FAILED : check(destroyed);
}
