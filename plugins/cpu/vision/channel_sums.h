/* Two sums over each channel of [N, C, ...], which give batch_norm's statistics and gradients. */
#ifndef CPU_CHANNEL_SUMS_H
#define CPU_CHANNEL_SUMS_H

#include "vector/vector.h"

#include <devplug/plugin.h>

/* With d = x - centre, the sums of u and of u * d, where u is dout, or without that d. */
typedef struct {
    double plain, product;
} cpu_channel_sum;

/* `centres` can be read up to a whole vector. The result is in the call's scratch memory. */
dp_status PER_ISA(cpu_sum_channels)(const dp_call *call, const dp_tensor *x, const dp_tensor *dout,
                                    const float *centres, const cpu_channel_sum **out_sums);

#endif
