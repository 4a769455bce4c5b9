/* CUDA graphs, for the core's replays. */
#ifndef CUDA_GRAPH_H
#define CUDA_GRAPH_H

#include <devplug/graph.h>

extern const dp_graph_calls cuda_graph_calls;

#endif
