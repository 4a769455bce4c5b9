#include "exchange.h"

#include <stdlib.h>

typedef enum direction { TO_EXPERTS, TO_TOKENS } direction;

bool exchange_create(arena *memory, const team *crew, const problem *inputs, const routed *own,
                     exchange *out_exchange)
{
    exchange *self = out_exchange;
    const layer_sizes sizes = inputs->sizes;
    const int64_t choices = dp_tensor_count(&own->experts);
    const int64_t most = sizes.tokens * smaller(sizes.top_k, inputs->experts.count);
    const size_t ranks = crew->ranks;
    *self = (exchange){.crew = crew, .stream = memory->stream, .experts = sizes.experts};
    if (choices > INT32_MAX)
        return FAIL("a rank's tokens times --top-k are beyond the limit of %d", INT32_MAX);
    self->received = routed_create(memory, own->x.dtype, most, 1, sizes.width);
    self->table = arena_tensor(memory, DP_I32, SHAPE(TABLE_ROWS, choices));
    self->rows = arena_tensor(memory, own->x.dtype, SHAPE(choices, sizes.width));
    self->weights = arena_tensor(memory, DP_F32, SHAPE(choices, 1));
    if (memory->failed)
        return false;
    self->chosen = allocate(choices, sizeof *self->chosen);
    self->host_table = allocate(TABLE_ROWS * choices, sizeof *self->host_table);
    self->traffic = allocate(ranks * ranks, sizeof *self->traffic);
    self->sent = allocate(ranks, sizeof *self->sent);
    self->got = allocate(ranks, sizeof *self->got);
    return self->chosen && self->host_table && self->traffic && self->sent && self->got;
}

void exchange_release(exchange *self)
{
    free(self->chosen);
    free(self->host_table);
    free(self->traffic);
    free(self->sent);
    free(self->got);
}

static uint64_t traffic_between(const exchange *self, int64_t from, int64_t to)
{
    return self->traffic[from * self->crew->ranks + to];
}

static bool count_traffic(const exchange *self)
{
    const int32_t ranks = self->crew->ranks;
    memset(self->sent, 0, ranks * sizeof *self->sent);
    for (int64_t choice = 0; choice < self->table.shape[1]; choice++)
        self->sent[holder_of(self->experts, ranks, self->chosen[choice])]++;
    return team_gather(self->crew, self->sent, ranks * sizeof *self->sent, self->traffic);
}

/* A counting sort, which keeps the order of the choices that go to one rank. */
static void fill_table(const exchange *self, int64_t top_k)
{
    const int64_t choices = self->table.shape[1], ranks = self->crew->ranks;
    uint64_t *next = self->sent;
    next[0] = 0;
    for (int64_t rank = 1; rank < ranks; rank++)
        next[rank] = next[rank - 1] + traffic_between(self, self->crew->rank, rank - 1);
    for (int32_t choice = 0; choice < choices; choice++) {
        const int64_t expert = self->chosen[choice], rank = holder_of(self->experts, ranks, expert);
        const int32_t place = (int32_t)next[rank]++;
        int32_t *column = self->host_table + place;
        column[CHOICE_AT_PLACE * choices] = choice;
        column[TOKEN_AT_PLACE * choices] = (int32_t)(choice / top_k);
        column[EXPERT_AT_PLACE * choices] =
            (int32_t)(expert - share_of(self->experts, ranks, rank).first);
        self->host_table[PLACE_OF_CHOICE * choices + choice] = place;
    }
}

static void fit_received(exchange *self)
{
    routed *work = &self->received;
    dp_tensor *const all[] = {&work->x,       &work->out,     &work->dout,    &work->dx,
                              &work->experts, &work->weights, &work->dweights};
    uint64_t count = 0;
    for (int32_t rank = 0; rank < self->crew->ranks; rank++)
        count += traffic_between(self, rank, self->crew->rank);
    for (size_t i = 0; i < DP_COUNT_OF(all); i++)
        all[i]->shape[0] = (int64_t)count;
}

static bool plan(exchange *self, const dp_tensor *experts)
{
    dp_stream *stream = self->stream;
    if (!ok(dp_copy_to_host(stream, self->chosen, experts->data, dp_tensor_bytes(experts))) ||
        !ok(dp_stream_synchronize(stream)) || !count_traffic(self))
        return false;
    fill_table(self, experts->shape[1]);
    fit_received(self);
    return ok(dp_copy_to_device(stream, self->table.data, self->host_table,
                                dp_tensor_bytes(&self->table))) &&
           ok(dp_stream_synchronize(stream));
}

static dp_tensor table_row(const exchange *self, int64_t row)
{
    return vector(slice(self->table, 0, row, 1).data, DP_I32, self->table.shape[1]);
}

/* `here` has a row for each place, and `there` one for each choice that came to this rank. */
static bool carry(const exchange *self, direction way, const dp_tensor *here,
                  const dp_tensor *there)
{
    const team *crew = self->crew;
    for (int32_t rank = 0; rank < crew->ranks; rank++) {
        self->sent[rank] = traffic_between(self, crew->rank, rank) * there->shape[1];
        self->got[rank] = traffic_between(self, rank, crew->rank) * there->shape[1];
    }
    if (way == TO_EXPERTS)
        return ok(dp_comm_all_to_all(self->stream, crew->devices, there->data, self->got,
                                     here->data, self->sent, there->dtype));
    return ok(dp_comm_all_to_all(self->stream, crew->devices, here->data, self->sent, there->data,
                                 self->got, there->dtype));
}

static bool send_rows(const exchange *self, const dp_tensor *by_token, const dp_tensor *there)
{
    const dp_tensor tokens = table_row(self, TOKEN_AT_PLACE);
    return ok(dp_op_index_select(self->stream, by_token, &tokens, &self->rows)) &&
           carry(self, TO_EXPERTS, &self->rows, there);
}

static bool sum_rows(const exchange *self, const routed *own, const dp_tensor *there,
                     const dp_tensor *by_token)
{
    const dp_tensor places =
        dp_tensor_make(table_row(self, PLACE_OF_CHOICE).data, DP_I32, 2, own->experts.shape);
    return carry(self, TO_TOKENS, &self->rows, there) &&
           ok(dp_op_moe_unpermute(self->stream, &self->rows, &places, by_token));
}

static dp_tensor by_choice(const dp_tensor *weights)
{
    return matrix(weights->data, DP_F32, dp_tensor_count(weights), 1);
}

bool exchange_dispatch(exchange *self, const routed *own)
{
    const dp_tensor choices = table_row(self, CHOICE_AT_PLACE);
    const dp_tensor experts = table_row(self, EXPERT_AT_PLACE), weights = by_choice(&own->weights);
    return plan(self, &own->experts) && send_rows(self, &own->x, &self->received.x) &&
           carry(self, TO_EXPERTS, &experts, &self->received.experts) &&
           ok(dp_op_index_select(self->stream, &weights, &choices, &self->weights)) &&
           carry(self, TO_EXPERTS, &self->weights, &self->received.weights);
}

bool exchange_combine(const exchange *self, const routed *own)
{
    return sum_rows(self, own, &self->received.out, &own->out);
}

bool exchange_combine_backward(const exchange *self, const routed *own)
{
    return send_rows(self, &own->dout, &self->received.dout);
}

bool exchange_dispatch_backward(const exchange *self, const routed *own)
{
    const dp_tensor places = table_row(self, PLACE_OF_CHOICE), dweights = by_choice(&own->dweights);
    return sum_rows(self, own, &self->received.dx, &own->dx) &&
           carry(self, TO_TOKENS, &self->weights, &self->received.dweights) &&
           ok(dp_op_index_select(self->stream, &self->weights, &places, &dweights));
}
