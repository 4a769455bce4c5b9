#include "products.h"

enum { BLOCK = 128 };

static int64_t blocks_of(int64_t length)
{
    return (length + BLOCK - 1) / BLOCK;
}

/* A view with the last two axes swapped. */
static dp_tensor transposed(const dp_tensor *tensor)
{
    dp_tensor view = *tensor;
    for (int32_t i = 0; i < 2; i++) {
        view.shape[view.rank - 1 - i] = tensor->shape[view.rank - 2 + i];
        view.strides[view.rank - 1 - i] = tensor->strides[view.rank - 2 + i];
    }
    return view;
}

/* `rows` is a multiple of 128, so a transpose needs no more scales. */
products products_create(arena *memory, bool fp8, int64_t rows, int64_t widest)
{
    products self = {
        .stream = memory->stream, .fp8 = fp8, .group = arena_tensor(memory, DP_I32, SHAPE(rows))};
    for (size_t i = 0; fp8 && i < DP_COUNT_OF(self.rooms); i++) {
        self.rooms[i].q = arena_tensor(memory, DP_F8E4M3, SHAPE(rows, widest));
        self.rooms[i].scale = arena_tensor(memory, DP_F32, SHAPE(rows, blocks_of(widest)));
    }
    return self;
}

operand products_operand(const products *self, arena *memory, const dp_tensor *w, bool swapped)
{
    operand made = {.plain = swapped ? transposed(w) : *w};
    const int64_t *shape = made.plain.shape;
    if (self->fp8) {
        made.fp8.q = arena_tensor(memory, DP_F8E4M3, 3, shape);
        made.fp8.scale =
            arena_tensor(memory, DP_F32, SHAPE(shape[0], blocks_of(shape[1]), blocks_of(shape[2])));
    }
    return made;
}

bool products_load(const products *self, const operand *w)
{
    const dp_fp8_quant_options squares = {.block_rows = dp_int(BLOCK)};
    return !self->fp8 ||
           ok(dp_op_fp8_quant_with(self->stream, &w->plain, &w->fp8.q, &w->fp8.scale, &squares));
}

static quantised room_for(const quantised *room, const dp_tensor *plain)
{
    const int64_t *shape = plain->shape;
    return (quantised){
        dp_tensor_make(room->q.data, DP_F8E4M3, 2, shape),
        dp_tensor_make(room->scale.data, DP_F32, SHAPE(shape[0], blocks_of(shape[1])))};
}

static bool multiply_fp8(const products *self, const quantised *a, const operand *w,
                         const dp_tensor *out)
{
    return ok(dp_op_fp8_gemm_grouped(self->stream, &a->q, &a->scale, &w->fp8.q, &w->fp8.scale,
                                     &self->group, out));
}

bool products_multiply(const products *self, const dp_tensor *a, const operand *w,
                       const dp_tensor *out)
{
    if (!self->fp8)
        return ok(dp_op_matmul_grouped(self->stream, a, &w->plain, &self->group, out));
    const quantised rows = room_for(&self->rooms[0], a);
    return ok(dp_op_fp8_quant(self->stream, a, &rows.q, &rows.scale)) &&
           multiply_fp8(self, &rows, w, out);
}

bool products_activate_and_multiply(const products *self, const dp_tensor *h,
                                    const dp_tensor *scale, const dp_tensor *activations,
                                    const operand *w, const dp_tensor *out)
{
    if (!self->fp8)
        return ok(dp_op_fused_swiglu_scale(self->stream, h, scale, activations)) &&
               products_multiply(self, activations, w, out);
    const quantised rows = room_for(&self->rooms[0], activations);
    return ok(dp_op_fused_swiglu_scale_fp8_quant(self->stream, h, scale, &rows.q, &rows.scale)) &&
           multiply_fp8(self, &rows, w, out);
}

/* A weight gradient sums over rows, so its blocks run down the columns. */
static bool quantise_columns(dp_stream *stream, const quantised *room, const dp_tensor *plain,
                             quantised *out_columns)
{
    const dp_tensor source = transposed(plain);
    const quantised target = room_for(room, &source);
    *out_columns = (quantised){transposed(&target.q), transposed(&target.scale)};
    return ok(dp_op_fp8_quant(stream, &source, &target.q, &target.scale));
}

bool products_weight_gradient(const products *self, const dp_tensor *dout, const dp_tensor *a,
                              const dp_tensor *dw)
{
    const int64_t experts = dw->shape[0];
    if (!self->fp8)
        return ok(dp_op_matmul_grouped_wgrad(self->stream, dout, a, &self->group, experts, dw));
    quantised left;
    quantised right;
    const dp_matmul_grouped_wgrad_options scales = {&left.scale, &right.scale};
    return quantise_columns(self->stream, &self->rooms[0], dout, &left) &&
           quantise_columns(self->stream, &self->rooms[1], a, &right) &&
           ok(dp_op_matmul_grouped_wgrad_with(self->stream, &left.q, &right.q, &self->group,
                                              experts, dw, &scales));
}
