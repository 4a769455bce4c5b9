/* Aligned columns for people. Cells may hold any bytes: they are made printable. */
#ifndef DEVCTL_TABLE_H
#define DEVCTL_TABLE_H

#include "output.h"

/* Starts as all zeros. */
typedef struct table {
    struct table_cell *cells;
    size_t count;
    size_t capacity;
    size_t column; /* of the next cell */
    int indent;
} table;

void table_cell(table *self, style look, const char *format, ...) DP_PRINTF(3);

/* A size in bytes with its unit, or an empty cell for 0, which stands for unknown. */
void table_size_cell(table *self, uint64_t bytes);

/* A whole row of headings, ended by NULL. */
void table_headings(table *self, const char *const *headings);

/* Rows may differ in length. The last cell of a row does not widen its column. */
void table_end_row(table *self);

/* Prints the table and empties it. */
void table_print(table *self);

#endif
