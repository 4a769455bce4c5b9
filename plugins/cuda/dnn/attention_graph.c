/* cuDNN knows attention by the pattern of its operations, so these graphs have no freedom: even a
 * multiplication by 1 is part of the pattern. */
#include <math.h>

#include "attention.h"

typedef struct pattern {
    dnn_graph *graph;
    const dnn_attention *of;
    dnn_attention_tables tables;
    dnn_id queries, keys; /* the tables of lengths, or 0 */
} pattern;

/* Tensors whose rows lie alike share their offsets. */
static void add_tables(pattern *self)
{
    const dp_tensor *views = self->of->views;
    const int64_t batch = views[Q].shape[BATCH];
    dnn_attention_tables *tables = &self->tables;
    self->queries = tables->lengths[DNN_QUERIES] = dnn_table(self->graph, DP_I32, 4, batch);
    self->keys = tables->lengths[DNN_KEYS] = dnn_table(self->graph, DP_I32, 4, batch);
    for (dnn_role role = Q; role < self->of->role_count; role++) {
        dnn_role first = Q;
        while (dnn_side_of(first) != dnn_side_of(role) ||
               views[first].strides[ROWS] != views[role].strides[ROWS])
            first++;
        tables->offsets[role] =
            first < role ? tables->offsets[first] : dnn_table(self->graph, DP_I64, 4, batch + 1);
    }
    if (self->of->has_lse)
        tables->lse_offsets = dnn_table(self->graph, DP_I64, 4, batch + 1);
}

static dnn_id load_view(const pattern *self, dnn_role role, const dp_tensor *view)
{
    const dnn_id id = dnn_argument(self->graph, self->of->schema->tensors[role], view);
    return dnn_ragged(self->graph, id, self->tables.offsets[role]);
}

static dnn_id load(const pattern *self, dnn_role role)
{
    return load_view(self, role, &self->of->views[role]);
}

static dnn_id load_transposed(const pattern *self, dnn_role role)
{
    const dp_tensor *from = &self->of->views[role];
    dp_tensor view = *from;
    for (int32_t axis = ROWS; axis <= COLUMNS; axis++) {
        view.shape[axis] = from->shape[ROWS + COLUMNS - axis];
        view.strides[axis] = from->strides[ROWS + COLUMNS - axis];
    }
    return load_view(self, role, &view);
}

static void store(const pattern *self, dnn_id result, dnn_role role)
{
    dnn_store(self->graph, result, self->of->schema->tensors[role], &self->of->views[role]);
    dnn_ragged(self->graph, result, self->tables.offsets[role]);
}

/* Puts a result in scratch memory: as it is, or packed with a token's heads together. */
static dnn_id spill(const pattern *self, dnn_id result, int side, dnn_id offsets)
{
    dnn_tensor *tensor = &self->graph->tensors[result];
    int64_t count = tensor->shape[BATCH] * tensor->strides[BATCH];
    if (offsets) {
        tensor->strides[HEADS] = tensor->shape[COLUMNS];
        tensor->strides[ROWS] = tensor->shape[HEADS] * tensor->shape[COLUMNS];
        count = self->of->rows[side] * tensor->strides[ROWS];
    }
    return dnn_ragged(self->graph, dnn_spill(self->graph, result, count), offsets);
}

static dp_tensor lse_view(const pattern *self)
{
    const int64_t *shape = self->of->views[Q].shape;
    return (dp_tensor){.dtype = DP_F32,
                       .rank = 4,
                       .shape = {shape[BATCH], shape[HEADS], shape[ROWS], 1},
                       .strides = {shape[HEADS] * shape[ROWS], shape[ROWS], 1, 1}};
}

/* A packed or masked call's lse is copied through scratch memory. */
static dnn_id place_lse(pattern *self, dnn_id lse)
{
    if (self->tables.lse_offsets || self->of->mask.rank)
        self->tables.lse = spill(self, lse, DNN_QUERIES, self->tables.lse_offsets);
    return lse;
}

static dnn_id apply(const pattern *self, cudnnPointwiseMode_t mode, dnn_id x, dnn_id y)
{
    return dnn_pointwise(self->graph, mode, x, y);
}

/* Tensor cores take the operands of a product in 16 bits. */
static dnn_id narrow(const pattern *self, dnn_id result)
{
    return dnn_round(self->graph, result, self->of->views[Q].dtype);
}

/* One for each query and key. */
static dnn_id pair_products(const pattern *self, dnn_id by_query, dnn_id by_key)
{
    return dnn_matmul(self->graph, by_query, by_key,
                      (dnn_limits){.m = self->queries, .n = self->keys});
}

static dnn_id sum_over_keys(const pattern *self, dnn_id factors, dnn_id rows)
{
    return dnn_matmul(self->graph, factors, rows,
                      (dnn_limits){.m = self->queries, .k = self->keys});
}

static dnn_id hide(const pattern *self, dnn_id logits, dnn_id visible)
{
    return dnn_select(self->graph, visible, logits, dnn_real(self->graph, -INFINITY));
}

static dnn_id hide_padding(const pattern *self, dnn_id logits)
{
    if (!self->queries)
        return logits;
    const dnn_id query = dnn_index(self->graph, logits, ROWS, CUDNN_DATA_INT32);
    const dnn_id key = dnn_index(self->graph, logits, COLUMNS, CUDNN_DATA_INT32);
    const dnn_id is_query = apply(self, CUDNN_POINTWISE_CMP_LT, query, self->queries);
    const dnn_id is_key = apply(self, CUDNN_POINTWISE_CMP_LT, key, self->keys);
    return hide(self, logits, apply(self, CUDNN_POINTWISE_LOGICAL_AND, is_query, is_key));
}

static dnn_id length_of(const pattern *self, dnn_role role)
{
    const dnn_id table = self->tables.lengths[dnn_side_of(role)];
    return table ? table : dnn_integer(self->graph, (int32_t)self->of->views[role].shape[ROWS]);
}

static dnn_id hide_later_keys(const pattern *self, dnn_id logits)
{
    const dp_tensor *views = self->of->views;
    if (!self->of->is_causal)
        return logits;
    dnn_id last = dnn_index(self->graph, logits, ROWS, CUDNN_DATA_FLOAT);
    const dnn_id key = dnn_index(self->graph, logits, COLUMNS, CUDNN_DATA_FLOAT);
    if (self->queries ? !self->of->is_square : views[Q].shape[ROWS] != views[K].shape[ROWS]) {
        last = apply(self, CUDNN_POINTWISE_ADD, last, length_of(self, K));
        last = apply(self, CUDNN_POINTWISE_SUB, last, length_of(self, Q));
    }
    return hide(self, logits, apply(self, CUDNN_POINTWISE_CMP_GE, last, key));
}

static dnn_id logits_of(const pattern *self, dnn_id q, dnn_id k, dnn_id scale)
{
    dnn_id logits = apply(self, CUDNN_POINTWISE_MUL, pair_products(self, q, k), scale);
    if (self->tables.bias)
        logits = apply(self, CUDNN_POINTWISE_ADD, logits, self->tables.bias);
    return hide_padding(self, logits);
}

/* The pattern has lse even if the call has not. */
static dnn_id softmax(pattern *self, dnn_id logits)
{
    const dnn_id largest = dnn_reduce(self->graph, CUDNN_REDUCE_TENSOR_MAX, logits, COLUMNS, 1);
    const dnn_id shifted = apply(self, CUDNN_POINTWISE_SUB, logits, largest);
    const dnn_id weights = apply(self, CUDNN_POINTWISE_EXP, shifted, 0);
    const dnn_id total = dnn_reduce(self->graph, CUDNN_REDUCE_TENSOR_ADD, weights, COLUMNS, 1);
    const dnn_id logarithm = apply(self, CUDNN_POINTWISE_LOG, total, 0);
    const dnn_id lse = apply(self, CUDNN_POINTWISE_ADD, largest, logarithm);
    if (self->of->has_lse) {
        const dp_tensor view = lse_view(self);
        dnn_store(self->graph, lse, self->of->schema->lse, &view);
        place_lse(self, lse);
    }
    return apply(self, CUDNN_POINTWISE_DIV, weights, total);
}

static void forward(pattern *self, dnn_id q, dnn_id k, dnn_id scale)
{
    const dnn_id p = softmax(self, hide_later_keys(self, logits_of(self, q, k, scale)));
    store(self, sum_over_keys(self, narrow(self, p), load(self, V)), OUT);
}

/* Σ dout·out for each query. */
static dnn_id weighted_gradient(const pattern *self, dnn_id dout)
{
    const dnn_id terms = apply(self, CUDNN_POINTWISE_MUL, dout, load(self, OUT));
    const dnn_id sums = dnn_reduce(self->graph, CUDNN_REDUCE_TENSOR_ADD, terms, COLUMNS, 1);
    return spill(self, apply(self, CUDNN_POINTWISE_MUL, sums, dnn_real(self->graph, 1)),
                 DNN_QUERIES, self->tables.lse_offsets);
}

static dnn_id probabilities(pattern *self, dnn_id logits)
{
    const dp_tensor view = lse_view(self);
    const dnn_id lse = place_lse(self, dnn_argument(self->graph, self->of->schema->lse, &view));
    const dnn_id shifted = apply(self, CUDNN_POINTWISE_SUB, logits, lse);
    return apply(self, CUDNN_POINTWISE_EXP, hide_later_keys(self, shifted), 0);
}

/* Stores factorsᵀ·rows, summed over the heads of each group, as DK or DV. For the heads' packed
 * shares, cuDNN multiplies the offsets by the size of a group. */
static void store_by_key(const pattern *self, dnn_id factors, dnn_id rows, dnn_role role)
{
    const int64_t groups = self->of->views[role].shape[HEADS];
    dnn_id result = dnn_matmul(self->graph, narrow(self, dnn_transpose(self->graph, factors)), rows,
                               (dnn_limits){.m = self->keys, .k = self->queries});
    if (groups != self->of->views[Q].shape[HEADS]) {
        if (self->keys)
            spill(self, result, DNN_KEYS, self->tables.offsets[role]);
        result =
            dnn_reduce(self->graph, CUDNN_REDUCE_TENSOR_ADD, narrow(self, result), HEADS, groups);
    }
    store(self, result, role);
}

/* dq is summed with atomics in f32 scratch memory. The ordered way keeps an S×T matrix. */
static void backward(pattern *self, dnn_id q, dnn_id k, dnn_id scale)
{
    self->graph->is_unordered = 1;
    const dnn_id dout = load(self, DOUT);
    const dnn_id mean = weighted_gradient(self, dout);
    const dnn_id p = probabilities(self, logits_of(self, q, k, scale));
    store_by_key(self, p, dout, DV);

    dnn_id ds = pair_products(self, dout, load_transposed(self, V));
    ds = apply(self, CUDNN_POINTWISE_SUB, ds, mean);
    ds = apply(self, CUDNN_POINTWISE_MUL, ds, p);
    ds = apply(self, CUDNN_POINTWISE_MUL, ds, scale);
    store_by_key(self, ds, q, DK);

    const dnn_id dq = sum_over_keys(self, ds, dnn_transpose(self->graph, k));
    spill(self, dq, DNN_QUERIES, self->tables.offsets[DQ]);
    store(self, apply(self, CUDNN_POINTWISE_IDENTITY, dq, 0), DQ);
}

dnn_attention_tables dnn_attention_graph(const dnn_attention *of, dnn_graph *graph)
{
    pattern self = {.graph = graph, .of = of};
    if (of->schema->is_packed)
        add_tables(&self);
    if (of->mask.rank)
        self.tables.bias = dnn_buffer(graph, &of->bias);
    const dnn_id q = load(&self, Q);
    const dnn_id k = load_transposed(&self, K);
    (of->schema->is_backward ? backward : forward)(&self, q, k, dnn_real(graph, of->scale));
    return self.tables;
}
