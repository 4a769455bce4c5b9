/* What the searches of cuBLASLt's algorithms and of cuDNN's engines share: their switch, their key
 * in the disk cache, and a bench to time candidates on. */
#ifndef CUDA_SEARCH_H
#define CUDA_SEARCH_H

#include <host/cache.h>

#include "device.h"

/* Reads DEVPLUG_CUDA_SEARCH. If that is not set, *is_wanted stays as it is. */
dp_status cuda_search_read_switch(bool *is_wanted);

/* The key of `subject` on this chip and driver. The caller adds the problem. */
CUresult cuda_search_key(const cuda_device *device, const char *subject, gpu_cache_key *out_key);

/* The index of the least time, unless an earlier one is within the noise of it. */
int cuda_search_winner(const float *times, int count);

/* Made-up operands on a stream of its own, since planning may touch neither the caller's. It starts
 * as all zero bytes, and is used in the device's context. */
typedef struct cuda_bench {
    CUstream stream;
    CUevent start, end;
    CUdeviceptr flushed;
    char *memory; /* aligned to 256 bytes, and full of an ordinary number of every dtype */
} cuda_bench;

/* A close is owed even if this fails. */
CUresult cuda_bench_open(cuda_bench *bench, size_t bytes);
void cuda_bench_close(const cuda_bench *bench);

/* Time what is queued on the bench's stream between them, from a cold cache. */
CUresult cuda_bench_start(const cuda_bench *bench);
CUresult cuda_bench_stop(const cuda_bench *bench, float *out_milliseconds);

#endif
