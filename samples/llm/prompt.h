/* From the command line to the requests. */
#ifndef LLM_PROMPT_H
#define LLM_PROMPT_H

#include "config.h"
#include "options.h"
#include "tokenizer.h"

/* The text of --perplexity counts as one prompt. */
typedef struct prompt_set {
    tokenizer *words; /* may be NULL if the prompt was given as ids */
    request *items;
    int64_t count;
} prompt_set;

/* Release even after a failure. */
bool prompts_load(const options *settings, prompt_set *out_prompts);
void prompts_release(prompt_set *self);

/* Refuses what the model or the cache cannot take, and sets each request's limit and seed. */
bool prompts_prepare(prompt_set *self, const options *settings, const model_config *config);

#endif
