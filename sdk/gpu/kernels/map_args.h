/* The parameter of the elementwise kernels. */
#ifndef GPU_MAP_ARGS_H
#define GPU_MAP_ARGS_H

#include "args.h"

#define MAP_PACKS 2   /* that a thread of a packed kernel has in flight, of each input */
#define MAP_SINGLES 4 /* and the elements of a strided kernel */

/* How an input is read. */
enum {
    MAP_NUMBER,
    MAP_SINGLE, /* one element, which a packed kernel repeats along the pack */
    MAP_PACK
};

/* The space counts groups: packs in a packed kernel, and elements in a strided one. */
typedef struct gpu_formula_args {
    gpu_space space;
    gpu_operand operands[4]; /* the output, and then the inputs */
    uint64_t numbers[3];     /* the bits of an f32, an f64 or an i64; 0 for a tensor */
    int64_t groups;
    uint32_t kinds[3];
    uint32_t row;   /* of formulas/list.h */
    uint32_t form;  /* that row's */
    uint32_t width; /* elements in a group */
    uint32_t dtype;
    uint32_t reserved;
} gpu_formula_args;

#endif
