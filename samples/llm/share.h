/* Tensor parallelism: which heads and which columns of the MLP a rank computes. Each rank has the
 * whole residual stream, to which an all_reduce adds the ranks' parts. */
#ifndef LLM_SHARE_H
#define LLM_SHARE_H

#include "config.h"
#include "team.h"

/* How many quantised weights of a row share a scale. */
enum { GROUP_WEIGHTS = 128 };

/* On any rank but 0, an extent may be empty. */
typedef struct model_share {
    dp_comm *comm; /* borrowed; NULL if this is the whole model */
    bool leads;    /* rank 0 alone has the output head, and the biases that follow a sum */
    extent heads, kv_heads;
    /* The inputs of the attention's output layer: the heads' columns, and if it is quantised, the
     * rest of their groups, since those decide the scales. */
    extent attended;
    extent inner;
} model_share;

model_share share_plan(const model_config *config, const team *crew, bool quantized);

#endif
