/* The route of every operator in every dtype on one device. Nothing runs. */
#ifndef DEVCTL_SURVEY_H
#define DEVCTL_SURVEY_H

#include <devplug/devplug.h>

typedef struct survey_cell {
    dp_dtype dtype;
    dp_route route;
    char *reason;
} survey_cell;

/* One cell for each dtype that the operator takes, in the order of dp_dtype_table. */
typedef struct survey_row {
    const char *name;
    survey_cell *cells;
    size_t count;
} survey_row;

/* Starts as all zeros. */
typedef struct survey {
    survey_row *rows;
    size_t count;
} survey;

/* Asks about the ordinary case of each operator whose name matches `glob`. Returns an EXIT_*
 * status. The caller frees the survey either way. */
int survey_take(survey *self, dp_device *device, const char *glob);
void survey_free(survey *self);

/* NULL if the operator does not take the dtype. */
const survey_cell *survey_find(const survey_row *row, dp_dtype dtype);

/* How many operators take `dtype` by `route`, and how many take it at all. */
size_t survey_count_route(const survey *self, dp_dtype dtype, dp_route route);
size_t survey_count(const survey *self, dp_dtype dtype);

#endif
