/* What config.json and generation_config.json say, for both families in one form. */
#ifndef LLM_CONFIG_H
#define LLM_CONFIG_H

#include "list.h"

enum { MAX_WIDTH = 1 << 18, MAX_VOCABULARY = 1 << 22 };

typedef enum model_family { FAMILY_GPT2, FAMILY_LLAMA } model_family;

typedef struct rope_config {
    double theta;
    double factor; /* slows every frequency, or with `llama3` only the low ones */
    bool llama3;
    double low_frequency_factor, high_frequency_factor, original_context;
} rope_config;

typedef struct model_config {
    model_family family;
    dp_dtype dtype; /* 0 if the file names none */
    int64_t vocabulary, context, layers, hidden, intermediate;
    int64_t heads, kv_heads, head_size;
    double norm_epsilon;
    bool tied, attention_bias, mlp_bias;
    bool scale_by_head_size, scale_by_layer; /* of attention scores */
    bool tanh_gelu;                          /* GPT-2 only */
    rope_config rope;                        /* Llama only */
    token_list end_tokens;
} model_config;

/* Absent keys take the defaults of transformers. An option that would change the result and is not
 * implemented is refused. `dtype`, unless 0, replaces the file's. Release even after a failure. */
bool config_load(const char *folder, dp_dtype dtype, model_config *out_config);
void config_release(model_config *config);

#endif
