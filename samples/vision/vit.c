/* transformers' ViTForImageClassification. Tokens are [images * tokens of each, hidden]. */
#include "models.h"

#include <devplug/ops.h>

typedef struct layer_names {
    const char *scope, *query, *key, *value, *attention_out, *mlp_in, *mlp_out;
} layer_names;

/* Checkpoints have the first form, unless transformers 5 is told to save its own. */
static const layer_names usual_names = {"vit.encoder.layer",
                                        "attention.attention.query",
                                        "attention.attention.key",
                                        "attention.attention.value",
                                        "attention.output.dense",
                                        "intermediate.dense",
                                        "output.dense"};
static const layer_names new_names = {"vit.layers",       "attention.q_proj", "attention.k_proj",
                                      "attention.v_proj", "attention.o_proj", "mlp.fc1",
                                      "mlp.fc2"};

/* Each image's tokens are the class token and then its patches, all with their positions added. */
static operand embed(trace *self, const vit_config *config, operand images)
{
    const int64_t *size = config->patch_size, count = images.view.shape[0], width = config->hidden;
    const dp_dtype dtype = images.view.dtype;
    const convolution patching = {
        width, {size[ROWS], size[COLUMNS]}, {size[ROWS], size[COLUMNS]}, 0, false};
    const operand grid =
        convolve(self, "vit.embeddings.patch_embeddings.projection", patching, images);
    const int64_t length = grid.view.shape[2] * grid.view.shape[3];
    const dp_tensor patches = dp_tensor_make(grid.memory, dtype, SHAPE(count, length, width));
    dp_tensor opening =
        constant(self, "vit.embeddings.cls_token", dp_tensor_make(NULL, dtype, SHAPE(1, 1, width)));
    const dp_tensor positions = constant(self, "vit.embeddings.position_embeddings",
                                         dp_tensor_make(NULL, dtype, SHAPE(1, 1 + length, width)));
    const operand out = temporary(self, matrix(NULL, dtype, count * (1 + length), width));
    const dp_tensor tokens = dp_tensor_make(out.memory, dtype, SHAPE(count, 1 + length, width));
    opening.shape[0] = count;
    opening.strides[0] = 0;
    for (int part = 0; self->good && part < 2; part++) {
        const dp_tensor added = slice(positions, 1, part, part ? length : 1);
        const dp_tensor target = slice(tokens, 1, part, part ? length : 1);
        CALL(self, dp_op_add(self->stream, part ? &patches : &opening, &added, &target));
    }
    drop(self, grid);
    return out;
}

/* `qkv` has each token's queries, keys and values side by side. */
static operand attend(trace *self, const vit_config *config, int64_t count, operand qkv)
{
    const int64_t rows = qkv.view.shape[0], heads = config->heads, size = config->head_size;
    const dp_dtype dtype = qkv.view.dtype;
    const operand out = temporary(self, matrix(NULL, dtype, rows, heads * size));
    if (self->good) {
        const dp_tensor all =
            dp_tensor_make(qkv.memory, dtype, SHAPE(count, rows / count, 3 * heads, size));
        const dp_tensor q = slice(all, 2, 0, heads), k = slice(all, 2, heads, heads),
                        v = slice(all, 2, 2 * heads, heads);
        const dp_tensor by_head = dp_tensor_make(out.memory, dtype, q.rank, q.shape);
        CALL(self, dp_op_attention(self->stream, &q, &k, &v, &by_head));
    }
    drop(self, qkv);
    return out;
}

static operand linear(trace *self, const char *name, int64_t outputs, operand x)
{
    return project(self, (projection){.names = {name}, .outputs = outputs}, x);
}

static operand encode(trace *self, const model_config *config, const layer_names *names,
                      int64_t count, operand x)
{
    const vit_config *sizes = &config->vit;
    const projection qkv = {{names->query, names->key, names->value},
                            sizes->heads * sizes->head_size,
                            !sizes->qkv_bias};
    operand y = normalize(self, "layernorm_before", sizes->norm_epsilon, lend(x));
    y = attend(self, sizes, count, project(self, qkv, y));
    x = add(self, linear(self, names->attention_out, sizes->hidden, y), x);
    y = normalize(self, "layernorm_after", sizes->norm_epsilon, lend(x));
    y = activate(self, config->activation, linear(self, names->mlp_in, sizes->intermediate, y));
    return add(self, linear(self, names->mlp_out, sizes->hidden, y), x);
}

operand vit_forward(trace *self, const model_config *config, operand images)
{
    const int64_t count = images.view.shape[0];
    const bool renamed =
        checkpoint_find(self->weights->files, "vit.layers.0.mlp.fc1.weight").entry != NULL;
    const layer_names *names = renamed ? &new_names : &usual_names;
    operand x = embed(self, &config->vit, images);
    for (int i = 0; i < config->vit.layers; i++) {
        snprintf(self->scope, sizeof self->scope, "%s.%d.", names->scope, i);
        x = encode(self, config, names, count, x);
    }
    self->scope[0] = '\0';
    /* Only the class tokens go on. */
    x.view.strides[0] *= x.view.shape[0] / count;
    x.view.shape[0] = count;
    x = normalize(self, "vit.layernorm", config->vit.norm_epsilon, x);
    return linear(self, "classifier", config->classes, x);
}
