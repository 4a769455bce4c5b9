/* The command line. */
#ifndef LLM_OPTIONS_H
#define LLM_OPTIONS_H

#include "request.h"

typedef struct options {
    const char *model, *draft, *device, *logits;
    const char *prompt, *prompt_file, *prompts, *perplexity;
    token_list prompt_ids; /* used if none of those is set; the caller frees it */
    int64_t max_tokens, seed;
    sampling rule;
    batch_limits limits;
    dp_dtype dtype; /* 0 for the checkpoint's */
    int bits;       /* of quantised weights, or 0 */
    bool tensor_parallel;
    bool json, quoted, tokenize, random_weights, ignore_eos, warm_up, no_graph, help, version;
} options;

extern const char options_help[];

/* Fails for wrong usage. */
bool options_parse(int argc, char **argv, options *out_options);

#endif
