/* Which text may be shown as it is. A header alone, because the core, which links nothing of this
 * folder, follows the same rule as the programs. */
#ifndef DEVPLUG_SUPPORT_PRINTABLE_H
#define DEVPLUG_SUPPORT_PRINTABLE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { NOT_UTF8 = -1 };

/* The character that starts `text`, or NOT_UTF8 with a length of 1. The C library's decoder would
 * depend on the locale. */
static inline int32_t utf8_decode(const char *text, int *out_length)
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

/* Whether the character that starts `text` is printable, and its length. */
static inline bool printable_next(const char *text, int *out_length)
{
    static const int32_t refused[][2] = {
        {NOT_UTF8, 0x1f}, {0x7f, 0x9f},     /* controls */
        {0x61c, 0x61c},   {0x200e, 0x200f}, /* marks of direction */
        {0x2028, 0x202e}, {0x2066, 0x2069}, /* line breaks, and changes of direction */
        {0xfffe, 0xffff},                   /* XML has no way to write them */
    };
    const int32_t character = utf8_decode(text, out_length);
    for (size_t index = 0; index < sizeof refused / sizeof *refused; index++)
        if (character >= refused[index][0] && character <= refused[index][1])
            return false;
    return true;
}

/* Copies as many whole characters as fit, with each byte of an unprintable one as \xNN unless
 * `kept` has it. A second pass changes nothing. */
static inline void printable_copy(char *target, size_t size, const char *raw, const char *kept)
{
    const char *const end = target + size;
    for (int length = 0; *raw; raw += length) {
        const bool plain = printable_next(raw, &length) || strchr(kept, *raw);
        if (end - target <= (plain ? length : 4 * length))
            break;
        for (int index = 0; index < length; index++)
            if (plain)
                *target++ = raw[index];
            else
                target += snprintf(target, 5, "\\x%02x", (unsigned char)raw[index]);
    }
    *target = '\0';
}

#endif
