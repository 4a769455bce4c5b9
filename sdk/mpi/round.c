#include "round.h"

#include "core/util.h"
#include "reduce.h"

#include <stdlib.h>

enum {
    ROUND_BYTES = 1 << 20, /* small enough to stay in a core's cache from arrival to reduction */
    LEAST_WINDOW = 16 << 10,
    /* Up to this size, one hop with more bytes is quicker than two. At most LEAST_WINDOW. */
    SMALL_BYTES = 4 << 10
};

dp_status group_init(group *self, int32_t rank, int32_t ranks)
{
    *self = (group){.rank = rank, .ranks = ranks};
    self->window = dpi_max(ROUND_BYTES / (uint64_t)ranks / 4096 * 4096, LEAST_WINDOW);
    self->post.messages = calloc(2 * (size_t)ranks, sizeof *self->post.messages);
    self->arrivals = aligned_alloc(4096, self->window * (uint64_t)ranks);
    self->parts = (const char **)calloc((size_t)ranks, sizeof *self->parts);
    return self->post.messages && self->arrivals && self->parts
               ? DP_OK
               : dp_fail(DP_ERROR_OUT_OF_MEMORY, "out of host memory");
}

void group_release(group *self)
{
    free(self->post.messages);
    free(self->arrivals);
    free((void *)self->parts);
}

dp_status cut_init(cut *self, int32_t ranks)
{
    self->sources = calloc(2 * (size_t)ranks, sizeof *self->sources);
    self->targets = self->sources ? self->sources + ranks : NULL;
    return self->sources ? DP_OK : dp_fail(DP_ERROR_OUT_OF_MEMORY, "out of host memory");
}

/* Every rank's buffer is the same array, and each is in charge of a slice of it. */
static bool is_sliced(const dp_collective *call)
{
    return call->kind == DP_COLLECTIVE_ALL_REDUCE || call->kind == DP_COLLECTIVE_BROADCAST;
}

/* Whether one buffer of a call that is not sliced has a block for `peer`, and of what size. */
static bool find_block(const group *self, const dp_collective *call, bool of_target, int32_t peer,
                       uint64_t *out_bytes)
{
    uint64_t count = of_target ? call->target_count : call->source_count;
    bool present = true;
    if (call->kind == DP_COLLECTIVE_ALL_TO_ALL)
        count = (of_target ? call->target_counts : call->source_counts)[peer];
    else if (call->kind == DP_COLLECTIVE_SEND_RECEIVE)
        present = peer == (of_target ? call->from : call->to);
    else if (of_target == (call->kind == DP_COLLECTIVE_ALL_GATHER))
        count /= (uint64_t)self->ranks;
    else
        present = peer == self->rank;
    *out_bytes = present ? count * (uint64_t)dp_dtype_bytes(call->dtype) : 0;
    return present;
}

static uint64_t rounds_for(uint64_t bytes, uint64_t step)
{
    return dpi_max(1, (bytes + step - 1) / step);
}

uint64_t round_count(const group *self, const dp_collective *call)
{
    if (is_sliced(call))
        return rounds_for(call->target_count * (uint64_t)dp_dtype_bytes(call->dtype),
                          self->window * (uint64_t)self->ranks);
    uint64_t largest = 0;
    for (int32_t i = 0; i < 2 * self->ranks; i++) {
        uint64_t bytes = 0;
        find_block(self, call, i % 2, i / 2, &bytes);
        largest = dpi_max(largest, bytes);
    }
    return rounds_for(largest, self->window);
}

/* An empty buffer may be NULL, to which C lets nobody add 0. */
static char *offset_by(const void *buffer, uint64_t bytes)
{
    return bytes ? (char *)buffer + bytes : (char *)buffer;
}

static void cut_blocks(const group *self, const dp_collective *call, bool of_target, uint64_t round,
                       piece *pieces)
{
    const char *block = of_target ? call->target : call->source;
    for (int32_t peer = 0; peer < self->ranks; peer++) {
        uint64_t bytes = 0;
        const bool present = find_block(self, call, of_target, peer, &bytes);
        const uint64_t rounds = rounds_for(bytes, self->window);
        const uint64_t done = round * self->window;
        pieces[peer] = (piece){0};
        if (present && round < rounds)
            pieces[peer] = (piece){true, messages_tag(call, bytes, round == rounds - 1),
                                   offset_by(block, done), dpi_min(bytes - done, self->window)};
        block = offset_by(block, bytes);
    }
}

static void cut_slices(const group *self, const dp_collective *call, uint64_t round,
                       const cut *pieces)
{
    const uint64_t ranks = (uint64_t)self->ranks;
    const uint64_t whole = call->target_count * (uint64_t)dp_dtype_bytes(call->dtype);
    uint64_t done = round * self->window * ranks;
    const uint64_t end = dpi_min(whole, done + self->window * ranks);
    const uint64_t slice = dpi_round_up(dpi_round_up(end - done, ranks) / ranks, 64);
    const int tag = messages_tag(call, whole, end == whole);
    const bool reduces = call->kind == DP_COLLECTIVE_ALL_REDUCE;
    const bool root = self->rank == call->from;
    for (int32_t peer = 0; peer < self->ranks; peer++) {
        const uint64_t bytes = dpi_min(slice, end - done);
        pieces->sources[peer] = (piece){reduces || root, tag, offset_by(call->source, done), bytes};
        pieces->targets[peer] =
            (piece){reduces || !root, tag, offset_by(call->target, done), bytes};
        done += bytes;
    }
}

void round_cut(const group *self, const dp_collective *call, uint64_t round, const cut *pieces)
{
    if (is_sliced(call)) {
        cut_slices(self, call, round, pieces);
        return;
    }
    cut_blocks(self, call, false, round, pieces->sources);
    cut_blocks(self, call, true, round, pieces->targets);
}

static void send_piece(group *self, int32_t peer, const piece *sent)
{
    if (sent->present)
        messages_add(&self->post, peer, false, sent->tag, sent->at, sent->bytes);
}

static void receive_piece(group *self, int32_t peer, const piece *room)
{
    if (room->present)
        messages_add(&self->post, peer, true, room->tag, room->at, room->bytes);
}

/* Each rank starts with its neighbour, so that they do not all turn to rank 0 at once. */
static int32_t nth_peer(const group *self, int32_t n)
{
    return (self->rank + n) % self->ranks;
}

static void keep_own(const group *self, const cut *pieces)
{
    const piece *source = &pieces->sources[self->rank];
    const piece *target = &pieces->targets[self->rank];
    if (source->present && source->bytes > 0 && source->at != target->at)
        memcpy(target->at, source->at, source->bytes);
}

static piece join_slices(const group *self, const piece *slices)
{
    piece whole = slices[0];
    for (int32_t peer = 1; peer < self->ranks; peer++)
        whole.bytes += slices[peer].bytes;
    return whole;
}

/* Sends each peer sources[peer * step], and reduces what comes back with this rank's own. */
static dp_status scatter_reduced(group *self, const dp_collective *call, const piece *sources,
                                 ptrdiff_t step, char *target)
{
    const piece *own = &sources[self->rank * step];
    self->parts[self->rank] = own->at;
    for (int32_t n = 1; n < self->ranks; n++) {
        const int32_t peer = nth_peer(self, n);
        piece room = *own;
        room.at = self->arrivals + (uint64_t)peer * self->window;
        self->parts[peer] = room.at;
        send_piece(self, peer, &sources[peer * step]);
        receive_piece(self, peer, &room);
    }
    const dp_status status = messages_move(&self->post);
    if (status == DP_OK)
        reduce(call, target, self->parts, self->ranks, own->bytes);
    return status;
}

/* Sends each peer but `sated` sources[peer * step], and receives its target. */
static dp_status trade(group *self, const piece *sources, ptrdiff_t step, const piece *targets,
                       int32_t sated)
{
    for (int32_t n = 1; n < self->ranks; n++) {
        const int32_t peer = nth_peer(self, n);
        if (peer != sated)
            send_piece(self, peer, &sources[peer * step]);
        receive_piece(self, peer, &targets[peer]);
    }
    return messages_move(&self->post);
}

static dp_status all_reduce(group *self, const dp_collective *call, const cut *pieces)
{
    const piece whole = join_slices(self, pieces->sources);
    if (whole.bytes <= SMALL_BYTES)
        return scatter_reduced(self, call, &whole, 0, pieces->targets[0].at);
    const piece *own = &pieces->targets[self->rank];
    const dp_status status = scatter_reduced(self, call, pieces->sources, 1, own->at);
    return status == DP_OK ? trade(self, own, 0, pieces->targets, -1) : status;
}

/* The root sends each byte once or twice, however many ranks there are: they pass the slices on. */
static dp_status broadcast(group *self, int32_t root, const cut *pieces)
{
    const piece *slices = self->rank == root ? pieces->sources : pieces->targets;
    const piece whole = join_slices(self, slices);
    const bool direct = whole.bytes <= SMALL_BYTES || self->ranks == 2;
    if (self->rank != root)
        receive_piece(self, root, direct ? &whole : &slices[self->rank]);
    for (int32_t n = 1; self->rank == root && n < self->ranks; n++)
        send_piece(self, nth_peer(self, n), direct ? &whole : &slices[nth_peer(self, n)]);
    const dp_status status = messages_move(&self->post);
    if (status != DP_OK || direct)
        return status;
    return trade(self, &slices[self->rank], 0, pieces->targets, root);
}

dp_status round_run(group *self, const dp_collective *call, const cut *pieces)
{
    switch (call->kind) {
    case DP_COLLECTIVE_ALL_REDUCE:
        return all_reduce(self, call, pieces);
    case DP_COLLECTIVE_REDUCE_SCATTER:
        return scatter_reduced(self, call, pieces->sources, 1, pieces->targets[self->rank].at);
    case DP_COLLECTIVE_BROADCAST:
        return broadcast(self, call->from, pieces);
    case DP_COLLECTIVE_ALL_GATHER:
        keep_own(self, pieces);
        return trade(self, &pieces->sources[self->rank], 0, pieces->targets, -1);
    default:
        keep_own(self, pieces);
        return trade(self, pieces->sources, 1, pieces->targets, -1);
    }
}
