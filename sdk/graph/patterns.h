/* What the matcher is told about fusions. It knows no operator by itself: sdk/ops defines all that
 * is declared here. Those functions look at dtypes, shapes and attributes alone. The matcher sees
 * to memory and order, and asks the device. Arguments come checked, with their defaults. */
#ifndef DP_GRAPH_PATTERNS_H
#define DP_GRAPH_PATTERNS_H

#include <devplug/op_def.h>

#include <stdbool.h>

enum { DP_FUSION_MAX_CALLS = 16, DP_FUSION_LIST_LENGTH = 16 };

/* One of the calls that would be fused. Each has one output, which is its last argument. */
typedef struct dp_link {
    dp_op op;
    const dp_value *args;
    int8_t sources[DP_MAX_ARGS]; /* the earlier link whose output the argument is, or -1 */
} dp_link;

/* The call that replaces them. It starts as all zero bytes. Its values may point into the links. */
typedef struct dp_fused_call {
    dp_op op;
    dp_value args[DP_MAX_ARGS];
    dp_tensor views[DP_MAX_ARGS];        /* room for other views of the links' tensors */
    int64_t list[DP_FUSION_LIST_LENGTH]; /* and for a list */
} dp_fused_call;

/* A call of `first`, and then calls that each take the output of the one before. */
typedef struct dp_pattern {
    dp_op first;
    bool keeps_first_output; /* so others may read it */
    /* Whether the last of two or more links carries the pattern on, going by operators alone. */
    bool (*continues)(const dp_link *links, uint32_t count);
    /* NULL, or a constant text that says why these calls do not fit. */
    const char *(*build)(const dp_link *links, uint32_t count, dp_fused_call *out_call);
} dp_pattern;

/* Ended by a `first` of 0. */
extern const dp_pattern dp_patterns[];

/* Chains of elementwise operators, in which a link may take the outputs of any earlier ones. */

typedef enum dp_chain_role {
    DP_CHAIN_NONE,
    DP_CHAIN_STEP, /* it may stand anywhere in a chain */
    DP_CHAIN_END   /* a reduction of rows, which may only close one */
} dp_chain_role;

dp_chain_role dp_chain_role_of(dp_op op, const dp_value *args);

/* As dp_pattern.build. Only the last link's output is written. */
const char *dp_chain_build(const dp_link *links, uint32_t count, dp_fused_call *out_call);

#endif
