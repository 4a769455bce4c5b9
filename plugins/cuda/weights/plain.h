/* matmul of 2 to 16 rows by large 16-bit weights that are dense along K, as in decoding a batch. */
#ifndef CUDA_WEIGHTS_PLAIN_H
#define CUDA_WEIGHTS_PLAIN_H

#include <devplug/plugin.h>

const char *weights_plain_accepts(const dp_call *call);
dp_status weights_plain_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
dp_status weights_plain_run(const dp_call *call);

#endif
