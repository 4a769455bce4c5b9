#include "model.h"

#include "rope.h"

#include <devplug/ops.h>

#include <math.h>
#include <stdlib.h>

static bool create_buffer(const model *self, int64_t rows, int64_t width, dp_tensor *out_buffer)
{
    *out_buffer = matrix(NULL, self->weights->dtype, rows, width);
    return tensor_alloc(self->stream, out_buffer);
}

static bool clear(const model *self, const dp_tensor *x)
{
    return ok(
        dp_op_full(self->stream, dp_float(0), dp_ints(x->shape, (uint32_t)x->rank), x->dtype, x));
}

/* Columns of `attended` that belong to another rank's heads stay 0. */
static bool create_buffers(model *self, int64_t rows)
{
    const model_config *config = self->config;
    const model_share *share = &self->weights->share;
    const int64_t qkv = (share->heads.count + 2 * share->kv_heads.count) * config->head_size;
    const bool padded = share->attended.count > share->heads.count * config->head_size;
    activations *buffers = &self->buffers;
    return create_buffer(self, rows, config->hidden, &buffers->residual) &&
           create_buffer(self, rows, config->hidden, &buffers->update) &&
           create_buffer(self, rows, config->hidden, &buffers->normed) &&
           create_buffer(self, rows, qkv, &buffers->qkv) &&
           create_buffer(self, rows, share->attended.count, &buffers->attended) &&
           (!padded || clear(self, &buffers->attended)) &&
           create_buffer(self, rows, share->inner.count, &buffers->inner) &&
           (config->family != FAMILY_LLAMA ||
            create_buffer(self, rows, 2 * share->inner.count, &buffers->gate_up));
}

static bool create_caches(model *self, int64_t pages)
{
    const model_config *config = self->config;
    const int64_t shape[] = {pages, self->weights->share.kv_heads.count, PAGE_TOKENS,
                             config->head_size};
    self->caches = allocate(2 * config->layers, sizeof *self->caches);
    for (int64_t i = 0; self->caches && i < 2 * config->layers; i++) {
        self->caches[i] = dp_tensor_make(NULL, self->weights->dtype, 4, shape);
        if (!tensor_alloc(self->stream, &self->caches[i]))
            return FAIL("no room for the cache; lower --cache-tokens or --max-tokens: %s",
                        failure_message());
        self->cache_bytes += dp_tensor_bytes(&self->caches[i]);
    }
    return self->caches != NULL;
}

bool model_init(model *self, dp_stream *stream, const model_config *config,
                const model_weights *weights, const model_sizes *sizes)
{
    *self = (model){.stream = stream,
                    .config = config,
                    .weights = weights,
                    .sizes = *sizes,
                    .ids = vector(NULL, DP_I64, sizes->rows)};
    return tensor_alloc(stream, &self->ids) &&
           create_buffer(self, sizes->outputs, weights->share.leads ? config->vocabulary : 0,
                         &self->logits) &&
           create_buffers(self, sizes->rows) && create_caches(self, sizes->pages) &&
           (config->family != FAMILY_LLAMA ||
            rope_tables_create(stream, config, sizes->positions, &self->cos, &self->sin));
}

bool model_release(model *self)
{
    const activations *buffers = &self->buffers;
    bool good = FREE_ALL(self->stream, buffers->residual.data, buffers->update.data,
                         buffers->normed.data, buffers->qkv.data, buffers->attended.data,
                         buffers->gate_up.data, buffers->inner.data, self->cos.data, self->sin.data,
                         self->ids.data, self->logits.data);
    for (int64_t i = 0; self->caches && i < 2 * self->config->layers; i++)
        good = FREE_ALL(self->stream, self->caches[i].data) && good;
    free(self->caches);
    return good;
}

static activations rows_of(const activations *all, int64_t count)
{
    return (activations){.residual = slice(all->residual, 0, 0, count),
                         .update = slice(all->update, 0, 0, count),
                         .normed = slice(all->normed, 0, 0, count),
                         .qkv = slice(all->qkv, 0, 0, count),
                         .attended = slice(all->attended, 0, 0, count),
                         .gate_up =
                             all->gate_up.data ? slice(all->gate_up, 0, 0, count) : all->gate_up,
                         .inner = slice(all->inner, 0, 0, count)};
}

/* [rows, heads * size] seen as [rows, heads, size]. */
static dp_tensor by_head(const dp_tensor *rows, int64_t size)
{
    dp_tensor heads =
        dp_tensor_make(rows->data, rows->dtype, SHAPE(rows->shape[0], rows->shape[1] / size, size));
    heads.strides[0] = rows->strides[0];
    return heads;
}

static bool linear(const model *self, const affine *layer, int activation, const dp_tensor *x,
                   const dp_tensor *out)
{
    if (layer->bits) {
        const dp_weight_only_linear_options options = {
            .bias = bias_of(layer), .group = dp_int(GROUP_WEIGHTS), .activation = activation};
        return ok(dp_op_weight_only_linear_with(self->stream, x, &layer->weight, &layer->scale,
                                                layer->bits, out, &options));
    }
    const dp_matmul_options options = {
        .bias = bias_of(layer), .transpose_b = true, .activation = activation};
    return ok(dp_op_matmul_with(self->stream, x, &layer->weight, out, &options));
}

static bool project(const model *self, const affine *layer, const dp_tensor *x,
                    const dp_tensor *out)
{
    return linear(self, layer, DP_ACTIVATION_IDENTITY, x, out);
}

/* residual += update, and normed = norm(residual). */
static bool add_and_normalize(const model *self, const affine *norm, const activations *x)
{
    const dp_value eps = dp_float(self->config->norm_epsilon);
    if (self->config->family == FAMILY_LLAMA)
        return ok(dp_op_add_rms_norm_with(self->stream, &x->update, &x->residual, &x->normed,
                                          &x->residual,
                                          &(dp_add_rms_norm_options){&norm->weight, eps}));
    const dp_layer_norm_options options = {
        .weight = &norm->weight, .bias = &norm->bias, .eps = eps};
    return ok(dp_op_add(self->stream, &x->residual, &x->update, &x->residual)) &&
           ok(dp_op_layer_norm_with(self->stream, &x->residual, &x->normed, &options));
}

/* Looks the tokens up and normalises them for the first layer. */
static bool embed(const model *self, const batch *step, const activations *x)
{
    const model_weights *weights = self->weights;
    const affine *norm = &weights->layers[0].attention_norm;
    if (!ok(dp_op_embedding(self->stream, &step->ids, &weights->token_table, &x->residual)))
        return false;
    if (self->config->family == FAMILY_GPT2)
        return ok(dp_op_embedding(self->stream, &step->positions, &weights->position_table,
                                  &x->update)) &&
               add_and_normalize(self, norm, x);
    const dp_rms_norm_options options = {&norm->weight, dp_float(self->config->norm_epsilon)};
    return ok(dp_op_rms_norm_with(self->stream, &x->residual, &x->normed, &options));
}

static double attention_scale(const model_config *config, int64_t layer)
{
    return (config->scale_by_head_size ? 1 / sqrt((double)config->head_size) : 1) /
           (config->scale_by_layer ? (double)layer + 1 : 1);
}

static bool attention(const model *self, int64_t index, const batch *step, const activations *x)
{
    const model_config *config = self->config;
    const layer_weights *layer = &self->weights->layers[index];
    const dp_tensor *keys = &self->caches[2 * index], *values = keys + 1;
    const dp_tensor heads = by_head(&x->qkv, config->head_size);
    const model_share *share = &self->weights->share;
    const int64_t queries = share->heads.count, kv_heads = share->kv_heads.count;
    const dp_tensor q = slice(heads, 1, 0, queries);
    const dp_tensor k = slice(heads, 1, queries, kv_heads);
    const dp_tensor v = slice(heads, 1, queries + kv_heads, kv_heads);
    const dp_tensor qk = slice(heads, 1, 0, queries + kv_heads);
    const extent own = times(share->heads, config->head_size);
    const dp_tensor columns = slice(x->attended, 1, own.first - share->attended.first, own.count);
    const dp_tensor out = by_head(&columns, config->head_size);
    const dp_paged_attention_options options = {dp_float(attention_scale(config, index))};

    return project(self, &layer->qkv, &x->normed, &x->qkv) &&
           (config->family != FAMILY_LLAMA ||
            ok(dp_op_rope(self->stream, &qk, &step->positions, &self->cos, &self->sin, &qk))) &&
           ok(dp_op_kv_cache_write(self->stream, &k, &v, &step->slots, keys, values)) &&
           ok(dp_op_paged_attention_with(self->stream, &q, keys, values, &step->block_tables,
                                         &step->cu_seqlens, &step->kv_lens, &out, &options)) &&
           project(self, &layer->attention_out, &x->attended, &x->update);
}

static bool mlp(const model *self, const layer_weights *layer, const activations *x)
{
    const int gelu = self->config->tanh_gelu ? DP_ACTIVATION_GELU_TANH : DP_ACTIVATION_GELU;
    const bool widened = self->config->family == FAMILY_GPT2
                             ? linear(self, &layer->mlp_in, gelu, &x->normed, &x->inner)
                             : project(self, &layer->mlp_in, &x->normed, &x->gate_up) &&
                                   ok(dp_op_swiglu(self->stream, &x->gate_up, &x->inner));
    return widened && project(self, &layer->mlp_out, &x->inner, &x->update);
}

/* Sums `update` over the ranks, of which those without a part in it give 0. */
static bool add_up(const model *self, bool took_part, const dp_tensor *update)
{
    dp_comm *comm = self->weights->share.comm;
    return !comm || ((took_part || clear(self, update)) &&
                     ok(dp_comm_all_reduce(self->stream, comm, update->data, update->data,
                                           dp_tensor_count(update), update->dtype, DP_REDUCE_SUM)));
}

static bool head(const model *self, const batch *step, const activations *x,
                 const dp_tensor *logits)
{
    const bool all = logits->shape[0] == x->normed.shape[0];
    const dp_tensor rows = all ? x->normed : slice(x->update, 0, 0, logits->shape[0]);
    return add_and_normalize(self, &self->weights->final_norm, x) &&
           (all || ok(dp_op_embedding(self->stream, &step->output_rows, &x->normed, &rows))) &&
           project(self, &self->weights->head, &rows, logits);
}

bool model_forward(const model *self, const batch *step, const dp_tensor *logits)
{
    const activations x = rows_of(&self->buffers, step->ids.shape[0]);
    const model_share *share = &self->weights->share;
    const bool attends = share->heads.count > 0, widens = share->inner.count > 0;
    bool good = embed(self, step, &x);
    for (int64_t index = 0; good && index < self->config->layers; index++) {
        const layer_weights *layer = &self->weights->layers[index];
        good = (index == 0 || add_and_normalize(self, &layer->attention_norm, &x)) &&
               (!attends || attention(self, index, step, &x)) && add_up(self, attends, &x.update) &&
               add_and_normalize(self, &layer->mlp_norm, &x) && (!widens || mlp(self, layer, &x)) &&
               add_up(self, widens, &x.update);
    }
    return good && (!share->leads || head(self, step, &x, logits));
}

bool model_not_finite(const model *self, const char *whose)
{
    const dp_dtype dtype = self->weights->dtype;
    return FAIL("%s logits are not finite in %s; the weights are damaged%s", whose,
                dp_dtype_name(dtype), dtype == DP_F16 ? ", or need --dtype bf16 or f32" : "");
}
