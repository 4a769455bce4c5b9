/* The four convolutions on cuDNN. */
#ifndef CUDA_DNN_CONV_H
#define CUDA_DNN_CONV_H

#include "graph.h"

enum { DNN_MOST_CONVS = 2 }; /* in one call: the gradients of x and of the weight */

typedef struct dnn_operand {
    dp_tensor view;  /* of rank 0 if it is left out; a bias has the result's rank */
    uint32_t source; /* the index of an argument, or GPU_SCRATCH with an offset for an address */
} dnn_operand;

/* parts[result] = activation(the convolution of the other two + residual + bias). */
typedef struct dnn_conv {
    dnn_operand parts[DNN_PARTS];
    dnn_part result;
    gpu_window window;
    int64_t activation;
    int is_unordered;
} dnn_conv;

static inline int dnn_conv_has(const dnn_conv *conv, dnn_part part)
{
    return conv->parts[part].view.rank != 0;
}

static inline dp_dtype dnn_conv_dtype(const dnn_conv *conv)
{
    return conv->parts[DNN_WEIGHT].view.dtype;
}

/* Gives their number. */
int dnn_conv_read(const dp_call *call, dnn_conv out_convs[DNN_MOST_CONVS]);

/* The view without gaps: channels-last, unless it is to be planar. */
dp_tensor dnn_conv_dense(const dp_tensor *view, int is_planar);
int dnn_conv_is_dense(const dp_tensor *view, int is_planar);

/* Whether cuDNN has no ready-made kernels for its graph. */
int dnn_conv_is_compiled(const dnn_conv *conv);
/* Its arguments are numbered by dnn_part. */
void dnn_conv_graph(const dnn_conv *conv, dnn_graph *graph);

/* As dp_kernel describes them. */
const char *dnn_conv_accepts(const dp_call *call);
uint64_t dnn_conv_pack_size(const dp_call *call, uint32_t index, dp_tensor *packed);
dp_status dnn_conv_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
dp_status dnn_conv_run(const dp_call *call);
void dnn_conv_release(void *context, void *plan);

#endif
