/* Following `rows` from a token to its routed rows. A team takes a segment of a token's row, and
 * its threads take the segment's items in turn. */
#ifndef GPU_MOE_ROWS_H
#define GPU_MOE_ROWS_H

#include "matrices.h"

#include "moe_args.h"

typedef struct moe_segment {
    int64_t token;
    int64_t first; /* the thread's first item */
    int32_t step;
    int32_t left; /* items from the first to the segment's end */
} moe_segment;

/* How many items a thread has, where the kernel is tuned for `packs`. */
GPU_FUNCTION int items_of_thread(int form, int packs)
{
    return form == GPU_ANY ? 1 : packs;
}

/* False for the threads left over. */
GPU_FUNCTION int take_segment(const gpu_moe_args *args, int items, moe_segment *segment)
{
    const gpu_space *space = &args->space;
    const int64_t team = (block_index(space) * GPU_BLOCK + gpu_thread()) >> space->team_shift;
    int64_t number;
    const int exists = locate_element(space, team, &segment->token, &number);
    segment->step = 1 << space->team_shift;
    segment->first = (number * items << space->team_shift) + (gpu_thread() & (segment->step - 1));
    segment->left = (int32_t)smaller(args->items - segment->first, items * segment->step);
    return exists;
}

GPU_FUNCTION int segment_has(moe_segment segment, int item)
{
    return item * segment.step < segment.left;
}

/* A thread has several items only where they are packs. */
GPU_FUNCTION uint64_t segment_item(const gpu_matrices *matrix, moe_segment segment, int64_t row,
                                   int item)
{
    return matrix_at(matrix, 0, segment.first) + row * matrix->row_stride +
           item * segment.step * GPU_PACK_BYTES;
}

GPU_FUNCTION int is_routed(const gpu_moe_args *args, int64_t row)
{
    return (uint64_t)row < (uint64_t)args->row_count;
}

GPU_FUNCTION int is_out_of_range(const gpu_moe_args *args, int64_t row)
{
    return (uint64_t)row + 1 > (uint64_t)args->row_count;
}

/* Some of a token's choices. Those past its last are unrouted. */
typedef struct moe_choices {
    int64_t rows[GPU_MOE_CHOICES];
    float weights[GPU_MOE_CHOICES];
} moe_choices;

GPU_FUNCTION void read_rows(const gpu_moe_args *args, uint32_t dtype, uint64_t address, int count,
                            int64_t *rows)
{
    GPU_UNROLL
    for (int i = 0; i < GPU_MOE_CHOICES; i++) {
        const uint64_t entry = element_at(&args->rows, address, 0, i);
        if (dtype == GPU_I64)
            rows[i] = i < count ? GPU_AT(int64_t, entry) : -1;
        else
            rows[i] = i < count ? GPU_AT(int32_t, entry) : -1;
    }
}

/* The dtype is tested once for all, so that no read waits for another. */
GPU_FUNCTION moe_choices read_choices(const gpu_moe_args *args, int64_t token, int64_t first)
{
    const int count = (int)smaller(args->k - first, GPU_MOE_CHOICES);
    const uint64_t weights = matrix_at(&args->weights, token, first);
    moe_choices choices;
    GPU_UNROLL
    for (int i = 0; i < GPU_MOE_CHOICES; i++)
        choices.weights[i] = args->weights.first.address && i < count
                                 ? GPU_AT(float, element_at(&args->weights, weights, 0, i))
                                 : 1.0f;
    if (args->rows.first.dtype == GPU_I64)
        read_rows(args, GPU_I64, matrix_at(&args->rows, token, first), count, choices.rows);
    else
        read_rows(args, GPU_I32, matrix_at(&args->rows, token, first), count, choices.rows);
    return choices;
}

#endif
