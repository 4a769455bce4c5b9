/* Byte-pair encoding of one word. Tokens are spelled in the byte-level alphabet, in which each of
 * the 256 bytes is a printable character. */
#ifndef LLM_BPE_H
#define LLM_BPE_H

#include "list.h"

#include <jansson.h>

typedef struct bpe bpe;

/* From the "model" of a tokenizer.json, whose "vocab" it keeps alive. */
bpe *bpe_create(const json_t *model);
void bpe_destroy(bpe *self);

/* Appends the tokens of a word that is not empty, in time n log n. */
bool bpe_encode(const bpe *self, const char *word, size_t bytes, token_list *tokens);

/* Appends the bytes that a token's spelling stands for. */
bool bpe_unspell(const char *spelling, byte_list *bytes);

#endif
