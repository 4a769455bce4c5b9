/* The running maximum and sum of exponentials behind softmax and cross_entropy. */
#ifndef GPU_WEIGHTS_H
#define GPU_WEIGHTS_H

#include "piece.h"

/* Σ exp(x - most). `most` is never NaN or -inf. The gradients use `sum` alone. */
typedef struct gpu_weights {
    float most, sum;
} gpu_weights;

GPU_FUNCTION gpu_weights no_weights(void)
{
    const gpu_weights weights = {GPU_LOWEST, 0.0f};
    return weights;
}

/* exp(x). For 16-bit results it is two instructions, and flushes what is subnormal. */
GPU_FUNCTION float weight_of(int form, float x)
{
    return form == GPU_F16 || form == GPU_BF16 ? gpu_quick_exp2(x * 1.44269504f) : gpu_exp(x);
}

/* Takes in `count` values that are `step` apart; both are constants. */
GPU_FUNCTION gpu_weights add_weights(int form, gpu_weights so_far, const float *x, int count,
                                     int step)
{
    gpu_weights next = {so_far.most, 0.0f};
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        next.most = gpu_max(next.most, x[i * step]);
    GPU_UNROLL
    for (int i = 0; i < count; i++)
        next.sum += weight_of(form, x[i * step] - next.most);
    next.sum += so_far.sum * weight_of(form, so_far.most - next.most);
    return next;
}

/* A thread's part of the first `length` columns of a line. */
GPU_FUNCTION gpu_weights weigh_line(int form, uint32_t team_size, gpu_line line, int64_t length)
{
    gpu_weights weights = no_weights();
    GPU_NO_UNROLL
    for (int64_t at = 0; at < length; at += piece_length(form, 1, team_size)) {
        const gpu_piece piece = piece_of(form, 1, team_size, line_from(line, at), length - at);
        float x[PIECE_VALUES];
        read_piece(piece, line_from(line, at), 1, x);
        weights = add_weights(form, weights, x, piece_count(piece), 1);
    }
    return weights;
}

GPU_FUNCTION gpu_weights team_weights(int form, uint32_t team_size, GPU_SHARED float *shared,
                                      gpu_weights own)
{
    gpu_weights all;
    all.most = team_reduce(TEAM_MAX, team_size, shared, own.most);
    all.sum =
        team_reduce(TEAM_SUM, team_size, shared, own.sum * weight_of(form, own.most - all.most));
    return all;
}

#endif
