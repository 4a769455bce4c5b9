#include "failure.h"

#include "printable.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local char message[8192];

const char *failure_message(void)
{
    return message;
}

void failure_set(const char *format, ...)
{
    char text[sizeof message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* Names come from other people's files, and must not steer the terminal. */
    char *out = message;
    int length = 0;
    for (const char *in = text; *in; in += length) {
        if (printable_next(in, &length))
            out = mempcpy(out, in, (size_t)length);
        else
            *out++ = '?';
    }
    *out = '\0';
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        failure_set("out of host memory for %zu items of %zu bytes", count, size);
    return memory;
}
