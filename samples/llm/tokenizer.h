/* A byte-level BPE tokenizer, from a tokenizer.json. One thread at a time may use it. */
#ifndef LLM_TOKENIZER_H
#define LLM_TOKENIZER_H

#include "list.h"

enum { MAX_PROMPT_MIB = 16 };

typedef struct tokenizer tokenizer;

/* Refuses by name whatever it does not implement. */
tokenizer *tokenizer_load(const char *path);
void tokenizer_destroy(tokenizer *self);

/* Appends the tokens of at most MAX_PROMPT_MIB of UTF-8, with those that the template adds. */
bool tokenizer_encode(tokenizer *self, const char *text, size_t bytes, token_list *tokens);

/* Appends a token's bytes, which may be part of a character. A special token has none, and neither
 * has an id that only pads the model's vocabulary. */
bool tokenizer_decode(const tokenizer *self, int32_t token, byte_list *bytes);

/* Whether the two print a token alike. */
bool tokenizer_agree(const tokenizer *self, const tokenizer *other, int32_t token);

#endif
