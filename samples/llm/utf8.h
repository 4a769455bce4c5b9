/* A token may hold part of a character, so a model's bytes become text only through a decoder. */
#ifndef LLM_UTF8_H
#define LLM_UTF8_H

#include "list.h"

/* Zeroed at the start. */
typedef struct utf8_decoder {
    char pending[4];
    size_t count;
} utf8_decoder;

/* How many bytes at the start of `text` are valid UTF-8. */
size_t utf8_valid_bytes(const char *text, size_t bytes);

/* Appends whole characters to `text`, and U+FFFD for each run of bytes that can begin none. */
bool utf8_feed(utf8_decoder *decoder, const char *bytes, size_t count, byte_list *text);
/* Appends U+FFFD if a character is unfinished. */
bool utf8_finish(utf8_decoder *decoder, byte_list *text);

#endif
