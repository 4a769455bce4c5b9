/* What `devctl test` found, and the three forms in which it says so. */
#ifndef DEVCTL_RESULTS_H
#define DEVCTL_RESULTS_H

#include <jansson.h>
#include <output_file.h>
#include <suite.h>

typedef enum result_part { PART_RUNTIME, PART_OPERATORS, PART_COLLECTIVES, PART_COUNT } result_part;

typedef struct result {
    char *name;
    char *group; /* the operator, or an area such as "runtime/events" */
    result_part part;
    bool large;
    dp_verdict verdict;
    dp_route route;
    uint32_t deviations;
    double seconds;
    char *reason;    /* NULL after a pass */
    char *reproduce; /* a shell command; NULL unless the case failed and has one */
} result;

/* Starts as all zeros. The cases of a group are neighbours. */
typedef struct results {
    dp_report device;
    uint64_t seed;
    json_t *job; /* describes the ranks in a run of the collectives, and else is NULL; borrowed */
    result *cases;
    size_t count;
    size_t capacity;
    size_t totals[PART_COUNT][DP_SKIPPED + 1];
} results;

/* The pointer is valid until the next one is added. */
result *results_add(results *self, result_part part, const char *name);
void results_record(results *self, result *entry, const dp_outcome *outcome);
void results_free(results *self);

size_t results_total(const results *self, dp_verdict verdict);

/* The index past the last case in the group of case `first`. */
size_t results_group_end(const results *self, size_t first);

/* Whether a run of this kind has the part, with cases or without. */
bool results_have_part(const results *self, result_part part);

/* "runtime", "operators" or "collectives". */
const char *results_part_name(result_part part);

/* The names of the DP_DEVIATION_* that are set, with commas between. The caller frees the text,
 * which is NULL for none. */
char *results_deviation_names(uint32_t deviations);

/* The fields that describe an outcome, in `devctl test` and in `devctl run --case`. */
json_t *results_outcome_json(const char *name, const dp_outcome *outcome);

void results_print_summary(const results *self);

/* Writes and commits the file. Returns an EXIT_* status, having reported any failure. */
int results_write_junit(const results *self, output_file *file);

/* Prints the results and writes `junit`, unless that is NULL. Returns the command's status. */
int results_conclude(const results *self, bool json, output_file *junit);

#endif
