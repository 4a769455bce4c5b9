#include "expected.h"
#include "execute.h"

#include <devplug/numeric.h>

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
        expected->bounds.tensors[i] = dp_tensor_make(NULL, DP_F32, result->rank, result->shape);
        if (!dp_data_allocate(&expected->bounds.tensors[i], report))
            return false;
    }
    return test->source->flags & DP_CASE_EXACT ||
           dp_report_status(report,
                            test->def->tolerance(args, test->dtype, expected->bounds.tensors));
}

bool dp_expected_create(dp_stream *ref, const dp_case *test, dp_variant variant, uint64_t seed,
                        dp_expected *out_expected, dp_report *report)
{
    dp_operands wide = {0};
    dp_outcome outcome = {0};
    const dp_execution how = {ref, test, &wide, DP_VARIANT_PLAIN, seed, DP_POISON_SECOND};
    *out_expected = (dp_expected){.variant = variant, .bitwise = !has_tolerance(test->def)};
    const bool good =
        dp_data_create(test, variant, seed, &out_expected->inputs, &outcome.report) &&
        copy_inputs(test, &out_expected->inputs, !out_expected->bitwise, &wide, &outcome.report) &&
        dp_execute(&how, &out_expected->results, &outcome) &&
        dp_judge_known(test, &out_expected->results, &outcome.report) &&
        (test->fault || out_expected->bitwise ||
         find_bounds(test, &wide, out_expected, &outcome.report));
    dp_data_free(&wide);
    return good || dp_report_fail(report, "on the reference: %s", outcome.report.text);
}

void dp_expected_free(dp_expected *expected)
{
    dp_data_free(&expected->inputs);
    dp_data_free(&expected->results);
    dp_data_free(&expected->bounds);
}
