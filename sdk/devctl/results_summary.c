/* The report for people: every failure, then the skips and deviations in sum, then the counts. */
#include "results.h"

#include "table.h"
#include "text.h"

#include <stdlib.h>

enum { SKIP_REASONS = 20, LINE_WIDTH = 100 };

static void print_line(int indent, style look, const char *text)
{
    table line = {.indent = indent};
    table_cell(&line, look, "%s", text);
    table_print(&line);
}

static void print_failure(const result *entry)
{
    print_styled(STYLE_BAD, "FAIL ");
    print_line(0, STYLE_HEADING, entry->name);
    print_line(5, STYLE_PLAIN, entry->reason);
    if (entry->reproduce)
        print_line(5, STYLE_PLAIN, entry->reproduce);
}

static void print_failures(const results *self)
{
    for (const result *entry = self->cases; entry < self->cases + self->count; entry++)
        if (entry->verdict == DP_FAILED)
            print_failure(entry);
    if (results_total(self, DP_FAILED) > 0)
        print("\n");
}

static void count_group(json_t *groups, const char *group)
{
    const json_int_t count = json_integer_value(json_object_get(groups, group));
    json_object_set_new_nocheck(groups, group, json_integer(count + 1));
}

/* A tally is a JSON object, for its order of insertion: heading -> group -> number of cases. */
static void tally_add(json_t *tally, const char *heading, const char *group)
{
    if (!json_object_get(tally, heading))
        json_object_set_new_nocheck(tally, heading, json_object());
    count_group(json_object_get(tally, heading), group);
}

static void print_groups(json_t *groups)
{
    char *line = NULL;
    const char *group;
    json_t *count;
    json_object_foreach(groups, group, count)
    {
        if (line && strlen(line) + strlen(group) + sizeof "    ,  (99999)" > LINE_WIDTH) {
            print_line(4, STYLE_FAINT, line);
            free(line);
            line = NULL;
        }
        text_append(&line, ", ", "%s (%" JSON_INTEGER_FORMAT ")", group, json_integer_value(count));
    }
    if (line)
        print_line(4, STYLE_FAINT, line);
    free(line);
}

/* Releases the tally. */
static void tally_print(json_t *tally, const char *title)
{
    size_t shown = 0;
    const char *heading;
    json_t *groups;
    json_object_foreach(tally, heading, groups)
    {
        if (shown == 0)
            print_line(0, STYLE_WARNING, title);
        if (++shown > SKIP_REASONS)
            continue;
        print_line(2, STYLE_PLAIN, heading);
        print_groups(groups);
    }
    if (shown > SKIP_REASONS)
        print("  and %zu other reasons, which --json lists\n", shown - SKIP_REASONS);
    if (shown > 0)
        print("\n");
    json_decref(tally);
}

static bool stays_on_host(const results *self, size_t first, size_t end)
{
    for (size_t index = first; index < end; index++)
        if (self->cases[index].route != DP_ROUTE_HOST)
            return false;
    return true;
}

/* A route's reason goes on, after a semicolon, to the detours that failed too. Those differ by
 * dtype, and would spread one cause over several headings. */
static void tally_skip(json_t *tally, const result *entry)
{
    const size_t length = strcspn(entry->reason, entry->route == DP_ROUTE_HOST ? ";" : "");
    char *heading = text_format("%.*s", (int)length, entry->reason);
    tally_add(tally, heading, entry->group);
    free(heading);
}

/* Why kernels decline is worth showing only for an operator that has one at work. */
static void print_skips(const results *self)
{
    json_t *tally = json_object();
    for (size_t first = 0, end; first < self->count; first = end) {
        end = results_group_end(self, first);
        const bool absent = stays_on_host(self, first, end);
        for (const result *entry = &self->cases[first]; entry < self->cases + end; entry++)
            if (entry->verdict == DP_SKIPPED && absent)
                tally_add(tally, "every case takes the host route: no kernel of the device ran",
                          entry->group);
            else if (entry->verdict == DP_SKIPPED)
                tally_skip(tally, entry);
    }
    tally_print(tally, "Skipped:");
}

static void print_deviations(const results *self)
{
    json_t *tally = json_object();
    for (const result *entry = self->cases; entry < self->cases + self->count; entry++)
        for (uint32_t bit = 1; dp_deviation_name(bit); bit <<= 1)
            if (entry->deviations & bit)
                tally_add(tally, dp_deviation_name(bit), entry->group);
    tally_print(tally, "Declared deviations:");
}

/* Beside the counts, since the failures themselves may have scrolled away. */
static void print_failed_groups(const results *self)
{
    if (results_total(self, DP_FAILED) == 0)
        return;
    json_t *groups = json_object();
    for (const result *entry = self->cases; entry < self->cases + self->count; entry++)
        if (entry->verdict == DP_FAILED)
            count_group(groups, entry->group);
    print_line(0, STYLE_BAD, "Failed:");
    print_groups(groups);
    print("\n");
    json_decref(groups);
}

static void print_counts(size_t passed, size_t failed, size_t skipped, style look)
{
    char *line = text_format("%zu passed, %zu failed, %zu skipped", passed, failed, skipped);
    print_line(0, look, line);
    free(line);
}

void results_print_summary(const results *self)
{
    print_failures(self);
    print_skips(self);
    print_deviations(self);
    print_failed_groups(self);
    /* The collectives are the only part of their run. */
    for (result_part part = 0; !self->job && part < PART_COLLECTIVES; part++) {
        const size_t *totals = self->totals[part];
        print("%-11s", results_part_name(part));
        print_counts(totals[DP_PASSED], totals[DP_FAILED], totals[DP_SKIPPED], STYLE_PLAIN);
    }
    const size_t failed = results_total(self, DP_FAILED);
    print_counts(results_total(self, DP_PASSED), failed, results_total(self, DP_SKIPPED),
                 failed > 0 ? STYLE_BAD : STYLE_GOOD);
}
