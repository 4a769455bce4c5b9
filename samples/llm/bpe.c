#include "bpe.h"

#include "fields.h"

#include <stdlib.h>

typedef struct merge {
    int32_t left, right, result;
    int32_t rank; /* the lowest goes first */
} merge;

struct bpe {
    json_t *vocabulary;
    int32_t byte_tokens[256]; /* -1 where the vocabulary lacks the byte */
    merge *merges;            /* sorted by pair */
    size_t merge_count;
    bool whole_words; /* a word that is in the vocabulary is taken without merging */
};

/* Printable Latin-1 stands for itself. The 68 other bytes, in order, are U+0100 and up. */
static unsigned letter_of(unsigned byte)
{
    if (byte <= 0x20)
        return 0x100 + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return 0x121 + byte - 0x7f;
    return byte == 0xad ? 0x143 : byte;
}

/* -1 for a character outside the alphabet. */
static int byte_of(unsigned letter)
{
    const unsigned byte = letter < 0x100   ? letter
                          : letter < 0x121 ? letter - 0x100
                          : letter < 0x143 ? letter - 0x121 + 0x7f
                                           : 0xad;
    return letter_of(byte) == letter ? (int)byte : -1;
}

/* `spelling` has room for two bytes for each, and a NUL. */
static void spell(const char *bytes, size_t count, char *spelling)
{
    for (size_t i = 0; i < count; i++) {
        const unsigned letter = letter_of((unsigned char)bytes[i]);
        if (letter >= 0x80)
            *spelling++ = (char)(0xc0 | letter >> 6);
        *spelling++ = (char)(letter < 0x80 ? letter : 0x80 | (letter & 0x3f));
    }
    *spelling = '\0';
}

bool bpe_unspell(const char *spelling, byte_list *bytes)
{
    const size_t start = bytes->count;
    for (const unsigned char *at = (const unsigned char *)spelling; *at; at += 1 + (*at >= 0x80)) {
        const int value = *at < 0x80   ? byte_of(*at)
                          : *at < 0xe0 ? byte_of((at[0] & 0x1fU) << 6 | (at[1] & 0x3fU))
                                       : -1;
        const char byte = (char)value;
        /* Such a token was added as plain text. */
        if (value < 0) {
            bytes->count = start;
            return bytes_append(bytes, spelling, strlen(spelling));
        }
        if (!bytes_append(bytes, &byte, 1))
            return false;
    }
    return true;
}

/* -1 for none. */
static int32_t find_token(const bpe *self, const char *spelling)
{
    const json_t *id = json_object_get(self->vocabulary, spelling);
    return id ? (int32_t)json_number_value(id) : -1;
}

static int compare_pairs(const void *first, const void *second)
{
    const merge *a = first, *b = second;
    if (a->left != b->left)
        return a->left < b->left ? -1 : 1;
    return (a->right > b->right) - (a->right < b->right);
}

/* A merge is written "left right" or ["left", "right"]. */
static bool read_merge(const bpe *self, const json_t *value, byte_list *joined, merge *out)
{
    const bool listed = json_array_size(value) == 2;
    const char *left = json_string_value(listed ? json_array_get(value, 0) : value);
    const char *right = listed ? json_string_value(json_array_get(value, 1))
                        : left ? strchr(left, ' ')
                               : NULL;
    if (!left || !right)
        return FAIL("is not a pair of tokens");
    joined->count = 0;
    if (!bytes_append(joined, left, listed ? strlen(left) : (size_t)(right - left)))
        return false;
    right += !listed;
    out->left = find_token(self, joined->items);
    out->right = find_token(self, right);
    if (!bytes_append(joined, right, strlen(right)))
        return false;
    out->result = find_token(self, joined->items);
    return (out->left >= 0 && out->right >= 0 && out->result >= 0) ||
           FAIL("needs a token that the vocabulary lacks");
}

/* Of a pair that is listed twice, the later counts. */
static void sort_merges(bpe *self, size_t count)
{
    qsort(self->merges, count, sizeof *self->merges, compare_pairs);
    for (size_t i = 0; i < count; i++) {
        merge *last = self->merge_count ? &self->merges[self->merge_count - 1] : NULL;
        if (!last || compare_pairs(last, &self->merges[i]) != 0)
            self->merges[self->merge_count++] = self->merges[i];
        else if (self->merges[i].rank > last->rank)
            *last = self->merges[i];
    }
}

static bool read_merges(bpe *self, const json_t *list)
{
    const size_t count = json_array_size(list);
    byte_list joined = {0};
    self->merges = allocate(count, sizeof *self->merges);
    bool good = self->merges != NULL;
    for (size_t i = 0; good && i < count; i++) {
        self->merges[i].rank = (int32_t)i;
        good = read_merge(self, json_array_get(list, i), &joined, &self->merges[i]) ||
               FAIL("merge %zu %s", i, failure_message());
    }
    free(joined.items);
    if (good)
        sort_merges(self, count);
    return good;
}

static bool read_model(bpe *self, const json_t *model)
{
    static const char *const unset[] = {"dropout", "continuing_subword_prefix",
                                        "end_of_word_suffix", NULL};
    static const char *const stand_ins[] = {"byte_fallback", "unk_token", NULL};
    if (field(model, "type") && !field_is(model, "type", "BPE"))
        return REFUSE(model, "type", "BPE");
    self->vocabulary = json_incref(field(model, "vocab"));
    if (!json_is_object(self->vocabulary) || !json_is_array(field(model, "merges")))
        return FAIL("needs a vocab and merges");
    for (int value = 0; value < 256; value++) {
        const char byte = (char)value;
        char spelling[3];
        spell(&byte, 1, spelling);
        self->byte_tokens[value] = find_token(self, spelling);
        if (self->byte_tokens[value] < 0 && !fields_unset(model, stand_ins))
            return false;
    }
    return fields_unset(model, unset) && field_bool(model, "ignore_merges", &self->whole_words) &&
           read_merges(self, field(model, "merges"));
}

bpe *bpe_create(const json_t *model)
{
    bpe *self = allocate(1, sizeof *self);
    if (self && read_model(self, model))
        return self;
    bpe_destroy(self);
    return NULL;
}

void bpe_destroy(bpe *self)
{
    if (!self)
        return;
    json_decref(self->vocabulary);
    free(self->merges);
    free(self);
}

/* A word is a linked list of symbols. A heap holds the merges that neighbours allowed when they
 * met, as rank << 32 | position; one that an earlier merge has spoiled is skipped when it comes up.
 */
typedef struct symbol {
    int32_t token; /* -1 once merged into its left neighbour */
    int32_t previous, next;
} symbol;

typedef struct merging {
    const bpe *model;
    symbol *symbols;
    uint64_t *heap;
    size_t heap_count;
} merging;

static const merge *merge_at(const merging *word, int32_t position)
{
    if (position < 0 || word->symbols[position].next < 0)
        return NULL;
    const symbol *left = &word->symbols[position];
    const merge pair = {.left = left->token, .right = word->symbols[left->next].token};
    return bsearch(&pair, word->model->merges, word->model->merge_count, sizeof pair,
                   compare_pairs);
}

static void offer(merging *word, int32_t position)
{
    const merge *found = merge_at(word, position);
    if (!found)
        return;
    const uint64_t key = (uint64_t)found->rank << 32 | (uint32_t)position;
    size_t at = word->heap_count++;
    for (; at > 0 && word->heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = key;
}

static uint64_t take_best(merging *word)
{
    uint64_t *heap = word->heap;
    const uint64_t best = heap[0], last = heap[--word->heap_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < word->heap_count; at = child) {
        child += child + 1 < word->heap_count && heap[child + 1] < heap[child];
        if (last <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static void merge_all(merging *word, int32_t count)
{
    for (int32_t position = 0; position < count; position++)
        offer(word, position);
    while (word->heap_count) {
        const uint64_t key = take_best(word);
        const int32_t position = (int32_t)(key & INT32_MAX);
        const merge *found = merge_at(word, position);
        if (!found || (uint64_t)found->rank != key >> 32)
            continue;
        symbol *left = &word->symbols[position], *right = &word->symbols[left->next];
        left->token = found->result;
        left->next = right->next;
        right->token = -1;
        if (left->next >= 0)
            word->symbols[left->next].previous = position;
        offer(word, left->previous);
        offer(word, position);
    }
}

/* A byte that the vocabulary lacks is left out, as it was when the model was trained. */
static int32_t link_symbols(merging *word, const char *text, size_t bytes)
{
    int32_t count = 0;
    for (size_t i = 0; i < bytes; i++) {
        const int32_t token = word->model->byte_tokens[(unsigned char)text[i]];
        word->symbols[count] = (symbol){token, count - 1, count + 1};
        count += token >= 0;
    }
    if (count)
        word->symbols[count - 1].next = -1;
    return count;
}

static bool encode_by_merging(const bpe *self, const char *text, size_t bytes, token_list *tokens)
{
    /* Each merge takes one candidate and offers at most two. */
    merging word = {self, allocate(bytes, sizeof(symbol)), allocate(2 * bytes, sizeof(uint64_t)),
                    0};
    bool good = word.symbols && word.heap;
    const int32_t count = good ? link_symbols(&word, text, bytes) : 0;
    merge_all(&word, count);
    for (int32_t at = count ? 0 : -1; good && at >= 0; at = word.symbols[at].next)
        good = tokens_append(tokens, &word.symbols[at].token, 1);
    free(word.symbols);
    free(word.heap);
    return good;
}

bool bpe_encode(const bpe *self, const char *word, size_t bytes, token_list *tokens)
{
    if (self->whole_words) {
        char *spelling = allocate(2 * bytes + 1, 1);
        if (!spelling)
            return false;
        spell(word, bytes, spelling);
        const int32_t token = find_token(self, spelling);
        free(spelling);
        if (token >= 0)
            return tokens_append(tokens, &token, 1);
    }
    return encode_by_merging(self, word, bytes, tokens);
}
