#include "results.h"

#include "command.h"
#include "output.h"
#include "text.h"

#include <stdlib.h>

static const char *const verdict_names[] = {
    [DP_FAILED] = "failed", [DP_PASSED] = "passed", [DP_SKIPPED] = "skipped"};

result *results_add(results *self, result_part part, const char *name)
{
    if (self->count == self->capacity) {
        self->capacity = 2 * self->capacity + 256;
        self->cases = checked(reallocarray(self->cases, self->capacity, sizeof *self->cases));
    }
    const char *slash = part == PART_RUNTIME ? strrchr(name, '/') : strchr(name, '/');
    result *entry = &self->cases[self->count++];
    *entry = (result){.name = text_format("%s", name),
                      .group = text_format("%.*s", slash ? (int)(slash - name) : -1, name),
                      .part = part};
    return entry;
}

void results_record(results *self, result *entry, const dp_outcome *outcome)
{
    entry->verdict = outcome->verdict;
    entry->route = outcome->route;
    entry->deviations = outcome->deviations;
    if (outcome->verdict != DP_PASSED)
        entry->reason = text_format("%s", outcome->report.text);
    self->totals[entry->part][outcome->verdict]++;
}

void results_free(results *self)
{
    for (size_t index = 0; index < self->count; index++) {
        result *entry = &self->cases[index];
        free(entry->name);
        free(entry->group);
        free(entry->reason);
        free(entry->reproduce);
    }
    free(self->cases);
}

size_t results_total(const results *self, dp_verdict verdict)
{
    size_t total = 0;
    for (result_part part = 0; part < PART_COUNT; part++)
        total += self->totals[part][verdict];
    return total;
}

bool results_have_part(const results *self, result_part part)
{
    return (part == PART_COLLECTIVES) == (self->job != NULL);
}

size_t results_group_end(const results *self, size_t first)
{
    size_t end = first;
    while (end < self->count && strcmp(self->cases[end].group, self->cases[first].group) == 0)
        end++;
    return end;
}

const char *results_part_name(result_part part)
{
    static const char *const names[PART_COUNT] = {"runtime", "operators", "collectives"};
    return names[part];
}

char *results_deviation_names(uint32_t deviations)
{
    char *names = NULL;
    const char *name;
    for (uint32_t bit = 1; (name = dp_deviation_name(bit)); bit <<= 1)
        if (deviations & bit)
            text_append(&names, ", ", "%s", name);
    return names;
}

static json_t *case_json(const result *entry)
{
    json_t *deviations = json_array();
    for (uint32_t bit = 1; dp_deviation_name(bit); bit <<= 1)
        if (entry->deviations & bit)
            json_array_append_new(deviations, json_string(dp_deviation_name(bit)));
    return json_pack("{so ss so ss* so}", "name", text_json(entry->name), "status",
                     verdict_names[entry->verdict], "reason",
                     text_json(entry->reason ? entry->reason : ""), "route",
                     entry->route == DP_ROUTE_UNKNOWN ? NULL : dp_route_name(entry->route),
                     "deviations", deviations);
}

json_t *results_outcome_json(const char *name, const dp_outcome *outcome)
{
    results one = {0};
    results_record(&one, results_add(&one, PART_OPERATORS, name), outcome);
    json_t *object = case_json(one.cases);
    results_free(&one);
    return object;
}

static json_t *counts_json(size_t passed, size_t failed, size_t skipped)
{
    return json_pack("{sI sI sI}", "passed", (json_int_t)passed, "failed", (json_int_t)failed,
                     "skipped", (json_int_t)skipped);
}

/* For each deviation that is declared, the operators whose kernels declare it. */
static json_t *deviations_json(const results *self)
{
    json_t *object = json_object();
    for (uint32_t bit = 1; dp_deviation_name(bit); bit <<= 1) {
        json_t *operators = json_array();
        for (size_t index = 0; index < self->count;) {
            const bool declared = self->cases[index].deviations & bit;
            if (declared)
                json_array_append_new(operators, text_json(self->cases[index].group));
            index = declared ? results_group_end(self, index) : index + 1;
        }
        if (json_array_size(operators) > 0)
            json_object_set(object, dp_deviation_name(bit), operators);
        json_decref(operators);
    }
    return object;
}

static void print_as_json(const results *self)
{
    json_t *document = counts_json(results_total(self, DP_PASSED), results_total(self, DP_FAILED),
                                   results_total(self, DP_SKIPPED));
    json_t *cases = json_array();
    json_object_set_new(document, "device", text_json(self->device.text));
    json_object_set_new(document, "seed", json_integer((json_int_t)self->seed));
    if (self->job)
        json_object_set(document, "job", self->job);
    for (result_part part = 0; part < (self->job ? PART_COUNT : PART_COLLECTIVES); part++) {
        const size_t *totals = self->totals[part];
        json_object_set_new(document, results_part_name(part),
                            counts_json(totals[DP_PASSED], totals[DP_FAILED], totals[DP_SKIPPED]));
    }
    json_object_set_new(document, "deviations", deviations_json(self));
    for (const result *entry = self->cases; entry < self->cases + self->count; entry++) {
        json_t *object = case_json(entry);
        json_object_set_new(object, "seconds", json_real(entry->seconds));
        if (entry->reproduce)
            json_object_set_new(object, "reproduce", text_json(entry->reproduce));
        json_array_append_new(cases, object);
    }
    json_object_set_new(document, "cases", cases);
    print_json(document);
}

int results_conclude(const results *self, bool json, output_file *junit)
{
    if (json)
        print_as_json(self);
    else
        results_print_summary(self);
    if (junit && results_write_junit(self, junit) != EXIT_DONE)
        return EXIT_FAILED;
    return results_total(self, DP_FAILED) > 0 ? EXIT_FAILED : EXIT_DONE;
}
