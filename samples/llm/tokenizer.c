#include "tokenizer.h"

#include "config.h"
#include "fields.h"
#include "splitter.h"
#include "utf8.h"

#include <malloc.h>
#include <stdlib.h>

enum { MAX_TOKENIZER_MIB = 64, MAX_ADDED_BYTES = 1024, MAX_TEMPLATE_TOKENS = 1024 };

/* Added tokens are found in the raw text, in two passes: those not marked `normalized` first. */
enum { PASSES = 2 };

typedef struct added_token {
    const char *text;
    int32_t id;
} added_token;

struct tokenizer {
    bpe *model;
    splitter *words;
    json_t *added_list;         /* owns the added tokens' text */
    added_token *added[PASSES]; /* sorted by text */
    size_t added_count[PASSES];
    const char **spellings; /* by id; NULL for what is not printed */
    size_t spelling_count;
    token_list before, after; /* what the template puts around a prompt */
    bool templated;
};

static bool set_spelling(tokenizer *self, const json_t *number, const char *text, int32_t *out_id)
{
    if (!json_token_id(number, out_id))
        return false;
    if (*out_id >= MAX_VOCABULARY)
        return FAIL("id %d is beyond the limit of %d tokens", *out_id, MAX_VOCABULARY);
    if ((size_t)*out_id >= self->spelling_count) {
        const size_t count = 2 * (size_t)*out_id + 1;
        const char **grown = reallocarray(self->spellings, count, sizeof *grown);
        if (!grown)
            return FAIL("out of host memory");
        while (self->spelling_count < count)
            grown[self->spelling_count++] = NULL;
        self->spellings = grown;
    }
    self->spellings[*out_id] = text;
    return true;
}

static bool read_model(tokenizer *self, json_t *model)
{
    json_t *vocabulary = field(model, "vocab");
    for (void *at = json_object_iter(vocabulary); at; at = json_object_iter_next(vocabulary, at)) {
        int32_t id;
        if (!set_spelling(self, json_object_iter_value(at), json_object_iter_key(at), &id))
            return false;
    }
    self->model = bpe_create(model);
    return self->model != NULL;
}

static bool read_added_token(tokenizer *self, const json_t *description)
{
    static const char *const unset[] = {"single_word", "lstrip", "rstrip", NULL};
    added_token token = {.text = ""};
    bool special = false, normalized = false;
    if (!field_string(description, "content", &token.text) ||
        !field_bool(description, "special", &special) ||
        !field_bool(description, "normalized", &normalized) || !fields_unset(description, unset) ||
        !set_spelling(self, field(description, "id"), special ? NULL : token.text, &token.id))
        return false;
    if (!*token.text || strlen(token.text) > MAX_ADDED_BYTES)
        return FAIL("content must have 1 to %d bytes", MAX_ADDED_BYTES);
    self->added[normalized][self->added_count[normalized]++] = token;
    return true;
}

static int compare_added(const void *first, const void *second)
{
    const added_token *a = first, *b = second;
    return strcmp(a->text, b->text);
}

static bool read_added_tokens(tokenizer *self, json_t *list)
{
    if (list && !json_is_array(list))
        return FAIL("must be a list");
    self->added_list = json_incref(list);
    for (int pass = 0; pass < PASSES; pass++) {
        self->added[pass] = allocate(json_array_size(list), sizeof(added_token));
        if (!self->added[pass])
            return false;
    }
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!read_added_token(self, json_array_get(list, i)))
            return FAIL("entry %zu: %s", i, failure_message());
    for (int pass = 0; pass < PASSES; pass++)
        qsort(self->added[pass], self->added_count[pass], sizeof(added_token), compare_added);
    return true;
}

static bool read_template_tokens(const json_t *template, const json_t *piece, token_list *tokens)
{
    const char *name = json_string_value(field(field(piece, "SpecialToken"), "id"));
    const json_t *ids = field(field(field(template, "special_tokens"), name ? name : ""), "ids");
    if (!json_is_array(ids))
        return REFUSE(template, "single", "the text once, among special tokens that are defined");
    if (tokens->count + json_array_size(ids) > MAX_TEMPLATE_TOKENS)
        return FAIL("the template adds more than the limit of %d tokens", MAX_TEMPLATE_TOKENS);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int32_t id;
        if (!json_token_id(json_array_get(ids, i), &id) || !tokens_append(tokens, &id, 1))
            return false;
    }
    return true;
}

static bool read_template(tokenizer *self, const json_t *template)
{
    const json_t *pieces = field(template, "single");
    if (self->templated)
        return FAIL("a second TemplateProcessing is not supported");
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i);
        if (!self->templated && field_is(field(piece, "Sequence"), "id", "A"))
            self->templated = true;
        else if (!read_template_tokens(template, piece,
                                       self->templated ? &self->after : &self->before))
            return false;
    }
    return self->templated || FAIL("the template has no place for the text");
}

static bool read_post_processor(tokenizer *self, json_t *description)
{
    /* Here ByteLevel only moves offsets. */
    if (!description || field_is(description, "type", "ByteLevel"))
        return true;
    if (field_is(description, "type", "TemplateProcessing"))
        return read_template(self, description);
    if (!field_is(description, "type", "Sequence"))
        return REFUSE(description, "type", "ByteLevel, TemplateProcessing, Sequence");
    const json_t *parts = field(description, "processors");
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (!read_post_processor(self, json_array_get(parts, i)))
            return false;
    return true;
}

static bool read_pre_tokenizer(tokenizer *self, json_t *description)
{
    self->words = splitter_create(description);
    return self->words != NULL;
}

static bool check_unchanging_parts(const json_t *root)
{
    const json_t *normalizer = field(root, "normalizer");
    if (normalizer && (!field_is(normalizer, "type", "Sequence") ||
                       json_array_size(field(normalizer, "normalizers"))))
        return REFUSE(root, "normalizer", NULL);
    return field_is(field(root, "decoder"), "type", "ByteLevel") ||
           REFUSE(root, "decoder", "ByteLevel");
}

static bool read_tokenizer(tokenizer *self, const json_t *root)
{
    static const struct {
        const char *key;
        bool (*read)(tokenizer *self, json_t *description);
    } parts[] = {{"pre_tokenizer", read_pre_tokenizer},
                 {"model", read_model},
                 {"added_tokens", read_added_tokens},
                 {"post_processor", read_post_processor}};
    for (size_t i = 0; i < DP_COUNT_OF(parts); i++)
        if (!parts[i].read(self, field(root, parts[i].key)))
            return FAIL("%s: %s", parts[i].key, failure_message());
    return check_unchanging_parts(root);
}

tokenizer *tokenizer_load(const char *path)
{
    json_t *root = input_file_load_json(path, MAX_TOKENIZER_MIB);
    tokenizer *self = root ? allocate(1, sizeof *self) : NULL;
    if (self && !read_tokenizer(self, root)) {
        failure_set("%s: %s", path, failure_message());
        tokenizer_destroy(self);
        self = NULL;
    }
    json_decref(root);
#ifdef __GLIBC__
    /* The parsed merges took up to 100 MB in small blocks, which glibc would keep. */
    malloc_trim(0);
#endif
    return self;
}

void tokenizer_destroy(tokenizer *self)
{
    if (!self)
        return;
    bpe_destroy(self->model);
    splitter_destroy(self->words);
    json_decref(self->added_list);
    for (int pass = 0; pass < PASSES; pass++)
        free(self->added[pass]);
    free(self->spellings);
    free(self->before.items);
    free(self->after.items);
    free(self);
}

/* Of sorted tokens that agree before `depth`, the first whose byte there is at least `byte`. */
static const added_token *first_from(const added_token *begin, const added_token *end, size_t depth,
                                     int byte)
{
    while (begin < end) {
        const added_token *middle = begin + (end - begin) / 2;
        if ((unsigned char)middle->text[depth] < byte)
            begin = middle + 1;
        else
            end = middle;
    }
    return begin;
}

/* The longest added token that `text` starts with, or NULL. */
static const added_token *match_added(const tokenizer *self, int pass, const char *text,
                                      size_t bytes)
{
    const added_token *begin = self->added[pass], *end = begin + self->added_count[pass];
    const added_token *longest = NULL;
    for (size_t depth = 0; depth < bytes && text[depth] && begin < end; depth++) {
        begin = first_from(begin, end, depth, (unsigned char)text[depth]);
        end = first_from(begin, end, depth, (unsigned char)text[depth] + 1);
        if (begin < end && !begin->text[depth + 1])
            longest = begin;
    }
    return longest;
}

static bool encode_pass(tokenizer *self, int pass, const char *text, size_t bytes,
                        token_list *tokens)
{
    if (pass == PASSES)
        return splitter_encode(self->words, self->model, text, bytes, tokens);
    size_t done = 0;
    for (size_t at = 0; at < bytes;) {
        const added_token *found = match_added(self, pass, text + at, bytes - at);
        if (!found) {
            at++;
            continue;
        }
        if (!encode_pass(self, pass + 1, text + done, at - done, tokens) ||
            !tokens_append(tokens, &found->id, 1))
            return false;
        done = at += strlen(found->text);
    }
    return encode_pass(self, pass + 1, text + done, bytes - done, tokens);
}

bool tokenizer_encode(tokenizer *self, const char *text, size_t bytes, token_list *tokens)
{
    if (bytes > MAX_PROMPT_MIB << 20)
        return FAIL("the text is beyond the limit of %d MiB", MAX_PROMPT_MIB);
    const size_t valid = utf8_valid_bytes(text, bytes);
    if (valid < bytes)
        return FAIL("the text is not valid UTF-8 at byte %zu", valid);
    return tokens_append(tokens, self->before.items, self->before.count) &&
           encode_pass(self, 0, text, bytes, tokens) &&
           tokens_append(tokens, self->after.items, self->after.count);
}

static const char *spelling_of(const tokenizer *self, int32_t token)
{
    const char *spelling = (size_t)token < self->spelling_count ? self->spellings[token] : NULL;
    return spelling ? spelling : "";
}

bool tokenizer_decode(const tokenizer *self, int32_t token, byte_list *bytes)
{
    const char *spelling = spelling_of(self, token);
    return !*spelling || bpe_unspell(spelling, bytes);
}

bool tokenizer_agree(const tokenizer *self, const tokenizer *other, int32_t token)
{
    return strcmp(spelling_of(self, token), spelling_of(other, token)) == 0;
}
