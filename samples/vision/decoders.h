/* One decoder for each format. The caller frees the image, even after a failure. */
#ifndef VISION_DECODERS_H
#define VISION_DECODERS_H

#include "orientation.h"

#include <stdio.h>

bool decode_jpeg(FILE *file, image *out_image, orientation *found);
bool decode_png(FILE *file, image *out_image, orientation *found);

#endif
