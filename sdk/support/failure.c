#include "failure.h"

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
    for (const unsigned char *in = (const unsigned char *)text; *in; in++) {
        const bool c1_control = in[0] == 0xc2 && in[1] >= 0x80 && in[1] < 0xa0;
        in += c1_control;
        *out++ = (char)(c1_control || *in < 0x20 || *in == 0x7f ? '?' : *in);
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
