#include "layer.h"

const char *const result_names[RESULT_COUNT] = {"out", "dx", "dlogits", "dw1", "dw2"};

static bool is_spread(const layer *self)
{
    return self->crew->ranks > 1;
}

const routed *layer_work(const layer *self)
{
    return is_spread(self) ? &self->post.received : &self->own;
}

bool layer_create(arena *memory, const team *crew, const problem *inputs, bool fp8,
                  layer *out_layer)
{
    layer *self = out_layer;
    const layer_sizes sizes = inputs->sizes;
    *self = (layer){.stream = memory->stream, .crew = crew, .inputs = inputs};
    self->own = routed_create(memory, fp8 ? DP_BF16 : DP_F32, inputs->tokens.count, sizes.top_k,
                              sizes.width);
    self->results[RESULT_DLOGITS] = arena_tensor(memory, DP_F32, 2, inputs->logits.shape);
    if ((is_spread(self) && !exchange_create(memory, crew, inputs, &self->own, &self->post)) ||
        !experts_create(memory, inputs, fp8, layer_work(self), &self->bank))
        return false;
    self->results[RESULT_OUT] = self->own.out;
    self->results[RESULT_DX] = self->own.dx;
    self->results[RESULT_DW1] = self->bank.dw1;
    self->results[RESULT_DW2] = self->bank.dw2;
    return true;
}

void layer_release(layer *self)
{
    exchange_release(&self->post);
}

bool layer_load(const layer *self)
{
    const routed *own = &self->own;
    return ok(dp_op_cast(self->stream, &self->inputs->x, own->x.dtype, &own->x)) &&
           ok(dp_op_cast(self->stream, &self->inputs->dout, own->dout.dtype, &own->dout)) &&
           experts_load(&self->bank);
}

bool layer_forward(layer *self)
{
    const problem *in = self->inputs;
    const routed *own = &self->own;
    const dp_moe_route_options routing = {.renormalize = true};
    return ok(dp_op_moe_route_with(self->stream, &in->logits, in->sizes.top_k, &own->experts,
                                   &own->weights, &routing)) &&
           (!is_spread(self) || exchange_dispatch(&self->post, own)) &&
           experts_forward(&self->bank, layer_work(self)) &&
           (!is_spread(self) || exchange_combine(&self->post, own));
}

bool layer_backward(const layer *self)
{
    const routed *own = &self->own;
    const dp_moe_route_bwd_options routing = {.renormalize = true};
    return (!is_spread(self) || exchange_combine_backward(&self->post, own)) &&
           experts_backward(&self->bank, layer_work(self)) &&
           (!is_spread(self) || exchange_dispatch_backward(&self->post, own)) &&
           ok(dp_op_moe_route_bwd_with(self->stream, &own->dweights, &self->inputs->logits,
                                       &own->experts, &self->results[RESULT_DLOGITS], &routing));
}
