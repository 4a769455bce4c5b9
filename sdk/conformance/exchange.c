#include "exchange.h"

#include "random.h"

enum { GUARD_BYTES = 4096 };

int32_t dp_exchange_steps(const dp_collective_form *form, int32_t ranks)
{
    if (form->traffic == DP_TRAFFIC_PAIRS)
        return 2;
    return form->kind == DP_COLLECTIVE_BROADCAST || form->kind == DP_COLLECTIVE_SEND_RECEIVE ? ranks
                                                                                             : 1;
}

static uint64_t width_of(const dp_exchange *exchange)
{
    return (uint64_t)dp_dtype_bytes(exchange->test->dtype);
}

static uint64_t block_count(const dp_exchange *exchange)
{
    const dp_collective_variant *variant = exchange->test->variant;
    const bool shared = variant->shared && dp_kind_has_blocks(exchange->test->form->kind);
    return variant->bytes / width_of(exchange) / (shared ? (uint64_t)exchange->ranks : 1) +
           variant->elements;
}

uint64_t dp_exchange_count(const dp_exchange *exchange, int32_t from, int32_t to)
{
    const dp_traffic traffic = exchange->test->form->traffic;
    const uint64_t count = block_count(exchange);
    uint64_t state = exchange->seed ^ ((uint64_t)from << 32 | (uint64_t)to);
    if (traffic == DP_TRAFFIC_EVEN || traffic == DP_TRAFFIC_PAIRS)
        return count;
    if (traffic == DP_TRAFFIC_SPARSE && dp_random_below(&state, 2))
        return 0;
    return count - count / 2 + (uint64_t)dp_random_below(&state, (int64_t)count);
}

uint64_t dp_exchange_start(const dp_exchange *exchange, int32_t from, int32_t to)
{
    const uint32_t kind = exchange->test->form->kind;
    uint64_t start = 0;
    if (kind == DP_COLLECTIVE_ALL_TO_ALL || kind == DP_COLLECTIVE_REDUCE_SCATTER)
        for (int32_t earlier = 0; earlier < to; earlier++)
            start += dp_exchange_count(exchange, from, earlier);
    return start;
}

static void plan_all_to_all(dp_exchange *exchange, uint64_t *counts)
{
    dp_collective *call = &exchange->call;
    uint64_t *received = counts + exchange->ranks;
    call->source_count = call->target_count = 0;
    for (int32_t peer = 0; peer < exchange->ranks; peer++) {
        call->source_count += counts[peer] = dp_exchange_count(exchange, exchange->rank, peer);
        call->target_count += received[peer] = dp_exchange_count(exchange, peer, exchange->rank);
    }
    call->source_counts = counts;
    call->target_counts = received;
}

/* Pairs are the first rank with the last, and so on inwards. One in the middle sits out. */
static void plan_send_receive(dp_exchange *exchange)
{
    dp_collective *call = &exchange->call;
    const int32_t rank = exchange->rank;
    const int32_t partner = exchange->ranks - 1 - rank;
    if (exchange->test->form->traffic != DP_TRAFFIC_PAIRS) {
        call->to = (rank + exchange->step) % exchange->ranks;
        call->from = (rank + exchange->ranks - exchange->step) % exchange->ranks;
    } else if (partner != rank) {
        *((rank < partner) == (exchange->step == 0) ? &call->to : &call->from) = partner;
    }
    call->source_count = call->to < 0 ? 0 : dp_exchange_count(exchange, rank, call->to);
    call->target_count = call->from < 0 ? 0 : dp_exchange_count(exchange, call->from, rank);
}

static uint64_t past_guard(uint64_t end)
{
    return (end + GUARD_BYTES - 1) / GUARD_BYTES * GUARD_BYTES + GUARD_BYTES;
}

static void lay_out(dp_exchange *exchange)
{
    const dp_collective *call = &exchange->call;
    const uint64_t width = width_of(exchange);
    const uint64_t source_bytes = call->source_count * width;
    const uint64_t target_bytes = call->target_count * width;
    /* It differs between ranks, so that none can judge the others' alignment by its own. */
    const uint64_t skew =
        exchange->test->variant->misaligned ? (1 + 2 * (uint64_t)exchange->rank) * width : 0;
    exchange->source_at = exchange->target_at = GUARD_BYTES + skew;
    if (!exchange->test->variant->in_place && call->kind != DP_COLLECTIVE_BROADCAST)
        exchange->target_at = past_guard(exchange->source_at + source_bytes) + 3 * skew;
    else if (call->kind == DP_COLLECTIVE_ALL_GATHER)
        exchange->source_at += (uint64_t)exchange->rank * source_bytes;
    else if (call->kind == DP_COLLECTIVE_REDUCE_SCATTER)
        exchange->target_at += (uint64_t)exchange->rank * target_bytes;
    const uint64_t source_end = exchange->source_at + source_bytes;
    const uint64_t target_end = exchange->target_at + target_bytes;
    exchange->bytes = past_guard(source_end > target_end ? source_end : target_end);
}

void dp_exchange_plan(dp_exchange *exchange, uint64_t *counts)
{
    const dp_collective_form *form = exchange->test->form;
    const uint64_t count = block_count(exchange);
    const uint64_t whole = count * (uint64_t)exchange->ranks;
    exchange->call =
        (dp_collective){.kind = form->kind,
                        .dtype = exchange->test->dtype,
                        .reduction = form->reduction,
                        .target_count = form->kind == DP_COLLECTIVE_ALL_GATHER ? whole : count,
                        .source_count = form->kind == DP_COLLECTIVE_REDUCE_SCATTER ? whole : count,
                        .from = form->kind == DP_COLLECTIVE_BROADCAST ? exchange->step : -1,
                        .to = -1};
    if (form->kind == DP_COLLECTIVE_ALL_TO_ALL)
        plan_all_to_all(exchange, counts);
    else if (form->kind == DP_COLLECTIVE_SEND_RECEIVE)
        plan_send_receive(exchange);
    lay_out(exchange);
}

static dp_status queue_send_receive(dp_stream *stream, dp_comm *comm, const dp_collective *call)
{
    if (call->to >= 0 && call->from >= 0)
        return dp_comm_send_receive(stream, comm, call->target, call->target_count, call->from,
                                    call->source, call->source_count, call->to, call->dtype);
    if (call->to >= 0)
        return dp_comm_send(stream, comm, call->source, call->source_count, call->dtype, call->to);
    if (call->from >= 0)
        return dp_comm_receive(stream, comm, call->target, call->target_count, call->dtype,
                               call->from);
    return DP_OK;
}

dp_status dp_exchange_queue(dp_stream *stream, dp_comm *comm, const dp_collective *call)
{
    switch (call->kind) {
    case DP_COLLECTIVE_ALL_REDUCE:
        return dp_comm_all_reduce(stream, comm, call->target, call->source, call->target_count,
                                  call->dtype, call->reduction);
    case DP_COLLECTIVE_REDUCE_SCATTER:
        return dp_comm_reduce_scatter(stream, comm, call->target, call->source, call->target_count,
                                      call->dtype, call->reduction);
    case DP_COLLECTIVE_ALL_GATHER:
        return dp_comm_all_gather(stream, comm, call->target, call->source, call->source_count,
                                  call->dtype);
    case DP_COLLECTIVE_BROADCAST:
        return dp_comm_broadcast(stream, comm, call->target, call->target_count, call->dtype,
                                 call->from);
    case DP_COLLECTIVE_ALL_TO_ALL:
        return dp_comm_all_to_all(stream, comm, call->target, call->target_counts, call->source,
                                  call->source_counts, call->dtype);
    case DP_COLLECTIVE_SEND_RECEIVE:
        return queue_send_receive(stream, comm, call);
    default:
        return dp_comm_barrier(stream, comm);
    }
}
