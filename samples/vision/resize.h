/* Antialiased resizing with Pillow's arithmetic, so that a model sees the very pixels that it sees
 * under transformers. */
#ifndef VISION_RESIZE_H
#define VISION_RESIZE_H

#include "image.h"

/* Pillow's numbers, which preprocessor_config.json uses. */
typedef enum filter { FILTER_LANCZOS = 1, FILTER_BILINEAR = 2, FILTER_BICUBIC = 3 } filter;

/* What becomes of one axis: it is resized to `length`, of which `count` from `first` are kept. */
typedef struct extent {
    int64_t length, first, count;
} extent;

/* Computes only what is kept, so a long, thin picture takes little memory. */
bool resize(const image *source, filter kind, const extent extents[AXES], image *out_image);

#endif
