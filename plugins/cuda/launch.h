/* Loading the embedded images and launching their kernels, as gpu_driver describes it. */
#ifndef CUDA_LAUNCH_H
#define CUDA_LAUNCH_H

#include "device.h"

/* In gpu_function.flags: the kernel may start before the one ahead of it has ended, and waits by
 * itself (dialect.h). */
enum { CUDA_STARTS_EARLY = 1 };

dp_status cuda_find_kernel(gpu_device *gpu, const char *module, const char *name,
                           gpu_function *out_function);
dp_status cuda_find_function(gpu_device *gpu, void *module, const char *name,
                             gpu_function *out_function);
dp_status cuda_launch_kernel(gpu_device *gpu, void *stream, const gpu_function *function,
                             uint32_t blocks, void *args, uint32_t args_bytes);
dp_status cuda_load_image(gpu_device *gpu, const gpu_image *image, void **out_module);
void cuda_unload_image(gpu_device *gpu, void *module);

/* Queues any kernel of the device's context, from any thread. */
dp_status cuda_launch(const cuda_device *device, const CUlaunchConfig *config, CUfunction function,
                      void **values);

typedef struct cuda_grid {
    uint32_t blocks[2];
    uint32_t threads, shared_bytes;
    uint32_t cluster;        /* blocks along the first axis; 0 or 1 for none */
    uint32_t shared_percent; /* of an SM's L1 to make shared memory; 0 leaves it to the driver */
} cuda_grid;

/* The same for a kernel of the plugin's, which starts early if it can. */
dp_status cuda_launch_grid(const cuda_device *device, void *stream, const gpu_function *function,
                           cuda_grid grid, void **values);

/* How many of the grid's clusters run at once, whatever its `blocks`. One lies within a GPC, and
 * chips differ in how many SMs those have. Clusters of more than 8 launch only after this. */
dp_status cuda_count_clusters(const cuda_device *device, const gpu_function *function,
                              cuda_grid grid, int *out_count);

#endif
