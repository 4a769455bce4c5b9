/* What the program prints. */
#ifndef MOE_REPORT_H
#define MOE_REPORT_H

#include "measure.h"

typedef struct report {
    dp_device *device; /* borrowed */
    layer_sizes sizes;
    double seconds[PASS_COUNT];
    double errors[RESULT_COUNT];
} report;

void report_print(const report *self);
bool report_print_json(const report *self);

#endif
