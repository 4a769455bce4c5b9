/* Ending a launch: merging axes, choosing the kernel's form and sizing its grid.
 *
 * `kernel` is "module/body". `steps` is every distance in bytes, or-ed together, by which the
 * kernel moves an operand beyond what its strides show; it too must keep packs aligned. */
#ifndef GPU_GRID_H
#define GPU_GRID_H

#include "plan.h"

/* Joins neighbouring axes that every operand crosses in even steps. Rows stay apart from columns.
 */
void gpu_merge_axes(gpu_plan *plan);

/* The same where any element may go with any row: the longest run there is becomes the columns. */
void gpu_merge_all_axes(gpu_plan *plan);

/* The form of `dtype` if every operand's rows are whole, aligned packs; else GPU_ANY. */
uint32_t gpu_form(gpu_plan *plan, dp_dtype dtype, uint64_t steps);

/* Elements in one pack. */
int64_t gpu_width(uint32_t form);

/* The least n for which 1 << n threads, up to a block, cover `count`. */
uint32_t gpu_team_shift(int64_t count);

/* How many threads keep the device busy. */
int64_t gpu_full_threads(const gpu_plan *plan);

dp_status gpu_end(gpu_plan *plan, const char *kernel, uint32_t form, int64_t blocks);

/* These three merge axes and choose the form. */

/* A thread for each pack. */
dp_status gpu_end_packs(gpu_plan *plan, const char *kernel, dp_dtype dtype, uint64_t steps);
/* A team for each row, in which a thread has about `packs` packs if the rows fill the device. */
dp_status gpu_end_teams(gpu_plan *plan, const char *kernel, dp_dtype dtype, uint64_t steps,
                        int64_t packs);
/* A thread for each item, for a kernel that only moves data. Items are made as wide as can be. */
dp_status gpu_end_items(gpu_plan *plan, const char *kernel, dp_dtype dtype, uint64_t steps);

#endif
