/* The one parameter of each kernel. The host and every kernel compiler read this file, so fields
 * have fixed widths, need no padding, and hold addresses as integers. A double is held as its bits.
 * The files FAMILY_args.h follow the same rules. */
#ifndef GPU_ARGS_H
#define GPU_ARGS_H

#ifndef GPU_LANES /* in device code, the dialect has these types */
#include <stdint.h>
#endif

#define GPU_BLOCK 256     /* threads, in every kernel */
#define GPU_MAX_RANK 8    /* DP_MAX_RANK */
#define GPU_PACK_BYTES 16 /* the widest access of a thread */
#define GPU_GROUP 4       /* packs that a thread of a team has in flight at once */
#define GPU_HELD_PACKS 5  /* of a short row, in one thread; many models have 5 * 2^n columns */
#define GPU_TILE 64       /* rows and columns of a tiled product's share for one block */
#define GPU_THIN_ROWS 4   /* the most rows of a product that streams its right side once */
#define GPU_HEAD_PART 8   /* elements of an attention head that one thread holds */

/* A dtype. The first four also name a kernel's form: with GPU_F32, GPU_F16 or GPU_BF16 it moves
 * aligned packs of that dtype, and with GPU_ANY single elements at any strides. */
enum {
    GPU_ANY,
    GPU_F32,
    GPU_F16,
    GPU_BF16,
    GPU_F64,
    GPU_F8E4M3,
    GPU_F8E5M2,
    GPU_BOOL,
    GPU_U8,
    GPU_I8,
    GPU_I16,
    GPU_I32,
    GPU_I64
};

/* DP_FAULT_* */
enum { GPU_FAULT_INDEX = 1, GPU_FAULT_LENGTH = 2, GPU_FAULT_DIVISION = 3, GPU_FAULT_GROUPING = 5 };

enum {
    GPU_IDENTITY,
    GPU_RELU,
    GPU_RELU6,
    GPU_SIGMOID,
    GPU_TANH,
    GPU_SILU,
    GPU_GELU,
    GPU_GELU_TANH
};

/* Division by a number that the host knows, as a multiplication. From gpu_divider_of. */
typedef struct gpu_divider {
    uint64_t multiplier;
    uint32_t narrow_multiplier; /* for a dividend below 2^31 */
    uint32_t shift;
} gpu_divider;

/* The indices that a kernel covers, seen as rows of columns. It starts every parameter. */
typedef struct gpu_space {
    int64_t first_block; /* of this launch: a grid too large for a driver is launched in parts */
    int64_t rows;        /* the product of shape[0] to shape[row_rank - 1] */
    int64_t columns;     /* the product of the other axes */
    int32_t row_rank;
    int32_t rank;
    uint32_t team_shift; /* 1 << team_shift neighbouring threads share a row */
    uint32_t item_bytes; /* what a kernel that only moves data takes for an element */
    uint64_t status;     /* dp_call.status and dp_call.ticket */
    uint64_t ticket;
    int64_t shape[GPU_MAX_RANK];
    gpu_divider by_columns; /* these are filled in when the planner has returned */
    gpu_divider by_shape[GPU_MAX_RANK];
} gpu_space;

typedef struct gpu_operand {
    uint64_t address; /* 0 if it was left out */
    uint32_t dtype;
    uint32_t reserved;
    int64_t strides[GPU_MAX_RANK]; /* in bytes, for each axis of the space */
} gpu_operand;

/* A vector or matrix that a kernel indexes by itself, whatever the space. */
typedef struct gpu_table {
    uint64_t address;
    int64_t strides[2]; /* in bytes */
} gpu_table;

/* add, activate, cast, convert and copy. */
typedef struct gpu_map_args {
    gpu_space space;
    gpu_operand x, y, out;
    int64_t activation;
} gpu_map_args;

typedef struct gpu_swiglu_args {
    gpu_space space;
    gpu_operand gate, value, gate_bias, value_bias, scale, out;
} gpu_swiglu_args;

typedef struct gpu_swiglu_bwd_args {
    gpu_space space;
    gpu_operand gate, value, scale, dout, dgate, dvalue, dscale;
} gpu_swiglu_bwd_args;

typedef struct gpu_norm_args {
    gpu_space space;
    gpu_operand x, residual, weight, bias, out, sum, mean, variance;
    float eps;
    float count; /* of columns */
} gpu_norm_args;

/* Columns count pairs, and a row is `heads` heads, at most GPU_GROUP. */
typedef struct gpu_rope_args {
    gpu_space space;
    gpu_operand x, positions, cos, sin, out;
    int64_t position_count, cos_stride, sin_stride;
    int64_t x_step, out_step; /* from one head to the next */
    int64_t interleaved;
    int32_t heads;
    float direction; /* 1, or -1 for the gradient */
} gpu_rope_args;

typedef struct gpu_cache_side {
    gpu_operand source, cache;
    int64_t page_stride, slot_stride;
} gpu_cache_side;

typedef struct gpu_cache_write_args {
    gpu_space space;
    gpu_operand slots;
    gpu_cache_side key, value;
    int64_t page_size, slot_count;
} gpu_cache_write_args;

/* The space is the batch and n, by k. The strides are those of m. */
typedef struct gpu_thin_matmul_args {
    gpu_space space;
    gpu_operand a, b, bias, out;
    int64_t m, a_stride, out_stride;
    int64_t activation;
} gpu_thin_matmul_args;

/* One matrix for each row of the space. */
typedef struct gpu_matrices {
    gpu_operand first;
    int64_t row_stride, column_stride;
} gpu_matrices;

/* The space is the batch. `b` is n by k. */
typedef struct gpu_tiled_matmul_args {
    gpu_space space;
    gpu_matrices a, b, bias, out;
    int64_t m, n, k;
    int64_t activation;
} gpu_tiled_matmul_args;

typedef struct gpu_speculate_args {
    gpu_space space;
    gpu_table input_ids, seq_lens, draft_tokens, seq_lens_encoder;
    gpu_table ids, token_rows, cu_seqlens_q, cu_seqlens_k, cu_outputs, output_rows, output_count;
    int64_t batch, input_width, draft_width, token_num;
} gpu_speculate_args;

#endif
