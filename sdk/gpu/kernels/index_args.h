/* The parameters of the kernels that gather, scatter and compact. */
#ifndef GPU_INDEX_ARGS_H
#define GPU_INDEX_ARGS_H

#include "args.h"

#define GPU_LOOKUP_ITEMS 4 /* that a thread has in flight */
#define GPU_SUM_PACKS 2    /* the same, where each is read from two tensors */
#define GPU_SCAN_ITEMS 16  /* neighbouring elements that a thread counts */
#define GPU_SCAN_TILE (GPU_BLOCK * GPU_SCAN_ITEMS)

/* In `pick`: the items of a thread, the threads of a team, and the columns of a team. */
#define GPU_PICK_ITEMS 8
#define GPU_PICK_TEAM 32
#define GPU_PICK_SEGMENT (GPU_PICK_ITEMS * GPU_PICK_TEAM)

#define GPU_NO_SUM                                                                                 \
    0x80000000u /* -0, which stays only where adding the sum would change nothing                  \
                 */

/* The indices that move an item within its table. With none, a gather is a copy. */
typedef struct gpu_keys {
    int32_t count;
    int32_t from_end;
    int64_t step;    /* in bytes, from one of an item's indices to the next */
    int64_t skipped; /* an index whose items are left out, or -1 */
    int64_t lengths[GPU_MAX_RANK];
    int64_t strides[GPU_MAX_RANK]; /* in bytes */
} gpu_keys;

/* The space is that of the `values`, which a gather writes and a scatter reads. */
typedef struct gpu_lookup_args {
    gpu_space space;
    gpu_operand table, indices, values;
    gpu_keys keys;
    uint64_t alpha;   /* the bits of an f32 for 16-bit values, else of their dtype */
    uint64_t filler;  /* what a gather without a table writes, in each 8 bytes */
    int64_t segments; /* of a row, for `pick` */
    gpu_divider by_segments;
    /* For index_sums.cl. */
    uint64_t claims, buckets, sums;
    int64_t bucket_bits;
} gpu_lookup_args;

/* What becomes of a row of values. `role` starts as GPU_ALONE. */
typedef struct gpu_claim {
    uint64_t target; /* the address of its row of the table */
    int64_t role;    /* or 1 + the row that it follows */
} gpu_claim;

enum { GPU_LEFT_OUT = -2, GPU_FOLLOWED = -1, GPU_ALONE = 0 };

/* `flags` is what is counted: a mask, the input of nonzero, or repeat_interleave's counts. */
typedef struct gpu_scan_args {
    gpu_space space;
    gpu_operand flags, x;
    gpu_table out;
    uint64_t count;  /* an i64 for the total, or 0 */
    uint64_t starts; /* i64 [tiles + 1]: each tile's sum, and later that of all before it */
    uint64_t marks;  /* a u16 of flags for each thread, or an i64 running sum for each count */
    int64_t elements, tiles;
    int64_t limit;    /* sums stop here */
    int32_t is_dense; /* whether `flags` is contiguous and aligned to a pack */
    int32_t in_pairs; /* whether each two columns of `out` are an aligned pack */
    int64_t rank;     /* of nonzero's input, before any axes were merged */
    int64_t shape[GPU_MAX_RANK];
    gpu_divider by_shape[GPU_MAX_RANK];
} gpu_scan_args;

#endif
