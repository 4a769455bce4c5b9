/* The launches of a paged_attention, chosen from its shapes alone. */
#ifndef CUDA_PAGED_PLAN_H
#define CUDA_PAGED_PLAN_H

#include <stdbool.h>

#include "../launch.h"
#include "problem.h"

/* One kernel over the sequences that suit it, then the merging of the parts that it left. */
typedef struct paged_pass {
    gpu_function function;
    uint32_t blocks, threads, shared_bytes;
    uint32_t slots; /* and records; 0 if there is nothing to merge */
    bool spares_l1;
    paged_args args; /* without addresses */
} paged_pass;

/* The passes take turns with the scratch memory, which starts with `used_records`. */
typedef struct paged_plan {
    paged_pass passes[2];
    uint32_t pass_count;
    gpu_function merge;
    uint64_t parts_offset, unfinished_offset;
} paged_plan;

cuda_grid paged_grid(const paged_pass *pass);

/* As dp_kernel describes it. */
dp_status paged_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);

#endif
