/* Pictures on the host, in 8-bit RGB. */
#ifndef VISION_IMAGE_H
#define VISION_IMAGE_H

#include "failure.h"

enum { ROWS, COLUMNS, AXES };
enum { COLOURS = 3 };

/* Turning and flipping only change `corner` and `steps`. The owner frees `memory`. */
typedef struct image {
    uint8_t *memory, *corner;
    int64_t size[AXES];
    int64_t steps[AXES]; /* in bytes */
} image;

/* A black one. */
bool image_create(int64_t rows, int64_t columns, image *out_image);

/* Reads a JPEG or PNG file and turns it upright. Alpha and colour profiles are ignored. */
bool image_load(const char *path, image *out_image);

static inline uint8_t *image_pixel(const image *self, int64_t row, int64_t column)
{
    return self->corner + row * self->steps[ROWS] + column * self->steps[COLUMNS];
}

#endif
