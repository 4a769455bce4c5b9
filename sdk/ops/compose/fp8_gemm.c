/* fp8_gemm as one product in f32 for each block along K, and its masked form. */
#include "../fp8.h"
#include "packing.h"
#include "views.h"

/* [N, ⌈K/128⌉], whatever the height of b's blocks. */
static dp_value row_scales_of_b(dp_composer *steps)
{
    const dp_value scale = steps->call->args[DP_FP8_GEMM_B_SCALE];
    const int64_t rows = dp_call_tensor(steps->call, DP_FP8_GEMM_B)->shape[0];
    if (dp_of(scale).shape[0] == rows)
        return scale;
    const int64_t *blocks = scale.as.tensor->shape;
    const dp_value repeated =
        dp_expand(steps, dp_insert(steps, scale, 1), SHAPE(blocks[0], DP_BLOCK, blocks[1]));
    return dp_slice(steps, dp_reshape(steps, repeated, SHAPE(blocks[0] * DP_BLOCK, blocks[1])), 0,
                    0, rows);
}

static dp_value block_in_f32(dp_composer *steps, dp_value matrix, dp_band terms)
{
    return dp_compose_as(steps, dp_slice(steps, matrix, 1, terms.first, terms.count), DP_F32);
}

static void add_blocks(dp_composer *steps, dp_band rows, dp_value b_scale, dp_value sum)
{
    const dp_value *args = steps->call->args;
    const dp_value a = dp_rows(steps, args[DP_FP8_GEMM_A], rows);
    const dp_value a_scale = dp_rows(steps, args[DP_FP8_GEMM_A_SCALE], rows);
    FOR_EACH_BAND (terms, dp_of(a).shape[1], DP_BLOCK) {
        const int64_t block = terms.first / DP_BLOCK;
        const dp_value part = DO(MATMUL, block_in_f32(steps, a, terms),
                                 block_in_f32(steps, args[DP_FP8_GEMM_B], terms),
                                 [DP_MATMUL_TRANSPOSE_B] = dp_bool(true));
        const dp_value scales = DO(MULTIPLY, dp_slice(steps, a_scale, 1, block, 1),
                                   dp_slice(steps, b_scale, 0, block, 1));
        DO(ADD, sum, DO(MULTIPLY, part, scales, part), sum);
    }
}

dp_status dp_compose_fp8_gemm(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value c = call->args[DP_FP8_GEMM_C];
    const dp_value out = call->args[DP_FP8_GEMM_OUT];
    const int64_t *shape = out.as.tensor->shape;
    const dp_value b_scale = dp_move_axis(steps, row_scales_of_b(steps), 0, 1);
    FOR_EACH_BAND (rows, shape[0], dp_compose_band(shape[1])) {
        const dp_value sum =
            dp_given(c) ? DO(CAST, dp_rows(steps, c, rows), dp_dtype_value(DP_F32))
                        : dp_compose_full(steps, dp_int(0), DP_F32, SHAPE(rows.count, shape[1]));
        add_blocks(steps, rows, b_scale, sum);
        dp_compose_put(steps, sum, dp_rows(steps, out, rows));
    }
    return steps->status;
}

#define MASKED(name) dp_pick(steps, call->args[DP_FP8_GEMM_MASKED_##name], group.first)

dp_status dp_compose_fp8_gemm_masked(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const int64_t *shape = call->args[DP_FP8_GEMM_MASKED_OUT].as.tensor->shape;
    const dp_value counts = dp_compose_indices(steps, DP_FP8_GEMM_MASKED_ROWS, 0, shape[1] + 1);
    const dp_value rows = dp_insert(steps, dp_compose_count(steps, shape[1]), 1);
    FOR_EACH_BAND (group, shape[0], 1) {
        const dp_value out = MASKED(OUT);
        DO(FP8_GEMM, MASKED(A), MASKED(A_SCALE), MASKED(B), MASKED(B_SCALE), dp_none(),
           call->args[DP_FP8_GEMM_MASKED_DTYPE], out);
        DO(WHERE, DO(LESS, rows, dp_rows(steps, counts, group)), out, dp_int(0), out);
    }
    return steps->status;
}
