/* Without a draft, the chosen tokens stay on the device as the next step's input, and the host
 * reads them one step behind, so a device with a queue never waits for the host. With one, the next
 * step depends on how many proposals were accepted, so the host waits once in each step. */
#include "generate.h"

#include "program.h"
#include "speculate.h"

#include <stdlib.h>

enum { WARM_UP_TOKENS = 3 };

typedef struct step {
    span *spans;
    int64_t count;
    pass work;
    dp_tensor logits; /* a copy in the mailbox, if they are wanted */
    dp_event *done;   /* NULL unless the step is queued and not yet read */
} step;

typedef struct engine {
    const job *work;
    batch_limits limits;
    token_list end_tokens; /* borrowed */
    model network, draft;
    sampler chooser;
    speculator guesser;
    mailboxes mail;
    replayer graphs;
    step steps[2];
    schedule plan;
    int64_t unfinished;
    bool has_output; /* of any request */
} engine;

static bool is_split(const engine *self)
{
    return self->work->weights->share.comm != NULL;
}

/* A graph cannot hold a collective. */
static replayer *graphs_of(engine *self)
{
    return self->work->no_graph || is_split(self) ? NULL : &self->graphs;
}

static bool draft_init(engine *self, dp_stream *stream, model_sizes sizes)
{
    const job *work = self->work;
    sizes.outputs = self->limits.sequences;
    sizes.positions = smaller(sizes.positions, work->draft_config->context);
    self->guesser = (speculator){.network = &self->network,
                                 .draft = &self->draft,
                                 .chooser = &self->chooser,
                                 .graphs = graphs_of(self),
                                 .end_tokens = &self->end_tokens,
                                 .width = self->limits.draft_tokens + 1,
                                 .spans = allocate(self->limits.sequences, sizeof(span))};
    return self->guesser.spans &&
           model_init(&self->draft, stream, work->draft_config, work->draft_weights, &sizes);
}

static uint64_t mail_bytes(const engine *self)
{
    const batch_limits *limits = &self->limits;
    const model *network = &self->network;
    return (limits->draft_tokens + 1) * pass_mail_bytes(&network->sizes, limits->sequences) +
           (limits->draft_tokens ? speculate_mail_bytes(limits, &self->end_tokens) : 0) +
           (self->work->wants_logits ? dp_tensor_bytes(&network->logits) : 0);
}

static bool engine_init(engine *self, dp_stream *stream)
{
    const job *work = self->work;
    batch_limits *limits = &self->limits;
    if (!limits_fit(limits, work->requests, work->count))
        return false;
    model_sizes sizes = {.rows = limits->step_tokens,
                         .outputs = limits->sequences * (limits->draft_tokens + 1),
                         .pages = limits->cache_tokens / PAGE_TOKENS};
    for (int64_t i = 0; i < work->count; i++)
        sizes.positions = larger(sizes.positions, request_positions(&work->requests[i]));
    if (!work->ignore_eos)
        self->end_tokens = work->config->end_tokens;
    self->chooser =
        (sampler){work->rule, matrix(NULL, DP_F32, sizes.outputs, work->config->vocabulary)};
    for (int i = 0; i < 2; i++)
        self->steps[i].spans = allocate(limits->sequences, sizeof(span));
    return self->steps[0].spans && self->steps[1].spans &&
           model_init(&self->network, stream, work->config, work->weights, &sizes) &&
           (!limits->draft_tokens || draft_init(self, stream, sizes)) &&
           (work->rule.temperature == 0 || !work->weights->share.leads ||
            tensor_alloc(stream, &self->chooser.probabilities)) &&
           mail_init(&self->mail, stream, mail_bytes(self));
}

static bool engine_release(engine *self, dp_stream *stream)
{
    bool good = replayer_release(&self->graphs);
    good = FREE_ALL(stream, self->chooser.probabilities.data) && good;
    good = mail_release(&self->mail) && good;
    good = model_release(&self->draft) && good;
    free(self->guesser.spans);
    free(self->steps[0].spans);
    free(self->steps[1].spans);
    return model_release(&self->network) && good;
}

static bool keep_logits(engine *self, step *next)
{
    const dp_tensor *logits = &next->work.logits;
    next->logits = *logits;
    mail_output(&self->mail, &next->logits);
    return ok(dp_copy_on_device(self->mail.stream, next->logits.data, logits->data,
                                dp_tensor_bytes(logits)));
}

static bool queue_step(engine *self, step *next)
{
    mailboxes *mail = &self->mail;
    pass *work = &next->work;
    for (const span *run = next->spans; run < next->spans + next->count; run++)
        if (run->first == 0)
            run->owner->start_time = now();
    mail_begin(mail);
    const bool queued =
        self->limits.draft_tokens
            ? speculate_queue(&self->guesser, mail, &self->plan, next->spans, next->count, work)
            : pass_queue(mail, graphs_of(self), &self->network, next->spans, next->count, work) &&
                  sampler_choose(&self->chooser, mail, work);
    return queued && (!self->work->wants_logits || keep_logits(self, next)) &&
           mail_end(mail, &next->done);
}

/* `row` is the token's among the step's logits. */
static bool deliver(engine *self, const step *last, sequence *owner, int32_t token, int64_t row)
{
    const job *work = self->work;
    outcome *result = owner->result;
    const int64_t earlier = (int64_t)(owner->tokens.count - owner->task->prompt.count);
    if (earlier == 0)
        result->prefill_seconds = now() - owner->start_time;
    else
        result->decode_seconds = now() - owner->start_time - result->prefill_seconds;
    result->ended = tokens_contain(&self->end_tokens, token);
    result->finished = result->ended || earlier + 1 == owner->task->max_tokens;
    self->unfinished -= result->finished;
    self->has_output = true;
    dp_tensor logits;
    if (work->wants_logits) {
        const dp_tensor kept = slice(last->logits, 0, row, 1);
        logits = vector(mail_on_host(&self->mail, &kept), kept.dtype, kept.shape[1]);
    }
    return tokens_append(&owner->tokens, &token, 1) &&
           (!work->on_token || work->on_token(work->user, owner->task - work->requests, token,
                                              work->wants_logits ? &logits : NULL));
}

static bool read_step(engine *self, step *last)
{
    if (!last->done)
        return true;
    if (!ok(dp_event_synchronize(last->done)) || !speculate_check(&self->guesser, &self->mail))
        return false;
    last->done = NULL;
    const int64_t *choices = mail_on_host(&self->mail, &last->work.choices);
    for (int64_t i = 0, row = 0; i < last->count; row += last->spans[i++].outputs) {
        const span *run = &last->spans[i];
        sequence *owner = run->owner;
        /* A step may have been planned before an end token was read, or stop within a prompt. */
        if (owner->result->finished || run->first + run->count < (int64_t)owner->task->prompt.count)
            continue;
        const int64_t *tokens = choices + row;
        const int64_t count =
            self->limits.draft_tokens
                ? speculate_settle(&self->guesser, &self->mail, &last->work, i, &tokens)
                : 1;
        for (int64_t j = 0; j < count; j++)
            if (!sampler_check(&self->mail, &last->work, row + j, "the") ||
                !deliver(self, last, owner, (int32_t)tokens[j], row + j))
                return false;
    }
    return true;
}

/* The host works ahead only while the last step runs, and not before the first prefill is timed.
 * Ranks do not ask whether it still runs: one that saw an end token early would leave out a step
 * in which the others wait for it. */
static bool read_if_due(engine *self, step *last)
{
    int32_t ready = 0;
    if (!last->done)
        return true;
    const span *first = last->spans;
    const bool timed =
        !self->has_output && first->first + first->count == (int64_t)first->owner->tokens.count;
    return (is_split(self) || ok(dp_event_query(last->done, &ready))) &&
           (!(ready || timed) || read_step(self, last));
}

/* A step is always planned before the one before it is read, however fast the device is. So timing
 * never changes the batches, nor with them the rounding. */
static bool run_steps(engine *self)
{
    for (int turn = 0; self->unfinished; turn ^= 1) {
        step *next = &self->steps[turn], *last = &self->steps[!turn];
        if (!schedule_step(&self->plan, next->spans, &next->count) || !read_if_due(self, last) ||
            (next->count && self->unfinished && !queue_step(self, next)) ||
            !read_step(self, self->limits.draft_tokens ? next : last))
            return false;
    }
    return true;
}

static bool run(engine *self, const job *work, outcome *outcomes, job_figures *out_figures)
{
    const double start = now();
    const int64_t draft_context = self->limits.draft_tokens ? work->draft_config->context : 0;
    self->work = work;
    self->unfinished = work->count;
    self->has_output = false;
    const bool good = schedule_init(&self->plan, &self->limits, draft_context, work->requests,
                                    outcomes, work->count) &&
                      run_steps(self);
    *out_figures = (job_figures){self->plan.figures, self->graphs.figures, now() - start,
                                 self->network.cache_bytes, self->draft.cache_bytes};
    /* A step that was queued in vain may still run. After a failure, the first reason stands. */
    const dp_status status = dp_stream_synchronize(self->mail.stream);
    self->steps[0].done = self->steps[1].done = NULL;
    schedule_release(&self->plan);
    return good && ok(status);
}

/* Runs the prompts and a few tokens of each, in silence. */
static bool warm_up(engine *self, const job *work, outcome *outcomes)
{
    job rehearsal = *work;
    request *requests = allocate(work->count, sizeof *requests);
    for (int64_t i = 0; requests && i < work->count; i++) {
        requests[i] = work->requests[i];
        requests[i].max_tokens =
            smaller(requests[i].max_tokens, WARM_UP_TOKENS * (self->limits.draft_tokens + 1));
    }
    rehearsal.requests = requests;
    rehearsal.on_token = NULL;
    const bool good = requests && run(self, &rehearsal, outcomes, &(job_figures){0});
    self->work = work;
    free(requests);
    return good;
}

bool generate(dp_stream *stream, const job *work, outcome *out_outcomes, job_figures *out_figures)
{
    engine self = {.work = work, .limits = work->limits};
    const bool generated = engine_init(&self, stream) &&
                           (!work->warm_up || warm_up(&self, work, out_outcomes)) &&
                           run(&self, work, out_outcomes, out_figures);
    return engine_release(&self, stream) && generated;
}
