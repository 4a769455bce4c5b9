#include "expected.h"
#include "execute.h"

#include <devplug/numeric.h>

#include <math.h>

static bool has_tolerance(const dp_op_def *def)
{
    return def->size >= offsetof(dp_op_def, tolerance) + sizeof def->tolerance && def->tolerance;
}

/* A copy of the inputs, in which f16 and bf16 are f32 if `widen`. The reference then rounds to f32
 * only, and a kernel's own rounding can be held to half a unit in the last place. */
static bool copy_inputs(const dp_case *test, const dp_operands *inputs, bool widen,
                        dp_operands *copy, dp_report *report)
{
    dp_operands_copy(copy, &test->call);
    dp_value *named = &copy->args[test->def->dtype_arg];
    if (widen && named->kind == DP_VALUE_DTYPE && (test->dtype == DP_F16 || test->dtype == DP_BF16))
        *named = dp_dtype_value(DP_F32);
    for (uint32_t i = 0; i < copy->count; i++) {
        const dp_tensor *source = &inputs->tensors[i];
        dp_tensor *target = &copy->tensors[i];
        if (!dp_case_reads(test, i))
            continue;
        if (widen && (source->dtype == DP_F16 || source->dtype == DP_BF16))
            target->dtype = DP_F32;
        if (!dp_data_allocate(target, report))
            return false;
        if (target->dtype == source->dtype)
            dp_data_gather(source, target->data);
        else
            for (int64_t at = dp_tensor_count(source); at-- > 0;)
                dp_store(DP_F32, target->data, at, dp_load(source->dtype, source->data, at));
    }
    return dp_operands_infer(test->def, copy, report);
}

static bool find_bounds(const dp_case *test, const dp_operands *inputs, dp_expected *expected,
                        dp_report *report)
{
    dp_value args[DP_MAX_ARGS];
    expected->bounds.count = inputs->count;
    for (uint32_t i = 0; i < inputs->count; i++) {
        const dp_tensor *result = &expected->results.tensors[i];
        args[i] = inputs->args[i];
        if (!dp_case_writes(test, i))
            continue;
        args[i] = dp_tensor_value(result);
        expected->bounds.tensors[i] = dp_tensor_make(
            NULL, result->dtype == DP_F64 ? DP_F64 : DP_F32, result->rank, result->shape);
        if (!dp_data_allocate(&expected->bounds.tensors[i], report))
            return false;
    }
    return test->source->flags & DP_CASE_EXACT ||
           dp_report_status(report,
                            test->def->tolerance(args, test->dtype, expected->bounds.tensors));
}

/* Fills in what follows from expected->inputs. */
static bool run_reference(const dp_case *test, dp_expected *expected, dp_report *report)
{
    dp_operands wide = {0};
    dp_outcome outcome = {0};
    const dp_execution how = {expected->ref,    test, &wide, DP_VARIANT_PLAIN, 0,
                              DP_POISON_SECOND, false};
    expected->bitwise = !has_tolerance(test->def);
    const bool good =
        copy_inputs(test, &expected->inputs, !expected->bitwise, &wide, &outcome.report) &&
        dp_execute(&how, &expected->results, &outcome) &&
        (test->fault || expected->bitwise || find_bounds(test, &wide, expected, &outcome.report));
    dp_data_free(&wide);
    if (!good)
        *report = outcome.report;
    return good;
}

static bool blame_reference(dp_report *report)
{
    return dp_report_fail(report, "on the reference: %s", report->text);
}

bool dp_expected_create(dp_stream *ref, const dp_case *test, dp_variant variant, uint64_t seed,
                        dp_expected *out_expected, dp_report *report)
{
    *out_expected = (dp_expected){.ref = ref, .variant = variant};
    return (dp_data_create(test, variant, seed, &out_expected->inputs, report) &&
            run_reference(test, out_expected, report) &&
            dp_judge_known(test, &out_expected->results, report)) ||
           blame_reference(report);
}

bool dp_expected_compute(dp_stream *ref, const dp_case *test, const dp_operands *inputs,
                         dp_expected *out_expected, dp_report *report)
{
    *out_expected = (dp_expected){.ref = ref};
    if (!copy_inputs(test, inputs, false, &out_expected->inputs, report))
        return false;
    for (uint32_t i = 0; i < inputs->count; i++) {
        const dp_tensor *input = &out_expected->inputs.tensors[i];
        for (int64_t at = dp_case_reads(test, i) ? dp_tensor_count(input) : 0; at-- > 0;)
            if (isinf(dp_load(input->dtype, input->data, at)))
                out_expected->variant = DP_VARIANT_INFINITY;
    }
    return run_reference(test, out_expected, report) || blame_reference(report);
}

/* Returns whether there was any. */
static bool flush_subnormals(const dp_tensor *tensor)
{
    const double smallest = dp_smallest_normal(tensor->dtype);
    bool found = false;
    for (int64_t at = dp_tensor_count(tensor); at-- > 0;) {
        const double value = dp_load(tensor->dtype, tensor->data, at);
        if (value != 0 && fabs(value) < smallest) {
            dp_store(tensor->dtype, tensor->data, at, copysign(0, value));
            found = true;
        }
    }
    return found;
}

/* Known answers are left out: the reference has met them, and they assume no flushing. */
static bool check_flushed(const dp_expected *expected, const dp_case *test,
                          const dp_operands *results, dp_report *report)
{
    dp_expected flushed = {.ref = expected->ref, .variant = expected->variant};
    bool changed = false;
    bool good = copy_inputs(test, &expected->inputs, false, &flushed.inputs, report);
    for (uint32_t i = 0; good && i < flushed.inputs.count; i++)
        changed |= dp_case_reads(test, i) && flush_subnormals(&flushed.inputs.tensors[i]);
    good = good && (!changed || run_reference(test, &flushed, report) || blame_reference(report)) &&
           dp_judge_results(test, expected, changed ? &flushed : expected, results, report);
    dp_expected_free(&flushed);
    return good;
}

static bool takes_seed(const dp_case *test)
{
    for (uint32_t i = 0; i < test->call.count; i++)
        if (strcmp(dp_case_arg_name(test, i), "seed") == 0)
            return true;
    return false;
}

static bool is_comparable(const dp_case *test, dp_outcome *outcome)
{
    if (!(outcome->deviations & DP_DEVIATION_OWN_RANDOM_BITS) || !takes_seed(test))
        return true;
    outcome->verdict = DP_SKIPPED;
    return dp_report_fail(&outcome->report,
                          "the kernel declares %s, so its values cannot be compared",
                          dp_deviation_name(DP_DEVIATION_OWN_RANDOM_BITS));
}

bool dp_expected_check(const dp_expected *expected, const dp_case *test, const dp_operands *results,
                       dp_outcome *outcome)
{
    if (!is_comparable(test, outcome))
        return false;
    if (dp_judge_results(test, expected, NULL, results, &outcome->report))
        return dp_judge_known(test, results, &outcome->report);
    return outcome->deviations & DP_DEVIATION_FLUSHED_DENORMALS &&
           check_flushed(expected, test, results, &outcome->report);
}

void dp_expected_free(dp_expected *expected)
{
    dp_data_free(&expected->inputs);
    dp_data_free(&expected->results);
    dp_data_free(&expected->bounds);
}
