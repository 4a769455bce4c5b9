/* Which way up a camera was held. Metadata that cannot be read says nothing, and is no error. */
#ifndef VISION_ORIENTATION_H
#define VISION_ORIENTATION_H

#include "image.h"

/* Each is EXIF's number from 1 to 8, or 0 if the file has none. */
typedef struct orientation {
    int exif;
    int xmp; /* counts only without the other */
} orientation;

/* EXIF data is a TIFF file, with or without "Exif\0\0" before it. */
void orientation_read_exif(orientation *self, const uint8_t *data, size_t bytes);
void orientation_read_xmp(orientation *self, const char *text, size_t bytes);

void orientation_apply(orientation self, image *picture);

#endif
