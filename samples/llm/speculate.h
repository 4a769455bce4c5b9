/* A step of speculative decoding: the draft proposes tokens one by one, and the model checks them
 * all in one pass. The proposals never leave the device. */
#ifndef LLM_SPECULATE_H
#define LLM_SPECULATE_H

#include "sampler.h"

typedef struct speculator {
    const model *network, *draft;
    const sampler *chooser;
    replayer *graphs; /* or NULL */
    const token_list *end_tokens;
    int64_t width; /* a sequence's last token and the most proposals */
    span *spans;   /* of the draft's pass that is being queued */
    pass opening;  /* the draft's first pass of the step, the only one that reads no proposal */
    /* In the mailbox, as speculate_verify gives them. */
    dp_tensor accepted_tokens, accepted_counts;
} speculator;

/* The most that a step takes of a mailbox, besides the passes of both models. */
uint64_t speculate_mail_bytes(const batch_limits *limits, const token_list *end_tokens);

/* The host must have read every earlier step. Gives the model's pass. */
bool speculate_queue(speculator *self, mailboxes *mail, const schedule *plan, const span *spans,
                     int64_t count, pass *out_pass);

/* Once the mail has come back, fails if the draft's logits were not finite. */
bool speculate_check(const speculator *self, const mailboxes *mail);

/* Forgets a span's rejected proposals, and gives its new tokens and their number. */
int64_t speculate_settle(const speculator *self, const mailboxes *mail, const pass *step,
                         int64_t index, const int64_t **out_tokens);

#endif
