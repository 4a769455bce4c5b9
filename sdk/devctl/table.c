#include "table.h"

#include "text.h"

#include <stdbool.h>
#include <stdlib.h>

enum { GAP = 2 };

struct table_cell {
    char *text;
    style look;
    size_t column;
};

void table_cell(table *self, style look, const char *format, ...)
{
    if (self->count == self->capacity) {
        self->capacity = 2 * self->capacity + 16;
        self->cells = checked(reallocarray(self->cells, self->capacity, sizeof *self->cells));
    }
    va_list arguments;
    va_start(arguments, format);
    char *raw = text_format_list(format, arguments);
    va_end(arguments);
    self->cells[self->count++] = (struct table_cell){text_printable(raw), look, self->column++};
    free(raw);
}

void table_size_cell(table *self, uint64_t bytes)
{
    char *size = text_size(bytes);
    table_cell(self, STYLE_PLAIN, "%s", bytes ? size : "");
    free(size);
}

void table_headings(table *self, const char *const *headings)
{
    for (; *headings; headings++)
        table_cell(self, STYLE_HEADING, "%s", *headings);
    table_end_row(self);
}

void table_end_row(table *self)
{
    self->column = 0;
}

static bool ends_row(const table *self, size_t index)
{
    return index + 1 == self->count || self->cells[index + 1].column == 0;
}

void table_print(table *self)
{
    int *widths = checked(calloc(self->count + 1, sizeof *widths));
    for (size_t index = 0; index < self->count; index++) {
        const struct table_cell *cell = &self->cells[index];
        const int width = text_width(cell->text);
        if (!ends_row(self, index) && width > widths[cell->column])
            widths[cell->column] = width;
    }

    /* Spaces are owed until text follows them, so that no line ends in any. */
    int owed = self->indent;
    for (size_t index = 0; index < self->count; index++) {
        const struct table_cell *cell = &self->cells[index];
        if (*cell->text) {
            print("%*s", owed, "");
            print_styled(cell->look, cell->text);
            owed = 0;
        }
        owed += widths[cell->column] - text_width(cell->text) + GAP;
        if (ends_row(self, index)) {
            print("\n");
            owed = self->indent;
        }
        free(cell->text);
    }
    free(widths);
    free(self->cells);
    *self = (table){.indent = self->indent};
}
