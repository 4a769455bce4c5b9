/* Launching the sums of kernels/conv_args.h. */
#ifndef GPU_CONV_LAUNCH_H
#define GPU_CONV_LAUNCH_H

#include "grid.h"

#include <kernels/conv_args.h>

/* `sums` has all from its operands to factor_group_stride, but for counts and dividers, and the
 * activation. An address is an offset from the operand's source. Digits may come in any order.
 * Launches share the plan's whole scratch memory. */
dp_status gpu_add_conv_sums(gpu_plan *plan, gpu_conv_args sums);

#endif
