/* Reading files that may be anything: absent, a FIFO, a folder, huge or cut short. */
#ifndef DEVPLUG_SUPPORT_INPUT_FILE_H
#define DEVPLUG_SUPPORT_INPUT_FILE_H

#include "failure.h"

#include <jansson.h>

typedef struct input_file {
    char *path; /* NULL unless the file is open */
    int descriptor;
    uint64_t bytes;
} input_file;

/* Follows symbolic links, and refuses whatever is no regular file without waiting on it. */
bool input_file_open(const char *path, input_file *out_file);
/* Does nothing to a zeroed struct, or after a failed open. */
void input_file_close(input_file *file);

/* Reads exactly `bytes`. Nothing is mapped, so the file never counts towards the process's size. */
bool input_file_read(const input_file *file, uint64_t offset, void *target, uint64_t bytes);

/* json_loadb of any value. Fails only for want of memory: bad syntax leaves *out_value NULL. */
bool input_text_parse(const char *text, size_t bytes, size_t flags, json_t **out_value,
                      json_error_t *out_error);

/* Parses a part of the file as a JSON object, after an optional byte-order mark. `flags` are
 * Jansson's. The caller releases the result. */
json_t *input_file_parse(const input_file *file, uint64_t offset, uint64_t bytes, size_t flags);

/* The same for a whole file of at most `limit_mib` MiB. */
json_t *input_file_load_json(const char *path, unsigned limit_mib);

#endif
