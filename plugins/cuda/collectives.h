/* Collectives on NCCL. */
#ifndef CUDA_COLLECTIVES_H
#define CUDA_COLLECTIVES_H

#include <devplug/collectives.h>

extern const dp_collective_calls cuda_collective_calls;

#endif
