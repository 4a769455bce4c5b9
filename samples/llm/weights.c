#include "weights.h"

#include "upload.h"

#include <devplug/numeric.h>
#include <devplug/ops.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct loader {
    dp_stream *stream;
    const model_config *config;
    const checkpoint *files;
    model_weights *weights;
    uploader uploads;
    char scope[32]; /* what goes before each name, such as "layers.3." */
} loader;

/* Some of the rows of a stacked weight. A list of them ends with one that has no name. */
typedef struct part {
    const char *name;
    int64_t rows;
} part;

static dp_tensor transposed(dp_tensor tensor)
{
    const dp_tensor original = tensor;
    for (int axis = 0; axis < tensor.rank; axis++) {
        tensor.shape[axis] = original.shape[tensor.rank - 1 - axis];
        tensor.strides[axis] = original.strides[tensor.rank - 1 - axis];
    }
    return tensor;
}

/* Allocates `tensor` and fills it from its parts. GPT-2 stores a layer's matrices transposed. */
static bool load(loader *self, const part *parts, const char *suffix, dp_tensor *tensor)
{
    const bool transpose = self->config->family == FAMILY_GPT2 && self->scope[0];
    if (!tensor_alloc(self->stream, tensor))
        return false;
    self->weights->bytes += dp_tensor_bytes(tensor);
    if (!self->files) {
        const bool norm = tensor->rank == 1 && strcmp(suffix, "weight") == 0;
        return norm ? upload_ones(&self->uploads, tensor) : upload_random(&self->uploads, tensor);
    }
    for (int64_t row = 0; parts->name; row += parts++->rows) {
        const dp_tensor rows = slice(*tensor, 0, row, parts->rows);
        const dp_tensor target = transpose ? transposed(rows) : rows;
        char name[128];
        stored_tensor source;
        snprintf(name, sizeof name, "%s%s.%s", self->scope, parts->name, suffix);
        if (!checkpoint_require(self->files, name, &target, &source) ||
            !upload_stored(&self->uploads, source, &target))
            return false;
    }
    return true;
}

static bool load_norm(loader *self, const char *name, affine *norm)
{
    const part parts[] = {{name, self->config->hidden}, {0}};
    norm->weight = norm->bias = vector(NULL, self->weights->dtype, self->config->hidden);
    return load(self, parts, "weight", &norm->weight) &&
           (self->config->family != FAMILY_GPT2 || load(self, parts, "bias", &norm->bias));
}

static bool load_table(loader *self, const char *name, int64_t rows, dp_tensor *table)
{
    *table = matrix(NULL, self->weights->dtype, rows, self->config->hidden);
    return load(self, (part[]){{name, rows}, {0}}, "weight", table);
}

/* Packs for a product with one row, since decoding is where the time goes. */
static bool pack(const loader *self, const affine *linear, dp_tensor *out_packed)
{
    const dp_tensor *weight = &linear->weight;
    const dp_tensor input = matrix(NULL, weight->dtype, 1, weight->shape[1]);
    const dp_tensor output = matrix(NULL, weight->dtype, 1, weight->shape[0]);
    const dp_value args[DP_MATMUL_ARG_COUNT] = {[DP_MATMUL_A] = dp_tensor_value(&input),
                                                [DP_MATMUL_B] = dp_tensor_value(weight),
                                                [DP_MATMUL_BIAS] = dp_tensor_value(bias_of(linear)),
                                                [DP_MATMUL_TRANSPOSE_B] = dp_bool(true),
                                                [DP_MATMUL_OUT] = dp_tensor_value(&output)};
    return ok(dp_tensor_pack(self->stream, DP_OP_MATMUL, args, DP_COUNT_OF(args), DP_MATMUL_B,
                             out_packed));
}

/* Of two forms of a weight, frees the one that is not kept. */
static bool keep(const loader *self, dp_tensor kept, dp_tensor dropped, dp_tensor *out_weight)
{
    *out_weight = kept;
    return kept.data == dropped.data || (ok(dp_memory_free(self->stream, dropped.data)) &&
                                         ok(dp_memory_trim(dp_stream_device(self->stream))));
}

static bool load_linear(loader *self, const part *parts, int64_t inputs, bool biased,
                        affine *linear)
{
    int64_t outputs = 0;
    for (const part *at = parts; at->name; at++)
        outputs += at->rows;
    linear->weight = matrix(NULL, self->weights->dtype, outputs, inputs);
    linear->bias = vector(NULL, self->weights->dtype, outputs);
    dp_tensor packed;
    return load(self, parts, "weight", &linear->weight) &&
           (!biased || load(self, parts, "bias", &linear->bias)) && pack(self, linear, &packed) &&
           keep(self, packed, linear->weight, &linear->weight);
}

static bool load_gpt2_layer(loader *self, int64_t index, layer_weights *layer)
{
    const int64_t hidden = self->config->hidden, inner = self->config->intermediate;
    const part qkv[] = {{"attn.c_attn", 3 * hidden}, {0}}, out[] = {{"attn.c_proj", hidden}, {0}};
    const part up[] = {{"mlp.c_fc", inner}, {0}}, down[] = {{"mlp.c_proj", hidden}, {0}};
    snprintf(self->scope, sizeof self->scope, "h.%" PRId64 ".", index);
    return load_norm(self, "ln_1", &layer->attention_norm) &&
           load_linear(self, qkv, hidden, true, &layer->qkv) &&
           load_linear(self, out, hidden, true, &layer->attention_out) &&
           load_norm(self, "ln_2", &layer->mlp_norm) &&
           load_linear(self, up, hidden, true, &layer->mlp_in) &&
           load_linear(self, down, inner, true, &layer->mlp_out);
}

static bool load_llama_layer(loader *self, int64_t index, layer_weights *layer)
{
    const model_config *config = self->config;
    const int64_t hidden = config->hidden, inner = config->intermediate;
    const int64_t queries = config->heads * config->head_size;
    const int64_t keys = config->kv_heads * config->head_size;
    const part qkv[] = {
        {"self_attn.q_proj", queries}, {"self_attn.k_proj", keys}, {"self_attn.v_proj", keys}, {0}};
    const part out[] = {{"self_attn.o_proj", hidden}, {0}};
    const part gate_up[] = {{"mlp.gate_proj", inner}, {"mlp.up_proj", inner}, {0}};
    const part down[] = {{"mlp.down_proj", hidden}, {0}};
    snprintf(self->scope, sizeof self->scope, "layers.%" PRId64 ".", index);
    return load_norm(self, "input_layernorm", &layer->attention_norm) &&
           load_linear(self, qkv, hidden, config->attention_bias, &layer->qkv) &&
           load_linear(self, out, queries, config->attention_bias, &layer->attention_out) &&
           load_norm(self, "post_attention_layernorm", &layer->mlp_norm) &&
           load_linear(self, gate_up, hidden, config->mlp_bias, &layer->mlp_in) &&
           load_linear(self, down, inner, config->mlp_bias, &layer->mlp_out);
}

static bool can_look_up(const loader *self, const dp_tensor *table, bool *out_native)
{
    const dp_tensor ids = vector(NULL, DP_I64, 1);
    const dp_tensor rows = matrix(NULL, table->dtype, 1, table->shape[1]);
    const dp_value args[DP_EMBEDDING_ARG_COUNT] = {[DP_EMBEDDING_WEIGHT] = dp_tensor_value(table),
                                                   [DP_EMBEDDING_X] = dp_tensor_value(&ids),
                                                   [DP_EMBEDDING_OUT] = dp_tensor_value(&rows)};
    dp_route route = DP_ROUTE_HOST;
    const dp_status status = dp_op_route(dp_stream_device(self->stream), DP_OP_EMBEDDING, args,
                                         DP_COUNT_OF(args), &route, NULL);
    *out_native = status == DP_OK && route == DP_ROUTE_NATIVE;
    return status == DP_ERROR_UNSUPPORTED || ok(status);
}

/* One table serves as both. It is packed only if the device can look rows up in that form. */
static bool load_tied(loader *self, const char *name)
{
    model_weights *weights = self->weights;
    dp_tensor *table = &weights->head.weight, packed;
    bool native;
    if (!load_table(self, name, self->config->vocabulary, table) ||
        !pack(self, &weights->head, &packed) || !can_look_up(self, &packed, &native) ||
        !keep(self, native ? packed : *table, native ? *table : packed, table))
        return false;
    weights->token_table = *table;
    return true;
}

static stored_tensor find_weight(const loader *self, const char *name)
{
    char full_name[64];
    snprintf(full_name, sizeof full_name, "%s.weight", name);
    return self->files ? checkpoint_find(self->files, full_name) : (stored_tensor){0};
}

/* A tied checkpoint may hold the table under either name or both. As in transformers, two that
 * differ are not tied after all. */
static bool load_vocabulary(loader *self, const char *table_name)
{
    const model_config *config = self->config;
    model_weights *weights = self->weights;
    const stored_tensor table = find_weight(self, table_name), head = find_weight(self, "lm_head");
    bool tied = config->tied;
    if (tied && table.entry && head.entry && !checkpoint_compare(table, head, &tied))
        return false;
    if (tied)
        return load_tied(self, head.entry ? "lm_head" : table_name);
    return load_linear(self, (part[]){{"lm_head", config->vocabulary}, {0}}, config->hidden, false,
                       &weights->head) &&
           load_table(self, table_name, config->vocabulary, &weights->token_table);
}

static dp_dtype choose_dtype(const loader *self, const char *table_name)
{
    const safetensors_entry *table = find_weight(self, table_name).entry;
    if (self->config->dtype)
        return self->config->dtype;
    return table && dp_dtype_bytes(table->tensor.dtype) == 2 &&
                   dp_dtype_is_float(table->tensor.dtype)
               ? table->tensor.dtype
               : DP_F32;
}

/* A config with too few layers would otherwise run, and give nonsense. */
static bool check_depth(const loader *self)
{
    const bool gpt2 = self->config->family == FAMILY_GPT2;
    char name[48];
    snprintf(name, sizeof name, gpt2 ? "h.%d.ln_1" : "layers.%d.input_layernorm",
             (int)self->config->layers);
    return !find_weight(self, name).entry ||
           FAIL("the weights have more layers than config.json says: they hold '%s'", name);
}

/* Packing holds a weight twice for a moment, so the largest goes first, while memory is empty. */
static bool load_all(loader *self)
{
    const model_config *config = self->config;
    model_weights *weights = self->weights;
    const bool gpt2 = config->family == FAMILY_GPT2;
    const char *table_name = gpt2 ? "wte" : "embed_tokens";
    weights->dtype = choose_dtype(self, table_name);
    if (!check_depth(self) || !load_vocabulary(self, table_name) ||
        (gpt2 && !load_table(self, "wpe", config->context, &weights->position_table)))
        return false;
    const uint64_t looked_up = weights->bytes - dp_tensor_bytes(&weights->head.weight);
    bool good = load_norm(self, gpt2 ? "ln_f" : "norm", &weights->final_norm);
    for (int64_t i = 0; good && i < config->layers; i++)
        good = (gpt2 ? load_gpt2_layer : load_llama_layer)(self, i, &weights->layers[i]);
    weights->bytes_per_token = weights->bytes - looked_up;
    return good;
}

bool weights_load(dp_stream *stream, const model_config *config, const checkpoint *files,
                  model_weights *out_weights)
{
    loader self = {.stream = stream, .config = config, .files = files, .weights = out_weights};
    *out_weights = (model_weights){.layers = allocate(config->layers, sizeof(layer_weights))};
    if (!out_weights->layers)
        return false;
    const bool loaded = uploader_init(&self.uploads, stream) && load_all(&self);
    return uploader_destroy(&self.uploads) && loaded &&
           ok(dp_memory_trim(dp_stream_device(stream)));
}

static bool release_affines(dp_stream *stream, const affine *one, const affine *other)
{
    return FREE_ALL(stream, one->weight.data, one->bias.data, other->weight.data, other->bias.data);
}

bool weights_release(dp_stream *stream, const model_config *config, model_weights *weights)
{
    const bool tied = weights->token_table.data == weights->head.weight.data;
    bool good =
        FREE_ALL(stream, tied ? NULL : weights->token_table.data, weights->position_table.data);
    good = release_affines(stream, &weights->final_norm, &weights->head) && good;
    for (int64_t i = 0; weights->layers && i < config->layers; i++) {
        const layer_weights *layer = &weights->layers[i];
        good = release_affines(stream, &layer->attention_norm, &layer->mlp_norm) && good;
        good = release_affines(stream, &layer->qkv, &layer->attention_out) && good;
        good = release_affines(stream, &layer->mlp_in, &layer->mlp_out) && good;
    }
    free(weights->layers);
    return good;
}
