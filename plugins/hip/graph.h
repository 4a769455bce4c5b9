/* HIP graphs, for the core's replays. */
#ifndef HIP_GRAPH_H
#define HIP_GRAPH_H

#include <devplug/graph.h>

extern const dp_graph_calls hip_graph_calls;

#endif
