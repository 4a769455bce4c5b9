/* The pre-tokenizer: a chain of regular expressions that cuts text into words. */
#ifndef LLM_SPLITTER_H
#define LLM_SPLITTER_H

#include "bpe.h"

typedef struct splitter splitter;

/* From the "pre_tokenizer" of a tokenizer.json. */
splitter *splitter_create(const json_t *description);
void splitter_destroy(splitter *self);

/* Appends the tokens of each word of `text`, which is valid UTF-8. */
bool splitter_encode(splitter *self, const bpe *model, const char *text, size_t bytes,
                     token_list *tokens);

#endif
