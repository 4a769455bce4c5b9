/* From a picture to a model's input, as preprocessor_config.json says. */
#ifndef VISION_PROCESSOR_H
#define VISION_PROCESSOR_H

#include "config.h"
#include "resize.h"

/* Sizes are 0 where they do not apply. */
typedef struct processor {
    filter kind;
    int64_t size[AXES];     /* to resize to */
    int64_t shortest_edge;  /* or what that edge is resized to, keeping the proportions */
    int64_t crops[2][AXES]; /* about the centre, one after the other; they pad with black */
    int64_t channels;
    float levels[COLOURS][UINT8_MAX + 1]; /* rescaled and normalised */
} processor;

bool processor_load(const char *folder, const model_config *config, processor *out_processor);

/* Gives f32 [rows, columns, channels] on the host, whose data the caller frees. For a model with
 * one channel, `picture` is turned grey. */
bool processor_apply(const processor *self, const image *picture, dp_tensor *out_pixels);

#endif
