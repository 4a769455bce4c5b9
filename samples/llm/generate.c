/* The chosen token stays on the device as the next step's input, and the host reads it one step
 * behind, so a device with a queue never waits for the host. */
#include "generate.h"

#include <devplug/numeric.h>
#include <devplug/ops.h>

#include <math.h>
#include <stdlib.h>
#include <time.h>

/* A prompt goes through in chunks, which bounds the activations. */
enum { CHUNK_TOKENS = 512, STEPS_IN_FLIGHT = 2, WARM_UP_TOKENS = 3 };

/* What the host tells the device of a step, in one copy. Pages are used in order, so a token's
 * position is its slot too. */
typedef struct step_input {
    _Alignas(16) int32_t cu_seqlens[2];
    _Alignas(16) int32_t kv_length;
    _Alignas(16) int32_t positions[CHUNK_TOKENS];
} step_input;

/* What the device answers. A NaN wins the argmax, so the best logit shows whether there was one. */
typedef struct step_choice {
    _Alignas(16) int64_t token;
    _Alignas(16) float logit; /* room for one element of the model's dtype */
} step_choice;

/* Pinned memory for one step in flight. */
typedef struct mailbox {
    step_input input;
    step_choice choice;
    float logits[]; /* room for the model's dtype */
} mailbox;

typedef struct generator {
    model network;
    const request *task;
    dp_tensor prompt, block_table, logits;
    step_input *input;   /* on the device */
    step_choice *choice; /* on the device */
    mailbox *mailboxes[STEPS_IN_FLIGHT];
    dp_event *done[STEPS_IN_FLIGHT];
    int64_t steps;    /* queued so far */
    int64_t position; /* tokens in the cache once those have run */
} generator;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool create_block_table(generator *self, int64_t pages)
{
    int32_t *numbers = allocate(pages, sizeof *numbers);
    for (int32_t page = 0; numbers && page < pages; page++)
        numbers[page] = page;
    self->block_table = matrix(NULL, DP_I32, 1, pages);
    const bool created =
        numbers && tensor_create(self->network.stream, numbers, &self->block_table);
    free(numbers);
    return created;
}

static bool generator_init(generator *self, dp_stream *stream, const model_config *config,
                           const model_weights *weights)
{
    dp_device *device = dp_stream_device(stream);
    const request *task = self->task;
    const int64_t length = (int64_t)task->prompt->count;
    const int64_t pages = (length + task->max_tokens - 2) / PAGE_TOKENS + 1;
    self->prompt = vector(NULL, DP_I32, length);
    self->logits = matrix(NULL, weights->dtype, 1, config->vocabulary);
    const uint64_t mailbox_bytes =
        sizeof(mailbox) + (task->wants_logits ? dp_tensor_bytes(&self->logits) : 0);
    bool good =
        model_init(&self->network, stream, config, weights, smaller(length, CHUNK_TOKENS), pages) &&
        tensor_create(stream, task->prompt->items, &self->prompt) &&
        create_block_table(self, pages) && tensor_alloc(stream, &self->logits) &&
        ok(dp_memory_alloc(stream, sizeof *self->input, (void **)&self->input)) &&
        ok(dp_memory_alloc(stream, sizeof *self->choice, (void **)&self->choice));
    for (int i = 0; good && i < STEPS_IN_FLIGHT; i++)
        good = ok(dp_pinned_alloc(device, mailbox_bytes, (void **)&self->mailboxes[i])) &&
               ok(dp_event_create(device, 0, &self->done[i]));
    return good;
}

static bool generator_release(generator *self)
{
    dp_stream *stream = self->network.stream;
    bool good = ok(dp_stream_synchronize(stream));
    for (int i = 0; i < STEPS_IN_FLIGHT; i++) {
        dp_event_destroy(self->done[i]);
        good = ok(dp_pinned_free(dp_stream_device(stream), self->mailboxes[i])) && good;
    }
    good = FREE_ALL(stream, self->prompt.data, self->block_table.data, self->logits.data,
                    self->input, self->choice) &&
           good;
    return model_release(&self->network) && good;
}

static bool queue_forward(generator *self, const dp_tensor *ids, step_input *input)
{
    const int32_t rows = (int32_t)ids->shape[0];
    for (int32_t row = 0; row < rows; row++)
        input->positions[row] = (int32_t)self->position++;
    input->cu_seqlens[0] = 0;
    input->cu_seqlens[1] = rows;
    input->kv_length = (int32_t)self->position;
    const batch step = {.ids = *ids,
                        .positions = vector(self->input->positions, DP_I32, rows),
                        .slots = vector(self->input->positions, DP_I32, rows),
                        .block_tables = self->block_table,
                        .cu_seqlens = vector(self->input->cu_seqlens, DP_I32, 2),
                        .kv_lens = vector(&self->input->kv_length, DP_I32, 1)};
    return ok(dp_copy_to_device(self->network.stream, self->input, input,
                                offsetof(step_input, positions) + rows * sizeof(int32_t))) &&
           model_forward(&self->network, &step);
}

static dp_tensor chosen_token(const generator *self)
{
    return vector(&self->choice->token, DP_I64, 1);
}

static bool queue_choice(const generator *self, int64_t row, mailbox *box)
{
    dp_stream *stream = self->network.stream;
    const dp_tensor *logits = &self->logits, token = chosen_token(self);
    const dp_tensor column = matrix(logits->data, logits->dtype, logits->shape[1], 1);
    const dp_tensor best = matrix(&self->choice->logit, logits->dtype, 1, 1);
    return model_logits(&self->network, row, logits) &&
           ok(dp_op_argmax_with(stream, logits, &token, &(dp_argmax_options){.axis = dp_int(1)})) &&
           ok(dp_op_embedding(stream, &token, &column, &best)) &&
           ok(dp_copy_to_host(stream, &box->choice, self->choice, sizeof box->choice)) &&
           (!self->task->wants_logits ||
            ok(dp_copy_to_host(stream, box->logits, logits->data, dp_tensor_bytes(logits))));
}

/* The step that last used the mailbox must be done. */
static bool queue_step(generator *self, dp_tensor ids, bool choose)
{
    const int64_t turn = self->steps++ % STEPS_IN_FLIGHT;
    return queue_forward(self, &ids, &self->mailboxes[turn]->input) &&
           (!choose || queue_choice(self, ids.shape[0] - 1, self->mailboxes[turn])) &&
           ok(dp_event_record(self->done[turn], self->network.stream));
}

static bool queue_prompt(generator *self)
{
    const int64_t length = self->prompt.shape[0];
    for (self->position = 0; self->position < length;) {
        const int64_t first = self->position, rows = smaller(length - first, CHUNK_TOKENS);
        if (!ok(dp_event_synchronize(self->done[self->steps % STEPS_IN_FLIGHT])) ||
            !queue_step(self, slice(self->prompt, 0, first, rows), first + rows == length))
            return false;
    }
    return true;
}

/* Hands over the choice of a step that is done. */
static bool deliver(const generator *self, const request *task, mailbox *box, outcome *result)
{
    const dp_tensor logits = vector(box->logits, self->logits.dtype, self->logits.shape[1]);
    const int32_t token = (int32_t)box->choice.token;
    if (!isfinite(dp_load(logits.dtype, &box->choice.logit, 0)))
        return FAIL("the logits are not finite in %s; the weights are damaged%s",
                    dp_dtype_name(logits.dtype),
                    logits.dtype == DP_F16 ? ", or need --dtype bf16 or f32" : "");
    result->ended = !task->ignore_eos && tokens_contain(&self->network.config->end_tokens, token);
    return !task->on_token ||
           task->on_token(task->user, token, task->wants_logits ? &logits : NULL);
}

static bool run(generator *self, const request *task, outcome *result)
{
    const double start = now();
    if (!queue_prompt(self))
        return false;
    const int64_t first_step = self->steps - 1, end_step = first_step + task->max_tokens;
    for (int64_t step = first_step; step < end_step && !result->ended; step++) {
        dp_event *done = self->done[step % STEPS_IN_FLIGHT];
        int32_t ready;
        if (!ok(dp_event_query(done, &ready)))
            return false;
        /* Work ahead only while this step runs, and not before the prefill has been timed. */
        const bool more = step + 1 < end_step, ahead = more && !ready && step > first_step;
        if ((ahead && !queue_step(self, chosen_token(self), true)) ||
            !ok(dp_event_synchronize(done)))
            return false;
        if (step == first_step)
            result->prefill_seconds = now() - start;
        else
            result->decode_seconds = now() - start - result->prefill_seconds;
        if (!deliver(self, task, self->mailboxes[step % STEPS_IN_FLIGHT], result) ||
            (more && !ahead && !result->ended && !queue_step(self, chosen_token(self), true)))
            return false;
    }
    return true;
}

bool generate(dp_stream *stream, const model_config *config, const model_weights *weights,
              const request *task, outcome *out_outcome)
{
    generator self = {.task = task};
    const request rehearsal = {.max_tokens = smaller(task->max_tokens, WARM_UP_TOKENS),
                               .ignore_eos = true};
    *out_outcome = (outcome){0};
    const bool generated = generator_init(&self, stream, config, weights) &&
                           (!task->warm_up || run(&self, &rehearsal, &(outcome){0})) &&
                           run(&self, task, out_outcome);
    out_outcome->cache_bytes = self.network.cache_bytes;
    return generator_release(&self) && generated;
}
