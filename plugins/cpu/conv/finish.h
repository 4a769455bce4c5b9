/* The end of a convolution: bias, residual, activation and the one rounding. */
#ifndef CPU_CONV_FINISH_H
#define CPU_CONV_FINISH_H

#include "conv/conv.h"
#include "vector/vector.h"

/* The sums of some channels of some pixels, a row for each pixel. */
typedef struct {
    float *data;
    int64_t pitch; /* in elements */
    int64_t pixel, pixels, channel, channels;
} cpu_conv_sums;

/* Writes that part of conv->out, and may change the sums. The bias is f32 without gaps. */
void PER_ISA(cpu_finish_pixels)(const cpu_conv *conv, const cpu_conv_sums *sums);

/* Makes the bias so, at `room`, which holds a number for each channel. */
void PER_ISA(cpu_widen_bias)(cpu_conv *conv, float *room);

#endif
