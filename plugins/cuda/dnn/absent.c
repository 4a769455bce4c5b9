/* Stands for this folder when the plugin is built without cuDNN's headers. */
#include "kernels.h"

void dnn_kernels(const dp_kernel **out_kernels, uint32_t *out_count)
{
    dp_log(DP_LOG_INFO,
           "cuda: built without cuDNN's headers, so attention and convolutions are much slower");
    *out_kernels = NULL;
    *out_count = 0;
}

void dnn_close(cuda_device *device)
{
    (void)device;
}
