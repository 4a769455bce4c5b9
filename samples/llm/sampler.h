/* From logits to tokens, on the device. */
#ifndef LLM_SAMPLER_H
#define LLM_SAMPLER_H

#include "pass.h"

typedef struct sampler {
    sampling rule;
    dp_tensor probabilities; /* f32 [outputs, vocabulary]; has no data if the rule is greedy */
} sampler;

/* Queues the pass's `choices` and `peaks`, and tells its sequences where their next tokens are.
 * Rank 0 chooses for all ranks, since devices may round differently; only it has `peaks`. */
bool sampler_choose(const sampler *self, mailboxes *mail, pass *step);

/* Once the mail has come back, fails if a row of the pass's logits was not finite. Ask only of rows
 * that count, not of those after an end token or a wrong proposal. `whose` begins the message. */
bool sampler_check(const mailboxes *mail, const pass *step, int64_t row, const char *whose);

#endif
