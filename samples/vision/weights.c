#include "weights.h"

#include <devplug/numeric.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* PyTorch's default, which transformers' ResNet keeps. */
static const float batch_norm_epsilon = 1e-5F;

affine *weights_layer(model_weights *self, size_t index)
{
    if (index < self->count)
        return &self->layers[index];
    affine *layers = reallocarray(self->layers, self->count + 1, sizeof *layers);
    if (!layers) {
        failure_set("out of host memory");
        return NULL;
    }
    self->layers = layers;
    return memset(&layers[self->count++], 0, sizeof *layers);
}

bool weights_release(model_weights *self)
{
    bool good = true;
    for (affine *layer = self->layers; self->count; self->count--, layer++)
        good = FREE_ALL(self->stream, layer->weight.data, layer->bias.data) && good;
    free(self->layers);
    checkpoint_close(self->files);
    return ok(dp_stream_destroy(self->stream)) && good;
}

/* Puts the stored tensor in f32 at part `index` of `*values`, which grows to hold it. */
static bool read_part(const model_weights *self, const char *name, const char *suffix,
                      const dp_tensor *like, int index, float **values)
{
    char full_name[2 * NAME_BYTES];
    stored_tensor source;
    snprintf(full_name, sizeof full_name, "%s%s", name, suffix);
    if (!checkpoint_require(self->files, full_name, like, &source))
        return false;
    const dp_tensor *stored = &source.entry->tensor;
    const int64_t count = dp_tensor_count(stored);
    float *grown = reallocarray(*values, larger(1, (index + 1) * count), sizeof *grown);
    if (!grown)
        return FAIL("out of host memory for tensor '%s'", full_name);
    *values = grown;
    void *bytes = allocate(dp_tensor_bytes(stored), 1);
    const bool good =
        bytes && safetensors_read(source.file, source.entry, 0, bytes, dp_tensor_bytes(stored));
    for (int64_t i = 0; good && i < count; i++)
        grown[index * count + i] = (float)dp_load(stored->dtype, bytes, i);
    free(bytes);
    return good;
}

/* `values` are row-major. */
static bool upload(const model_weights *self, const float *values, dp_tensor *tensor)
{
    const int64_t count = dp_tensor_count(tensor);
    const int64_t channels = tensor->rank == 4 ? tensor->shape[1] : count;
    const int64_t taps = tensor->rank == 4 ? tensor->shape[2] * tensor->shape[3] : 1;
    void *converted = allocate(dp_tensor_bytes(tensor), 1);
    for (int64_t first = 0; converted && first < count; first += channels * taps)
        for (int64_t channel = 0; channel < channels; channel++)
            for (int64_t tap = 0; tap < taps; tap++)
                dp_store(tensor->dtype, converted, first + tap * channels + channel, *values++);
    const bool good = converted && tensor_create(self->stream, converted, tensor);
    free(converted);
    return good;
}

static bool load_stacked(const model_weights *self, const char (*names)[NAME_BYTES], int count,
                         const char *suffix, dp_tensor *tensor)
{
    dp_tensor part = *tensor;
    float *values = NULL;
    bool good = true;
    part.shape[0] /= count;
    for (int i = 0; good && i < count; i++)
        good = read_part(self, names[i], suffix, &part, i, &values);
    good = good && values && upload(self, values, tensor);
    free(values);
    return good;
}

bool weights_load_tensor(const model_weights *self, const char *name, dp_tensor *tensor)
{
    float *values = NULL;
    const bool good = read_part(self, name, "", tensor, 0, &values) && upload(self, values, tensor);
    free(values);
    return good;
}

bool weights_load_layer(const model_weights *self, const char (*names)[NAME_BYTES], int count,
                        bool biased, affine *layer)
{
    layer->bias = vector(NULL, layer->weight.dtype, layer->weight.shape[0]);
    return load_stacked(self, names, count, ".weight", &layer->weight) &&
           (!biased || load_stacked(self, names, count, ".bias", &layer->bias));
}

bool weights_load_folded(const model_weights *self, const char *name, affine *layer)
{
    const int64_t outputs = layer->weight.shape[0];
    const dp_tensor *each = &layer->bias;
    float *weight = NULL, *gain = NULL, *bias = NULL, *mean = NULL, *variance = NULL;
    layer->bias = vector(NULL, layer->weight.dtype, outputs);
    bool good = read_part(self, name, ".convolution.weight", &layer->weight, 0, &weight) &&
                read_part(self, name, ".normalization.weight", each, 0, &gain) &&
                read_part(self, name, ".normalization.bias", each, 0, &bias) &&
                read_part(self, name, ".normalization.running_mean", each, 0, &mean) &&
                read_part(self, name, ".normalization.running_var", each, 0, &variance);
    for (int64_t output = 0; good && output < outputs; output++) {
        const int64_t width = layer->weight.strides[0];
        const float scale = gain[output] / sqrtf(variance[output] + batch_norm_epsilon);
        for (int64_t i = 0; i < width; i++)
            weight[output * width + i] *= scale;
        bias[output] -= mean[output] * scale;
    }
    good = good && upload(self, weight, &layer->weight) && upload(self, bias, &layer->bias);
    free(weight), free(gain), free(bias), free(mean), free(variance);
    return good;
}

bool weights_pack(const model_weights *self, dp_op op, const dp_value *args, uint32_t count,
                  uint32_t index, dp_tensor *weight)
{
    void *plain = weight->data;
    dp_tensor packed;
    if (!ok(dp_tensor_pack(self->stream, op, args, count, index, &packed)))
        return false;
    *weight = packed;
    return (packed.data == plain || FREE_ALL(self->stream, plain)) &&
           ok(dp_stream_synchronize(self->stream));
}
