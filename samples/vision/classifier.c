#include "classifier.h"

#include "models.h"
#include "program.h"

#include <devplug/numeric.h>

#include <stdlib.h>

bool classifier_init(classifier *self, const char *folder, const model_config *config,
                     const char *device, uint32_t graph_flags)
{
    *self = (classifier){
        .config = config, .graph_flags = graph_flags, .weights.files = checkpoint_open(folder)};
    return self->weights.files && open_device(dp_device_open, device, &self->device) &&
           ok(dp_stream_create(self->device, &self->stream)) &&
           ok(dp_stream_create(self->device, &self->weights.stream));
}

static bool forget_graph(classifier *self)
{
    bool good = ok(dp_graph_destroy(self->graph));
    good = FREE_ALL(self->stream, self->images.data, self->logits.data) && good;
    self->graph = NULL;
    self->images = self->logits = (dp_tensor){0};
    return good;
}

bool classifier_release(classifier *self)
{
    bool good = forget_graph(self);
    good = ok(dp_stream_destroy(self->stream)) && good;
    good = weights_release(&self->weights) && good;
    dp_device_close(self->device);
    return good;
}

/* The logits are the one result that is not freed inside the capture, so they stay ours. */
static bool capture(classifier *self)
{
    const operand images = {.view = self->images};
    trace pass = {.stream = self->stream, .weights = &self->weights, .good = true};
    if (!ok(dp_graph_begin(self->stream)))
        return false;
    self->logits = self->config->family == FAMILY_VIT
                       ? vit_forward(&pass, self->config, images).view
                       : resnet_forward(&pass, self->config, images).view;
    const dp_status status =
        dp_graph_end(self->stream, self->graph_flags, pass.good ? &self->graph : NULL);
    return pass.good && ok(status);
}

bool classifier_prepare(classifier *self, const dp_tensor *pixels, int64_t count)
{
    const int64_t *size = pixels->shape;
    const dp_tensor images =
        channels_last(self->config->dtype, count, size[AXES], size[ROWS], size[COLUMNS]);
    if (memcmp(images.shape, self->images.shape, sizeof images.shape) == 0)
        return true;
    if (!forget_graph(self))
        return false;
    self->images = images;
    return tensor_alloc(self->stream, &self->images) && capture(self);
}

bool classifier_send(const classifier *self, const dp_tensor *pixels, int64_t count)
{
    const uint64_t bytes = dp_tensor_bytes(&self->images);
    const int64_t each = dp_tensor_count(pixels);
    void *batch = allocate(bytes, 1);
    for (int64_t index = 0; batch && index < count; index++)
        for (int64_t i = 0; i < each; i++)
            dp_store(self->images.dtype, batch, index * each + i, ((float *)pixels[index].data)[i]);
    const bool good = batch &&
                      ok(dp_copy_to_device(self->stream, self->images.data, batch, bytes)) &&
                      ok(dp_stream_synchronize(self->stream));
    free(batch);
    return good;
}

bool classifier_run(const classifier *self)
{
    return ok(dp_graph_replay(self->stream, self->graph)) &&
           ok(dp_stream_synchronize(self->stream));
}

bool classifier_fetch(const classifier *self, float *out_logits)
{
    const uint64_t bytes = dp_tensor_bytes(&self->logits);
    void *copy = allocate(bytes, 1);
    const bool good = copy && ok(dp_copy_to_host(self->stream, copy, self->logits.data, bytes)) &&
                      ok(dp_stream_synchronize(self->stream));
    for (int64_t i = 0; good && i < dp_tensor_count(&self->logits); i++)
        out_logits[i] = (float)dp_load(self->logits.dtype, copy, i);
    free(copy);
    return good;
}
