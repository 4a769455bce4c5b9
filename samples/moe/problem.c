#include "problem.h"

#include <math.h>

/* `normal` makes this many numbers from each value of its counter. */
enum { NUMBERS_PER_COUNTER = 4 };

bool problem_create(arena *memory, const team *crew, layer_sizes sizes, problem *out_problem)
{
    problem *self = out_problem;
    *self = (problem){.sizes = sizes,
                      .tokens = share_of(sizes.tokens, crew->ranks, crew->rank),
                      .experts = share_of(sizes.experts, crew->ranks, crew->rank)};
    const int64_t tokens = self->tokens.count, experts = self->experts.count;
    self->x = arena_tensor(memory, DP_BF16, SHAPE(tokens, sizes.width));
    self->logits = arena_tensor(memory, DP_F32, SHAPE(tokens, sizes.experts));
    self->w1 = arena_tensor(memory, DP_F32, SHAPE(experts, 2 * sizes.inner, sizes.width));
    self->w2 = arena_tensor(memory, DP_F32, SHAPE(experts, sizes.width, sizes.inner));
    self->dout = arena_tensor(memory, DP_BF16, SHAPE(tokens, sizes.width));
    return !memory->failed;
}

static bool draw(dp_stream *stream, int64_t seed, const dp_normal_options *how,
                 const dp_tensor *out)
{
    return ok(dp_op_normal_with(stream, dp_ints(out->shape, (uint32_t)out->rank), out->dtype, seed,
                                out, how));
}

/* Gives `out` the values that the whole tensor has from the row `first` on. */
static bool fill(dp_stream *stream, int64_t seed, double deviation, int64_t first,
                 const dp_tensor *out)
{
    const int64_t start = first * out->strides[0], early = start % NUMBERS_PER_COUNTER;
    const dp_normal_options how = {.offset = dp_int(start / NUMBERS_PER_COUNTER),
                                   .std = dp_float(deviation)};
    if (early == 0)
        return draw(stream, seed, &how, out);
    dp_tensor longer = vector(NULL, out->dtype, early + dp_tensor_count(out));
    const bool good = tensor_alloc(stream, &longer) && draw(stream, seed, &how, &longer) &&
                      ok(dp_copy_on_device(stream, out->data, slice(longer, 0, early, 0).data,
                                           dp_tensor_bytes(out)));
    return FREE_ALL(stream, longer.data) && good;
}

bool problem_fill(const problem *self, dp_stream *stream, int64_t seed)
{
    const struct {
        const dp_tensor *tensor;
        int64_t first;
        int64_t terms; /* of the sums that it weighs, whose variance it keeps */
    } inputs[] = {{&self->x, self->tokens.first, 1},
                  {&self->logits, self->tokens.first, 1},
                  {&self->w1, self->experts.first, self->sizes.width},
                  {&self->w2, self->experts.first, self->sizes.inner},
                  {&self->dout, self->tokens.first, 1}};
    const int64_t count = DP_COUNT_OF(inputs);
    for (int64_t i = 0; i < count; i++)
        if (!fill(stream, seed * count + i, 1 / sqrt((double)inputs[i].terms), inputs[i].first,
                  inputs[i].tensor))
            return false;
    return true;
}
