#include "report.h"

#include "program.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static const char *const pass_names[PASS_COUNT] = {"forward", "backward"};

bool report_sum_up(report *self)
{
    const finding *end = self->findings + self->ranks;
    for (int pass = 0; pass < PASS_COUNT; pass++)
        for (const finding *each = self->findings; each < end; each++)
            self->seconds[pass] = fmax(self->seconds[pass], each->seconds[pass]);
    for (int i = 0; i < RESULT_COUNT; i++) {
        squares sum = {0};
        for (const finding *each = self->findings; each < end; each++) {
            sum.noise += each->errors[i].noise;
            sum.signal += each->errors[i].signal;
        }
        self->errors[i] = sum.noise == 0 ? 0 : sqrt(sum.noise / sum.signal);
        if (!isfinite(self->errors[i]))
            return FAIL("the error of %s is not finite", result_names[i]);
    }
    return true;
}

/* Of the matrix products, without their padding. The backward pass has two for each forward one. */
static double teraflops(const report *self, int pass)
{
    const layer_sizes of = self->sizes;
    const double forward = 2.0 * (double)(of.tokens * of.top_k) * (double)(3 * of.inner * of.width);
    const double seconds = self->seconds[pass];
    return seconds > 0 ? (pass == FORWARD ? 1 : 2) * forward / seconds / 1e12 : 0;
}

static void print_ranks(const report *self)
{
    printf("\nrank  device         tokens  experts  rows received\n");
    for (int32_t rank = 0; rank < self->ranks; rank++) {
        const finding *each = &self->findings[rank];
        printf("%4d  %-12s %8" PRId64 " %8" PRId64 " %14" PRId64 "\n", rank, each->device,
               each->tokens, each->experts, each->rows);
    }
}

void report_print(const report *self)
{
    const layer_sizes of = self->sizes;
    printf("%s: %" PRId64 " tokens, %" PRId64 " of %" PRId64 " experts each, width %" PRId64
           ", inner %" PRId64 "\n",
           dp_device_id(self->device), of.tokens, of.top_k, of.experts, of.width, of.inner);
    if (self->ranks > 1)
        print_ranks(self);
    printf("\ntime in fp8\n");
    for (int pass = 0; pass < PASS_COUNT; pass++)
        printf("  %-8s %10.3f ms %10.4g TFLOP/s\n", pass_names[pass], 1e3 * self->seconds[pass],
               teraflops(self, pass));
    printf("\nrelative error against f32\n");
    for (int i = 0; i < RESULT_COUNT; i++)
        printf("  %-8s %10.4f\n", result_names[i], self->errors[i]);
}

static bool set_in(json_t *root, const char *group, const char *key, json_t *value)
{
    return json_object_set_new(json_object_get(root, group), key, value) == 0;
}

static json_t *describe_ranks(const report *self)
{
    json_t *ranks = json_array();
    for (const finding *each = self->findings; each < self->findings + self->ranks; each++)
        ranks =
            appended(ranks, json_pack("{s:s, s:I, s:I, s:I}", "device", each->device, "tokens",
                                      (json_int_t)each->tokens, "experts",
                                      (json_int_t)each->experts, "rows", (json_int_t)each->rows));
    return ranks;
}

bool report_print_json(const report *self)
{
    const layer_sizes of = self->sizes;
    /* clang-format off */
    json_t *root = json_pack("{s:s, s:I, s:I, s:I, s:I, s:I, s:{}, s:{}, s:{}, s:o, s:o}",
                             "device", dp_device_id(self->device),
                             "tokens", (json_int_t)of.tokens,
                             "experts", (json_int_t)of.experts,
                             "top_k", (json_int_t)of.top_k,
                             "width", (json_int_t)of.width,
                             "inner", (json_int_t)of.inner,
                             "seconds", "tflops", "errors",
                             "routes", describe_routes(self->device),
                             "ranks", describe_ranks(self));
    /* clang-format on */
    bool good = root != NULL;
    for (int pass = 0; good && pass < PASS_COUNT; pass++)
        good = set_in(root, "seconds", pass_names[pass], json_real(self->seconds[pass])) &&
               set_in(root, "tflops", pass_names[pass], json_real(teraflops(self, pass)));
    for (int i = 0; good && i < RESULT_COUNT; i++)
        good = set_in(root, "errors", result_names[i], json_real(self->errors[i]));
    good = good && json_dumpf(root, stdout, JSON_REAL_PRECISION(6)) == 0 && putchar('\n') != EOF;
    json_decref(root);
    return good || FAIL("cannot print the report");
}
