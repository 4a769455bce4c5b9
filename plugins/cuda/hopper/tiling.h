/* Chooses how a product is cut into tiles and clusters, and lays out a block's shared memory. */
#ifndef CUDA_HOPPER_TILING_H
#define CUDA_HOPPER_TILING_H

#include "problem.h"

enum { HOPPER_SHARED_BYTES = 227 << 10, HOPPER_MAX_CLUSTER = 8 };

/* A kernel of product.cu. */
typedef struct hopper_form {
    const char *name;
    dp_dtype dtype;
    int32_t columns;
    int32_t run; /* of columns that share a scale; 0 without scales */
} hopper_form;

typedef struct hopper_tiling {
    hopper_product_args args; /* but for its maps and addresses */
    const hopper_form *form;
    bool box_by_box; /* results leave through one box, which may make room for a stage */
    uint32_t shared_bytes;
    uint32_t cluster_size;
    uint32_t clusters;
} hopper_tiling;

typedef struct hopper_name {
    char text[64];
} hopper_name;

hopper_name hopper_tiling_name(const hopper_tiling *tiling);

/* room[n] is how many clusters of n blocks the chip runs at once, and room[1] is not 0. A `pattern`
 * is a glob for the name; the form is NULL if no tiling matches it. */
hopper_tiling hopper_choose_tiling(const hopper_problem *of, const int room[HOPPER_MAX_CLUSTER + 1],
                                   const char *pattern);

static inline int32_t hopper_tile_rows(const hopper_tiling *tiling)
{
    return tiling->args.warpgroups * HOPPER_GROUP_ROWS;
}

static inline int32_t hopper_box_columns(const hopper_form *form)
{
    return form->columns % HOPPER_STORE_COLUMNS ? form->columns : HOPPER_STORE_COLUMNS;
}

#endif
