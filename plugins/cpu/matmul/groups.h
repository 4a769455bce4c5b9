/* The `group` vector of a grouped product, as spans of rows. */
#ifndef CPU_MATMUL_GROUPS_H
#define CPU_MATMUL_GROUPS_H

#include <devplug/plugin.h>

#include <stdbool.h>

/* Consecutive rows of one group, or of padding, whose group is -1. */
typedef struct cpu_span {
    int64_t first, count, group;
    const struct cpu_span *next; /* for lists that the owner makes */
} cpu_span;

typedef struct {
    cpu_span *spans; /* in order, in the call's scratch memory */
    int64_t count;
    bool faulted; /* the fault has been reported, and there are no spans */
} cpu_grouping;

dp_status cpu_read_groups(const dp_call *call, const dp_tensor *group, int64_t groups,
                          cpu_grouping *out_grouping);

#endif
