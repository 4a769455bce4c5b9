/* The parameters of attention, attention_varlen and their gradients. */
#ifndef GPU_SWEEP_ARGS_H
#define GPU_SWEEP_ARGS_H

#include "args.h"

#define SWEEP_SIDE 16     /* a block's threads form a square */
#define SWEEP_COLUMNS 128 /* of a result, for one block */

/* Lines that one thread owns, and that it meets in one tile, in each kind of sweep. */
#define SWEEP_OWN 8
#define SWEEP_OWN_FEW 1
#define SWEEP_MET 8
#define SWEEP_MET_BWD 4

/* Operands are [batch, token, head, column]; the packed forms have one batch. The mask has a column
 * for each key, and lse and delta have one. The rows of the others are whole, aligned packs. */
typedef struct gpu_sweep_args {
    gpu_space space;
    gpu_operand q, k, v, mask, dout, lse, delta;
    /* out, or dk and dv. If one is yet to be joined, each split has `batches` batches of f32
     * to itself, and leaves its greatest logit and total weight in `statistics`, and no lse. */
    gpu_operand results[2], statistics;
    gpu_operand dq;                 /* f32, which starts as 0 and which all blocks add to */
    gpu_table query_sums, key_sums; /* of the packed forms */
    gpu_divider by_group;
    int64_t places;  /* tiles of all sequences, for one head; packed, some are empty */
    int32_t batches; /* 1 if packed */
    int32_t sequences;
    int32_t queries, keys;           /* tokens in a batch */
    int32_t most_queries, most_keys; /* of a packed sequence */
    int32_t heads, group;            /* Hkv and Hq/Hkv */
    int32_t depth, width;            /* D and Dv, rounded up to packs */
    int32_t chunks;                  /* of SWEEP_COLUMNS */
    int32_t splits;
    int32_t causal;
    float scale;
} gpu_sweep_args;

/* out is the sum of its parts, which are weighted if there are statistics. */
typedef struct gpu_sweep_join_args {
    gpu_space space;
    gpu_operand parts, statistics, out, lse;
    int64_t part_bytes, statistics_bytes; /* from one split to the next */
    int64_t splits;
} gpu_sweep_join_args;

/* out is x, whose rows have `length` columns, followed by zeros. */
typedef struct gpu_sweep_pad_args {
    gpu_space space;
    gpu_operand x, out;
    int64_t length;
} gpu_sweep_pad_args;

#endif
