#include "perplexity.h"

#include "pass.h"

#include <devplug/ops.h>

#include <math.h>
#include <stdlib.h>

/* Every token gets logits, which take far more memory than its activations. */
enum { MAX_CHUNK_TOKENS = 128 };

typedef struct scorer {
    model network;
    mailboxes mail;
    dp_tensor logits; /* in f32, since a loss in 16 bits is too coarse */
    sequence window;  /* its tokens are borrowed from the text */
    double loss;      /* summed */
} scorer;

static bool scorer_init(scorer *self, dp_stream *stream, const model_config *config,
                        const model_weights *weights, const model_sizes *sizes)
{
    for (int32_t page = 0; page < sizes->pages; page++)
        if (!tokens_append(&self->window.pages, &page, 1))
            return false;
    self->logits =
        matrix(NULL, DP_F32, sizes->outputs, weights->share.leads ? config->vocabulary : 0);
    return model_init(&self->network, stream, config, weights, sizes) &&
           tensor_alloc(stream, &self->logits) &&
           mail_init(&self->mail, stream, pass_mail_bytes(sizes, 1));
}

static bool find_losses(const scorer *self, const pass *step, const dp_tensor *targets,
                        const dp_tensor *losses)
{
    dp_stream *stream = self->mail.stream;
    const dp_tensor logits = slice(self->logits, 0, 0, losses->shape[0]);
    const dp_cross_entropy_options options = {.reduction = DP_REDUCTION_NONE};
    return ok(dp_op_cast(stream, &step->logits, DP_F32, &logits)) &&
           ok(dp_op_cross_entropy_with(stream, &logits, targets, losses, &options));
}

static bool score_chunk(scorer *self, int64_t first, int64_t count)
{
    mailboxes *mail = &self->mail;
    const span run = {&self->window, first, count, count};
    const bool leads = self->network.weights->share.leads;
    dp_tensor targets = vector(NULL, DP_I32, count), losses = vector(NULL, DP_F32, count);
    pass step;
    dp_event *done;
    mail_begin(mail);
    memcpy(mail_input(mail, &targets), self->window.tokens.items + first + 1,
           dp_tensor_bytes(&targets));
    if (leads)
        mail_output(mail, &losses);
    if (!pass_queue(mail, NULL, &self->network, &run, 1, &step) ||
        (leads && !find_losses(self, &step, &targets, &losses)) || !mail_end(mail, &done) ||
        !ok(dp_event_synchronize(done)))
        return false;
    if (!leads)
        return true;
    const float *values = mail_on_host(mail, &losses);
    for (int64_t i = 0; i < count; i++)
        self->loss += values[i];
    return isfinite(self->loss) || model_not_finite(&self->network, "the");
}

/* A window's last token is predicted, but not read. */
static bool score_text(scorer *self, const token_list *text, text_score *score)
{
    const int64_t predicted = (int64_t)text->count - 1, chunk = self->network.sizes.rows;
    for (int64_t start = 0; start < predicted; start += score->window - 1, score->windows++) {
        const int64_t length = smaller(score->window - 1, predicted - start);
        self->window.tokens = (token_list){.items = text->items + start, .count = length + 1};
        for (int64_t first = 0; first < length; first += chunk)
            if (!score_chunk(self, first, smaller(chunk, length - first)))
                return false;
    }
    score->loss = self->loss / (double)predicted;
    return true;
}

bool perplexity_measure(dp_stream *stream, const model_config *config, const model_weights *weights,
                        const batch_limits *limits, const token_list *text, text_score *out_score)
{
    const int64_t window =
        limits->cache_tokens ? smaller(limits->cache_tokens, config->context) : config->context;
    const int64_t positions = smaller(window, (int64_t)text->count) - 1;
    const int64_t rows = smaller(positions, smaller(limits->step_tokens, MAX_CHUNK_TOKENS));
    const model_sizes sizes = {rows, rows, divide_up(positions, PAGE_TOKENS), positions};
    scorer self = {0};
    *out_score = (text_score){.window = window};
    bool good =
        scorer_init(&self, stream, config, weights, &sizes) && score_text(&self, text, out_score);
    out_score->cache_bytes = self.network.cache_bytes;
    /* After a failure, the first reason stands. */
    const dp_status status = dp_stream_synchronize(stream);
    good = good && ok(status);
    good = FREE_ALL(stream, self.logits.data) && good;
    good = mail_release(&self.mail) && good;
    free(self.window.pages.items);
    return model_release(&self.network) && good;
}
