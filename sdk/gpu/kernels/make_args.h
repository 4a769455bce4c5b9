/* The parameters of the kernels that copy, cast and make tensors. */
#ifndef GPU_MAKE_ARGS_H
#define GPU_MAKE_ARGS_H

#include "args.h"

#define GPU_RUN_ITEMS 4 /* that a thread moves or casts */

/* Runs: the space's last axis counts items of one or more elements. Each row is cut into segments,
 * and a team takes one segment. */
typedef struct gpu_runs_args {
    gpu_space space;
    gpu_operand x, out;
    int64_t segments; /* of a row */
    gpu_divider by_segments;
    /* Of `band` alone. Row r of a matrix keeps the bytes from r * element_bytes + `begin` up to the
     * same plus `end`, and without x they are those of `value`. */
    int64_t height, element_bytes, begin, end;
    gpu_divider by_height;
    uint64_t value;
    uint64_t repeat; /* times `value`, fills 64 bits with it */
} gpu_runs_args;

/* The side of a square tile that is moved in packs, and the elements of any other tile. */
#define GPU_PACK_TILE_SIDE(bytes) ((bytes) == 1 ? 128 : (bytes) == 8 ? 32 : 64)
#define GPU_ELEMENT_TILE(bytes) ((bytes) == 8 ? 2048 : 4096)

/* The space's elements are tiles. Their rows run along out's fastest axis and their columns along
 * x's. The last two axes of the space count them along rows, then along columns. */
typedef struct gpu_transpose_args {
    gpu_space space;
    gpu_operand x, out;
    int64_t rows, columns;
    int32_t x_row_stride, x_column_stride, out_row_stride, out_column_stride;
    uint32_t row_shift, column_shift; /* a tile has 1 << row_shift rows */
} gpu_transpose_args;

#define GPU_FLAT_STEPS 4 /* elements of arange, or packs of random ones, for one thread */

/* The space is one row of all elements, in row-major order. `first` and `step` are those of the
 * integers, or the bits of doubles. */
typedef struct gpu_arange_args {
    gpu_space space;
    gpu_operand out;
    uint64_t first, step;
    float narrow_first, narrow_step;
} gpu_arange_args;

/* The same space. `numbers` holds the bits of floats, or for f64 of doubles: uniform's low, half
 * span and top, normal's mean and std, or dropout's scale. */
typedef struct gpu_random_args {
    gpu_space space;
    gpu_operand x, out, mask;
    uint64_t seed, offset;
    uint64_t numbers[3];
    uint32_t least_kept; /* dropout keeps an element if the upper 24 bits of its word reach this */
    uint32_t dense;      /* all operands are contiguous and aligned to packs */
} gpu_random_args;

enum { GPU_FAULT_WEIGHT = 4 }; /* DP_FAULT_WEIGHT */

#define GPU_TREE_FAN 16   /* children of a node */
#define GPU_TREE_LEVELS 6 /* enough for 2^24 weights */

/* The space's rows are those of x. Each has a record of 64-bit slots in `trees`: the bits of its
 * largest weight, then a mask of the drawn weights for each node of level 0, then the levels. */
typedef struct gpu_multinomial_args {
    gpu_space space;
    gpu_operand x, out;
    int64_t x_stride, out_stride, samples;
    uint64_t seed, offset, trees;
    int32_t count, weight_bits, record_slots, levels;
    int32_t level_starts[GPU_TREE_LEVELS], level_counts[GPU_TREE_LEVELS];
    int32_t level, adds; /* what `build` makes: that level of sums, or else of maxima */
    int32_t slack_bits, reserved;
} gpu_multinomial_args;

#endif
