#include "utf8.h"

static const char replacement[] = "\xef\xbf\xbd";

/* 0 for a byte that begins no character. */
static size_t character_bytes(char first)
{
    const unsigned char lead = (unsigned char)first;
    if (lead < 0xc2)
        return lead < 0x80;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
}

/* The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF. */
static bool continues(char first, size_t index, char next)
{
    const unsigned char lead = index == 1 ? (unsigned char)first : 0;
    const unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    const unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    return (unsigned char)next >= low && (unsigned char)next <= high;
}

size_t utf8_valid_bytes(const char *text, size_t bytes)
{
    for (size_t at = 0, length; at < bytes; at += length) {
        length = character_bytes(text[at]);
        if (length == 0 || length > bytes - at)
            return at;
        for (size_t i = 1; i < length; i++)
            if (!continues(text[at], i, text[at + i]))
                return at;
    }
    return bytes;
}

bool utf8_finish(utf8_decoder *decoder, byte_list *text)
{
    const bool unfinished = decoder->count > 0;
    decoder->count = 0;
    return !unfinished || bytes_append(text, replacement, sizeof replacement - 1);
}

static bool feed_byte(utf8_decoder *decoder, char byte, byte_list *text)
{
    if (decoder->count && !continues(decoder->pending[0], decoder->count, byte) &&
        !utf8_finish(decoder, text))
        return false;
    decoder->pending[decoder->count++] = byte;
    const size_t length = character_bytes(decoder->pending[0]);
    if (length == 0)
        return utf8_finish(decoder, text);
    if (decoder->count < length)
        return true;
    decoder->count = 0;
    return bytes_append(text, decoder->pending, length);
}

bool utf8_feed(utf8_decoder *decoder, const char *bytes, size_t count, byte_list *text)
{
    for (size_t i = 0; i < count; i++)
        if (!feed_byte(decoder, bytes[i], text))
            return false;
    return true;
}
