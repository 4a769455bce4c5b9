/* The parameter of the kernels in warps.cu and warpgroups.cu.
 *
 * A sequence has a row for each new token and each query head of one group. A tile is some of those
 * rows for one cache head, so they share every key and value. A tile meets its keys in steps, and a
 * block takes one part of a tile: of n parts, every n-th step. */
#ifndef CUDA_PAGED_ARGS_H
#define CUDA_PAGED_ARGS_H

#include <kernels/args.h>

enum {
    PAGED_STEP_KEYS = 64,
    PAGED_WARP_ROWS = 16,
    PAGED_SHORT_ROWS = 64,  /* in a tile of warps.cu */
    PAGED_TALL_ROWS = 128,  /* in a tile of warpgroups.cu */
    PAGED_ROW_TAIL = 8,     /* floats after the sums of an unfinished row */
    PAGED_MOST_CLUSTER = 16 /* blocks */
};

/* For heads that are padded to `width` elements. */
#define PAGED_STEP_BYTES(width) (2 * PAGED_STEP_KEYS * (width)*2)
#define PAGED_SHORT_STAGES(width) ((width) > 128 ? 2 : 3)
#define PAGED_SHORT_BYTES(width) (PAGED_SHORT_STAGES(width) * PAGED_STEP_BYTES(width))
#define PAGED_TALL_BYTES(width) (2 * PAGED_STEP_BYTES(width) + PAGED_TALL_ROWS * (width)*2)
#define PAGED_SHORT_BLOCKS(width) (256 / (width)) /* that an SM's registers hold */
#define PAGED_TALL_BLOCKS(width) ((width) > 128 ? 1 : 2)

/* One part of a tile. */
typedef struct paged_part {
    int32_t token;           /* the sequence's first row of q */
    int32_t first_row, rows; /* counted within the sequence */
    int32_t kv_head;
    int32_t index, count; /* among the tile's parts */
    int32_t slot;         /* in scratch memory, if count is above 1; a tile's are neighbours */
} paged_part;

typedef struct paged_args {
    gpu_table q, out; /* by token and head */
    gpu_table block_tables, cu_seqlens_q, kv_lens;
    uint64_t k_cache, v_cache;
    uint32_t page_stride, head_stride, place_stride; /* of both caches, in packs */
    int32_t tokens, sequences, kv_heads, group, head_size, pages, page_size;
    int32_t longest; /* the most keys that a row of block_tables holds */
    gpu_divider by_group, by_page_size, by_kv_heads;
    uint32_t dtype;
    uint32_t width_shift; /* the kernel pads heads to 1 << width_shift elements */
    float scale;          /* times log2(e) */
    volatile uint64_t *status;
    uint64_t ticket;

    /* The launch takes the sequences that have this many rows. */
    int32_t fewest_rows, most_rows;
    /* Above 0: every sequence is one tile, and a cluster of this many blocks takes its parts. */
    int32_t cluster;
    /* Otherwise all steps are cut into `shares`, of at least `least_steps` each. */
    int32_t shares, least_steps;

    int32_t slot_rows;
    int32_t *used_slots;
    paged_part *parts; /* one for each slot */
    float *unfinished; /* [slots, slot_rows, width + PAGED_ROW_TAIL] */
} paged_args;

#endif
