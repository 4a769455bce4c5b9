/* Everything that devctl writes: results on stdout; errors, the log and progress on stderr. */
#ifndef DEVCTL_OUTPUT_H
#define DEVCTL_OUTPUT_H

#include <devplug/devplug.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

typedef enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_FAINT,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD
} style;

/* Takes stdout for results alone: whatever a plugin prints from now on goes to stderr. Both
 * return an EXIT_* status; closing fails if any result could not be written. */
int output_open(void);
int output_close(void);

/* Writes the text as it is, so a plugin's strings go through text_printable first. */
void print(const char *format, ...) DP_PRINTF(1);

/* Shows what has been printed, even through a pipe. */
void output_flush(void);

style route_style(dp_route route);

/* Like print, in colour if stdout is a terminal that wants it. */
void print_styled(style look, const char *text);

/* Releases `document`. */
void print_json(json_t *document);

/* One line on stderr, made printable. Returns EXIT_FAILED. */
int report(const char *format, ...) DP_PRINTF(1);
int report_list(const char *format, va_list arguments);

/* EXIT_DONE for DP_OK; otherwise reports the library's message. */
int check(dp_status status);

/* A line on stderr, if that is a terminal, which the next output of any kind replaces. */
void progress(const char *format, ...) DP_PRINTF(1);

#endif
