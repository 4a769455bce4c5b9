/* The launches that bring a convolution's tensors into the form that cuDNN's fast kernels take, and
 * that finish its result. */
#ifndef CUDA_DNN_STAGING_H
#define CUDA_DNN_STAGING_H

#include <host/plan.h>

#include "conv.h"

/* How much of the adding and activating is left for a kernel of ours. */
typedef enum dnn_ending {
    DNN_LEAVES_NOTHING,
    DNN_LEAVES_ACTIVATION,
    /* cuDNN gives f32 sums. It does so only for f32 operands, so others are widened. */
    DNN_LEAVES_ALL,
    DNN_ENDINGS
} dnn_ending;

typedef struct dnn_staging {
    dnn_conv conv;        /* cuDNN's share, on dense and aligned tensors */
    void *before, *after; /* for gpu_run */
    uint64_t scratch_bytes;
} dnn_staging;

/* A release is owed even if this fails. */
dp_status dnn_staging_make(const dp_call *call, const dnn_conv *given, dnn_ending ending,
                           dnn_staging *out_staging);
void dnn_staging_release(void *context, dnn_staging *staging);

#endif
