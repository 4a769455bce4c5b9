#include "problem.h"

#include <math.h>

bool problem_create(arena *memory, layer_sizes sizes, problem *out_problem)
{
    problem *self = out_problem;
    self->sizes = sizes;
    self->x = arena_tensor(memory, DP_BF16, SHAPE(sizes.tokens, sizes.width));
    self->logits = arena_tensor(memory, DP_F32, SHAPE(sizes.tokens, sizes.experts));
    self->w1 = arena_tensor(memory, DP_F32, SHAPE(sizes.experts, 2 * sizes.inner, sizes.width));
    self->w2 = arena_tensor(memory, DP_F32, SHAPE(sizes.experts, sizes.width, sizes.inner));
    self->dout = arena_tensor(memory, DP_BF16, SHAPE(sizes.tokens, sizes.width));
    return !memory->failed;
}

bool problem_fill(const problem *self, dp_stream *stream, int64_t seed)
{
    const struct {
        const dp_tensor *tensor;
        int64_t terms; /* of the sums that it weighs, whose variance it keeps */
    } inputs[] = {{&self->x, 1},
                  {&self->logits, 1},
                  {&self->w1, self->sizes.width},
                  {&self->w2, self->sizes.inner},
                  {&self->dout, 1}};
    const int64_t count = DP_COUNT_OF(inputs);
    for (int64_t i = 0; i < count; i++) {
        const dp_tensor *out = inputs[i].tensor;
        const dp_normal_options spread = {.std = dp_float(1 / sqrt((double)inputs[i].terms))};
        if (!ok(dp_op_normal_with(stream, dp_ints(out->shape, (uint32_t)out->rank), out->dtype,
                                  seed * count + i, out, &spread)))
            return false;
    }
    return true;
}
