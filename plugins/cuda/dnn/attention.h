/* attention and attention_bwd on cuDNN's fused kernels, as dp_kernel describes them. */
#ifndef CUDA_DNN_ATTENTION_H
#define CUDA_DNN_ATTENTION_H

#include <devplug/plugin.h>

const char *dnn_accepts_attention(const dp_call *call);
dp_status dnn_prepare_attention(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);

const char *dnn_accepts_attention_bwd(const dp_call *call);
dp_status dnn_prepare_attention_bwd(const dp_call *call, void **out_plan,
                                    uint64_t *out_scratch_bytes);

#endif
