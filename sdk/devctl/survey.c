#include "survey.h"

#include "command.h"
#include "output.h"
#include "text.h"

#include <case.h>
#include <fnmatch.h>
#include <stdlib.h>

static bool takes(const dp_op_def *op, dp_dtype dtype)
{
    const dp_dtype *taken = op->dtypes;
    while (*taken && *taken != dtype)
        taken++;
    return *taken != 0;
}

static int add_cell(survey_row *row, dp_device *device, const dp_op_def *op, dp_dtype dtype)
{
    dp_case ordinary;
    dp_report failure;
    if (!dp_case_read_ordinary(op, dtype, &ordinary, &failure))
        return report("%s in %s: %s", op->name, dp_dtype_name(dtype), failure.text);
    dp_op number;
    dp_route route;
    const char *reason;
    if (check(dp_op_find(op->name, &number)) ||
        check(
            dp_op_route(device, number, ordinary.call.args, ordinary.call.count, &route, &reason)))
        return EXIT_FAILED;
    row->cells = checked(reallocarray(row->cells, row->count + 1, sizeof *row->cells));
    row->cells[row->count++] = (survey_cell){dtype, route, text_format("%s", reason)};
    return EXIT_DONE;
}

int survey_take(survey *self, dp_device *device, const char *glob)
{
    const dp_op_def *op;
    for (uint32_t index = 0; (op = dp_op_at(index)); index++) {
        if (fnmatch(glob, op->name, 0) != 0)
            continue;
        progress("asking %s about %s", dp_device_id(device), op->name);
        self->rows = checked(reallocarray(self->rows, self->count + 1, sizeof *self->rows));
        survey_row *row = &self->rows[self->count++];
        *row = (survey_row){.name = op->name};
        for (const dp_dtype_entry *entry = dp_dtype_table(); entry->dtype; entry++)
            if (takes(op, entry->dtype) && add_cell(row, device, op, entry->dtype) != EXIT_DONE)
                return EXIT_FAILED;
    }
    return self->count ? EXIT_DONE : report("no operator matches '%s'", glob);
}

void survey_free(survey *self)
{
    for (size_t row = 0; row < self->count; row++) {
        for (size_t cell = 0; cell < self->rows[row].count; cell++)
            free(self->rows[row].cells[cell].reason);
        free(self->rows[row].cells);
    }
    free(self->rows);
}

const survey_cell *survey_find(const survey_row *row, dp_dtype dtype)
{
    for (size_t index = 0; index < row->count; index++)
        if (row->cells[index].dtype == dtype)
            return &row->cells[index];
    return NULL;
}

size_t survey_count_route(const survey *self, dp_dtype dtype, dp_route route)
{
    size_t count = 0;
    for (size_t row = 0; row < self->count; row++) {
        const survey_cell *cell = survey_find(&self->rows[row], dtype);
        count += cell && cell->route == route;
    }
    return count;
}

size_t survey_count(const survey *self, dp_dtype dtype)
{
    size_t count = 0;
    for (size_t row = 0; row < self->count; row++)
        count += survey_find(&self->rows[row], dtype) != NULL;
    return count;
}
