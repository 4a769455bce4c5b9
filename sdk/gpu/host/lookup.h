/* Planning the launches of kernels/index.cl, which move items between a table and values. */
#ifndef GPU_HOST_LOOKUP_H
#define GPU_HOST_LOOKUP_H

#include "grid.h"

#include <kernels/index_args.h>

/* A view, and the argument or GPU_SCRATCH in which it lies. */
typedef struct gpu_placed {
    dp_tensor view;
    uint32_t source;
} gpu_placed;

static inline gpu_placed gpu_argument(const gpu_plan *plan, uint32_t source)
{
    return (gpu_placed){*gpu_tensor(plan, source), source};
}

typedef enum gpu_indexing {
    GPU_SLICES, /* the axes of the indices take the place of `axis` */
    GPU_ALONG,  /* the indices broadcast with the table, except along `axis` */
    GPU_LEADING /* each row of the indices names a place in the table's first axes */
} gpu_indexing;

typedef struct gpu_lookup {
    gpu_indexing indexing;
    int64_t axis; /* may count from the end */
    int from_end; /* whether indices may too */
    gpu_placed table, indices, values;
} gpu_lookup;

/* Begins a launch and merges its axes. */
gpu_lookup_args *gpu_begin_lookup(gpu_plan *plan, const gpu_lookup *lookup);

/* Whether one index moves the launch's last axis as a whole. */
int gpu_moves_rows(const gpu_lookup_args *args);

/* The most bytes, up to a pack, that the launch may take for one item. */
uint32_t gpu_widest_item(const gpu_plan *plan);

/* Ends it with the entry of `body` for items of `bytes`. */
dp_status gpu_end_lookup(gpu_plan *plan, const char *body, uint32_t bytes);

dp_status gpu_launch_gather(gpu_plan *plan, const gpu_lookup *lookup);

/* `from` broadcasts to `to`. If it is NULL, each word of `to` becomes `filler`. */
dp_status gpu_launch_move(gpu_plan *plan, const gpu_placed *to, const gpu_placed *from,
                          uint32_t filler);

#endif
