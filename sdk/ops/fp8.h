/* What the operators on block-scaled e4m3 share. */
#ifndef DP_OPS_FP8_H
#define DP_OPS_FP8_H

#include "define.h"

/* The side of a block that shares a scale, and the rows of a tile that share a group. */
enum { DP_BLOCK = 128 };

#define FP8_LARGEST 448.0F
#define FP8_LEAST_AMAX 1e-4F

#define FP8_DTYPE_OPTION OPTION(DP_VALUE_DTYPE, integer, "dtype", DP_BF16, "of the result")

/* Checks that `matrix` is e4m3 and that `scale` is its scales. */
bool dp_expect_fp8(const char *name, const dp_tensor *matrix, const char *scale_name,
                   const dp_tensor *scale, int64_t block_rows);

#endif
