/* How a matrix product is cut into tasks. Each task owns one block of the output and runs through
 * all of k, so tasks share nothing and no sum depends on which thread made it. */
#ifndef CPU_MATMUL_PLAN_H
#define CPU_MATMUL_PLAN_H

#include "device.h"

/* A task packs this many panels at a time, just before it multiplies them. */
enum { PACKED_PANELS = 4 };

/* What a product with scales needs in place of those panels. */
enum { SCALED_SCRATCH = 128 << 10 };

typedef struct {
    int64_t batches, rows, columns, depth;
    dp_dtype dtype;
    bool packed;      /* b is in panels already */
    int64_t group;    /* how many k share a scale if b holds small integers, else 0 */
    bool by_digits;   /* with those: as in digits.h */
    int64_t max_rows; /* of a block, or 0 for the usual limit */
} cpu_matmul_shape;

typedef struct {
    cpu_matmul_shape shape;
    bool thin;                    /* b is read where it lies */
    bool scaled;                  /* b has scales, and shape.dtype is what both operands become */
    cpu_multiply *multiply_pairs; /* if set, `a` stays bf16 and this multiplies it */

    int64_t tasks, row_blocks, column_blocks;
    int64_t block_rows, block_depth;
    int64_t column_unit, column_units; /* column blocks are nearly equal shares of these units */

    /* A thread's scratch memory holds a block of a, then one of c, then panels of b. */
    int64_t a_row, c_row; /* in units of four bytes */
    int64_t c_offset, b_offset, thread_bytes;
} cpu_matmul_plan;

void cpu_plan_matmul(const cpu_device *device, const cpu_matmul_shape *shape,
                     cpu_matmul_plan *out_plan);

/* Only the blocks, for a library that does its own tiling: one for each thread. */
void cpu_plan_matmul_shares(const cpu_matmul_shape *shape, cpu_matmul_plan *out_plan);

/* The block of the output that a task owns. It may reach beyond the last row and column. */
typedef struct {
    int64_t batch, row, rows, column, columns;
} cpu_matmul_place;

cpu_matmul_place cpu_place_task(const cpu_matmul_plan *plan, int64_t task);

#endif
