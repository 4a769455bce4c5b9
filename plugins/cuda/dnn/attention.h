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
    uint32_t mask;               /* unless packed */
    uint32_t sums[2], bounds[2]; /* if packed, by side */
} dnn_attention_schema;

/* A call in cuDNN's terms. Of packed sequences the host knows only a bound, so that is their
 * length here. */
typedef struct dnn_attention {
    const dnn_attention_schema *schema;
    dnn_role role_count;
    dp_tensor views[DNN_ROLES];
    int64_t longest[2]; /* if packed, by side: the bound before it is rounded up */
    int64_t rows[2];    /* if packed, by side: those of all sequences, and a tile more */
    dp_tensor mask;     /* shaped as the logits, or of rank 0 */
    dp_tensor bias;     /* what it becomes in scratch memory */
    int has_lse;        /* whether the graph has it in memory */
    int is_causal;
    int is_square; /* every packed sequence has as many queries as keys */
    float scale;
} dnn_attention;

dnn_attention dnn_attention_read(const dp_call *call);

/* What the graph of a packed or masked call expects in scratch memory. The others are 0. */
typedef struct dnn_attention_tables {
    dnn_id lengths[2]; /* by side */
    dnn_id offsets[DNN_ROLES];
    dnn_id lse, lse_offsets; /* a packed lse is [N, Hq] there */
    dnn_id bias;
} dnn_attention_tables;

/* `graph` is empty. */
dnn_attention_tables dnn_attention_graph(const dnn_attention *of, dnn_graph *graph);

/* As dp_kernel describes it. */
const char *dnn_attention_accepts(const dp_call *call);

/* The kernel of gathered.c. */
const char *dnn_gathered_accepts(const dp_call *call);
dp_status dnn_gathered_run(const dp_call *call);

#endif
