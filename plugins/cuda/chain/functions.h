/* The kernels that a device has loaded for chains. They last until it closes. */
#ifndef CUDA_CHAIN_FUNCTIONS_H
#define CUDA_CHAIN_FUNCTIONS_H

#include "../device.h"
#include "source.h"

typedef struct chain_functions {
    gpu_function main;
    gpu_function join; /* the second kernel of a reduction */
} chain_functions;

/* Compiles and loads them on first use. DP_ERROR_UNSUPPORTED if NVRTC cannot. */
dp_status chain_functions_get(cuda_device *device, const chain_form *form,
                              chain_functions *out_functions);
void chain_functions_close(cuda_device *device);

#endif
