/* The maximum and the sum of exponentials behind softmax and cross_entropy. */
#ifndef CPU_VECTOR_WEIGHTS_H
#define CPU_VECTOR_WEIGHTS_H

#include "vector/functions.h"
#include "vector/stretch.h"

#include <math.h>

typedef struct {
    row_sum sum;
    vfloat largest[STRETCH_VECTORS];
    cpu_row x;
    int64_t length;
    float *kept;
} weighing;

INLINE void largest_step(stretch at, weighing *state)
{
    EACH_VECTOR (v, at) {
        const vfloat value = vfirst(load_at(at, state->x, v), at.end - at.index, -INFINITY);
        state->largest[v] = vmax(value, state->largest[v]);
    }
}

/* Passes over NaN, which then spoils the sum. */
INLINE float row_largest(dp_dtype dense, cpu_row x, int64_t length)
{
    weighing state = {.x = x};
    UNROLLED
    for (int v = 0; v < STRETCH_VECTORS; v++)
        state.largest[v] = vsplat(-INFINITY);
    WALK_STRETCHES(dense, length, largest_step, &state);
    UNROLLED
    for (int v = 1; v < STRETCH_VECTORS; v++)
        state.largest[0] = vmax(state.largest[v], state.largest[0]);
    return vlargest(state.largest[0]);
}

/* exp(x - largest) */
INLINE void load_weights(stretch at, cpu_row x, vfloat largest, vfloat *weights)
{
    EACH_VECTOR (v, at)
        weights[v] = load_at(at, x, v) - largest;
    vexp_each(weights, at.vectors);
}

INLINE void weight_step(stretch at, weighing *state)
{
    vfloat weights[STRETCH_VECTORS];
    load_weights(at, state->x, state->largest[0], weights);
    prefetch_stretch(at, state->x, state->length);
    if (state->kept)
        EACH_VECTOR (v, at)
            vstore(state->kept + at.index + v * LANES, weights[v]);
    sum_add_stretch(&state->sum, at, weights);
}

/* Σ exp(x - largest). The terms go to `kept`, in whole vectors, unless it is NULL. Meanwhile the
 * next row is fetched. */
INLINE double row_weight(dp_dtype dense, cpu_row x, int64_t length, float largest, float *kept)
{
    weighing state = {.largest = {vsplat(largest)}, .x = x, .length = length, .kept = kept};
    WALK_STRETCHES(dense, length, weight_step, &state);
    return sum_total(&state.sum);
}

#endif
