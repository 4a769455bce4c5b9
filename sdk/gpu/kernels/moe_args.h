/* The parameters of the kernels that route tokens to experts and move their rows. A choice is an
 * element of a [tokens, k] tensor. */
#ifndef GPU_MOE_ARGS_H
#define GPU_MOE_ARGS_H

#include "args.h"

#define GPU_MOE_TILE 128   /* an expert's rows are padded to a multiple of it */
#define GPU_MOE_TEAM 16    /* the fewest lanes of a sub-group, so a team needs no barrier */
#define GPU_MOE_CHOICES 4  /* of a token, that a thread has in flight */
#define GPU_SPREAD_PACKS 4 /* of a row, for one thread */
#define GPU_GATHER_PACKS 2

/* The space is that of the logits. For the gradient, `weights` is dweights. */
typedef struct gpu_route_args {
    gpu_space space;
    gpu_matrices logits, experts, weights, dlogits;
    int32_t k;
    int32_t renormalize;
} gpu_route_args;

/* The space is the choices. Each `rounds` * GPU_BLOCK of them are a chunk. */
typedef struct gpu_order_args {
    gpu_space space;
    gpu_matrices experts, weights, rows, group, scale, counts;
    uint64_t table; /* i32 [chunks + 1, expert_count] */
    int64_t expert_count, row_count, chunks;
    int64_t rounds; /* also the experts of one thread */
} gpu_order_args;

/* `tokens` has a row for each token, and `routed` those that `rows` names. Their columns are items:
 * packs, or in the form GPU_ANY elements. The kernels that mark rows or take dot products have the
 * choices for a space, and the others the tokens by the segments of a row. */
typedef struct gpu_moe_args {
    gpu_space space;
    gpu_matrices tokens, routed, rows, weights;
    gpu_matrices marks; /* an i32 for each routed row, below 0 if nothing names it */
    gpu_matrices dscale, dweights;
    int64_t token_count, row_count, k, items;
} gpu_moe_args;

#endif
