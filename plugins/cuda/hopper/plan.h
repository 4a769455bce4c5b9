/* The functions of Hopper's kernels, as dp_kernel describes them. */
#ifndef CUDA_HOPPER_PLAN_H
#define CUDA_HOPPER_PLAN_H

#include "../device.h"
#include "tiling.h"

/* An operand that TMA cannot read, or that needs its padding cleared, is copied to scratch. */
typedef struct hopper_copy {
    uint64_t offset;
    int64_t row_stride; /* 0 if the operand is read in place */
} hopper_copy;

typedef struct hopper_plan {
    hopper_tiling tiling;
    gpu_function product, read_bands, order_bands, clear_padding;
    hopper_copy a, b;
    uint64_t bands_offset, starts_offset, order_offset;
} hopper_plan;

const char *hopper_accepts(const dp_call *call);
dp_status hopper_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
dp_status hopper_run(const dp_call *call);

#endif
