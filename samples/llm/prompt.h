/* From the command line to the prompt's tokens. */
#ifndef LLM_PROMPT_H
#define LLM_PROMPT_H

#include "config.h"
#include "options.h"
#include "tokenizer.h"

/* The caller owns both results, even after a failure. There may be no tokenizer if the prompt was
 * given as ids. */
bool prompt_load(const options *settings, tokenizer **out_tokenizer, token_list *out_tokens);

/* Whether the model can take the prompt. */
bool prompt_check(const token_list *tokens, const model_config *config);

#endif
