/* A layer's time and error. Both functions wait for the device. */
#ifndef MOE_MEASURE_H
#define MOE_MEASURE_H

#include "layer.h"

enum { FORWARD, BACKWARD, PASS_COUNT };

/* Runs the layer `repeats` times, and gives each pass's shortest time on the device. */
bool measure_time(const layer *of, int64_t repeats, double out_seconds[PASS_COUNT]);

/* ‖actual − wanted‖/‖wanted‖ for each result. It fails if one is not finite. */
bool measure_errors(const layer *actual, const layer *wanted, double out_errors[RESULT_COUNT]);

#endif
