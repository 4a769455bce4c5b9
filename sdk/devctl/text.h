/* Strings on the heap, and making a plugin's strings safe to show. The caller frees each result. */
#ifndef DEVCTL_TEXT_H
#define DEVCTL_TEXT_H

#include <devplug/types.h>
#include <jansson.h>
#include <stdarg.h>

/* Returns `memory`, or ends the program if it is NULL: no command can go on without memory. */
void *checked(void *memory) __attribute__((returns_nonnull));

char *text_format(const char *format, ...) DP_PRINTF(1);
char *text_format_list(const char *format, va_list arguments);

/* *text starts as NULL. `separator` goes before everything but the first addition. */
void text_append(char **text, const char *separator, const char *format, ...) DP_PRINTF(3);

/* "512 B", "15.6 GiB". */
char *text_size(uint64_t bytes);

/* Writes control characters and bytes that are not UTF-8 as \xNN. */
char *text_printable(const char *raw);

/* Replaces bytes that are not UTF-8 with U+FFFD. */
char *text_valid(const char *raw);

/* A JSON string of text_valid(raw). */
json_t *text_json(const char *raw);

/* The columns that printable text takes on a terminal. */
int text_width(const char *printable);

#endif
