/* Which cases of the collectives there are. The list is the same on every rank. */
#ifndef DP_CONFORMANCE_COLLECTIVE_CASES_H
#define DP_CONFORMANCE_COLLECTIVE_CASES_H

#include "report.h"

#include <devplug/collectives.h>

/* A kind beside the DP_COLLECTIVE_*. */
enum { DP_KIND_BARRIER = 100 };

typedef enum dp_traffic {
    DP_TRAFFIC_EVEN,
    DP_TRAFFIC_UNEVEN, /* each pair of ranks has a count of its own */
    DP_TRAFFIC_SPARSE, /* and about half of those are 0 */
    DP_TRAFFIC_PAIRS   /* by dp_comm_send and dp_comm_receive */
} dp_traffic;

typedef struct dp_collective_form {
    const char *call;
    const char *name;
    uint32_t kind;
    dp_reduction reduction;
    dp_traffic traffic;
} dp_collective_form;

typedef enum dp_breadth {
    DP_EVERY_TYPE,   /* every reduction, dtype, root and distance */
    DP_THREE_WIDTHS, /* sums and moves of u8, bf16 and f32 */
    DP_ONCE          /* sums and moves of f32 */
} dp_breadth;

typedef struct dp_collective_variant {
    const char *name;
    uint64_t bytes; /* a block has this many, and then `elements` more elements */
    uint64_t elements;
    dp_breadth breadth;
    bool shared; /* `bytes` is for all blocks together */
    bool quick;  /* a quick run has it in every type */
    bool misaligned;
    bool in_place;
    bool rounded; /* sums and products are inexact */
    bool held;    /* one rank's stream is late */
    bool two_streams;
    bool subgroup;
} dp_collective_variant;

typedef struct dp_collective_case {
    const dp_collective_form *form;
    const dp_collective_variant *variant;
    dp_dtype dtype;
} dp_collective_case;

/* "all_reduce/sum/bf16/in_place" */
dp_report dp_collective_case_name(const dp_collective_case *test);

/* Gives the cases one by one; *cursor starts as 0. `pattern` is a glob for calls, or with a slash
 * for cases; NULL is all. */
bool dp_collective_case_next(const char *pattern, bool quick, size_t *cursor,
                             dp_collective_case *out_case);

static inline bool dp_kind_reduces(uint32_t kind)
{
    return kind == DP_COLLECTIVE_ALL_REDUCE || kind == DP_COLLECTIVE_REDUCE_SCATTER;
}

/* Whether a buffer of the call has a block for each rank. */
static inline bool dp_kind_has_blocks(uint32_t kind)
{
    return kind == DP_COLLECTIVE_REDUCE_SCATTER || kind == DP_COLLECTIVE_ALL_GATHER ||
           kind == DP_COLLECTIVE_ALL_TO_ALL;
}

bool dp_reduction_takes(dp_reduction reduction, dp_dtype dtype);

#endif
