/* Brings one weight at a time onto the device, in the form that its operator reads best. */
#ifndef LLM_LOADER_H
#define LLM_LOADER_H

#include "upload.h"
#include "weights.h"

typedef struct loader {
    dp_stream *stream;
    const model_config *config;
    const checkpoint *files; /* NULL for random weights */
    model_weights *weights;
    uploader uploads;
    char scope[32]; /* what goes before each name, such as "layers.3." */
} loader;

/* Some of the rows of a stacked weight. A list of them ends with one that has no name. */
typedef struct part {
    const char *name;
    extent rows; /* of the stored tensor, as [outputs, inputs] */
} part;

/* What these allocate belongs to the result, even after a failure. */
bool load_norm(loader *self, const char *name, affine *norm);
bool load_table(loader *self, const char *name, int64_t rows, dp_tensor *table);
/* Loads nothing if this rank has none of the layer. */
bool load_linear(loader *self, const part *parts, extent inputs, bool biased, affine *linear);

/* Loads the model's token table and its head from one stored table. */
bool load_tied(loader *self, const char *name);

#endif
