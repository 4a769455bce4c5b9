#include "pass.h"

#include <devplug/ops.h>

/* Generous sums over the tensors of a pass, with their padding. */
enum { BYTES_PER_ROW = 64, SPARE_BYTES = 512 };

/* The same for every step, so that plans are reused while the sequences grow. */
static int64_t table_width(const model_sizes *sizes)
{
    return divide_up(sizes->positions, PAGE_TOKENS);
}

uint64_t pass_mail_bytes(const model_sizes *sizes, int64_t sequences)
{
    return sizes->rows * BYTES_PER_ROW + sequences * table_width(sizes) * sizeof(int32_t) +
           SPARE_BYTES;
}

static int32_t *input_vector(mailboxes *mail, int64_t length, dp_tensor *out_tensor)
{
    *out_tensor = vector(NULL, DP_I32, length);
    return mail_input(mail, out_tensor);
}

static void describe_sequences(mailboxes *mail, pass *self)
{
    const int64_t width = table_width(&self->network->sizes);
    int32_t *starts = input_vector(mail, self->count + 1, &self->inputs.cu_seqlens);
    int32_t *lengths = input_vector(mail, self->count, &self->inputs.kv_lens);
    self->inputs.block_tables = matrix(NULL, DP_I32, self->count, width);
    int32_t *tables = mail_input(mail, &self->inputs.block_tables);
    starts[0] = 0;
    for (int64_t i = 0; i < self->count; i++) {
        const span *run = &self->spans[i];
        starts[i + 1] = starts[i] + (int32_t)run->count;
        lengths[i] = (int32_t)(run->first + run->count);
        memcpy(tables + i * width, run->owner->pages.items,
               divide_up(lengths[i], PAGE_TOKENS) * sizeof *tables);
    }
}

static void describe_rows(mailboxes *mail, pass *self)
{
    const int64_t rows = self->inputs.ids.shape[0];
    int32_t *positions = input_vector(mail, rows, &self->inputs.positions);
    int32_t *slots = input_vector(mail, rows, &self->inputs.slots);
    int32_t *output_rows = input_vector(mail, self->logits.shape[0], &self->inputs.output_rows);
    int32_t row = 0;
    for (const span *run = self->spans; run < self->spans + self->count; run++) {
        const int32_t *pages = run->owner->pages.items, end = (int32_t)(run->first + run->count);
        for (int32_t position = (int32_t)run->first; position < end; position++, row++) {
            positions[row] = position;
            slots[row] = pages[position / PAGE_TOKENS] * PAGE_TOKENS + position % PAGE_TOKENS;
            if (position >= end - run->outputs)
                *output_rows++ = row;
        }
    }
}

pass pass_describe(mailboxes *mail, const model *network, const span *spans, int64_t count)
{
    int64_t rows = 0, outputs = 0;
    for (int64_t i = 0; i < count; i++) {
        rows += spans[i].count;
        outputs += spans[i].outputs;
    }
    pass self = {.network = network,
                 .spans = spans,
                 .count = count,
                 .inputs.ids = slice(network->ids, 0, 0, rows),
                 .logits = slice(network->logits, 0, 0, outputs)};
    describe_sequences(mail, &self);
    describe_rows(mail, &self);
    return self;
}

bool pass_gather(mailboxes *mail, const pass *self, int64_t width, const dp_tensor *ids)
{
    const dp_tensor words = mail_words(mail);
    dp_tensor given = vector(NULL, DP_I64, ids->shape[0]), indices;
    int64_t *tokens = mail_input(mail, &given);
    int32_t *places = input_vector(mail, ids->shape[0], &indices), row = 0;
    for (const span *run = self->spans; run < self->spans + self->count; run++) {
        const sequence *owner = run->owner;
        for (int64_t i = 0; i < (width ? width : run->count); i++, row++) {
            const size_t position = run->first + smaller(i, run->count - 1);
            const bool known = position < owner->tokens.count;
            tokens[row] = known ? owner->tokens.items[position] : 0;
            places[row] = known ? mail_place(mail, &given) + row
                                : owner->places[position % DP_COUNT_OF(owner->places)];
        }
    }
    return mail_send(mail) && ok(dp_op_index_select(mail->stream, &words, &indices, ids));
}

bool pass_forward(replayer *graphs, const pass *self)
{
    /* The pass keeps its shape until one of its sequences finishes. */
    int64_t ahead = INT32_MAX;
    for (const span *run = self->spans; run < self->spans + self->count; run++) {
        if (!graphs || is_prefill(run))
            return model_forward(self->network, &self->inputs, &self->logits);
        const int64_t left = request_positions(run->owner->task) - run->first - run->count;
        ahead = smaller(ahead, left / run->count);
    }
    return replayer_forward(graphs, self->network, &self->inputs, &self->logits, ahead);
}

bool pass_queue(mailboxes *mail, replayer *graphs, const model *network, const span *spans,
                int64_t count, pass *out_pass)
{
    *out_pass = pass_describe(mail, network, spans, count);
    return pass_gather(mail, out_pass, 0, &out_pass->inputs.ids) && pass_forward(graphs, out_pass);
}
