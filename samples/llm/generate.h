/* The engine: continues any number of prompts, with or without a draft. */
#ifndef LLM_GENERATE_H
#define LLM_GENERATE_H

#include "request.h"
#include "weights.h"

typedef struct job {
    const model_config *config, *draft_config;
    const model_weights *weights, *draft_weights; /* the draft's count if `limits` has proposals */
    const request *requests;
    int64_t count;
    batch_limits limits;
    sampling rule;
    bool ignore_eos, warm_up, no_graph;
    bool wants_logits; /* for a single request only */
    /* Called for each new token, when its request's outcome is up to date. `logits` is a host
     * vector if they are wanted, else NULL. */
    bool (*on_token)(void *user, int64_t index, int32_t token, const dp_tensor *logits);
    void *user;
} job;

typedef struct job_figures {
    batch_figures batch;
    graph_figures graphs;
    double seconds;
    uint64_t cache_bytes, draft_cache_bytes;
} job_figures;

/* Fills one outcome for each request. */
bool generate(dp_stream *stream, const job *work, outcome *out_outcomes, job_figures *out_figures);

#endif
