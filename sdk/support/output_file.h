/* A file that appears whole or not at all. Until the commit its bytes are in a file with no name,
 * so an error, a signal or a crash leaves nothing behind and an earlier file as it was. */
#ifndef DEVPLUG_SUPPORT_OUTPUT_FILE_H
#define DEVPLUG_SUPPORT_OUTPUT_FILE_H

#include "failure.h"

typedef struct output_file output_file;

/* Fails at once if `path` cannot be written. A symbolic link is followed and an earlier file's
 * permissions are kept; a pipe, a device or the standard output is written to at the commit.
 * Ignores SIGXFSZ from then on, so that a file size limit is an error with a message. */
output_file *output_file_create(const char *path);

/* Fails if committing one would replace the other. Either may be NULL. */
bool output_files_differ(const output_file *first, const output_file *second);

bool output_file_write(output_file *file, uint64_t offset, const void *data, uint64_t bytes);

bool output_file_commit(output_file *file);

/* Discards the bytes unless they were committed. NULL is ignored. */
void output_file_destroy(output_file *file);

#endif
