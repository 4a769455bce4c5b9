#include "prompt.h"

#include "fields.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Stops soon after the limit, which the tokenizer then reports. */
static bool read_prompt_file(const char *path, byte_list *text)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!file)
        return FAIL("%s: %s", path, strerror(errno));
    bool good = true;
    while (good && !feof(file) && text->count <= MAX_PROMPT_MIB << 20) {
        char piece[65536];
        const size_t count = fread(piece, 1, sizeof piece, file);
        good =
            ferror(file) ? FAIL("%s: %s", path, strerror(errno)) : bytes_append(text, piece, count);
    }
    if (file != stdin)
        fclose(file);
    return good;
}

static bool encode_file(tokenizer *words, const char *path, token_list *tokens)
{
    byte_list text = {0};
    const bool encoded =
        read_prompt_file(path, &text) && tokenizer_encode(words, text.items, text.count, tokens);
    free(text.items);
    return encoded;
}

bool prompt_load(const options *settings, tokenizer **out_tokenizer, token_list *out_tokens)
{
    char path[PATH_MAX];
    const bool present = folder_has(settings->model, "tokenizer.json", path);
    tokenizer *words = *out_tokenizer = present ? tokenizer_load(path) : NULL;
    if (settings->prompt_ids.count) {
        if (present && !words)
            fprintf(stderr, "devplug-llm: warning: giving ids, not text: %s\n", failure_message());
        return tokens_append(out_tokens, settings->prompt_ids.items, settings->prompt_ids.count);
    }
    if (!present)
        return FAIL("%s: has no tokenizer.json; give the prompt with --prompt-ids",
                    settings->model);
    if (!words)
        return false;
    return settings->prompt
               ? tokenizer_encode(words, settings->prompt, strlen(settings->prompt), out_tokens)
               : encode_file(words, settings->prompt_file, out_tokens);
}

bool prompt_check(const token_list *tokens, const model_config *config)
{
    if (tokens->count == 0)
        return FAIL("the prompt is empty");
    if (tokens->count > (size_t)config->context)
        return FAIL("the prompt has %zu tokens, but the model's context holds %" PRId64,
                    tokens->count, config->context);
    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->items[i] >= config->vocabulary)
            return FAIL("token %d of the prompt is outside the model's vocabulary of %" PRId64,
                        tokens->items[i], config->vocabulary);
    return true;
}
