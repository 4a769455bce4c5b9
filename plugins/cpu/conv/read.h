/* The convolutions that the operators' calls describe. */
#ifndef CPU_CONV_READ_H
#define CPU_CONV_READ_H

#include "conv/conv.h"

/* Whether the call has a result of that kind, and it is not empty. */
bool cpu_has_pass(const dp_call *call, cpu_conv_pass pass);

/* conv2d and its fused form write `out`, conv_transpose x, and conv2d_bwd x and the weight. */
cpu_conv cpu_read_conv(const dp_call *call, cpu_conv_pass pass);

#endif
