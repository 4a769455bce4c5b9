/* What the engine is asked to do, and what it says of the work. */
#ifndef LLM_REQUEST_H
#define LLM_REQUEST_H

#include "list.h"

enum { MAX_DRAFT_TOKENS = 32 };

typedef struct request {
    token_list prompt;
    int64_t line;       /* in the file of prompts, from 1; 0 without one */
    int64_t max_tokens; /* with the prompt, they fit the model's context and the cache */
    uint64_t seed;
} request;

/* The most tokens that the request puts in the cache: its last new token is never fed back. */
static inline int64_t request_positions(const request *task)
{
    return (int64_t)task->prompt.count + task->max_tokens - 1;
}

typedef struct outcome {
    bool finished;
    bool ended;                 /* by an end token */
    double prefill_seconds;     /* from joining the batch to the first new token */
    double decode_seconds;      /* from then to the last */
    int64_t waited_steps;       /* before joining the batch */
    int64_t proposed, accepted; /* tokens of the draft */
} outcome;

typedef struct sampling {
    double temperature; /* 0 is greedy */
    double top_p;
    int64_t top_k; /* 0 is no limit */
} sampling;

typedef struct batch_limits {
    int64_t sequences;
    int64_t step_tokens;  /* more than `draft_tokens` */
    int64_t cache_tokens; /* 0 for as many as the sequences can use */
    int64_t draft_tokens; /* proposed for a sequence in one step; 0 without a draft */
} batch_limits;

typedef struct batch_figures {
    int64_t steps, mixed_steps, peak_sequences;
    int64_t pages, peak_pages, pages_taken;
    int64_t cache_waits; /* steps that a prompt could have joined but for a full cache */
} batch_figures;

typedef struct graph_figures {
    int64_t captures, replays;
} graph_figures;

#endif
