/* Reductions, in rank order. Integers wrap round, and floats are rounded once. */
#include "comm.h"

#include <devplug/numeric.h>

static dp_dtype dtype_of(nccl_type type)
{
    static const dp_dtype dtypes[] = {
        [NCCL_I8] = DP_I8,   [NCCL_U8] = DP_U8,   [NCCL_I32] = DP_I32, [NCCL_I64] = DP_I64,
        [NCCL_F16] = DP_F16, [NCCL_F32] = DP_F32, [NCCL_F64] = DP_F64, [NCCL_BF16] = DP_BF16};
    if (type >= DP_COUNT_OF(dtypes) || !dtypes[type])
        stand_in_forbid("the stand-in has no data type %d", (int)type);
    return dtypes[type];
}

size_t rccl_width(nccl_type type)
{
    return (size_t)dp_dtype_bytes(dtype_of(type));
}

static int64_t fold_integers(int64_t a, int64_t b, nccl_fold fold)
{
    if (fold == NCCL_MEAN)
        stand_in_forbid("the stand-in has no mean of integers");
    if (fold == NCCL_MIN || fold == NCCL_MAX)
        return (a < b) == (fold == NCCL_MIN) ? a : b;
    return (int64_t)(fold == NCCL_SUM ? (uint64_t)a + (uint64_t)b : (uint64_t)a * (uint64_t)b);
}

static double fold_floats(double a, double b, nccl_fold fold)
{
    if (fold == NCCL_MIN || fold == NCCL_MAX)
        return (a < b) == (fold == NCCL_MIN) ? a : b;
    return fold == NCCL_PRODUCT ? a * b : a + b;
}

void rccl_fold(void *target, const void *parts, size_t count, int ranks, nccl_type type,
               nccl_fold fold)
{
    const dp_dtype dtype = dtype_of(type);
    const size_t width = rccl_width(type);
    const int64_t step = (int64_t)count;
    for (int64_t i = 0; i < step; i++) {
        if (dp_dtype_is_float(dtype)) {
            double value = dp_load(dtype, parts, i);
            for (int rank = 1; rank < ranks; rank++)
                value = fold_floats(value, dp_load(dtype, parts, rank * step + i), fold);
            dp_store(dtype, target, i, fold == NCCL_MEAN ? value / ranks : value);
        } else {
            int64_t value = dp_load_int(dtype, parts, i);
            for (int rank = 1; rank < ranks; rank++)
                value = fold_integers(value, dp_load_int(dtype, parts, rank * step + i), fold);
            memcpy((char *)target + (size_t)i * width, &value, width); /* little-endian */
        }
    }
}
