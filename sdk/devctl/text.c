#include "text.h"

#include "command.h"

#include <printable.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

void *checked(void *memory)
{
    if (!memory) {
        fputs("devctl: out of memory\n", stderr);
        exit(EXIT_FAILED);
    }
    return memory;
}

char *text_format_list(const char *format, va_list arguments)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    return text;
}

void text_append(char **text, const char *separator, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *addition = text_format_list(format, arguments);
    va_end(arguments);
    char *joined = text_format("%s%s%s", *text ? *text : "", *text ? separator : "", addition);
    free(addition);
    free(*text);
    *text = joined;
}

char *text_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    return text_format("%.*f %s", unit ? 1 : 0, amount, units[unit]);
}

char *text_printable(const char *raw)
{
    const size_t size = strlen(raw) * strlen("\\xNN") + 1;
    char *text = checked(malloc(size));
    printable_copy(text, size, raw, "");
    return text;
}

char *text_valid(const char *raw)
{
    static const char replacement[] = "\xef\xbf\xbd";
    char *text = checked(calloc(strlen(raw) + 1, strlen(replacement)));
    char *end = text;
    for (int length = 0; *raw; raw += length)
        end = utf8_decode(raw, &length) == NOT_UTF8 ? stpcpy(end, replacement)
                                                    : mempcpy(end, raw, (size_t)length);
    return text;
}

json_t *text_json(const char *raw)
{
    char *text = text_valid(raw);
    json_t *string = json_string(text);
    free(text);
    return string;
}

int text_width(const char *printable)
{
    int total = 0;
    for (int length = 0; *printable; printable += length) {
        const int width = wcwidth(utf8_decode(printable, &length));
        total += width < 0 ? 1 : width;
    }
    return total;
}
