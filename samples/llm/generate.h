/* Greedy decoding of one sequence. */
#ifndef LLM_GENERATE_H
#define LLM_GENERATE_H

#include "model.h"

typedef struct request {
    const token_list *prompt;
    int64_t max_tokens; /* with the prompt, they fit the model's context */
    bool ignore_eos, warm_up, wants_logits;
    /* Called for each new token. `logits` is a host vector if they are wanted, else NULL. */
    bool (*on_token)(void *user, int32_t token, const dp_tensor *logits);
    void *user;
} request;

typedef struct outcome {
    bool ended;             /* by an end token */
    double prefill_seconds; /* until the first new token */
    double decode_seconds;  /* from then to the last */
    uint64_t cache_bytes;
} outcome;

bool generate(dp_stream *stream, const model_config *config, const model_weights *weights,
              const request *task, outcome *out_outcome);

#endif
