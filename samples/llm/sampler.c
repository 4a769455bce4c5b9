#include "sampler.h"

#include <devplug/ops.h>
#include <devplug/philox.h>

#include <float.h>

/* The number in [0, 1) that picks the token at `position`. It depends on nothing that a batch or a
 * draft changes. The draft draws the same number, so it tends to pick what the model will. */
static float draw(const sequence *owner, int64_t position)
{
    uint32_t words[4] = {(uint32_t)position, 0, (uint32_t)owner->prompt_hash,
                         (uint32_t)(owner->prompt_hash >> 32)};
    dp_philox(owner->task->seed, words);
    return (float)(words[0] >> 8) * 0x1p-24F;
}

/* The position of the token that a span's output predicts. */
static int64_t predicted(const span *run, int64_t output)
{
    return run->first + run->count - run->outputs + output + 1;
}

static bool find_peaks(mailboxes *mail, const dp_tensor *logits, dp_tensor *out_peaks)
{
    const dp_max_options by_row = {.axes = dp_ints((int64_t[]){1}, 1), .keepdims = true};
    *out_peaks = matrix(NULL, logits->dtype, logits->shape[0], 1);
    mail_output(mail, out_peaks);
    return ok(dp_op_max_with(mail->stream, logits, out_peaks, &by_row));
}

/* A row that is not finite may be one that nobody reads, so it must not fault the stream. */
static bool level_bad_rows(mailboxes *mail, const dp_tensor *peaks, const dp_tensor *x)
{
    dp_tensor finite = matrix(NULL, DP_BOOL, peaks->shape[0], 1);
    mail_output(mail, &finite);
    return ok(dp_op_isfinite(mail->stream, peaks, &finite)) &&
           ok(dp_op_where_values(mail->stream, &finite, dp_tensor_value(x), dp_float(0), x));
}

/* The peak is taken off first, so that no temperature can make a logit overflow upwards. */
static bool find_probabilities(mailboxes *mail, pass *step, double temperature, const dp_tensor *x)
{
    dp_stream *stream = mail->stream;
    const dp_value factor = dp_float(fmin(fmax(1 / temperature, FLT_MIN), FLT_MAX));
    return ok(dp_op_cast(stream, &step->logits, DP_F32, x)) && find_peaks(mail, x, &step->peaks) &&
           ok(dp_op_subtract(stream, x, &step->peaks, x)) &&
           ok(dp_op_multiply_values(stream, dp_tensor_value(x), factor, x)) &&
           level_bad_rows(mail, &step->peaks, x) && ok(dp_op_softmax(stream, x, x));
}

static bool sample(const sampler *self, mailboxes *mail, pass *step)
{
    const dp_tensor probabilities = slice(self->probabilities, 0, 0, step->logits.shape[0]);
    const dp_top_p_sampling_options options = {.top_k = dp_int(self->rule.top_k)};
    dp_tensor p = vector(NULL, DP_F32, step->logits.shape[0]), u = p;
    float *next_p = mail_input(mail, &p), *next_u = mail_input(mail, &u);
    for (const span *run = step->spans; run < step->spans + step->count; run++) {
        for (int64_t output = 0; output < run->outputs; output++) {
            *next_p++ = (float)self->rule.top_p;
            *next_u++ = draw(run->owner, predicted(run, output));
        }
    }
    return mail_send(mail) &&
           find_probabilities(mail, step, self->rule.temperature, &probabilities) &&
           ok(dp_op_top_p_sampling_with(mail->stream, &probabilities, &p, &u, &step->choices,
                                        &options));
}

static bool choose(const sampler *self, mailboxes *mail, pass *step)
{
    if (self->rule.temperature > 0)
        return sample(self, mail, step);
    const dp_argmax_options by_row = {.axis = dp_int(1)};
    return find_peaks(mail, &step->logits, &step->peaks) &&
           ok(dp_op_argmax_with(mail->stream, &step->logits, &step->choices, &by_row));
}

bool sampler_choose(const sampler *self, mailboxes *mail, pass *step)
{
    step->choices = vector(NULL, DP_I64, step->logits.shape[0]);
    mail_output(mail, &step->choices);
    int32_t place = mail_place(mail, &step->choices);
    for (const span *run = step->spans; run < step->spans + step->count; run++)
        for (int64_t output = 0; output < run->outputs; output++)
            run->owner->places[predicted(run, output) % DP_COUNT_OF(run->owner->places)] = place++;
    const model_share *share = &step->network->weights->share;
    return (!share->leads || choose(self, mail, step)) &&
           (!share->comm || ok(dp_comm_broadcast(mail->stream, share->comm, step->choices.data,
                                                 step->choices.shape[0], DP_I64, 0)));
}

bool sampler_check(const mailboxes *mail, const pass *step, int64_t row, const char *whose)
{
    return !step->network->weights->share.leads ||
           isfinite(dp_load(step->peaks.dtype, mail_on_host(mail, &step->peaks), row)) ||
           model_not_finite(step->network, whose);
}
