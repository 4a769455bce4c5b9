/* Nodes that one call might replace, in the place of the last. Whether that is safe is a matter of
 * memory alone. */
#ifndef DP_GRAPH_GROUP_H
#define DP_GRAPH_GROUP_H

#include "graph.h"
#include "patterns.h"

/* How far apart two members may be, and how far a result is followed before it counts as seen.
 * Both keep the time of fusing linear. */
enum { DPI_GROUP_REACH = 64, DPI_RESULT_REACH = 1024 };

typedef struct dpi_group {
    const dp_graph *graph;
    uint32_t count;
    size_t places[DP_FUSION_MAX_CALLS]; /* among the graph's nodes, rising */
    dp_link links[DP_FUSION_MAX_CALLS];
} dpi_group;

/* The result of a call whose one output is its last argument and is not empty; else, or if it
 * is settled, NULL. Only such a call can be a member. The node may be NULL. */
const dpi_operand *dpi_node_result(const dpi_graph_node *node);

static inline dpi_graph_node *dpi_group_member(const dpi_group *group, uint32_t member)
{
    return group->graph->nodes.items[group->places[member]];
}

/* The group with the node at `place` too, which comes before or after all its members. */
dpi_group dpi_group_with(const dpi_group *group, size_t place);

/* Whether a later member takes that one's result. */
bool dpi_group_takes(const dpi_group *group, uint32_t member);

/* Whether a member other than the last can run at the last one's place, and unless its result is
 * `kept`, do without writing it. If not, says why. */
bool dpi_group_frees(const dpi_group *group, uint32_t member, bool kept, dpi_text *why);

#endif
