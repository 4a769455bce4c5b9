#include "error.h"

#include "support/printable.h"
#include "util.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[DPI_TEXT_BYTES];
static _Thread_local bool message_is_plugins;

void dpi_text_clear(dpi_text *text)
{
    text->length = 0;
    text->data[0] = '\0';
}

static void text_add_list(dpi_text *text, const char *format, va_list arguments)
{
    const size_t room = sizeof text->data - text->length;
    const int wanted = vsnprintf(text->data + text->length, room, format, arguments);
    if (wanted > 0)
        text->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

void dpi_text_add(dpi_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add_list(text, format, arguments);
    va_end(arguments);
}

void dpi_text_separate(dpi_text *text, const char *separator)
{
    if (text->length > 0)
        dpi_text_add(text, "%s", separator);
}

void dpi_text_add_shape(dpi_text *text, const dp_tensor *tensor)
{
    dpi_text_add(text, "%s[", dp_dtype_name(tensor->dtype));
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        dpi_text_add(text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    dpi_text_add(text, "]");
}

static void set_message(const char *format, va_list arguments, bool keep_old, bool from_plugin)
{
    dpi_text text;
    dpi_text_clear(&text);
    text_add_list(&text, format, arguments);
    if (keep_old)
        dpi_text_add(&text, ": %s", message);
    /* Host programs show it as it is. A compiler's log keeps its lines. */
    printable_copy(message, sizeof message, text.data, "\n\t");
    message_is_plugins = from_plugin;
}

void dpi_error_set(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments, false, false);
    va_end(arguments);
}

void dpi_error_prefix(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments, true, false);
    va_end(arguments);
}

dp_status dpi_error_from_plugin(dp_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments, false, true);
    va_end(arguments);
    return status;
}

void dpi_error_claim(dp_status status)
{
    if (!message_is_plugins)
        dpi_error_set("%s (the plugin gave no reason)", dp_status_name(status));
    message_is_plugins = false;
}

dp_status dpi_error_lend(dp_status status)
{
    if (status != DP_OK)
        message_is_plugins = true;
    return status;
}

void dpi_error_save(dpi_text *saved)
{
    dpi_text_clear(saved);
    dpi_text_add(saved, "%s", message);
}

void dpi_error_restore(const dpi_text *saved)
{
    dpi_error_set("%s", saved->data);
}

dp_status dpi_give_sized_by(void *callers, const void *whole, const char *what, size_t unit)
{
    enum { MOST = 4096 }; /* a larger one was never set, and clearing that much would do harm */
    const uint32_t room = *(const uint32_t *)callers;
    if (room <= sizeof room || room > MOST)
        return dpi_invalid("set the size of %s to its sizeof", what);
    dpi_copy_sized_by(callers, room, whole, unit);
    return DP_OK;
}

const char *dp_last_error(void)
{
    return message;
}

const char *dp_status_name(dp_status status)
{
    static const char *const names[] = {
        [DP_OK] = "success",
        [DP_ERROR_INVALID_ARGUMENT] = "invalid argument",
        [DP_ERROR_NOT_FOUND] = "not found",
        [DP_ERROR_UNSUPPORTED] = "unsupported",
        [DP_ERROR_OUT_OF_MEMORY] = "out of memory",
        [DP_ERROR_NO_DEVICE] = "no device",
        [DP_ERROR_PLUGIN] = "broken plugin",
        [DP_ERROR_DEVICE] = "device error",
        [DP_ERROR_DEVICE_LOST] = "device lost",
        [DP_ERROR_BAD_DATA] = "bad data",
        [DP_ERROR_SYSTEM] = "system error",
        [DP_ERROR_COMMUNICATION] = "communication error",
    };
    return status >= 0 && (size_t)status < DP_COUNT_OF(names) ? names[status] : "unknown error";
}
