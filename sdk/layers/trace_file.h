/* The file of DEVPLUG_TRACE, in the Trace Event Format that Perfetto and Chrome open. A process has
 * one, and any thread may write to it. */
#ifndef DP_LAYERS_TRACE_FILE_H
#define DP_LAYERS_TRACE_FILE_H

#include "core/error.h"

#include <jansson.h>

/* Opens the file if this process has none. "%p" in `path` is the process's number, which is
 * also appended if the file is another process's. */
dp_status dpi_trace_file_open(const char *path);

/* Microseconds since the file was opened, of a time from dpi_seconds. */
double dpi_trace_file_time(double seconds);

/* Appends the events of an array, which it releases. The file is valid JSON after every call. */
void dpi_trace_file_write(json_t *events);

/* A JSON string of any bytes: those that are not printable become \xNN. */
json_t *dpi_trace_text(const char *text);

#endif
