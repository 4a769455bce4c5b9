#include "experts.h"

static dp_tensor like(arena *memory, const dp_tensor *model)
{
    return arena_tensor(memory, model->dtype, model->rank, model->shape);
}

routed routed_create(arena *memory, dp_dtype dtype, int64_t tokens, int64_t top_k, int64_t width)
{
    routed self = {.x = arena_tensor(memory, dtype, SHAPE(tokens, width))};
    self.out = like(memory, &self.x);
    self.dout = like(memory, &self.x);
    self.dx = like(memory, &self.x);
    self.experts = arena_tensor(memory, DP_I32, SHAPE(tokens, top_k));
    self.weights = arena_tensor(memory, DP_F32, SHAPE(tokens, top_k));
    self.dweights = like(memory, &self.weights);
    return self;
}

/* Enough for any routing, so the host need not read the one that was chosen. */
static bool count_rows(const expert_bank *self, const routed *work, int64_t *out_rows)
{
    const dp_value args[DP_MOE_PERMUTE_OUT + 1] = {
        [DP_MOE_PERMUTE_X] = dp_tensor_value(&work->x),
        [DP_MOE_PERMUTE_EXPERTS] = dp_tensor_value(&work->experts),
        [DP_MOE_PERMUTE_NUM_EXPERTS] = dp_int(self->count)};
    dp_tensor outputs[DP_COUNT_OF(args)];
    if (!ok(dp_op_infer(DP_OP_MOE_PERMUTE, args, DP_COUNT_OF(args), outputs)))
        return false;
    *out_rows = outputs[DP_MOE_PERMUTE_OUT].shape[0];
    return true;
}

static void allocate_by_row(expert_bank *self, arena *memory, layer_sizes sizes, dp_dtype dtype,
                            int64_t rows)
{
    self->scale = arena_tensor(memory, DP_F32, SHAPE(rows));
    self->dscale = like(memory, &self->scale);
    self->tokens = arena_tensor(memory, dtype, SHAPE(rows, sizes.width));
    self->outputs = like(memory, &self->tokens);
    self->h = arena_tensor(memory, dtype, SHAPE(rows, 2 * sizes.inner));
    self->dh = like(memory, &self->h);
    self->activations = arena_tensor(memory, dtype, SHAPE(rows, sizes.inner));
    self->dactivations = like(memory, &self->activations);
}

static void allocate_by_expert(expert_bank *self, arena *memory, const problem *in)
{
    self->w1 = products_operand(&self->products, memory, &in->w1, false);
    self->w2 = products_operand(&self->products, memory, &in->w2, false);
    self->w1_swapped = products_operand(&self->products, memory, &in->w1, true);
    self->w2_swapped = products_operand(&self->products, memory, &in->w2, true);
    self->dw1 = like(memory, &in->w1);
    self->dw2 = like(memory, &in->w2);
}

bool experts_create(arena *memory, const problem *inputs, bool fp8, const routed *most,
                    expert_bank *out_bank)
{
    expert_bank *self = out_bank;
    const layer_sizes sizes = inputs->sizes;
    int64_t rows;
    *self = (expert_bank){.count = inputs->experts.count, .rows = like(memory, &most->experts)};
    if (memory->failed || !count_rows(self, most, &rows))
        return false;
    self->products = products_create(memory, fp8, rows, larger(sizes.width, 2 * sizes.inner));
    allocate_by_row(self, memory, sizes, most->x.dtype, rows);
    allocate_by_expert(self, memory, inputs);
    return !memory->failed;
}

bool experts_load(const expert_bank *self)
{
    const products *by = &self->products;
    return products_load(by, &self->w1) && products_load(by, &self->w2) &&
           products_load(by, &self->w1_swapped) && products_load(by, &self->w2_swapped);
}

/* Uses no more of the room than these tokens can need. */
static bool fit(expert_bank *self, const routed *work)
{
    dp_tensor *const by_row[] = {
        &self->products.group, &self->scale, &self->dscale, &self->tokens,
        &self->outputs,        &self->h,     &self->dh,     &self->activations,
        &self->dactivations};
    int64_t rows;
    if (!count_rows(self, work, &rows))
        return false;
    self->rows.shape[0] = work->experts.shape[0];
    for (size_t i = 0; i < DP_COUNT_OF(by_row); i++)
        by_row[i]->shape[0] = rows;
    return true;
}

/* A row's weight is applied with the activation, so moe_unpermute only adds. */
bool experts_forward(expert_bank *self, const routed *work)
{
    const products *by = &self->products;
    const dp_moe_permute_options weighted = {.weights = &work->weights, .scale = &self->scale};
    return fit(self, work) &&
           ok(dp_op_moe_permute_with(by->stream, &work->x, &work->experts, self->count,
                                     &self->tokens, &by->group, &self->rows, &weighted)) &&
           products_multiply(by, &self->tokens, &self->w1, &self->h) &&
           products_activate_and_multiply(by, &self->h, &self->scale, &self->activations, &self->w2,
                                          &self->outputs) &&
           ok(dp_op_moe_unpermute(by->stream, &self->outputs, &self->rows, &work->out));
}

/* The activations are computed again, since in fp8 the forward pass never stores them. Without
 * dweights, moe_unpermute_bwd takes only the shape of its x, for which `tokens` does. */
static bool back_through_w2(const expert_bank *self, const routed *work)
{
    const products *by = &self->products;
    const dp_tensor *doutputs = &self->outputs;
    return ok(dp_op_moe_unpermute_bwd(by->stream, &work->dout, &self->rows, &self->tokens,
                                      doutputs)) &&
           ok(dp_op_fused_swiglu_scale(by->stream, &self->h, &self->scale, &self->activations)) &&
           products_weight_gradient(by, doutputs, &self->activations, &self->dw2) &&
           products_multiply(by, doutputs, &self->w2_swapped, &self->dactivations);
}

static bool back_through_w1(const expert_bank *self, const routed *work)
{
    const products *by = &self->products;
    const dp_tensor *dtokens = &self->outputs;
    const dp_moe_permute_bwd_options weighted = {&self->dscale, &work->dweights};
    return ok(dp_op_fused_swiglu_scale_bwd(by->stream, &self->h, &self->scale, &self->dactivations,
                                           &self->dh, &self->dscale)) &&
           products_weight_gradient(by, &self->dh, &self->tokens, &self->dw1) &&
           products_multiply(by, &self->dh, &self->w1_swapped, dtokens) &&
           ok(dp_op_moe_permute_bwd_with(by->stream, dtokens, &self->rows, &work->dx, &weighted));
}

bool experts_backward(const expert_bank *self, const routed *work)
{
    return back_through_w2(self, work) && back_through_w1(self, work);
}
