/* transformers' ResNetForImageClassification. */
#include "models.h"

#include <devplug/op_ids.h>

enum { BOTTLENECK_REDUCTION = 4 };

static convolution square(int64_t channels, int64_t kernel, int64_t stride)
{
    return (convolution){channels, {kernel, kernel}, {stride, stride}, kernel / 2, true};
}

/* Within a block the activation is relu, whatever config.json says. */
static operand basic_path(trace *self, int64_t width, int64_t stride, operand x)
{
    x = convolve(self, "layer.0", square(width, 3, stride), x);
    x = activate(self, DP_ACTIVATION_RELU, x);
    return convolve(self, "layer.1", square(width, 3, 1), x);
}

static operand bottleneck_path(trace *self, int64_t width, int64_t stride, bool early, operand x)
{
    const int64_t narrow = width / BOTTLENECK_REDUCTION;
    x = convolve(self, "layer.0", square(narrow, 1, early ? stride : 1), x);
    x = activate(self, DP_ACTIVATION_RELU, x);
    x = convolve(self, "layer.1", square(narrow, 3, early ? 1 : stride), x);
    x = activate(self, DP_ACTIVATION_RELU, x);
    return convolve(self, "layer.2", square(width, 1, 1), x);
}

static operand block(trace *self, const model_config *config, int64_t width, int64_t stride,
                     operand x)
{
    const bool early = config->resnet.downsample_in_bottleneck;
    operand shortcut = lend(x);
    if (stride != 1 || width != x.view.shape[1])
        shortcut = convolve(self, "shortcut", square(width, 1, stride), shortcut);
    const operand path = config->resnet.bottleneck
                             ? bottleneck_path(self, width, stride, early, lend(x))
                             : basic_path(self, width, stride, lend(x));
    const operand sum = add(self, path, shortcut);
    drop(self, x);
    return activate(self, config->activation, sum);
}

operand resnet_forward(trace *self, const model_config *config, operand images)
{
    const resnet_config *sizes = &config->resnet;
    operand x = convolve(self, "resnet.embedder.embedder", square(sizes->stem_width, 7, 2), images);
    x = max_pool(self, 3, 2, 1, activate(self, config->activation, x));
    for (size_t stage = 0; stage < sizes->stages; stage++) {
        const bool halves = stage > 0 || sizes->downsample_in_first_stage;
        for (int64_t i = 0; i < sizes->depths[stage]; i++) {
            snprintf(self->scope, sizeof self->scope, "resnet.encoder.stages.%d.layers.%d.",
                     (int)stage, (int)i);
            x = block(self, config, sizes->widths[stage], halves && i == 0 ? 2 : 1, x);
        }
    }
    self->scope[0] = '\0';
    const projection head = {.names = {"classifier.1"}, .outputs = config->classes};
    return project(self, head, average_pool(self, x));
}
