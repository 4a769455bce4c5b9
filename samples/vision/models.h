/* Each model takes images [N,C,H,W] and gives logits [N, classes]. */
#ifndef VISION_MODELS_H
#define VISION_MODELS_H

#include "config.h"
#include "layers.h"

operand resnet_forward(trace *self, const model_config *config, operand images);
operand vit_forward(trace *self, const model_config *config, operand images);

#endif
