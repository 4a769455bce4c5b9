#include "layer.h"

const char *const result_names[RESULT_COUNT] = {"out", "dx", "dlogits", "dw1", "dw2"};

/* Enough for any routing, so the host need not read the one that was chosen. */
static bool count_rows(const layer *self, int64_t *out_rows)
{
    const dp_value args[DP_MOE_PERMUTE_OUT + 1] = {
        [DP_MOE_PERMUTE_X] = dp_tensor_value(&self->x),
        [DP_MOE_PERMUTE_EXPERTS] = dp_tensor_value(&self->experts),
        [DP_MOE_PERMUTE_NUM_EXPERTS] = dp_int(self->inputs->sizes.experts)};
    dp_tensor outputs[DP_COUNT_OF(args)];
    if (!ok(dp_op_infer(DP_OP_MOE_PERMUTE, args, DP_COUNT_OF(args), outputs)))
        return false;
    *out_rows = outputs[DP_MOE_PERMUTE_OUT].shape[0];
    return true;
}

static dp_tensor like(arena *memory, const dp_tensor *model, dp_dtype dtype)
{
    return arena_tensor(memory, dtype, model->rank, model->shape);
}

static void allocate_by_token(layer *self, arena *memory, dp_dtype dtype)
{
    const problem *in = self->inputs;
    self->x = like(memory, &in->x, dtype);
    self->dout = like(memory, &in->x, dtype);
    self->experts = arena_tensor(memory, DP_I32, SHAPE(in->sizes.tokens, in->sizes.top_k));
    self->rows = like(memory, &self->experts, DP_I32);
    self->weights = like(memory, &self->experts, DP_F32);
    self->dweights = like(memory, &self->experts, DP_F32);
    self->results[RESULT_OUT] = like(memory, &in->x, dtype);
    self->results[RESULT_DX] = like(memory, &in->x, dtype);
    self->results[RESULT_DLOGITS] = like(memory, &in->logits, DP_F32);
}

static void allocate_by_row(layer *self, arena *memory, dp_dtype dtype, int64_t rows)
{
    const layer_sizes sizes = self->inputs->sizes;
    self->scale = arena_tensor(memory, DP_F32, SHAPE(rows));
    self->dscale = like(memory, &self->scale, DP_F32);
    self->tokens = arena_tensor(memory, dtype, SHAPE(rows, sizes.width));
    self->outputs = like(memory, &self->tokens, dtype);
    self->h = arena_tensor(memory, dtype, SHAPE(rows, 2 * sizes.inner));
    self->dh = like(memory, &self->h, dtype);
    self->activations = arena_tensor(memory, dtype, SHAPE(rows, sizes.inner));
    self->dactivations = like(memory, &self->activations, dtype);
}

static void allocate_by_expert(layer *self, arena *memory)
{
    const problem *in = self->inputs;
    self->w1 = products_operand(&self->products, memory, &in->w1, false);
    self->w2 = products_operand(&self->products, memory, &in->w2, false);
    self->w1_swapped = products_operand(&self->products, memory, &in->w1, true);
    self->w2_swapped = products_operand(&self->products, memory, &in->w2, true);
    self->results[RESULT_DW1] = like(memory, &in->w1, DP_F32);
    self->results[RESULT_DW2] = like(memory, &in->w2, DP_F32);
}

bool layer_create(arena *memory, const problem *inputs, bool fp8, layer *out_layer)
{
    layer *self = out_layer;
    const layer_sizes sizes = inputs->sizes;
    const int64_t widest = sizes.width > 2 * sizes.inner ? sizes.width : 2 * sizes.inner;
    const dp_dtype dtype = fp8 ? DP_BF16 : DP_F32;
    int64_t rows;
    *self = (layer){.inputs = inputs};
    allocate_by_token(self, memory, dtype);
    if (memory->failed || !count_rows(self, &rows))
        return false;
    self->products = products_create(memory, fp8, rows, widest);
    allocate_by_row(self, memory, dtype, rows);
    allocate_by_expert(self, memory);
    return !memory->failed;
}

bool layer_load(const layer *self)
{
    const products *by = &self->products;
    return ok(dp_op_cast(by->stream, &self->inputs->x, self->x.dtype, &self->x)) &&
           ok(dp_op_cast(by->stream, &self->inputs->dout, self->dout.dtype, &self->dout)) &&
           products_load(by, &self->w1) && products_load(by, &self->w2) &&
           products_load(by, &self->w1_swapped) && products_load(by, &self->w2_swapped);
}

/* A row's weight is applied with the activation, so moe_unpermute only adds. */
bool layer_forward(const layer *self)
{
    const products *by = &self->products;
    const problem *in = self->inputs;
    const dp_moe_route_options routing = {.renormalize = true};
    const dp_moe_permute_options weighted = {.weights = &self->weights, .scale = &self->scale};
    return ok(dp_op_moe_route_with(by->stream, &in->logits, in->sizes.top_k, &self->experts,
                                   &self->weights, &routing)) &&
           ok(dp_op_moe_permute_with(by->stream, &self->x, &self->experts, in->sizes.experts,
                                     &self->tokens, &by->group, &self->rows, &weighted)) &&
           products_multiply(by, &self->tokens, &self->w1, &self->h) &&
           products_activate_and_multiply(by, &self->h, &self->scale, &self->activations, &self->w2,
                                          &self->outputs) &&
           ok(dp_op_moe_unpermute(by->stream, &self->outputs, &self->rows,
                                  &self->results[RESULT_OUT]));
}

/* The activations are computed again, since in fp8 the forward pass never stores them. Without
 * dweights, moe_unpermute_bwd takes only the shape of its x, for which `tokens` does. */
static bool back_through_w2(const layer *self)
{
    const products *by = &self->products;
    const dp_tensor *doutputs = &self->outputs;
    return ok(dp_op_moe_unpermute_bwd(by->stream, &self->dout, &self->rows, &self->tokens,
                                      doutputs)) &&
           ok(dp_op_fused_swiglu_scale(by->stream, &self->h, &self->scale, &self->activations)) &&
           products_weight_gradient(by, doutputs, &self->activations, &self->results[RESULT_DW2]) &&
           products_multiply(by, doutputs, &self->w2_swapped, &self->dactivations);
}

static bool back_through_w1(const layer *self)
{
    const products *by = &self->products;
    const dp_tensor *dtokens = &self->outputs;
    const dp_moe_permute_bwd_options weighted = {&self->dscale, &self->dweights};
    return ok(dp_op_fused_swiglu_scale_bwd(by->stream, &self->h, &self->scale, &self->dactivations,
                                           &self->dh, &self->dscale)) &&
           products_weight_gradient(by, &self->dh, &self->tokens, &self->results[RESULT_DW1]) &&
           products_multiply(by, &self->dh, &self->w1_swapped, dtokens) &&
           ok(dp_op_moe_permute_bwd_with(by->stream, dtokens, &self->rows,
                                         &self->results[RESULT_DX], &weighted));
}

bool layer_backward(const layer *self)
{
    const dp_moe_route_bwd_options routing = {.renormalize = true};
    return back_through_w2(self) && back_through_w1(self) &&
           ok(dp_op_moe_route_bwd_with(self->products.stream, &self->dweights,
                                       &self->inputs->logits, &self->experts,
                                       &self->results[RESULT_DLOGITS], &routing));
}
