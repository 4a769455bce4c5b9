/* The parameters of reduce.cl, scan.cl and sort.cl. */
#ifndef GPU_REDUCE_ARGS_H
#define GPU_REDUCE_ARGS_H

#include "args.h"

#define GPU_PARTIAL_BYTES 16   /* what a part of a row leaves for the second launch */
#define GPU_NARROW_TERMS 65536 /* the most integers of 1 or 2 bytes that a thread joins */
#define GPU_SORT_ITEMS 16      /* keys in one thread */
#define GPU_SORT_TILE (GPU_SORT_ITEMS * GPU_BLOCK) /* and in one block */
#define GPU_SORT_SHORT 64                          /* the longest row that is sorted by counting */
#define GPU_DIGITS 256                             /* one for each thread of a block */

#define GPU_SCAN_WIDE (GPU_I64 + 1) /* terms.h describes the forms of cumsum */
#define GPU_SCAN_WIDTH(form)                                                                       \
    ((form) == GPU_ANY || (form) == GPU_SCAN_WIDE ? 1                                              \
     : (form) > GPU_BF16                          ? 2                                              \
     : (form) == GPU_F32                          ? 4                                              \
                                                  : 8)
#define GPU_SCAN_PACKS 8 /* in one thread; fewer where a team sums along a row by itself */
#define GPU_SCAN_TEAM_PACKS(form) (GPU_SCAN_WIDTH(form) == 1 ? 8 : 4)

/* How a reduction joins its terms. The first five are those of f32, f16 and bf16. */
enum {
    GPU_REDUCE_ADD,
    GPU_REDUCE_MULTIPLY,
    GPU_REDUCE_LOGSUMEXP,
    GPU_REDUCE_EXTREME,
    GPU_REDUCE_PLACE,
    GPU_REDUCE_TRUTH,
    GPU_REDUCE_ADD_INTEGERS,
    GPU_REDUCE_MULTIPLY_INTEGERS,
    GPU_REDUCE_ADD_F64,
    GPU_REDUCE_MULTIPLY_F64,
    GPU_REDUCE_LOGSUMEXP_F64
};

/* A row of the space gives one result. It is cut into parts, and a team takes one part. */
typedef struct gpu_reduce_args {
    gpu_space space;
    gpu_operand x, out;
    gpu_divider by_groups;
    int64_t groups;       /* the blocks that take the same part of all rows */
    int64_t part_length;  /* at most 2^30 */
    int64_t divisor;      /* of a sum */
    uint64_t start;       /* the `value` of a gpu_partial of no terms */
    uint64_t flip;        /* xor-ed to 8 bytes of elements, it makes min a max, and all an any */
    uint64_t filler;      /* 8 bytes of elements that change no result of a packed form */
    uint64_t significant; /* the bits of 8 bytes that count: in a truth, no sign of a float */
    uint32_t how;
    uint32_t dtype;           /* of the call */
    uint32_t across;          /* neighbouring threads take neighbouring rows, in different teams */
    uint32_t bytes;           /* of an element */
    uint32_t reads_packs;     /* rows have no gaps, but may start anywhere */
    uint32_t writes_packs;    /* the results of neighbouring rows make aligned packs */
    uint32_t writes_partials; /* out has a partial for each part */
    uint32_t width;           /* the rows that a thread takes together */
} gpu_reduce_args;

/* A row of the space is summed in tiles, by one block or else by a chain of them. */
typedef struct gpu_scan_args {
    gpu_space space;
    gpu_operand x, out;
    uint64_t board; /* chain.h; 0 if one block takes all tiles */
    gpu_divider by_chains;
    int64_t chains; /* the blocks that take the same tile of all rows */
    int64_t tiles;
    int64_t slots;      /* of the board, for one chain */
    int64_t band_shift; /* 1 << band_shift tiles make a band */
    int64_t recent;     /* so many tiles back, a band's total is unlikely to be posted yet */
} gpu_scan_args;

#define GPU_BOARD_HEAD 256 /* bytes, which hold the count of tickets */

/* The space is x with the sorted axis last. A row has `length` candidates. `places` and `keys` are
 * uint32_t [rows, length]; without them, the candidates are all of x's row, in its order. */
typedef struct gpu_sort_args {
    gpu_space space;
    gpu_operand x, out, indices;
    uint64_t places, keys, next_places, next_keys;
    uint64_t counts; /* uint32_t [rows, tiles, GPU_DIGITS] */
    gpu_divider by_length, by_tiles;
    int64_t length, next_length;
    int64_t tiles;     /* of one row */
    int64_t tile_rows; /* or the rows of one tile */
    int64_t kept;      /* the length of out */
    uint32_t byte;     /* of the keys, by which this launch sorts */
    uint32_t descending;
    uint32_t is_split; /* `places` holds the other word of a 64-bit key instead */
} gpu_sort_args;

#endif
