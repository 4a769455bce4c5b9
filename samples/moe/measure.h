/* The time and error of this rank's part of a layer. Both functions wait for the device. */
#ifndef MOE_MEASURE_H
#define MOE_MEASURE_H

#include "layer.h"

enum { FORWARD, BACKWARD, PASS_COUNT };

/* Runs the layer `repeats` times, and gives each pass's shortest time on the device. */
bool measure_time(layer *of, int64_t repeats, double out_seconds[PASS_COUNT]);

typedef struct squares {
    double noise;  /* ‖actual − wanted‖² */
    double signal; /* ‖wanted‖² */
} squares;

bool measure_errors(const layer *actual, const layer *wanted, squares out_errors[RESULT_COUNT]);

#endif
