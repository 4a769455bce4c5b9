/* The convolutions, on all threads. The channels of x, `out` and the residual are side
 * by side, and the result is not empty. */
#ifndef CPU_CONV_KERNELS_H
#define CPU_CONV_KERNELS_H

#include "conv/onednn_plan.h"
#include "vector/vector.h"

typedef struct {
    cpu_room threads, filters;
    cpu_room x, out, residual; /* for copies with their channels side by side */
} cpu_conv_rooms;

/* Whether a vector holds the filters, and the channels, of whole groups. The depthwise kernels take
 * these, for which panels would be mostly padding. */
static inline bool cpu_has_small_groups(const cpu_conv *conv)
{
    const int64_t filters = cpu_group_filters(conv), channels = conv->weight.shape[CHANNEL];
    return conv->groups > 1 && channels > 0 && channels <= filters && filters <= 8 &&
           LANES % filters == 0;
}

dp_status PER_ISA(cpu_convolve)(const cpu_conv *conv, cpu_conv_rooms *rooms);
dp_status PER_ISA(cpu_convolve_depthwise)(const cpu_conv *conv, cpu_room *room);

/* Writes x from `out`, and adds the bias, which has x's channels. */
dp_status PER_ISA(cpu_convolve_transposed)(const cpu_conv *conv, cpu_conv_rooms *rooms);

/* Write the weight, at any strides, from x and `out`. */
dp_status PER_ISA(cpu_weight_gradient)(const cpu_conv *conv, cpu_room *room);
dp_status PER_ISA(cpu_depthwise_gradient)(const cpu_conv *conv, cpu_room *room);

/* Whichever of these the plan was made for. */
dp_status PER_ISA(cpu_convolve_onednn)(const cpu_conv *conv, const cpu_onednn_plan *plan,
                                       cpu_room *room);

#endif
