/* The per-thread error message, the log, and bounded text to build either from. */
#ifndef DP_CORE_ERROR_H
#define DP_CORE_ERROR_H

#include <devplug/devplug.h>

#include <stdbool.h>

#define DPI_TEXT_BYTES 2048

/* Text that is cut off when it grows too long. Start it with dpi_text_clear. */
typedef struct dpi_text {
    size_t length;
    char data[DPI_TEXT_BYTES];
} dpi_text;

void dpi_text_clear(dpi_text *text);
void dpi_text_add(dpi_text *text, const char *format, ...) DP_PRINTF(2);
/* Adds `separator` unless the text is empty. */
void dpi_text_separate(dpi_text *text, const char *separator);
void dpi_text_add_shape(dpi_text *text, const dp_tensor *tensor);

/* Sets the thread's message. Arguments may point into the old one. */
void dpi_error_set(const char *format, ...) DP_PRINTF(1);
/* Puts "TEXT: " before the thread's message. */
void dpi_error_prefix(const char *format, ...) DP_PRINTF(1);

/* Macros, so that the compiler and the analyser see which status comes back. */
#define dpi_error(status, ...) (dpi_error_set(__VA_ARGS__), (dp_status)(status))
#define dpi_invalid(...) dpi_error(DP_ERROR_INVALID_ARGUMENT, __VA_ARGS__)
#define dpi_null_argument() dpi_invalid("%s: a required argument is NULL", __func__)
#define dpi_no_host_memory() dpi_error(DP_ERROR_OUT_OF_MEMORY, "out of host memory")

/* Fills a caller's struct of any size from ours, as dpi_copy_sized does. `what`: "a dp_x". */
#define dpi_give_sized(callers, whole, what)                                                       \
    dpi_give_sized_by(callers, whole, what, __alignof__(*(whole)))
dp_status dpi_give_sized_by(void *callers, const void *whole, const char *what, size_t unit);

/* The `fail` service of plugins. */
dp_status dpi_error_from_plugin(dp_status status, const char *format, ...) DP_PRINTF(2);
/* Follows a plugin's failure: if it set no message, an older one must not stand in for it. */
void dpi_error_claim(dp_status status);
/* Marks the message as the plugin's, for a failed service whose status it may pass on. */
dp_status dpi_error_lend(dp_status status);

/* The thread's message, to be restored after clean-up that may fail too. */
void dpi_error_save(dpi_text *saved);
void dpi_error_restore(const dpi_text *saved);

/* The host program's handler may be gone by now, so later lines go to stderr. */
void dpi_log_at_exit(void);
bool dpi_log_enabled(dp_log_level level);
void dpi_log(dp_log_level level, const char *format, ...) DP_PRINTF(2);

#endif
