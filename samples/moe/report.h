/* What the program prints. */
#ifndef MOE_REPORT_H
#define MOE_REPORT_H

#include "measure.h"

/* What one rank did. */
typedef struct finding {
    char device[DEVICE_ID_BYTES];
    int64_t tokens, experts;
    int64_t rows; /* the choices that fell on its experts */
    double seconds[PASS_COUNT];
    squares errors[RESULT_COUNT];
} finding;

typedef struct report {
    dp_device *device; /* borrowed, like `findings` */
    layer_sizes sizes;
    int32_t ranks;
    const finding *findings;
    double seconds[PASS_COUNT]; /* of the slowest rank */
    double errors[RESULT_COUNT];
} report;

/* Fills the last two fields from the findings. It fails if an error is not finite. */
bool report_sum_up(report *self);

void report_print(const report *self);
bool report_print_json(const report *self);

#endif
