/* Collectives on RCCL. */
#ifndef HIP_COLLECTIVES_H
#define HIP_COLLECTIVES_H

#include <devplug/collectives.h>

extern const dp_collective_calls hip_collective_calls;

#endif
