/* Continuous batching: which tokens of which sequences make up each step, and where they go in the
 * cache. Nothing here touches the device. */
#ifndef LLM_SCHEDULE_H
#define LLM_SCHEDULE_H

#include "request.h"

/* A request while it is served. */
typedef struct sequence {
    const request *task;
    outcome *result;
    token_list tokens; /* the prompt, then the new tokens that the host has read */
    /* Where in the mailboxes the device put the tokens after those, by position modulo the size. */
    int32_t places[MAX_DRAFT_TOKENS + 1];
    int64_t cached, draft_cached; /* tokens in each model's cache once the planned steps have run */
    token_list pages;             /* both caches use the same numbers */
    uint64_t prompt_hash;
    double start_time;
} sequence;

/* A run of one sequence's tokens in a forward pass. */
typedef struct span {
    sequence *owner;
    int64_t first, count;
    int64_t outputs; /* how many of the last tokens get logits */
} span;

typedef struct schedule {
    batch_limits limits;
    int64_t draft_context;
    sequence *sequences;
    int64_t count, admitted;
    sequence **running; /* in the order of admission, so a prompt that is partly read is last */
    int64_t running_count;
    token_list free_pages;
    int64_t promised_pages; /* the most that the running sequences will hold */
    batch_figures figures;
} schedule;

static inline bool is_prefill(const span *run)
{
    return run->first < (int64_t)run->owner->task->prompt.count;
}

/* Lowers `limits` to what the requests can use, with a cache of whole pages. */
bool limits_fit(batch_limits *limits, const request *requests, int64_t count);

/* `limits` have been fitted. Release even after a failure. */
bool schedule_init(schedule *self, const batch_limits *limits, int64_t draft_context,
                   const request *requests, outcome *outcomes, int64_t count);
void schedule_release(schedule *self);

/* Plans the next step, with at most one span for each of `limits.sequences`; none means that all is
 * planned. A decoding span is the last token and those that the draft is to propose. */
bool schedule_step(schedule *self, span *out_spans, int64_t *out_count);

/* How many tokens the draft proposes after the one at `position`. Never rises with `position`. */
int64_t schedule_proposals(const schedule *self, const sequence *owner, int64_t position);

#endif
