#include "config.h"

#include <devplug/op_ids.h>

#include <inttypes.h>

enum { MAX_WIDTH = 1 << 16, MAX_LAYERS = 1024, MAX_CLASSES = 1 << 22 };

static const char *const unset_keys[] = {"quantization_config", "auto_map", "pruned_heads",
                                         "is_causal", NULL};

static bool read_activation(const json_t *root, model_config *config)
{
    static const struct {
        const char *name;
        int activation;
    } known[] = {
        {"relu", DP_ACTIVATION_RELU},           {"relu6", DP_ACTIVATION_RELU6},
        {"sigmoid", DP_ACTIVATION_SIGMOID},     {"tanh", DP_ACTIVATION_TANH},
        {"silu", DP_ACTIVATION_SILU},           {"swish", DP_ACTIVATION_SILU},
        {"gelu", DP_ACTIVATION_GELU},           {"gelu_new", DP_ACTIVATION_GELU_TANH},
        {"gelu_fast", DP_ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", DP_ACTIVATION_GELU_TANH}};
    const char *name = config->family == FAMILY_VIT ? "gelu" : "relu";
    if (!field_string(root, "hidden_act", &name))
        return false;
    for (size_t i = 0; i < DP_COUNT_OF(known); i++)
        if (strcmp(name, known[i].name) == 0)
            config->activation = known[i].activation;
    return config->activation || REFUSE(root, "hidden_act",
                                        "relu, relu6, sigmoid, tanh, silu, swish, gelu, gelu_new, "
                                        "gelu_fast, gelu_pytorch_tanh");
}

static bool read_resnet(const json_t *root, resnet_config *config)
{
    const json_t *widths = field(root, "hidden_sizes"), *depths = field(root, "depths");
    *config = (resnet_config){.stem_width = 64,
                              .widths = {256, 512, 1024, 2048},
                              .depths = {3, 4, 6, 3},
                              .stages = widths ? json_array_size(widths) : 4,
                              .bottleneck = !field_is(root, "layer_type", "basic")};
    if (config->stages < 1 || config->stages > MAX_STAGES ||
        config->stages != (depths ? json_array_size(depths) : 4))
        return FAIL("hidden_sizes and depths must be lists of one length, from 1 to %d",
                    MAX_STAGES);
    if (config->bottleneck && field(root, "layer_type") &&
        !field_is(root, "layer_type", "bottleneck"))
        return REFUSE(root, "layer_type", "basic, bottleneck");
    return field_size(root, "embedding_size", MAX_WIDTH, &config->stem_width) &&
           field_sizes(root, "hidden_sizes", MAX_WIDTH, config->stages, config->widths) &&
           field_sizes(root, "depths", MAX_LAYERS, config->stages, config->depths) &&
           field_bool(root, "downsample_in_first_stage", &config->downsample_in_first_stage) &&
           field_bool(root, "downsample_in_bottleneck", &config->downsample_in_bottleneck);
}

static bool read_vit(const json_t *root, vit_config *config)
{
    *config = (vit_config){.hidden = 768,
                           .intermediate = 3072,
                           .layers = 12,
                           .heads = 12,
                           .image_size = {224, 224},
                           .patch_size = {16, 16},
                           .norm_epsilon = 1e-12,
                           .qkv_bias = true};
    if (!field_size(root, "hidden_size", MAX_WIDTH, &config->hidden) ||
        !field_size(root, "num_attention_heads", config->hidden, &config->heads) ||
        !field_sizes(root, "image_size", MAX_SIDE, AXES, config->image_size) ||
        !field_sizes(root, "patch_size", MAX_SIDE, AXES, config->patch_size))
        return false;
    for (int axis = 0; axis < AXES; axis++)
        if (config->patch_size[axis] > config->image_size[axis])
            return FAIL("patch_size is larger than image_size");
    /* The limit above holds only for a key that is there, and not for its default. */
    if (config->heads > config->hidden)
        return FAIL("hidden_size %" PRId64 " is too small for %" PRId64 " attention heads",
                    config->hidden, config->heads);
    config->head_size = config->hidden / config->heads;
    return field_size(root, "head_dim", MAX_WIDTH / config->heads, &config->head_size) &&
           field_size(root, "intermediate_size", MAX_WIDTH, &config->intermediate) &&
           field_size(root, "num_hidden_layers", MAX_LAYERS, &config->layers) &&
           field_positive(root, "layer_norm_eps", &config->norm_epsilon) &&
           field_bool(root, "qkv_bias", &config->qkv_bias);
}

static bool read_family(const json_t *root, model_config *config)
{
    const bool vit = field_is(root, "model_type", "vit");
    const char *wanted = vit ? "ViTForImageClassification" : "ResNetForImageClassification";
    const char *name = json_string_value(json_array_get(field(root, "architectures"), 0));
    if (!field(root, "model_type"))
        return FAIL("model_type is missing, so the architecture is unknown");
    if (!vit && !field_is(root, "model_type", "resnet"))
        return REFUSE(root, "model_type", "the resnet and vit architectures");
    if (name && strcmp(name, wanted) != 0)
        return REFUSE(root, "architectures", wanted);
    config->family = vit ? FAMILY_VIT : FAMILY_RESNET;
    return vit ? read_vit(root, &config->vit) : read_resnet(root, &config->resnet);
}

static bool read_classes(const json_t *root, model_config *config)
{
    const size_t labels = json_object_size(field(root, "id2label"));
    config->classes = labels ? (int64_t)labels : 2;
    if (!field_size(root, "num_labels", MAX_CLASSES, &config->classes))
        return false;
    if (field_is(root, "problem_type", "regression"))
        config->scores = SCORE_LOGIT;
    else if (field_is(root, "problem_type", "multi_label_classification") || config->classes == 1)
        config->scores = SCORE_SIGMOID;
    return true;
}

static bool read_model(const json_t *root, dp_dtype dtype, model_config *config)
{
    config->dtype = dtype ? dtype : DP_F32;
    config->channels = COLOURS;
    return read_family(root, config) && fields_unset(root, unset_keys) &&
           read_activation(root, config) && read_classes(root, config) &&
           (dtype || field_dtype(root, &config->dtype)) &&
           field_size(root, "num_channels", MAX_WIDTH, &config->channels) &&
           (config->channels == 1 || config->channels == COLOURS ||
            REFUSE(root, "num_channels", "1 for grey, 3 for RGB"));
}

bool config_load(const char *folder, dp_dtype dtype, model_config *out_config)
{
    char path[PATH_MAX];
    *out_config = (model_config){0};
    if (!folder_has(folder, "config.json", path))
        return FAIL("%s: is not a folder with a config.json", folder);
    const json_t *root = out_config->root = input_file_load_json(path, MAX_CONFIG_MIB);
    return root && (read_model(root, dtype, out_config) || FAIL("%s: %s", path, failure_message()));
}

void config_release(model_config *config)
{
    json_decref(config->root);
}

const char *config_label(const model_config *config, int64_t index)
{
    static char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "LABEL_%" PRId64, index);
    const char *key = unnamed + strlen("LABEL_");
    const char *name = json_string_value(field(field(config->root, "id2label"), key));
    return name ? name : unnamed;
}
