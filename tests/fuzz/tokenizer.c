/* An input is a tokenizer.json, then a text to encode and decode. */
#include "target.h"

#include "llm/tokenizer.h"
#include "llm/utf8.h"

#include <stdlib.h>

const char fuzz_name[] = "tokenizer";

static void decode(const tokenizer *words, const token_list *tokens)
{
    utf8_decoder decoder = {0};
    byte_list piece = {0}, text = {0};
    for (size_t i = 0; i < tokens->count; i++) {
        piece.count = 0;
        REQUIRE(tokens->items[i] >= 0 && tokenizer_decode(words, tokens->items[i], &piece));
        REQUIRE(utf8_feed(&decoder, piece.items, piece.count, &text));
    }
    REQUIRE(utf8_finish(&decoder, &text));
    REQUIRE(utf8_valid_bytes(text.items, text.count) == text.count);
    free(piece.items);
    free(text.items);
}

bool fuzz_one(fuzz_input input)
{
    /* A model may also give tokens that no text has. */
    static const int32_t others[] = {0, 1, 2, 3, 4, 5, 6, 7, INT32_MAX};
    const char *path = fuzz_write("tokenizer.json", fuzz_take_part(&input));
    tokenizer *words = tokenizer_load(path);
    if (!words) {
        REQUIRE(strstr(failure_message(), path));
        return false;
    }
    token_list tokens = {0};
    const bool encoded = tokenizer_encode(words, input.data, input.size, &tokens);
    REQUIRE(tokens_append(&tokens, others, DP_COUNT_OF(others)));
    decode(words, &tokens);
    free(tokens.items);
    tokenizer_destroy(words);
    return encoded;
}
