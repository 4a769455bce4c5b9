/* The parameters of the kernels that choose tokens. */
#ifndef GPU_SAMPLING_ARGS_H
#define GPU_SAMPLING_ARGS_H

#include "make_args.h"

#define GPU_BINS 1024          /* of a histogram of a row */
#define GPU_TOKEN_TILE 4096    /* tokens that a block reads at once */
#define GPU_MOST_TOKEN_TILES 4 /* of one block: a thread has a bit of a uint64_t for each token */

/* Maps a row's tokens to bins, in their order. Bin 0 takes the probabilities whose bits are above
 * `top`, and the last bin those below `bottom`. Where few values lie between, a token's index
 * counts too, so that equal probabilities fill several bins. */
typedef struct gpu_ruler {
    uint32_t top, bottom;
    uint32_t spread, index_shift; /* a place is (values from `top`) * spread + the index's top */
    uint32_t multiplier;          /* bins for each place, in units of 2^-32 */
    uint32_t is_crowded; /* too many would share a bin, so `dividers` part the bins instead */
} gpu_ruler;

/* A long row's scratch memory. Two shortlists of 64-bit keys follow it: the bin in which the kept
 * prefix ends, and the bins in which the draw can fall. */
typedef struct gpu_ranking {
    uint64_t weights[GPU_BINS];
    uint32_t counts[GPU_BINS]; /* 0 without top_k */
    gpu_ruler ruler;
    int64_t dividers[GPU_BLOCK]; /* sorted keys of a sample */
    uint64_t lengths; /* of the lists, the first in the low half; they may exceed the capacity */
    uint64_t weight_before_cut, count_before_cut, weight_before_draw;
} gpu_ranking;

/* The space is that of probs. A block takes `tiles` tiles, which are one of a row's `parts`. */
typedef struct gpu_top_p_args {
    gpu_space space;
    gpu_operand probs, p, u, ids;
    uint64_t rankings; /* 0 if the rows are short */
    int64_t ranking_bytes;
    gpu_divider by_parts;
    uint32_t parts, tiles, capacity;
    uint32_t has_top_k, top_k; /* without one, top_k is the row's length */
    uint32_t index_bits;
    uint32_t unused_bits; /* at the low end of an f32 that was made from a probability */
    float unit;           /* the weight of a probability of 1 */
} gpu_top_p_args;

/* The space is that of accept_tokens, with a team for each row. */
typedef struct gpu_verify_args {
    gpu_space space;
    gpu_table target_tokens, cu_seqlens, draft_tokens, end_tokens, max_tokens;
    gpu_table accept_tokens, accept_num, stop_flags;
    int64_t target_count, end_count;
} gpu_verify_args;

#endif
