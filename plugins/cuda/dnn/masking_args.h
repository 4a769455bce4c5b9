/* The one parameter of the kernels in masking.cu. Axes are batch, head, query and key, and strides
 * count elements. */
#ifndef CUDA_DNN_MASKING_ARGS_H
#define CUDA_DNN_MASKING_ARGS_H

#include <stdint.h>

enum { DNN_BOOL, DNN_F16, DNN_BF16, DNN_F32 };
enum { DNN_BIAS_RUN = 8 }; /* the entries that a thread writes; rows are padded to whole runs */

typedef struct dnn_masking_args {
    const void *mask;
    int64_t mask_strides[4]; /* 0 where it is broadcast */
    void *bias;              /* dense, and without the axes that the mask is broadcast along */
    int32_t mask_type, bias_type;
    uint32_t shape[4];
    uint32_t bias_shape[4]; /* the last counts runs */
    float *lse;             /* the caller's, or NULL */
    float *own_lse;         /* cuDNN's */
    uint16_t *out;
    int64_t out_strides[3];
    int32_t width;
    int32_t is_causal; /* then there are as many keys as queries */
} dnn_masking_args;

#endif
