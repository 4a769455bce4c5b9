/* What the samples need as programs: their standard streams, a clock and JSON reports. */
#ifndef SAMPLES_PROGRAM_H
#define SAMPLES_PROGRAM_H

#include "failure.h"

#include <devplug/devplug.h>

#include <jansson.h>

enum { EXIT_USAGE = 2 };

/* Prints the latest failure, and gives `status` back. */
int complain(const char *program, int status);

/* A closed standard stream would leave its number to an output file or a driver, which would then
 * get the text. What takes its place fails as the closed one would. */
bool hold_standard_streams(void);

/* Fails if anything could not be written to the standard output. */
bool flush_output(void);

/* Calls `opener`, such as dp_device_open. What the plugin prints meanwhile goes to the standard
 * error, and not among the results. */
bool open_device(dp_status (*opener)(const char *, dp_device **), const char *name,
                 dp_device **out_device);

/* In seconds. */
double now(void);

/* These take over their JSON arguments, among which NULL stands for a lack of memory. */

/* Adds the keys of `more` to `object`, which it gives. */
json_t *joined(json_t *object, json_t *more);
/* The same for an item of an array. */
json_t *appended(json_t *array, json_t *item);
/* Prints no line end. */
bool print_json(json_t *value);

/* How many calls took each route. */
json_t *describe_routes(const dp_device *device);

#endif
