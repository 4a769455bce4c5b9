/* The parameters of the kernels in product.cu and bands.cu. Strides count elements. */
#ifndef CUDA_HOPPER_ARGS_H
#define CUDA_HOPPER_ARGS_H

#include <cuda.h>
#include <kernels/args.h>
#include <stdint.h>

enum {
    HOPPER_THREADS = 384,
    HOPPER_STEP_BYTES = 128,   /* of each row, in one stage of the pipeline */
    HOPPER_BAND = 128,         /* rows that share a group, and the side of a scale's block */
    HOPPER_GROUP_ROWS = 64,    /* that a warpgroup multiplies */
    HOPPER_WARP_ROWS = 16,     /* that a warp stores */
    HOPPER_STORE_COLUMNS = 64, /* in one box of 16-bit results, if they divide the tile */
    HOPPER_SCALE_STEPS = 4,    /* whose scales share a slot */
    HOPPER_PANEL_TILES = 16,   /* work runs down this many, then along, so as to share L2 */
    HOPPER_MAX_STAGES = 16,
    HOPPER_BARRIER_BYTES = 4 * 8 * HOPPER_MAX_STAGES
};

enum { HOPPER_F32, HOPPER_F16, HOPPER_BF16 };

/* The operand that two neighbouring blocks load half of each, and multicast. */
enum { HOPPER_SHARE_NOTHING, HOPPER_SHARE_A, HOPPER_SHARE_B };

enum {
    HOPPER_STORE_BOXES, /* 16 bits, through `out_map` */
    HOPPER_STORE_PAIRS, /* f32, in aligned pairs */
    HOPPER_STORE_ANY
};

enum { HOPPER_FAULT_INDEX = 1, HOPPER_FAULT_LENGTH = 2, HOPPER_FAULT_GROUPING = 5 };

/* Up to 128 rows of a and out that meet the same matrix of b. */
typedef struct hopper_band {
    int32_t row;
    int32_t matrix;
    int32_t group; /* −1 if no row is real */
    uint32_t real[HOPPER_BAND / 32];
} hopper_band;

typedef struct hopper_matrices {
    void *data;
    int64_t strides[3]; /* matrix, row, column */
    int32_t type;
} hopper_matrices;

/* out = c + a·bᵀ, in tiles of 64·`warpgroups` rows and as many columns as the kernel has. */
typedef struct hopper_product_args {
    CUtensorMap a_map, b_map, out_map;
    hopper_matrices a_scale, b_scale, c, out;
    const hopper_band *bands; /* NULL: all rows are real, and meet b's only matrix */
    /* For a weight gradient, matrix g of out sums over the bands order[starts[g]] up to
     * order[starts[g + 1]], which then run along K. Else NULL. */
    const int32_t *starts, *order;
    int32_t rows, columns, steps;
    /* A unit is the one or two tiles of a cluster. */
    uint32_t unit_rows, unit_columns, units;
    gpu_divider by_unit_columns, by_last_panel; /* by the height of the last, in units */
    int32_t warpgroups, sharing;
    int32_t parts; /* blocks that split K. Above 1, a cluster has only one unit */
    int32_t store, c_in_pairs;
    /* Shared memory: stages, each warp's results, slots of scales, barriers. */
    int32_t stages, slots;
    uint32_t results_offset, result_bytes, scales_offset, slot_bytes, barriers_offset;
} hopper_product_args;

typedef struct hopper_bands_args {
    const void *numbers; /* `group` or `rows` */
    int64_t stride;
    int32_t is_i64;
    int32_t rows, groups;
    int32_t band_count; /* one more is written, without real rows, as a partner for the last */
    hopper_band *bands;
    int32_t *starts, *order;
    volatile uint64_t *status;
    uint64_t ticket;
    /* For clear_padding: `lines` lines that have an element for each row. */
    char *transposed;
    int64_t lines, line_bytes;
    int32_t item_bytes;
} hopper_bands_args;

#endif
