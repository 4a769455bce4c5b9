/* The operands of attention's sweeps, which move only whole, aligned packs. An input that is not
 * made of those is copied to scratch memory first, and such a result is copied from it. */
#ifndef GPU_SWEEP_OPERANDS_H
#define GPU_SWEEP_OPERANDS_H

#include "grid.h"

#include <kernels/sweep_args.h>

/* A view of an argument or of GPU_SCRATCH as [batch, token, head, column]. Rank 0 is none. */
typedef struct gpu_heads {
    dp_tensor view;
    uint32_t source;
} gpu_heads;

/* Argument `source`, with a batch if it has none. */
gpu_heads gpu_heads_of(const gpu_plan *plan, uint32_t source);
/* The same for a mask, with `rank` 4, or an lse, with 3: in those, heads come before tokens. */
gpu_heads gpu_heads_of_transposed(const gpu_plan *plan, uint32_t source, int32_t rank);
/* New f32 scratch memory with the model's rows, once for each split. */
gpu_heads gpu_reserve_heads(gpu_plan *plan, const gpu_heads *model, int64_t splits,
                            int64_t columns);

void gpu_bind_heads(gpu_plan *plan, gpu_operand *operand, const gpu_heads *heads);

/* The number of columns, rounded up to packs. */
int64_t gpu_padded_columns(const gpu_heads *heads);

/* Where need be, plans a padded copy and makes `input` that. */
dp_status gpu_pad_heads(gpu_plan *plan, gpu_heads *input);

/* Where a sweep is to put `result`: there, or in parts that are yet to be joined. */
gpu_heads gpu_place_result(gpu_plan *plan, const gpu_heads *result, int64_t splits);

/* Plans zeros in f32 that a sweep is to add `result` to: there, or in a part yet to be joined. */
dp_status gpu_start_sums(gpu_plan *plan, const gpu_heads *result, gpu_heads *out_sums);

/* Does nothing if `parts` is the result itself. `statistics` and `lse` may be none. */
dp_status gpu_join_result(gpu_plan *plan, const gpu_heads *result, const gpu_heads *parts,
                          const gpu_heads *statistics, const gpu_heads *lse);

#endif
