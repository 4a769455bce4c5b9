/* The driver takes an image without its length, so a user's is checked before it gets there. */
#ifndef CUDA_IMAGE_H
#define CUDA_IMAGE_H

#include <stdint.h>

/* NULL for a whole cubin, a whole fatbin or text that may be PTX; else what is wrong, to follow
 * "the image". `image` is followed by a NUL. */
const char *cuda_image_problem(const char *image, uint64_t bytes);

#endif
