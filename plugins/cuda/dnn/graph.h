/* A graph of cuDNN's operations as plain data, with no pointers and no padding, so that equal
 * graphs have equal bytes. It starts as all zero bytes.
 *
 * Each operation gives a dense f32 tensor that exists only inside the fused kernel, until
 * dnn_store or dnn_spill gives it memory. */
#ifndef CUDA_DNN_GRAPH_H
#define CUDA_DNN_GRAPH_H

#include <host/window.h>

#include "library.h"

enum {
    DNN_MAX_RANK = 5,
    DNN_MAX_TENSORS = 64,
    DNN_MAX_NODES = 40,
    DNN_ALIGNMENT = 16 /* in bytes; every tensor's address must have it */
};

/* A tensor of the graph, counted from 1. 0 is none. */
typedef int32_t dnn_id;

typedef enum dnn_place { DNN_VIRTUAL, DNN_ARGUMENT, DNN_SCRATCH, DNN_CONSTANT } dnn_place;

typedef struct dnn_tensor {
    int64_t shape[DNN_MAX_RANK];
    int64_t strides[DNN_MAX_RANK];
    int64_t offsets; /* the dnn_id of its table, if it is ragged */
    int64_t scratch_bytes;
    int32_t rank;
    cudnnDataType_t type;
    dnn_place place;
    union {
        uint32_t argument; /* its index in the call */
        float real;
        int32_t integer;
    } as;
} dnn_tensor;

typedef enum dnn_kind {
    DNN_POINTWISE,
    DNN_MATMUL,
    DNN_REDUCTION,
    DNN_RESHAPE,
    DNN_CONVOLUTION
} dnn_kind;

/* The tensors of a convolution, named as in host/conv_shape.h, and what is added to its result. */
typedef enum dnn_part {
    DNN_IMAGE,
    DNN_WEIGHT,
    DNN_FEATURES,
    DNN_BIAS,
    DNN_RESIDUAL,
    DNN_PARTS
} dnn_part;

/* Tables that shorten each matrix of a batch, or 0. */
typedef struct dnn_limits {
    dnn_id m, n, k;
} dnn_limits;

typedef struct dnn_node {
    dnn_kind kind;
    int32_t mode; /* a cudnnPointwiseMode_t, a cudnnReduceTensorOp_t, or the dnn_part computed */
    int32_t axis; /* of CUDNN_POINTWISE_GEN_INDEX */
    cudnnDataType_t precision;
    dnn_id inputs[3];
    dnn_id output;
    dnn_limits limits;
} dnn_node;

typedef struct dnn_graph {
    int32_t tensor_count;
    int32_t node_count;
    int32_t is_overfull;  /* it outgrew its arrays, and cannot be built */
    int32_t is_unordered; /* its kernels may add with atomics */
    int64_t allows_tf32; /* its f32 operands are widened from 16 bits, so TF32 holds them exactly */
    gpu_window window;   /* of its convolution */
    dnn_tensor tensors[1 + DNN_MAX_TENSORS]; /* by dnn_id */
    dnn_node nodes[DNN_MAX_NODES];
} dnn_graph;

/* Of a tensor of floats without gaps. */
int64_t dnn_dense_bytes(const dnn_tensor *tensor);

/* The call's argument `index`, read with the dtype, shape and strides of `view`. */
dnn_id dnn_argument(dnn_graph *graph, uint32_t index, const dp_tensor *view);
/* `count` integers along the first axis, which the caller writes to scratch memory. */
dnn_id dnn_table(dnn_graph *graph, dp_dtype dtype, int32_t rank, int64_t count);
/* The same for the elements of `view`, whose first stride spans all later axes. */
dnn_id dnn_buffer(dnn_graph *graph, const dp_tensor *view);
/* Numbers, with the rank of the graph's first tensor. */
dnn_id dnn_real(dnn_graph *graph, float value);
dnn_id dnn_integer(dnn_graph *graph, int32_t value);

/* `y` broadcasts to `x`, or is 0. Integers and booleans stay so; a comparison gives booleans. */
dnn_id dnn_pointwise(dnn_graph *graph, cudnnPointwiseMode_t mode, dnn_id x, dnn_id y);
dnn_id dnn_select(dnn_graph *graph, dnn_id condition, dnn_id if_true, dnn_id if_false);
/* Each element's index along `axis`, as an integer. */
dnn_id dnn_index(dnn_graph *graph, dnn_id like, int32_t axis, cudnnDataType_t precision);
/* Over the last two axes. The others are those of `a`. */
dnn_id dnn_matmul(dnn_graph *graph, dnn_id a, dnn_id b, dnn_limits limits);
/* Leaves `size` groups of neighbours along `axis`. */
dnn_id dnn_reduce(dnn_graph *graph, cudnnReduceTensorOp_t mode, dnn_id x, int32_t axis,
                  int64_t size);
/* Swaps the last two axes. */
dnn_id dnn_transpose(dnn_graph *graph, dnn_id x);
/* Computes `result`, with the shape and strides of `view`, from the other two of the first three
 * dnn_parts. It must be the graph's first operation. */
dnn_id dnn_convolve(dnn_graph *graph, dnn_part result, const dnn_id *parts, const dp_tensor *view,
                    const gpu_window *window);

static inline int dnn_convolves(const dnn_graph *graph)
{
    return graph->nodes[0].kind == DNN_CONVOLUTION;
}

/* The rest change a tensor in place. */
dnn_id dnn_round(dnn_graph *graph, dnn_id result, dp_dtype dtype);
/* It stays virtual, and gets the strides of `view`. */
dnn_id dnn_arrange(dnn_graph *graph, dnn_id result, const dp_tensor *view);
/* It is written to the call's argument `index`, as `view` says. */
void dnn_store(dnn_graph *graph, dnn_id result, uint32_t index, const dp_tensor *view);
/* It is written to the call's scratch memory, where it has room for `count` elements. */
dnn_id dnn_spill(dnn_graph *graph, dnn_id result, int64_t count);
/* Each entry of the first axis starts at the element that an earlier table names, unless that is
 * 0. */
dnn_id dnn_ragged(dnn_graph *graph, dnn_id tensor, dnn_id offsets);

#endif
