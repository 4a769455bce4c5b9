/* What config.json says. */
#ifndef VISION_CONFIG_H
#define VISION_CONFIG_H

#include "fields.h"
#include "image.h"

enum { MAX_STAGES = 16, MAX_SIDE = 8192, MAX_CONFIG_MIB = 16 };

typedef enum model_family { FAMILY_RESNET, FAMILY_VIT } model_family;

/* How logits become scores. */
typedef enum scoring { SCORE_SOFTMAX, SCORE_SIGMOID, SCORE_LOGIT } scoring;

typedef struct resnet_config {
    int64_t stem_width, widths[MAX_STAGES], depths[MAX_STAGES];
    size_t stages;
    bool bottleneck, downsample_in_first_stage, downsample_in_bottleneck;
} resnet_config;

typedef struct vit_config {
    int64_t hidden, intermediate, layers, heads, head_size;
    int64_t image_size[AXES], patch_size[AXES];
    double norm_epsilon;
    bool qkv_bias;
} vit_config;

typedef struct model_config {
    json_t *root;
    model_family family;
    dp_dtype dtype;
    int64_t channels, classes;
    int activation; /* DP_ACTIVATION_* */
    scoring scores;
    resnet_config resnet;
    vit_config vit;
} model_config;

/* Absent keys take the defaults of transformers, and what is not implemented is refused. `dtype`,
 * unless 0, replaces the file's. Release even after a failure. */
bool config_load(const char *folder, dp_dtype dtype, model_config *out_config);
void config_release(model_config *config);

/* The name of a class, valid until the next call. */
const char *config_label(const model_config *config, int64_t index);

#endif
