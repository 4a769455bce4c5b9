#include "command.h"
#include "survey.h"
#include "table.h"
#include "text.h"

#include <stdlib.h>

enum { OPTION_OP, OPTION_WHY };

static void print_survey_json(const survey *routes, bool why)
{
    json_t *ops = json_array();
    for (const survey_row *row = routes->rows; row < routes->rows + routes->count; row++) {
        json_t *names = json_object();
        json_t *reasons = json_object();
        for (const survey_cell *cell = row->cells; cell < row->cells + row->count; cell++) {
            const char *dtype = dp_dtype_name(cell->dtype);
            json_object_set_new(names, dtype, json_string(dp_route_name(cell->route)));
            json_object_set_new(reasons, dtype, text_json(cell->reason));
        }
        json_array_append_new(ops, json_pack("{so so sO*}", "name", text_json(row->name), "routes",
                                             names, "reasons", why ? reasons : NULL));
        json_decref(reasons);
    }
    print_json(json_pack("{so}", "ops", ops));
}

/* Twelve columns of routes would not fit a terminal, so only the commonest dtypes get one. */
static bool has_column(const survey *routes, dp_dtype dtype)
{
    enum { MOST_COLUMNS = 3 };
    const size_t takers = survey_count(routes, dtype);
    size_t as_common = 0;
    for (const dp_dtype_entry *entry = dp_dtype_table(); entry->dtype; entry++)
        as_common += survey_count(routes, entry->dtype) >= takers;
    return takers > 0 && as_common <= MOST_COLUMNS;
}

/* "native: bool u8; host: f64" */
static void add_other_dtypes(table *rows, const survey *routes, const survey_row *row)
{
    char *groups = NULL;
    dp_route worst = DP_ROUTE_NATIVE;
    for (dp_route route = DP_ROUTE_NATIVE; route <= DP_ROUTE_HOST; route++) {
        char *names = NULL;
        for (const survey_cell *cell = row->cells; cell < row->cells + row->count; cell++)
            if (cell->route == route && !has_column(routes, cell->dtype))
                text_append(&names, " ", "%s", dp_dtype_name(cell->dtype));
        if (names) {
            text_append(&groups, "; ", "%s: %s", dp_route_name(route), names);
            worst = route;
        }
        free(names);
    }
    table_cell(rows, route_style(worst), "%s", groups ? groups : "");
    free(groups);
}

static void add_headings(table *rows, const survey *routes)
{
    const char *last = "";
    table_cell(rows, STYLE_HEADING, "OPERATOR");
    for (const dp_dtype_entry *entry = dp_dtype_table(); entry->dtype; entry++) {
        if (has_column(routes, entry->dtype))
            table_cell(rows, STYLE_HEADING, "%s", entry->name);
        else if (survey_count(routes, entry->dtype))
            last = "OTHER DTYPES";
    }
    table_cell(rows, STYLE_HEADING, "%s", rows->column == 1 ? "DTYPES" : last);
    table_end_row(rows);
}

static void print_grid(const survey *routes)
{
    table rows = {0};
    add_headings(&rows, routes);
    for (const survey_row *row = routes->rows; row < routes->rows + routes->count; row++) {
        table_cell(&rows, STYLE_PLAIN, "%s", row->name);
        for (const dp_dtype_entry *entry = dp_dtype_table(); entry->dtype; entry++) {
            if (!has_column(routes, entry->dtype))
                continue;
            const survey_cell *cell = survey_find(row, entry->dtype);
            table_cell(&rows, cell ? route_style(cell->route) : STYLE_FAINT, "%s",
                       cell ? dp_route_name(cell->route) : "-");
        }
        add_other_dtypes(&rows, routes, row);
        table_end_row(&rows);
    }
    table_print(&rows);
}

/* Neighbouring dtypes with one route and one reason share a line. */
static void print_reasons(const survey *routes)
{
    table rows = {0};
    table_headings(&rows, (const char *const[]){"OPERATOR", "ROUTE", "DTYPES AND REASON", NULL});
    for (const survey_row *row = routes->rows; row < routes->rows + routes->count; row++) {
        const survey_cell *end = row->cells + row->count;
        for (const survey_cell *cell = row->cells; cell < end;) {
            const survey_cell *first = cell;
            char *names = NULL;
            for (;
                 cell < end && cell->route == first->route && !strcmp(cell->reason, first->reason);
                 cell++)
                text_append(&names, " ", "%s", dp_dtype_name(cell->dtype));
            table_cell(&rows, STYLE_PLAIN, "%s", row->name);
            table_cell(&rows, route_style(first->route), "%s", dp_route_name(first->route));
            table_cell(&rows, STYLE_PLAIN, "%s: %s", names, first->reason);
            table_end_row(&rows);
            free(names);
        }
    }
    table_print(&rows);
}

static int show_routes(const invocation *call)
{
    const char *glob = option_value(call, OPTION_OP);
    const bool why = option_value(call, OPTION_WHY);
    dp_device *device;
    if (check(dp_device_open(call->operand, &device)) != EXIT_DONE)
        return EXIT_FAILED;
    survey routes = {0};
    const int status = survey_take(&routes, device, glob ? glob : "*");
    if (!status && call->json)
        print_survey_json(&routes, why);
    else if (!status && why)
        print_reasons(&routes);
    else if (!status)
        print_grid(&routes);
    survey_free(&routes);
    dp_device_close(device);
    return status;
}

const command ops_command = {
    .name = "ops",
    .operand = "DEVICE",
    .summary = "the route of each operator and dtype on a device",
    .description = "Shows the route that an ordinary call of each operator would take.\n\n"
                   "  native    a kernel of the plugin\n"
                   "  composed  on the device, by other operators or between casts and copies\n"
                   "  host      copied to the host, computed there and copied back\n"
                   "  -         the operator does not take the dtype, on any device",
    .options =
        {
            [OPTION_OP] = {.name = "op", .value = "GLOB", .help = "only the operators that match"},
            [OPTION_WHY] = {.name = "why",
                            .help = "name each route's kernel, or why the kernels declined"},
        },
    .run = show_routes,
};
