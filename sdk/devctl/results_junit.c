/* The report as JUnit XML: one suite for each part of the run. */
#include "results.h"

#include "command.h"
#include "output.h"
#include "text.h"

#include <stdlib.h>

static void write_escaped(FILE *xml, const char *raw)
{
    char *text = text_printable(raw);
    for (const char *cursor = text; *cursor; cursor++) {
        if (strchr("<>&\"", *cursor))
            fprintf(xml, "&#%d;", *cursor);
        else
            fputc(*cursor, xml);
    }
    free(text);
}

static void write_attribute(FILE *xml, const char *name, const char *value)
{
    fprintf(xml, " %s=\"", name);
    write_escaped(xml, value);
    fputc('"', xml);
}

static void write_counts(FILE *xml, size_t passed, size_t failed, size_t skipped)
{
    fprintf(xml, " tests=\"%zu\" failures=\"%zu\" errors=\"0\" skipped=\"%zu\">\n",
            passed + failed + skipped, failed, skipped);
}

static void write_case(FILE *xml, const result *entry)
{
    char *deviations = results_deviation_names(entry->deviations);
    fputs("    <testcase", xml);
    write_attribute(xml, "classname", entry->group);
    write_attribute(xml, "name", entry->name);
    fprintf(xml, " time=\"%.6f\">", entry->seconds);
    if (entry->verdict != DP_PASSED) {
        const char *element = entry->verdict == DP_FAILED ? "failure" : "skipped";
        fprintf(xml, "<%s", element);
        write_attribute(xml, "message", entry->reason);
        fputc('>', xml);
        write_escaped(xml, entry->reproduce ? entry->reproduce : "");
        fprintf(xml, "</%s>", element);
    }
    if (deviations)
        fprintf(xml, "<system-out>declared deviations: %s</system-out>", deviations);
    fputs("</testcase>\n", xml);
    free(deviations);
}

static void write_document(FILE *xml, const results *self)
{
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", xml);
    write_attribute(xml, "name", self->device.text);
    write_counts(xml, results_total(self, DP_PASSED), results_total(self, DP_FAILED),
                 results_total(self, DP_SKIPPED));
    for (result_part part = 0; part < PART_COUNT; part++) {
        const size_t *totals = self->totals[part];
        if (!results_have_part(self, part))
            continue;
        fputs("  <testsuite", xml);
        write_attribute(xml, "name", results_part_name(part));
        write_counts(xml, totals[DP_PASSED], totals[DP_FAILED], totals[DP_SKIPPED]);
        for (size_t index = 0; index < self->count; index++)
            if (self->cases[index].part == part)
                write_case(xml, &self->cases[index]);
        fputs("  </testsuite>\n", xml);
    }
    fputs("</testsuites>\n", xml);
}

int results_write_junit(const results *self, output_file *file)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *xml = checked(open_memstream(&text, &bytes));
    write_document(xml, self);
    const bool complete = !ferror(xml);
    int status = EXIT_DONE;
    if (fclose(xml) != 0 || !complete)
        status = report("out of memory for the JUnit report");
    else if (!output_file_write(file, 0, text, bytes) || !output_file_commit(file))
        status = report("%s", failure_message());
    free(text);
    return status;
}
