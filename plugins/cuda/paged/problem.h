/* Which calls of paged_attention the kernels can read, and what they must know of one. */
#ifndef CUDA_PAGED_PROBLEM_H
#define CUDA_PAGED_PROBLEM_H

#include <devplug/plugin.h>

#include "args.h"

/* As dp_kernel describes it. */
const char *paged_accepts(const dp_call *call);

/* The sizes, strides and scale of an accepted call. */
paged_args paged_read(const dp_call *call);

#endif
