#include "bench_report.h"

#include "output.h"
#include "text.h"

#include <stdlib.h>

/* Rows are printed before later ones are known, so columns have fixed widths. */
enum {
    GAP = 2,
    CEILING_WIDTH = 15,
    DTYPE_WIDTH = 6,
    ROUTE_WIDTH = 8,
    TIME_WIDTH = 7,
    BYTES_WIDTH = 10,
    RATE_WIDTH = 12,
    SHARE_WIDTH = 18
};

/* Frees `raw`. A width of 0 ends the row. */
static void print_cell(style look, int width, char *raw)
{
    char *text = text_printable(raw);
    const int spare = width - text_width(text);
    print_styled(look, text);
    if (width > 0) {
        print("%*s", GAP + (spare > 0 ? spare : 0), "");
    } else {
        print("\n");
        output_flush();
    }
    free(text);
    free(raw);
}

static void print_word(style look, int width, const char *word)
{
    print_cell(look, width, text_format("%s", word));
}

/* Three digits and a prefix, such as "41.5 G". */
static char *text_quantity(double value, const char *unit, const char *suffix)
{
    static const char *const prefixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P"};
    size_t prefix = 0;
    for (value *= 1e9; value >= 999.5 && prefix + 1 < DP_COUNT_OF(prefixes); prefix++)
        value /= 1000;
    const int decimals = (value < 99.95) + (value < 9.995);
    return text_format("%.*f %s%s%s", decimals, value, prefixes[prefix], unit, suffix);
}

static char *text_rate(ceiling_kind kind, double rate)
{
    return rate > 0 ? text_quantity(rate, ceiling_unit(kind), "/s") : text_format("-");
}

bench_report bench_report_begin(const dp_device *device, bool json)
{
    if (json)
        return (bench_report){.document =
                                  json_pack("{so s[] s[]}", "device",
                                            text_json(dp_device_id(device)), "ceilings", "cases")};
    print_word(STYLE_HEADING, CEILING_WIDTH, "CEILING");
    print_word(STYLE_HEADING, RATE_WIDTH, "RATE");
    print_cell(STYLE_HEADING, 0, text_format("MEASURED ON %s BY", dp_device_id(device)));
    return (bench_report){0};
}

static json_t *ceiling_json(const ceiling *measured)
{
    return json_pack("{ss ss? so ss so so}", "name", ceiling_name(measured->kind), "dtype",
                     measured->dtype ? dp_dtype_name(measured->dtype) : NULL, "rate",
                     measured->rate > 0 ? json_real(measured->rate) : json_null(), "unit",
                     ceiling_unit(measured->kind), "note",
                     measured->failed ? json_null() : text_json(measured->note.text), "error",
                     measured->failed ? text_json(measured->note.text) : json_null());
}

void bench_report_ceiling(bench_report *self, const ceiling *measured)
{
    if (self->document) {
        json_array_append_new(json_object_get(self->document, "ceilings"), ceiling_json(measured));
        return;
    }
    print_cell(STYLE_PLAIN, CEILING_WIDTH,
               text_format("%s %s", ceiling_name(measured->kind),
                           measured->dtype ? dp_dtype_name(measured->dtype) : ""));
    if (measured->failed)
        print_word(STYLE_BAD, RATE_WIDTH, "failed");
    else if (measured->rate == 0)
        print_word(STYLE_WARNING, RATE_WIDTH, "unknown");
    else
        print_cell(STYLE_PLAIN, RATE_WIDTH, text_rate(measured->kind, measured->rate));
    print_word(STYLE_PLAIN, 0, measured->note.text);
}

static char *text_name(const bench_subject *subject)
{
    return text_format("%s/%s", subject->def->name, subject->source->name);
}

void bench_report_headings(bench_report *self, const bench_subject *subjects, size_t count)
{
    if (self->document)
        return;
    self->name_width = (int)strlen("CASE");
    for (size_t index = 0; index < count; index++) {
        char *name = text_name(&subjects[index]);
        if ((int)strlen(name) > self->name_width)
            self->name_width = (int)strlen(name);
        free(name);
    }
    print("\n");
    print_word(STYLE_HEADING, self->name_width, "CASE");
    print_word(STYLE_HEADING, DTYPE_WIDTH, "DTYPE");
    print_word(STYLE_HEADING, ROUTE_WIDTH, "ROUTE");
    print_word(STYLE_HEADING, TIME_WIDTH, "TIME");
    print_word(STYLE_HEADING, RATE_WIDTH, "RATE");
    print_word(STYLE_HEADING, SHARE_WIDTH, "SHARE");
    print_word(STYLE_HEADING, 0, "SHAPE");
}

/* Appends an element to "cases" that has `fields` after the subject's own. */
static void add_case_json(bench_report *self, const bench_subject *subject, json_t *fields)
{
    json_t *entry =
        json_pack("{so so ss}", "op", text_json(subject->def->name), "case",
                  text_json(subject->source->name), "dtype", dp_dtype_name(subject->dtype));
    json_object_update(entry, fields);
    json_decref(fields);
    json_array_append_new(json_object_get(self->document, "cases"), entry);
}

static json_t *shapes_json(const dp_case *test)
{
    json_t *shapes = json_object();
    for (uint32_t i = 0; i < test->call.count; i++) {
        if (!dp_case_reads(test, i))
            continue;
        json_t *shape = json_array();
        for (int32_t axis = 0; axis < test->call.tensors[i].rank; axis++)
            json_array_append_new(shape, json_integer(test->call.tensors[i].shape[axis]));
        char *name = text_valid(dp_case_arg_name(test, i));
        json_object_set_new(shapes, name, shape);
        free(name);
    }
    return shapes;
}

static void print_subject(const bench_report *self, const bench_subject *subject)
{
    print_cell(STYLE_PLAIN, self->name_width, text_name(subject));
    print_word(STYLE_PLAIN, DTYPE_WIDTH, dp_dtype_name(subject->dtype));
}

void bench_report_result(bench_report *self, const bench_subject *subject,
                         const bench_result *result, const ceiling *bound)
{
    const bench_case *sized = &result->sized;
    const ceiling_kind unbound = sized->cost.operations ? CEILING_ARITHMETIC : CEILING_MEMORY;
    const ceiling_kind kind = bound ? bound->kind : unbound;
    const double rate = ceiling_rate_of(kind, result);
    if (self->document) {
        add_case_json(
            self, subject,
            json_pack("{sn ss so sb sI sI sf sf ss ss? so}", "error", "route",
                      dp_route_name(result->route), "shapes", shapes_json(&sized->test), "scaled",
                      sized->halvings > 0, "bytes", (json_int_t)sized->cost.bytes, "operations",
                      (json_int_t)sized->cost.operations, "seconds", result->seconds, "rate", rate,
                      "unit", ceiling_unit(kind), "bound", bound ? ceiling_name(kind) : NULL,
                      "share", bound ? json_real(rate / bound->rate) : json_null()));
        return;
    }
    char *shapes = bench_result_shapes(result);
    print_subject(self, subject);
    print_word(route_style(result->route), ROUTE_WIDTH, dp_route_name(result->route));
    print_cell(STYLE_PLAIN, TIME_WIDTH, text_quantity(result->seconds, "s", ""));
    print_cell(STYLE_PLAIN, RATE_WIDTH, text_rate(kind, rate));
    print_cell(STYLE_PLAIN, SHARE_WIDTH,
               bound ? text_format("%3.0f%% of %s", 100 * rate / bound->rate, ceiling_name(kind))
                     : text_format("-"));
    print_cell(STYLE_PLAIN, 0, text_format("%s%s", shapes, sized->halvings ? " (scaled)" : ""));
    free(shapes);
}

void bench_report_failure(bench_report *self, const bench_subject *subject, const char *reason)
{
    if (self->document) {
        add_case_json(self, subject, json_pack("{so}", "error", text_json(reason)));
        return;
    }
    print_subject(self, subject);
    print_word(STYLE_BAD, ROUTE_WIDTH, "failed");
    print_word(STYLE_PLAIN, 0, reason);
}

bench_report bench_report_begin_collectives(const dp_device *device, json_t *job, bool json)
{
    if (json)
        return (bench_report){.document =
                                  json_pack("{so sO s[]}", "device",
                                            text_json(dp_device_id(device)), "job", job, "cases")};
    const bench_report self = {.name_width = (int)strlen("reduce_scatter")};
    print_word(STYLE_HEADING, self.name_width, "COLLECTIVE");
    print_word(STYLE_HEADING, DTYPE_WIDTH, "DTYPE");
    print_word(STYLE_HEADING, BYTES_WIDTH, "SIZE");
    print_word(STYLE_HEADING, TIME_WIDTH, "TIME");
    print_word(STYLE_HEADING, RATE_WIDTH, "ALGORITHM");
    print_word(STYLE_HEADING, 0, "BUS");
    return self;
}

void bench_report_collective(bench_report *self, const collective_row *row)
{
    const double rate = (double)row->bytes / row->seconds;
    if (self->document) {
        json_array_append_new(
            json_object_get(self->document, "cases"),
            json_pack("{ss ss sI si sf sf sf}", "op", row->name, "dtype", dp_dtype_name(row->dtype),
                      "bytes", (json_int_t)row->bytes, "calls", row->calls, "seconds", row->seconds,
                      "algorithm_bandwidth", rate, "bus_bandwidth", rate * row->bus_factor));
        return;
    }
    print_word(STYLE_PLAIN, self->name_width, row->name);
    print_word(STYLE_PLAIN, DTYPE_WIDTH, row->bytes ? dp_dtype_name(row->dtype) : "-");
    print_cell(STYLE_PLAIN, BYTES_WIDTH, text_size(row->bytes));
    print_cell(STYLE_PLAIN, TIME_WIDTH, text_quantity(row->seconds, "s", ""));
    print_cell(STYLE_PLAIN, RATE_WIDTH, text_rate(CEILING_MEMORY, rate));
    print_cell(STYLE_PLAIN, 0, text_rate(CEILING_MEMORY, rate * row->bus_factor));
}

void bench_report_end(bench_report *self)
{
    if (self->document)
        print_json(self->document);
}
