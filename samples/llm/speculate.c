#include "speculate.h"

#include <devplug/ops.h>

/* The padded prompts, the end tokens, and a generous sum over the tensors with a row's worth. */
uint64_t speculate_mail_bytes(const batch_limits *limits, const token_list *end_tokens)
{
    return ((limits->sequences + 8) * limits->step_tokens + end_tokens->count + 64) *
           sizeof(int64_t);
}

/* The end of the tokens that the draft reads for a span in pass `turn`, or 0. It reads a prompt
 * along with the model, unless it will have nothing to propose after it. */
static int64_t draft_end(const schedule *plan, const span *run, int64_t turn)
{
    if (!is_prefill(run))
        return turn < run->count - 1 ? run->first + turn + 1 : 0;
    const int64_t length = (int64_t)run->owner->task->prompt.count;
    return turn == 0 && schedule_proposals(plan, run->owner, length) ? run->first + run->count : 0;
}

static bool propose(speculator *self, mailboxes *mail, const schedule *plan, const span *spans,
                    int64_t count)
{
    self->opening = (pass){0};
    for (int64_t turn = 0;; turn++) {
        int64_t drafting = 0;
        for (const span *run = spans; run < spans + count; run++) {
            const int64_t first = run->owner->draft_cached;
            const int64_t end = draft_end(plan, run, turn);
            if (end) {
                self->spans[drafting++] = (span){run->owner, first, end - first, 1};
                run->owner->draft_cached = end;
            }
        }
        if (!drafting)
            return true;
        pass later, *step = turn ? &later : &self->opening;
        if (!pass_queue(mail, self->graphs, self->draft, self->spans, drafting, step) ||
            !sampler_choose(self->chooser, mail, step))
            return false;
    }
}

/* The arguments of speculate_pre_process and speculate_verify that the host knows. */
typedef struct round_inputs {
    dp_tensor prompts, lengths, prompt_lengths, max_tokens, end_tokens;
} round_inputs;

static dp_tensor describe_prompts(mailboxes *mail, const pass *step)
{
    int64_t width = 1;
    for (const span *run = step->spans; run < step->spans + step->count; run++)
        width = larger(width, is_prefill(run) ? run->count : 0);
    dp_tensor prompts = matrix(NULL, DP_I64, step->count, width);
    int64_t *ids = mail_input(mail, &prompts);
    for (const span *run = step->spans; run < step->spans + step->count; run++)
        for (int64_t i = 0; i < width; i++)
            *ids++ =
                is_prefill(run) && i < run->count ? run->owner->tokens.items[run->first + i] : 0;
    return prompts;
}

static round_inputs describe_round(const speculator *self, mailboxes *mail, const pass *step)
{
    const dp_tensor per_span = vector(NULL, DP_I32, step->count);
    round_inputs round = {describe_prompts(mail, step), per_span, per_span, per_span,
                          vector(NULL, DP_I64, (int64_t)self->end_tokens->count)};
    int32_t *lengths = mail_input(mail, &round.lengths);
    int32_t *prompt_lengths = mail_input(mail, &round.prompt_lengths);
    int32_t *max_tokens = mail_input(mail, &round.max_tokens);
    int64_t *end_tokens = mail_input(mail, &round.end_tokens);
    for (int64_t i = 0; i < step->count; i++) {
        const span *run = &step->spans[i];
        const int64_t end = request_positions(run->owner->task) + 1;
        lengths[i] = (int32_t)run->count;
        prompt_lengths[i] = is_prefill(run) ? lengths[i] : 0;
        max_tokens[i] = (int32_t)(end - (int64_t)run->owner->tokens.count);
    }
    for (size_t i = 0; i < self->end_tokens->count; i++)
        end_tokens[i] = self->end_tokens->items[i];
    return round;
}

static dp_tensor output_vector(mailboxes *mail, dp_dtype dtype, int64_t length)
{
    dp_tensor tensor = vector(NULL, dtype, length);
    mail_output(mail, &tensor);
    return tensor;
}

/* Packs chunks of prompts and proposals into the pass's ids. */
static bool pack(mailboxes *mail, const round_inputs *round, const dp_tensor *drafts, pass *step,
                 dp_tensor *out_output_starts)
{
    const int64_t rows = step->inputs.ids.shape[0];
    const dp_tensor owners = output_vector(mail, DP_I32, rows);
    const dp_tensor key_starts = output_vector(mail, DP_I32, step->count + 1);
    const dp_tensor output_owners = output_vector(mail, DP_I32, rows);
    const dp_tensor output_count = output_vector(mail, DP_I32, 1);
    step->inputs.cu_seqlens = output_vector(mail, DP_I32, step->count + 1);
    *out_output_starts = output_vector(mail, DP_I32, step->count + 1);
    return ok(dp_op_speculate_pre_process(mail->stream, &round->prompts, &round->lengths, drafts,
                                          &round->prompt_lengths, rows, &step->inputs.ids, &owners,
                                          &step->inputs.cu_seqlens, &key_starts, out_output_starts,
                                          &output_owners, &output_count));
}

static bool verify(speculator *self, mailboxes *mail, const round_inputs *round,
                   const dp_tensor *drafts, const pass *step, const dp_tensor *output_starts)
{
    const dp_speculate_verify_options options = {.end_tokens = &round->end_tokens,
                                                 .max_tokens = &round->max_tokens};
    const dp_tensor stops = output_vector(mail, DP_BOOL, step->count);
    self->accepted_counts = output_vector(mail, DP_I32, step->count);
    self->accepted_tokens = *drafts;
    mail_output(mail, &self->accepted_tokens);
    return ok(dp_op_speculate_verify_with(mail->stream, &step->choices, output_starts, drafts,
                                          &self->accepted_tokens, &self->accepted_counts, &stops,
                                          &options));
}

bool speculate_queue(speculator *self, mailboxes *mail, const schedule *plan, const span *spans,
                     int64_t count, pass *out_pass)
{
    if (!propose(self, mail, plan, spans, count))
        return false;
    pass *step = out_pass;
    *step = pass_describe(mail, self->network, spans, count);
    const round_inputs round = describe_round(self, mail, step);
    /* The draft has done with its ids, so their memory takes the proposals. */
    const dp_tensor gathered = slice(self->draft->ids, 0, 0, count * self->width);
    const dp_tensor drafts = matrix(gathered.data, DP_I64, count, self->width);
    dp_tensor output_starts;
    return pass_gather(mail, step, self->width, &gathered) &&
           pack(mail, &round, &drafts, step, &output_starts) && pass_forward(self->graphs, step) &&
           sampler_choose(self->chooser, mail, step) &&
           verify(self, mail, &round, &drafts, step, &output_starts);
}

bool speculate_check(const speculator *self, const mailboxes *mail)
{
    for (int64_t i = 0; i < self->opening.count; i++)
        if (!sampler_check(mail, &self->opening, i, "the draft's"))
            return false;
    return true;
}

/* What the caches hold of rejected tokens lies past the sequence's end, and is written over. */
int64_t speculate_settle(const speculator *self, const mailboxes *mail, const pass *step,
                         int64_t index, const int64_t **out_tokens)
{
    const span *run = &step->spans[index];
    sequence *owner = run->owner;
    const int64_t count = ((const int32_t *)mail_on_host(mail, &self->accepted_counts))[index];
    *out_tokens = (const int64_t *)mail_on_host(mail, &self->accepted_tokens) + index * self->width;
    owner->result->proposed += run->outputs - 1;
    owner->result->accepted += count - 1;
    owner->cached -= run->outputs - count;
    owner->draft_cached = smaller(owner->draft_cached, owner->cached);
    return count;
}
