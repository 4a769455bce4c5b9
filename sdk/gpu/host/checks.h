/* What a plugin checks before a user's kernel reaches the driver, which would only say "invalid
 * argument", and might end the host's graph capture over it. */
#ifndef GPU_CHECKS_H
#define GPU_CHECKS_H

#include <devplug/modules.h>
#include <devplug/plugin.h>

/* The most that a launch of one kernel may ask for. */
typedef struct gpu_limits {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t threads;
    uint32_t shared_bytes; /* beside the kernel's static shared memory */
} gpu_limits;

dp_status gpu_check_launch(const gpu_limits *limits, const dp_launch *launch);

/* A kernel's parameters: how many, and the sizes of as many as a signature could list. */
typedef struct gpu_parameters {
    uint32_t count;
    uint64_t bytes[DP_MAX_ARGS];
} gpu_parameters;

static inline void gpu_add_parameter(gpu_parameters *parameters, uint64_t bytes)
{
    if (parameters->count < DP_MAX_ARGS)
        parameters->bytes[parameters->count] = bytes;
    parameters->count++;
}

/* Offsets may differ, as for a float4, so the plugin or its driver places each by itself. */
dp_status gpu_check_signature(const char *kernel, const gpu_parameters *parameters,
                              const dp_parameter *signature);

/* Ends a `find` whose function owns nothing: unless `status` is a failure, gives out a copy of it,
 * which gpu_release_function frees. */
dp_status gpu_keep_function(dp_status status, const void *found, size_t bytes, void **out_function);
void gpu_release_function(void *context, void *function);

/* Makes a compiler's log one line, for a message. */
void gpu_join_lines(char *log);

#endif
