/* What is printed when the work is done, and the holdings are gathered. */
#ifndef LLM_REPORT_H
#define LLM_REPORT_H

#include "perplexity.h"
#include "session.h"

bool report_generation(const session *self);
bool report_perplexity(const session *self, const text_score *score);

/* For --tokenize --json: each prompt's ids, and the text of its transcript. */
bool report_tokens(const session *self);

#endif
