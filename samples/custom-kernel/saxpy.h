/* What the program and the forms of its kernel agree on. */
#ifndef SAXPY_H
#define SAXPY_H

#include <stdint.h>

typedef struct saxpy_vectors {
    const float *x;
    float *y;
    int64_t count;
} saxpy_vectors;

/* saxpy(float a, saxpy_vectors vectors) makes y = a * x + y. */
#define SAXPY_SIGNATURE "f32, {ptr, ptr, i64}"

#endif
