/* One forward pass of one model: from spans of sequences to the tensors that the operators take.
 * Calls only queue work. */
#ifndef LLM_PASS_H
#define LLM_PASS_H

#include "mailbox.h"
#include "replay.h"
#include "schedule.h"

typedef struct pass {
    const model *network;
    const span *spans;
    int64_t count;
    batch inputs;
    dp_tensor logits; /* [outputs, vocabulary]; the model's next pass overwrites them */
    /* For each output, in the mailbox: the token chosen, and the greatest logit, or NaN. */
    dp_tensor choices, peaks;
} pass;

/* The most that a pass and its choices take of a mailbox. */
uint64_t pass_mail_bytes(const model_sizes *sizes, int64_t sequences);

/* Puts all the pass's inputs in the mailbox, but for the ids. */
pass pass_describe(mailboxes *mail, const model *network, const span *spans, int64_t count);

/* Sends the mail, and gathers the spans' tokens in `ids`, from the host or from where the device
 * chose them. They are packed if `width` is 0; else each span's are cut or padded to that many. */
bool pass_gather(mailboxes *mail, const pass *self, int64_t width, const dp_tensor *ids);

/* Runs the model, up to its logits. If the pass only decodes, it may be replayed from `graphs`,
 * unless that is NULL. */
bool pass_forward(replayer *graphs, const pass *self);

/* Describes, gathers and runs a pass. */
bool pass_queue(mailboxes *mail, replayer *graphs, const model *network, const span *spans,
                int64_t count, pass *out_pass);

#endif
