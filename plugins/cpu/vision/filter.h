/* Pooling and interpolation as a separable filter: along each spatial axis, a place of the result
 * is a weighted sum, or the maximum, of a few places of the source. */
#ifndef CPU_FILTER_H
#define CPU_FILTER_H

#include "host/pool_window.h"
#include "host/resize_taps.h"
#include "vector/vector.h"

#include <devplug/plugin.h>

/* Tap k of place o is entry k * length + o. A tap that is missing has the place `source`, one past
 * the last. A whole vector may be read from any entry on. */
typedef struct {
    int64_t source, length, taps;
    int32_t *places;
    float *weights;
} cpu_taps;

/* These take their tables from the call's scratch memory. Windows are weighted for an average, and
 * `backward` gives each place of the image the windows that hold it. */
dp_status cpu_pool_taps(const dp_call *call, const gpu_pool_window *pool, int axis, bool backward,
                        cpu_taps *out_taps);
dp_status cpu_resize_taps(const dp_call *call, const gpu_resize_side *axis, cpu_taps *out_taps);

/* `taps` has a table for each spatial axis of x. */
dp_status PER_ISA(cpu_filter)(const dp_call *call, const dp_tensor *x, const dp_tensor *out,
                              const cpu_taps *taps, bool maximum);

/* Maximum pooling that needs to know where each maximum is. */
void PER_ISA(cpu_pool_indices)(const gpu_pool_window *pool, const dp_tensor *x,
                               const dp_tensor *out, const dp_tensor *indices);
dp_status PER_ISA(cpu_pool_max_gradient)(const dp_call *call, const gpu_pool_window *pool,
                                         const dp_tensor *dout, const dp_tensor *x,
                                         const dp_tensor *dx);

#endif
