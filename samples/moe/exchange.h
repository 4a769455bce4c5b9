/* Takes each of a token's choices to the rank that has the expert, and the result back. There a
 * choice is a token with k = 1. Choices arrive in the order of the whole layer's tokens, so an
 * expert sees the rows that it sees in a single process, and sums and rounds them alike. */
#ifndef MOE_EXCHANGE_H
#define MOE_EXCHANGE_H

#include "experts.h"

/* The rows of an exchange's table. The choices go out ordered by rank, and each has a place. */
enum {
    CHOICE_AT_PLACE,
    TOKEN_AT_PLACE,
    EXPERT_AT_PLACE, /* as its rank numbers it */
    PLACE_OF_CHOICE,
    TABLE_ROWS
};

typedef struct exchange {
    const team *crew;
    dp_stream *stream;
    int64_t experts;   /* of all ranks */
    routed received;   /* shortened to what came */
    dp_tensor table;   /* i32 [TABLE_ROWS, T·k] */
    dp_tensor rows;    /* [T·k, D], by place: on their way out or back */
    dp_tensor weights; /* f32 [T·k, 1], likewise */
    int32_t *chosen;   /* [T·k], on the host like the rest */
    int32_t *host_table;
    uint64_t *traffic;    /* [from, to], in choices */
    uint64_t *sent, *got; /* [ranks], in elements */
} exchange;

/* `own` are this rank's tokens. Release even after a failure; that needs only a zeroed struct. */
bool exchange_create(arena *memory, const team *crew, const problem *inputs, const routed *own,
                     exchange *out_exchange);
void exchange_release(exchange *self);

/* Sends x, the experts and the weights. It waits for the routing, since the host gives the counts
 * of an all_to_all. The others only queue work, along the same ways. */
bool exchange_dispatch(exchange *self, const routed *own);
/* Brings `out` back. */
bool exchange_combine(const exchange *self, const routed *own);
/* Sends `dout`. */
bool exchange_combine_backward(const exchange *self, const routed *own);
/* Brings `dx` and `dweights` back. */
bool exchange_dispatch_backward(const exchange *self, const routed *own);

#endif
