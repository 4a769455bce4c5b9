#include "config.h"

#include "fields.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_CONFIG_MIB = 1, MAX_LAYERS = 4096, MAX_CONTEXT = 1 << 30 };

static const char *const unset_model_keys[] = {"quantization_config", "auto_map",
                                               "pruned_heads",        "add_cross_attention",
                                               "is_encoder_decoder",  "sliding_window",
                                               "per_layer_config",    "attention_chunk_size",
                                               "rope_interleaved",    NULL};
static const char *const one_model_keys[] = {"is_causal", "partial_rotary_factor", NULL};

/* What would change even greedy decoding. Sampling settings would not. */
static const char *const unset_generation_keys[] = {
    "min_length",      "min_new_tokens",        "no_repeat_ngram_size",
    "bad_words_ids",   "force_words_ids",       "sequence_bias",
    "suppress_tokens", "begin_suppress_tokens", "encoder_no_repeat_ngram_size",
    "stop_strings",    "watermarking_config",   "exponential_decay_length_penalty",
    "token_healing",   "penalty_alpha",         NULL};
static const char *const one_generation_keys[] = {
    "repetition_penalty", "encoder_repetition_penalty", "guidance_scale", "num_beams", NULL};
static const char *const forced_token_keys[] = {"forced_bos_token_id", "forced_eos_token_id"};

static bool read_gpt2(const json_t *root, model_config *config)
{
    *config = (model_config){.family = FAMILY_GPT2,
                             .vocabulary = 50257,
                             .context = 1024,
                             .layers = 12,
                             .hidden = 768,
                             .heads = 12,
                             .norm_epsilon = 1e-5,
                             .tied = true,
                             .attention_bias = true,
                             .mlp_bias = true,
                             .scale_by_head_size = true};
    const char *activation = "gelu_new";
    if (!field_size(root, "n_positions", MAX_CONTEXT, &config->context) ||
        !field_size(root, "n_layer", MAX_LAYERS, &config->layers) ||
        !field_size(root, "n_embd", MAX_WIDTH, &config->hidden) ||
        !field_size(root, "n_head", MAX_WIDTH, &config->heads) ||
        !field_size(root, "n_inner", MAX_WIDTH, &config->intermediate) ||
        !field_positive(root, "layer_norm_epsilon", &config->norm_epsilon) ||
        !field_bool(root, "scale_attn_weights", &config->scale_by_head_size) ||
        !field_bool(root, "scale_attn_by_inverse_layer_idx", &config->scale_by_layer) ||
        !field_string(root, "activation_function", &activation))
        return false;
    config->tanh_gelu = strcmp(activation, "gelu_new") == 0 ||
                        strcmp(activation, "gelu_fast") == 0 ||
                        strcmp(activation, "gelu_pytorch_tanh") == 0;
    return config->tanh_gelu || strcmp(activation, "gelu") == 0 ||
           REFUSE(root, "activation_function", "gelu_new, gelu_fast, gelu_pytorch_tanh, gelu");
}

static bool read_llama(const json_t *root, model_config *config)
{
    *config = (model_config){.family = FAMILY_LLAMA,
                             .vocabulary = 32000,
                             .context = 2048,
                             .layers = 32,
                             .hidden = 4096,
                             .intermediate = 11008,
                             .heads = 32,
                             .norm_epsilon = 1e-6,
                             .scale_by_head_size = true};
    if (field(root, "hidden_act") && !field_is(root, "hidden_act", "silu") &&
        !field_is(root, "hidden_act", "swish"))
        return REFUSE(root, "hidden_act", "silu, swish");
    return field_size(root, "intermediate_size", MAX_WIDTH, &config->intermediate) &&
           field_size(root, "num_key_value_heads", MAX_WIDTH, &config->kv_heads) &&
           field_size(root, "head_dim", MAX_WIDTH, &config->head_size) &&
           field_positive(root, "rms_norm_eps", &config->norm_epsilon) &&
           field_bool(root, "attention_bias", &config->attention_bias) &&
           field_bool(root, "mlp_bias", &config->mlp_bias);
}

static bool read_family(const json_t *root, model_config *config)
{
    static const char *const classes[] = {"GPT2LMHeadModel", "GPT2Model", "LlamaForCausalLM",
                                          "LLaMAForCausalLM", "LlamaModel"};
    const bool gpt2 = field_is(root, "model_type", "gpt2");
    if (!field(root, "model_type"))
        return FAIL("model_type is missing, so the architecture is unknown");
    if (!gpt2 && !field_is(root, "model_type", "llama"))
        return REFUSE(root, "model_type", "the gpt2 and llama architectures");

    const char *name = json_string_value(json_array_get(field(root, "architectures"), 0));
    bool known = !name;
    for (size_t i = 0; !known && i < DP_COUNT_OF(classes); i++)
        known = strcmp(name, classes[i]) == 0;
    if (!known)
        return REFUSE(root, "architectures", "GPT2LMHeadModel, LlamaForCausalLM");
    return gpt2 ? read_gpt2(root, config) : read_llama(root, config);
}

/* GPT-2 takes these names too, in place of its own. */
static bool read_sizes(const json_t *root, model_config *config)
{
    if (!field_size(root, "vocab_size", MAX_VOCABULARY, &config->vocabulary) ||
        !field_size(root, "max_position_embeddings", MAX_CONTEXT, &config->context) ||
        !field_size(root, "num_hidden_layers", MAX_LAYERS, &config->layers) ||
        !field_size(root, "hidden_size", MAX_WIDTH, &config->hidden) ||
        !field_size(root, "num_attention_heads", MAX_WIDTH, &config->heads))
        return false;
    if (!config->head_size && config->hidden % config->heads)
        return FAIL("the hidden size %" PRId64 " is no multiple of the %" PRId64 " attention heads",
                    config->hidden, config->heads);
    config->head_size = config->head_size ? config->head_size : config->hidden / config->heads;
    config->kv_heads = config->kv_heads ? config->kv_heads : config->heads;
    config->intermediate = config->intermediate ? config->intermediate : 4 * config->hidden;
    if (config->heads % config->kv_heads)
        return FAIL("num_key_value_heads %" PRId64 " does not divide the %" PRId64 " heads",
                    config->kv_heads, config->heads);
    if (config->heads * config->head_size > MAX_WIDTH)
        return FAIL("head_dim times the heads is beyond the limit of %d", MAX_WIDTH);
    return true;
}

static bool require_positive(const json_t *object, const char *key, double *value)
{
    return field(object, key) ? field_positive(object, key, value)
                              : FAIL("the rope scaling lacks %s", key);
}

static bool read_llama3_rope(const json_t *root, const json_t *scaling, rope_config *rope)
{
    rope->llama3 = true;
    return require_positive(scaling, "factor", &rope->factor) &&
           require_positive(scaling, "low_freq_factor", &rope->low_frequency_factor) &&
           require_positive(scaling, "high_freq_factor", &rope->high_frequency_factor) &&
           field_positive(scaling, "original_max_position_embeddings", &rope->original_context) &&
           field_positive(root, "original_max_position_embeddings", &rope->original_context) &&
           (rope->high_frequency_factor >= rope->low_frequency_factor ||
            FAIL("high_freq_factor is below low_freq_factor"));
}

static bool read_rope(const json_t *root, model_config *config)
{
    const json_t *old = field(root, "rope_scaling");
    const char *key =
        old && (!json_is_object(old) || json_object_size(old)) ? "rope_scaling" : "rope_parameters";
    const json_t *scaling = field(root, key);
    const char *type_key = field(scaling, "rope_type") ? "rope_type" : "type";
    rope_config *rope = &config->rope;
    *rope = (rope_config){.theta = 1e4, .factor = 1, .original_context = (double)config->context};
    if (config->head_size % 2)
        return FAIL("head_dim %" PRId64 " is odd, and rope turns pairs", config->head_size);
    if ((scaling && !json_is_object(scaling)) || field(scaling, "full_attention"))
        return REFUSE(root, key, NULL);
    if (!field_positive(root, "rope_theta", &rope->theta) ||
        !field_positive(scaling, "rope_theta", &rope->theta) ||
        !fields_one(scaling, one_model_keys))
        return false;
    if (field_is(scaling, type_key, "llama3"))
        return read_llama3_rope(root, scaling, rope);
    if (field_is(scaling, type_key, "linear"))
        return require_positive(scaling, "factor", &rope->factor);
    if (field(scaling, type_key) && !field_is(scaling, type_key, "default")) {
        field_unsupported(scaling, type_key, "default, linear, llama3");
        return FAIL("%s: %s", key, failure_message());
    }
    return true;
}

static bool read_model(const json_t *root, dp_dtype dtype, model_config *config)
{
    if (!read_family(root, config) || !fields_unset(root, unset_model_keys) ||
        !fields_one(root, one_model_keys) || !read_sizes(root, config) ||
        !field_bool(root, "tie_word_embeddings", &config->tied))
        return false;
    config->dtype = dtype;
    return (dtype || field_dtype(root, &config->dtype)) &&
           (config->family != FAMILY_LLAMA || read_rope(root, config));
}

static bool read_generation(const json_t *root, model_config *config)
{
    const json_t *ends = field(root, "eos_token_id");
    const size_t count = json_is_array(ends) ? json_array_size(ends) : ends != NULL;
    for (size_t i = 0; i < count; i++) {
        int32_t token;
        if (!json_token_id(json_is_array(ends) ? json_array_get(ends, i) : ends, &token))
            return FAIL("eos_token_id: %s", failure_message());
        if (!tokens_append(&config->end_tokens, &token, 1))
            return false;
    }
    for (size_t i = 0; i < DP_COUNT_OF(forced_token_keys); i++)
        if (field(root, forced_token_keys[i]))
            return REFUSE(root, forced_token_keys[i], NULL);
    return fields_unset(root, unset_generation_keys) && fields_one(root, one_generation_keys);
}

/* generation_config.json, where there is one, stands in for all that config.json says of it. */
static bool load_generation(const char *folder, const json_t *model_root, const char *model_path,
                            model_config *config)
{
    char path[PATH_MAX];
    if (!folder_has(folder, "generation_config.json", path)) {
        const int32_t usual_end = config->family == FAMILY_GPT2 ? 50256 : 2;
        if (!read_generation(model_root, config))
            return FAIL("%s: %s", model_path, failure_message());
        return json_object_get(model_root, "eos_token_id") ||
               tokens_append(&config->end_tokens, &usual_end, 1);
    }
    json_t *root = input_file_load_json(path, MAX_CONFIG_MIB);
    const bool loaded =
        root && (read_generation(root, config) || FAIL("%s: %s", path, failure_message()));
    json_decref(root);
    return loaded;
}

bool config_load(const char *folder, dp_dtype dtype, model_config *out_config)
{
    char path[PATH_MAX];
    *out_config = (model_config){0};
    if (!folder_has(folder, "config.json", path))
        return FAIL("%s: is not a folder with a config.json", folder);
    json_t *root = input_file_load_json(path, MAX_CONFIG_MIB);
    const bool loaded =
        root && (read_model(root, dtype, out_config) || FAIL("%s: %s", path, failure_message())) &&
        load_generation(folder, root, path, out_config);
    json_decref(root);
    return loaded;
}

void config_release(model_config *config)
{
    free(config->end_tokens.items);
}
