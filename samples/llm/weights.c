#include "weights.h"

#include "loader.h"

#include <devplug/numeric.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A layer whose results the ranks add up, so that only one may add the bias. */
static bool load_summed(loader *self, const char *name, extent inputs, bool biased, affine *linear)
{
    const part parts[] = {{name, all_of(self->config->hidden)}, {0}};
    return load_linear(self, parts, inputs, biased && self->weights->share.leads, linear);
}

/* GPT-2 stores q, k and v as one tensor. */
static part third_of_qkv(extent heads, int64_t third)
{
    return (part){"attn.c_attn", {3 * heads.whole, third * heads.whole + heads.first, heads.count}};
}

static bool load_gpt2_layer(loader *self, int64_t index, layer_weights *layer)
{
    const model_share *share = &self->weights->share;
    const extent hidden = all_of(self->config->hidden);
    const extent heads = times(share->heads, self->config->head_size);
    const part qkv[] = {
        third_of_qkv(heads, 0), third_of_qkv(heads, 1), third_of_qkv(heads, 2), {0}};
    const part up[] = {{"mlp.c_fc", share->inner}, {0}};
    snprintf(self->scope, sizeof self->scope, "h.%" PRId64 ".", index);
    return load_norm(self, "ln_1", &layer->attention_norm) &&
           load_linear(self, qkv, hidden, true, &layer->qkv) &&
           load_summed(self, "attn.c_proj", share->attended, true, &layer->attention_out) &&
           load_norm(self, "ln_2", &layer->mlp_norm) &&
           load_linear(self, up, hidden, true, &layer->mlp_in) &&
           load_summed(self, "mlp.c_proj", share->inner, true, &layer->mlp_out);
}

static bool load_llama_layer(loader *self, int64_t index, layer_weights *layer)
{
    const model_config *config = self->config;
    const model_share *share = &self->weights->share;
    const extent hidden = all_of(config->hidden), inner = share->inner;
    const extent queries = times(share->heads, config->head_size);
    const extent keys = times(share->kv_heads, config->head_size);
    const part qkv[] = {
        {"self_attn.q_proj", queries}, {"self_attn.k_proj", keys}, {"self_attn.v_proj", keys}, {0}};
    const part gate_up[] = {{"mlp.gate_proj", inner}, {"mlp.up_proj", inner}, {0}};
    snprintf(self->scope, sizeof self->scope, "layers.%" PRId64 ".", index);
    return load_norm(self, "input_layernorm", &layer->attention_norm) &&
           load_linear(self, qkv, hidden, config->attention_bias, &layer->qkv) &&
           load_summed(self, "self_attn.o_proj", share->attended, config->attention_bias,
                       &layer->attention_out) &&
           load_norm(self, "post_attention_layernorm", &layer->mlp_norm) &&
           load_linear(self, gate_up, hidden, config->mlp_bias, &layer->mlp_in) &&
           load_summed(self, "mlp.down_proj", inner, config->mlp_bias, &layer->mlp_out);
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
    if (!weights->share.leads)
        return load_table(self, tied && head.entry && !table.entry ? "lm_head" : table_name,
                          config->vocabulary, &weights->token_table);
    if (tied && table.entry && head.entry && !checkpoint_compare(table, head, &tied))
        return false;
    if (tied)
        return load_tied(self, head.entry ? "lm_head" : table_name);
    return load_linear(self, (part[]){{"lm_head", all_of(config->vocabulary)}, {0}},
                       all_of(config->hidden), false, &weights->head) &&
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
    const affine *head = &weights->head;
    const uint64_t looked_up = weights->bytes -
                               (head->weight.data ? dp_tensor_bytes(&head->weight) : 0) -
                               (head->bits ? dp_tensor_bytes(&head->scale) : 0);
    bool good = load_norm(self, gpt2 ? "ln_f" : "norm", &weights->final_norm);
    for (int64_t i = 0; good && i < config->layers; i++)
        good = (gpt2 ? load_gpt2_layer : load_llama_layer)(self, i, &weights->layers[i]);
    weights->bytes_per_token = weights->bytes - looked_up;
    return good;
}

bool weights_load(dp_stream *stream, const team *crew, const model_config *config,
                  const checkpoint *files, int bits, model_weights *out_weights)
{
    loader self = {.stream = stream, .config = config, .files = files, .weights = out_weights};
    *out_weights = (model_weights){.share = share_plan(config, crew, bits != 0),
                                   .bits = bits,
                                   .layers = allocate(config->layers, sizeof(layer_weights))};
    if (!out_weights->layers)
        return false;
    const bool loaded = uploader_init(&self.uploads, stream) && load_all(&self);
    return uploader_destroy(&self.uploads) && loaded &&
           ok(dp_memory_trim(dp_stream_device(stream)));
}

static bool release_affines(dp_stream *stream, const affine *one, const affine *other)
{
    return FREE_ALL(stream, one->weight.data, one->scale.data, one->bias.data, other->weight.data,
                    other->scale.data, other->bias.data);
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
