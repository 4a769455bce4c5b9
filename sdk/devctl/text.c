#include "text.h"

#include "command.h"

#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

enum { NOT_UTF8 = -1 };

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

/* The character that starts `text`, or NOT_UTF8 with a length of 1. The C library's decoder would
 * depend on the locale. */
static int32_t decode(const char *text, int *out_length)
{
    static const int32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *out_length = 1;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return NOT_UTF8;
    const int length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    int32_t character = bytes[0] & (0x7f >> length);
    for (int index = 1; index < length; index++) {
        if ((bytes[index] & 0xc0) != 0x80)
            return NOT_UTF8;
        character = character << 6 | (bytes[index] & 0x3f);
    }
    if (character < smallest[length] || character > 0x10ffff ||
        (character >= 0xd800 && character <= 0xdfff))
        return NOT_UTF8;
    *out_length = length;
    return character;
}

/* The last two ranges break lines or change the direction of the text that follows. */
static bool is_printable(int32_t character)
{
    return character >= 0x20 && !(character >= 0x7f && character <= 0x9f) &&
           !(character >= 0x2028 && character <= 0x202e) &&
           !(character >= 0x2066 && character <= 0x2069);
}

char *text_printable(const char *raw)
{
    char *text = checked(calloc(strlen(raw) + 1, strlen("\\xNN")));
    char *end = text;
    for (int length = 0; *raw; raw += length) {
        if (is_printable(decode(raw, &length))) {
            end = mempcpy(end, raw, (size_t)length);
            continue;
        }
        for (int index = 0; index < length; index++)
            end += sprintf(end, "\\x%02x", (unsigned char)raw[index]);
    }
    return text;
}

char *text_valid(const char *raw)
{
    static const char replacement[] = "\xef\xbf\xbd";
    char *text = checked(calloc(strlen(raw) + 1, strlen(replacement)));
    char *end = text;
    for (int length = 0; *raw; raw += length)
        end = decode(raw, &length) == NOT_UTF8 ? stpcpy(end, replacement)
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
        const int width = wcwidth(decode(printable, &length));
        total += width < 0 ? 1 : width;
    }
    return total;
}
