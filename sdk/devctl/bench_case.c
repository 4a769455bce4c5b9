#include "bench_case.h"

#include "text.h"

#include <data.h>
#include <devplug/numeric.h>
#include <random.h>
#include <stdlib.h>

enum { MOST_HALVINGS = 62 };

static const char DIGITS[] = "0123456789";

/* The text with its numbers in braces halved, or with `rows` if not 0 halved wherever it starts a
 * shape. NULL if a number would become 0, or if halving changes nothing. */
static char *halve_text(const char *text, int halvings, int64_t rows)
{
    char *result = text_format("%s", "");
    bool valid = true;
    bool changed = halvings == 0;
    while (*text) {
        const size_t digits = strspn(text + 1, DIGITS);
        const long long number = strtoll(text + 1, NULL, 10);
        const bool braced = *text == '{' && digits > 0 && text[digits + 1] == '}';
        if (braced || (*text == '[' && rows > 0 && number == rows)) {
            text_append(&result, "", "%s%lld", braced ? "" : "[", number >> halvings);
            valid &= halvings == 0 || number >> halvings > 0;
            changed = true;
            text += digits + 1 + braced;
        } else {
            const size_t plain = 1 + strcspn(text + 1, "{[");
            text_append(&result, "", "%.*s", (int)plain, text);
            text += plain;
        }
    }
    if (valid && changed)
        return result;
    free(result);
    return NULL;
}

static bool read_halved(const bench_subject *subject, int halvings, int64_t rows, dp_case *out_test,
                        dp_report *report)
{
    char *text = halve_text(subject->source->text, halvings, rows);
    if (!text)
        return dp_report_fail(report, "the case cannot be halved %d times", halvings);
    const dp_op_case halved = {sizeof halved, subject->source->flags, subject->source->name, text};
    dp_op_def def = *subject->def;
    def.cases = &halved;
    def.case_count = 1;
    const bool read = dp_case_read(&def, 0, subject->dtype, out_test, report);
    out_test->def = subject->def;
    out_test->source = subject->source;
    free(text);
    return read;
}

/* The rows by which a case without braces shrinks, or 0: integers might be indices into them. */
static int64_t unmarked_rows(const dp_case *test)
{
    if (!(test->source->flags & DP_CASE_BENCHMARK) || strchr(test->source->text, '{') ||
        !dp_case_reads(test, 0) || test->call.tensors[0].rank == 0)
        return 0;
    for (uint32_t i = 0; i < test->call.count; i++)
        if (dp_case_reads(test, i) && !dp_dtype_is_float(test->call.tensors[i].dtype))
            return 0;
    return test->call.tensors[0].shape[0];
}

static bool read_test(const bench_subject *subject, int halvings, dp_case *out_test,
                      dp_report *report)
{
    return read_halved(subject, 0, 0, out_test, report) &&
           (halvings == 0 ||
            read_halved(subject, halvings, unmarked_rows(out_test), out_test, report));
}

bool bench_subject_applies(const bench_subject *subject)
{
    const dp_dtype *taken = subject->def->dtypes;
    while (*taken && *taken != subject->dtype)
        taken++;
    dp_case test;
    dp_report unread;
    return *taken && !(read_test(subject, 0, &test, &unread) && test.excluded);
}

int bench_subject_halvings(const bench_subject *subject)
{
    dp_case test;
    dp_report too_small;
    int halvings = 0;
    while (halvings < MOST_HALVINGS && read_test(subject, halvings + 1, &test, &too_small))
        halvings++;
    return halvings;
}

/* Whether the operator's cost function may look at the values of argument `index`. */
static bool decides_cost(const dp_case *test, uint32_t index)
{
    const dp_dtype dtype = test->call.tensors[index].dtype;
    return test->def->cost && dp_case_reads(test, index) && (dtype == DP_I32 || dtype == DP_I64);
}

/* Whether a short tile of its values, repeated, does as well as all of them. */
static bool can_repeat(const dp_recipe *recipe)
{
    enum { FEW_INTEGERS = 4096 };
    if (recipe->fill == DP_FILL_INTEGERS)
        return recipe->parameters.at[1] - recipe->parameters.at[0] < FEW_INTEGERS;
    if (recipe->fill == DP_FILL_VALUES)
        return recipe->parameters.count == 1;
    return recipe->fill == DP_FILL_NORMAL || recipe->fill == DP_FILL_UNIFORM;
}

bool bench_case_is_literal(const bench_case *self, uint32_t index)
{
    const dp_recipe *recipe = &self->test.recipes[index];
    return !can_repeat(recipe) || recipe->patch_count > 0 || decides_cost(&self->test, index);
}

void bench_case_values(const bench_case *self, uint32_t index, const dp_tensor *tensor)
{
    uint64_t random = dp_random_branch(0, dp_case_arg_name(&self->test, index));
    dp_data_fill(tensor, &self->test.recipes[index], &random);
}

static void correct_cost(bench_case *self)
{
    dp_operands call;
    dp_operands_copy(&call, &self->test.call);
    for (uint32_t i = 0; i < call.count; i++) {
        if (decides_cost(&self->test, i)) {
            call.tensors[i].data = checked(calloc(dp_tensor_bytes(&call.tensors[i]) + 1, 1));
            bench_case_values(self, i, &call.tensors[i]);
        }
    }
    self->test.def->cost(call.args, &self->cost);
    dp_data_free(&call);
}

bool bench_case_read(const bench_subject *subject, int halvings, bench_case *out_case,
                     dp_report *report)
{
    *out_case = (bench_case){.halvings = halvings, .cost.size = sizeof(dp_op_cost)};
    const dp_case *test = &out_case->test;
    if (!read_test(subject, halvings, &out_case->test, report))
        return false;
    for (uint32_t i = 0; i < test->call.count; i++) {
        const uint64_t bytes =
            dp_operands_has(&test->call, i) ? dp_tensor_bytes(&test->call.tensors[i]) : 0;
        out_case->cost.bytes += bytes * (dp_case_reads(test, i) + dp_case_writes(test, i));
        out_case->footprint += bytes;
        if (bytes > out_case->largest_tensor)
            out_case->largest_tensor = bytes;
    }
    if (subject->def->cost)
        correct_cost(out_case);
    return true;
}
