/* The parameter of paged_attention's kernels. */
#ifndef GPU_PAGING_ARGS_H
#define GPU_PAGING_ARGS_H

#include "args.h"

#define GPU_BUNDLE 4        /* query heads that share each read of a key and its value */
#define GPU_MOST_SPLITS 128 /* of one token's keys */

/* A task is one split of one token's keys, for all heads. If the token has several, each has a slot
 * of `partial`. */
typedef struct gpu_paged_share {
    int32_t first_task, first_slot; /* a sequence's; its tokens follow each other */
    int32_t splits;
} gpu_paged_share;

/* The space is [1, tokens, heads] by a head's elements, but a cache's first three strides are those
 * of its own pages, heads and places. */
typedef struct gpu_paged_args {
    gpu_space space;
    gpu_operand q, k_cache, v_cache, out;
    gpu_table block_tables, cu_seqlens_q, kv_lens;
    uint64_t schedule; /* gpu_paged_share [sequences + 2], of which the last holds the totals */
    uint64_t partial;  /* f32 [slots, heads, columns + 2] */
    int64_t longest;   /* the most keys that a row of block_tables holds */
    int32_t tokens, heads, heads_per_kv_head, sequences, pages, page_size;
    int32_t tiled_tokens; /* a sequence with as many new tokens goes by tiles, and has no tasks */
    int32_t shares;       /* into which the tasks' keys are cut */
    int32_t bundles;      /* for each cache head */
    float scale;
    gpu_divider by_page_size;
} gpu_paged_args;

#endif
