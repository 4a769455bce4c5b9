/* The parameter of the kernels in warps.cu and warpgroups.cu.
 *
 * A sequence has a row for each new token and each query head of one group. A tile is some of those
 * rows for one cache head, so they share every key and value. A tile meets its keys in steps, and a
 * block takes a part of those steps, or all. The lengths are on the device, so the host chooses one
 * of the schedules below from the shapes alone, and launches enough blocks for any lengths. */
#ifndef CUDA_PAGED_ARGS_H
#define CUDA_PAGED_ARGS_H

#include <kernels/args.h>

enum {
    PAGED_STEP_KEYS = 64,
    PAGED_WARP_ROWS = 16,
    PAGED_SHORT_ROWS = 64,   /* in a tile of warps.cu */
    PAGED_TALL_ROWS = 128,   /* in a tile of warpgroups.cu */
    PAGED_ROW_TAIL = 8,      /* floats after the sums of an unfinished row */
    PAGED_MOST_CLUSTER = 16, /* blocks */
    PAGED_CLUSTER_ROWS = 32  /* the most, over all sequences */
};

/* For heads that are padded to `width` elements. */
#define PAGED_STEP_BYTES(width) (2 * PAGED_STEP_KEYS * (width)*2)
#define PAGED_SHORT_STAGES(width) ((width) > 128 ? 2 : 3)
#define PAGED_SHORT_BYTES(width) (PAGED_SHORT_STAGES(width) * PAGED_STEP_BYTES(width))
#define PAGED_TALL_BYTES(width) (2 * PAGED_STEP_BYTES(width) + PAGED_TALL_ROWS * (width)*2)
/* In a cluster there follow a barrier and an inbox, with 24 bytes for four columns of a row. */
#define PAGED_INBOX_BYTES(width, rows) (16 + (rows) * (width) / 4 * 24)
#define PAGED_SHORT_BLOCKS(width) (256 / (width)) /* that an SM's registers hold */
#define PAGED_TALL_BLOCKS(width) ((width) > 128 ? 1 : 2)

enum {
    /* Every sequence is one tile, and the blocks of a cluster take turns with its steps. It is one
     * launch and starts soonest, but cannot even out the sequences. */
    PAGED_IN_CLUSTERS,
    /* The steps of all tiles stand in a line, of which each block takes an equal share. */
    PAGED_IN_LINE,
    /* A block for each tile, or for each part if the tiles are few. Neighbouring blocks read the
     * same keys at about the same time. */
    PAGED_IN_GRID
};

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
    int32_t schedule;
    int32_t cluster;     /* blocks; 0 in the other schedules */
    int32_t shares;      /* in a grid: a part has at least this fraction of all steps */
    int32_t least_steps; /* in a share */

    /* Scratch memory, in which the parts of a tile wait for merge_parts. */
    int32_t slot_rows;
    int32_t *used_records;
    paged_part *parts; /* records, of which those with a count of 0 are empty */
    float *unfinished; /* [slots, slot_rows, width + PAGED_ROW_TAIL] */
} paged_args;

#endif
