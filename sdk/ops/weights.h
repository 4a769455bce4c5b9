/* The layout of quantised weights, which weight_quant writes and weight_only_linear reads. */
#ifndef DP_OPS_WEIGHTS_H
#define DP_OPS_WEIGHTS_H

#include "define.h"

#include <inttypes.h>

#define WEIGHT_BITS_ARG ARG(DP_VALUE_INT, 0, "bits", "8 or 4")
#define WEIGHT_GROUP_OPTION INT_OPTION("group", 128, "how many neighbours along K share a scale")
#define WEIGHT_Q_DOC "i8 [N, K] with 8 bits, u8 [N, ⌈K/2⌉] with 4"
#define WEIGHT_SCALE_DOC "f32 [N, ⌈K/group⌉]"

typedef struct dp_weight_format {
    int64_t bits, group;
} dp_weight_format;

static inline bool dp_expect_weight_format(dp_weight_format format)
{
    return (format.bits == 4 || format.bits == 8 ||
            dp_refuse("bits is %" PRId64 ", but must be 4 or 8", format.bits)) &&
           (format.group > 0 ||
            dp_refuse("group is %" PRId64 ", but must be at least 1", format.group));
}

static inline float dp_weight_largest(int64_t bits)
{
    return bits == 4 ? 7 : 127;
}

static inline dp_tensor dp_weight_q_for(dp_weight_format format, int64_t rows, int64_t depth)
{
    return format.bits == 4 ? dp_tensor_make(NULL, DP_U8, SHAPE(rows, dp_count_blocks(depth, 2)))
                            : dp_tensor_make(NULL, DP_I8, SHAPE(rows, depth));
}

static inline dp_tensor dp_weight_scales_for(dp_weight_format format, int64_t rows, int64_t depth)
{
    return dp_tensor_make(NULL, DP_F32, SHAPE(rows, dp_count_blocks(depth, format.group)));
}

#endif
