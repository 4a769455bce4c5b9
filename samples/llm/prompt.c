#include "prompt.h"

#include "fields.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

static const char *name_of(const char *path)
{
    return strcmp(path, "-") == 0 ? "the standard input" : path;
}

/* Puts the prompt's line, if it has one, before the reason of a failure. */
static bool blame(const options *settings, const request *task)
{
    return task->line && FAIL("%s, line %" PRId64 ": %s", name_of(settings->prompts), task->line,
                              failure_message());
}

static bool read_file(const char *path, byte_list *text)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!file)
        return FAIL("%s: %s", path, strerror(errno));
    bool good = bytes_append(text, "", 0);
    while (good && !feof(file)) {
        char piece[65536];
        const size_t count = fread(piece, 1, sizeof piece, file);
        if (ferror(file))
            good = FAIL("%s: %s", name_of(path), strerror(errno));
        else if (text->count + count > MAX_PROMPT_MIB << 20)
            good = FAIL("%s is beyond the limit of %d MiB", name_of(path), MAX_PROMPT_MIB);
        else
            good = bytes_append(text, piece, count);
    }
    if (file != stdin)
        fclose(file);
    return good;
}

static bool encode_quoted(tokenizer *words, const char *line, size_t bytes, token_list *tokens)
{
    json_error_t error;
    json_t *value = NULL;
    if (!input_text_parse(line, bytes, JSON_ALLOW_NUL, &value, &error))
        return false;
    const bool good =
        json_is_string(value)
            ? tokenizer_encode(words, json_string_value(value), json_string_length(value), tokens)
            : FAIL("--quoted needs a JSON string%s%s", value ? "" : ": ", value ? "" : error.text);
    json_decref(value);
    return good;
}

/* Lines end in LF, CRLF or CR. Blank ones are skipped, and so is a byte order mark. */
static bool encode_lines(prompt_set *self, const options *settings, const byte_list *text)
{
    const char *line = text->items, *name = name_of(settings->prompts);
    if (strlen(line) < text->count)
        return FAIL("%s has NUL bytes, as UTF-16 does; save it as UTF-8", name);
    size_t most = 1;
    for (const char *at = line; *at; at++)
        most += *at == '\n' || *at == '\r';
    self->items = allocate(most, sizeof *self->items);
    if (!self->items)
        return false;
    for (int64_t number = 1; *line; number++) {
        line += strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        const size_t bytes = strcspn(line, "\r\n");
        if (strspn(line, " \t") < bytes) {
            request *task = &self->items[self->count++];
            task->line = number;
            if (!(settings->quoted ? encode_quoted : tokenizer_encode)(self->words, line, bytes,
                                                                       &task->prompt))
                return blame(settings, task);
        }
        line += bytes;
        line += *line == '\r';
        line += *line == '\n';
    }
    return self->count || FAIL("%s has no prompts", name);
}

static token_list *only_prompt(prompt_set *self)
{
    self->items = allocate(1, sizeof *self->items);
    self->count = self->items != NULL;
    return self->items ? &self->items->prompt : NULL;
}

static bool encode_whole(prompt_set *self, const char *text, size_t bytes)
{
    token_list *tokens = only_prompt(self);
    return tokens && tokenizer_encode(self->words, text, bytes, tokens);
}

static bool encode_file(prompt_set *self, const options *settings)
{
    const char *whole = settings->prompt_file ? settings->prompt_file : settings->perplexity;
    byte_list text = {0};
    const bool encoded =
        read_file(whole ? whole : settings->prompts, &text) &&
        (whole ? encode_whole(self, text.items, text.count) : encode_lines(self, settings, &text));
    free(text.items);
    return encoded;
}

bool prompts_load(const options *settings, prompt_set *out_prompts)
{
    char path[PATH_MAX];
    prompt_set *self = out_prompts;
    const token_list *ids = &settings->prompt_ids;
    const bool present = folder_has(settings->model, "tokenizer.json", path);
    *self = (prompt_set){.words = present ? tokenizer_load(path) : NULL};
    if (ids->count) {
        if (present && !self->words)
            fprintf(stderr, "devplug-llm: warning: giving ids, not text: %s\n", failure_message());
        token_list *tokens = only_prompt(self);
        return tokens && tokens_append(tokens, ids->items, ids->count);
    }
    if (!present)
        return FAIL("%s: has no tokenizer.json; only --prompt-ids works without one",
                    settings->model);
    if (!self->words)
        return false;
    return settings->prompt ? encode_whole(self, settings->prompt, strlen(settings->prompt))
                            : encode_file(self, settings);
}

void prompts_release(prompt_set *self)
{
    for (int64_t i = 0; i < self->count; i++)
        free(self->items[i].prompt.items);
    free(self->items);
    tokenizer_destroy(self->words);
}

static bool check_tokens(const token_list *tokens, const model_config *config)
{
    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->items[i] >= config->vocabulary)
            return FAIL("token %d is outside the model's vocabulary of %" PRId64, tokens->items[i],
                        config->vocabulary);
    return true;
}

static bool check_text(const token_list *tokens, const options *settings,
                       const model_config *config)
{
    if (tokens->count < 2)
        return FAIL("%s: perplexity needs a text of at least 2 tokens, not %zu",
                    name_of(settings->perplexity), tokens->count);
    if (config->context < 2 || settings->limits.cache_tokens == 1)
        return FAIL("perplexity needs a context and a cache of at least 2 tokens");
    return check_tokens(tokens, config);
}

static bool prepare_request(request *task, const options *settings, const model_config *config)
{
    const int64_t length = (int64_t)task->prompt.count, cache = settings->limits.cache_tokens;
    if (length == 0)
        return FAIL("the prompt is empty");
    if (length > config->context)
        return FAIL("the prompt has %" PRId64 " tokens, but the model's context holds %" PRId64,
                    length, config->context);
    /* The last new token is never fed back, so it needs no place in the context. */
    const int64_t room = config->context - length + 1;
    task->max_tokens = settings->max_tokens < room ? settings->max_tokens : room;
    if (cache && request_positions(task) > cache)
        return FAIL("the prompt's %" PRId64 " tokens and %" PRId64
                    " new ones need a cache of %" PRId64 "; raise --cache-tokens%s",
                    length, task->max_tokens, request_positions(task),
                    length > cache ? "" : " or lower --max-tokens");
    return check_tokens(&task->prompt, config);
}

static int by_prompt(const void *first, const void *second)
{
    const token_list *a = &((const request *)first)->prompt;
    const token_list *b = &((const request *)second)->prompt;
    if (a->count != b->count)
        return a->count < b->count ? -1 : 1;
    return memcmp(a->items, b->items, a->count * sizeof *a->items);
}

static int by_line(const void *first, const void *second)
{
    const int64_t a = ((const request *)first)->line, b = ((const request *)second)->line;
    return (a > b) - (a < b);
}

static int by_prompt_then_line(const void *first, const void *second)
{
    const int order = by_prompt(first, second);
    return order ? order : by_line(first, second);
}

/* Each repeat of a prompt takes the next seed, so that repeating one gives several samples. */
static void assign_seeds(prompt_set *self, uint64_t seed)
{
    request *items = self->items;
    qsort(items, self->count, sizeof *items, by_prompt_then_line);
    for (int64_t i = 0; i < self->count; i++) {
        const bool repeat = i > 0 && by_prompt(&items[i - 1], &items[i]) == 0;
        items[i].seed = repeat ? (items[i - 1].seed + 1) & INT64_MAX : seed;
    }
    qsort(items, self->count, sizeof *items, by_line);
}

bool prompts_prepare(prompt_set *self, const options *settings, const model_config *config)
{
    if (settings->perplexity)
        return check_text(&self->items->prompt, settings, config);
    for (int64_t i = 0; i < self->count; i++)
        if (!prepare_request(&self->items[i], settings, config))
            return blame(settings, &self->items[i]);
    assign_seeds(self, (uint64_t)settings->seed);
    return true;
}
