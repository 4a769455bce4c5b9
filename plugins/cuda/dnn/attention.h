/* attention, attention_varlen and their gradients on cuDNN's fused kernels. */
#ifndef CUDA_DNN_ATTENTION_H
#define CUDA_DNN_ATTENTION_H

#include "graph.h"
#include "packing_args.h"

/* The axes of cuDNN's tensors. */
enum { BATCH, HEADS, ROWS, COLUMNS };

/* The tensors that are made of heads. A forward call has those before DOUT. */
typedef enum dnn_role { Q, K, V, OUT, DOUT, DQ, DK, DV, DNN_ROLES } dnn_role;

static inline int dnn_side_of(dnn_role role)
{
    return role == K || role == V || role == DK || role == DV ? DNN_KEYS : DNN_QUERIES;
}

/* Where an operator has its arguments. It is the kernel's `data`. */
typedef struct dnn_attention_schema {
    int is_backward, is_packed;
    uint32_t tensors[DNN_ROLES];
    uint32_t lse, causal, scale;
    uint32_t mask;    /* unless packed */
    uint32_t sums[2]; /* if packed, by side */
} dnn_attention_schema;

/* A call in cuDNN's terms. Of packed sequences the host knows only that none is longer than all
 * together, so that is their length here. */
typedef struct dnn_attention {
    const dnn_attention_schema *schema;
    dnn_role role_count;
    dp_tensor views[DNN_ROLES];
    int has_lse, is_causal;
    float scale;
} dnn_attention;

dnn_attention dnn_attention_read(const dp_call *call);

/* What the graph of a packed call expects in scratch memory. Otherwise all are 0. */
typedef struct dnn_attention_tables {
    dnn_id lengths[2]; /* by side */
    dnn_id offsets[DNN_ROLES];
    dnn_id lse, lse_offsets; /* lse is [N, Hq] there */
} dnn_attention_tables;

/* `graph` is empty. */
dnn_attention_tables dnn_attention_graph(const dnn_attention *of, dnn_graph *graph);

/* As dp_kernel describes them. Both kinds of call have the same `accepts`. */
const char *dnn_attention_accepts(const dp_call *call);
dp_status dnn_attention_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
dp_status dnn_packed_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes);
dp_status dnn_packed_run(const dp_call *call);
void dnn_packed_release(void *context, void *plan);

#endif
