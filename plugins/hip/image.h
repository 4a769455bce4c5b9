/* The runtime takes an image without its length, so a user's is checked before it gets there. */
#ifndef HIP_IMAGE_H
#define HIP_IMAGE_H

#include <host/binary.h>

/* NULL for a whole code object or a whole bundle of them; else what is wrong, to follow "the
 * image". *out_code is the code object for `chip`, and is empty if there is none to be seen: a
 * compressed bundle shows nothing. */
const char *hip_image_problem(gpu_bytes image, const char *chip, gpu_bytes *out_code);

bool hip_image_is_compressed(gpu_bytes image);

#endif
