/* From the checkpoint to the device. Weights have a stream of their own, so that a layer can be
 * loaded while the model's stream is captured, when the shape of its input is known. */
#ifndef VISION_WEIGHTS_H
#define VISION_WEIGHTS_H

#include "checkpoint.h"
#include "tensors.h"

enum { NAME_BYTES = 128 };

/* A bias without data is none. */
typedef struct affine {
    dp_tensor weight, bias;
} affine;

typedef struct model_weights {
    dp_stream *stream;
    checkpoint *files;
    affine *layers; /* in the order of their use */
    size_t count;
} model_weights;

/* The layer of that place in the order, or a new one without data; NULL without memory. It is valid
 * until the next call. What the functions below allocate for it is freed on release. */
affine *weights_layer(model_weights *self, size_t index);
bool weights_release(model_weights *self);

/* These fill tensors that have their dtype and shape. A convolution's weight is channels-last. */

bool weights_load_tensor(const model_weights *self, const char *name, dp_tensor *tensor);

/* NAME.weight and, if `biased`, NAME.bias. Several names' rows are stacked. */
bool weights_load_layer(const model_weights *self, const char (*names)[NAME_BYTES], int count,
                        bool biased, affine *layer);

/* NAME.convolution, with the batch norm NAME.normalization folded in before anything is rounded. */
bool weights_load_folded(const model_weights *self, const char *name, affine *layer);

/* Lets the device repack `weight`, which is argument `index` of this call. */
bool weights_pack(const model_weights *self, dp_op op, const dp_value *args, uint32_t count,
                  uint32_t index, dp_tensor *weight);

/* Gives [N,C,H,W] the strides of [N,H,W,C]. */
static inline dp_tensor channels_last(dp_dtype dtype, int64_t count, int64_t channels, int64_t rows,
                                      int64_t columns)
{
    dp_tensor tensor = dp_tensor_make(NULL, dtype, SHAPE(count, channels, rows, columns));
    tensor.strides[1] = 1;
    tensor.strides[2] = columns * channels;
    tensor.strides[3] = channels;
    return tensor;
}

#endif
