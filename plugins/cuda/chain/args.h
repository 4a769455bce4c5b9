/* The parameter of a chain's kernels. Their source says the rest: see source.h. */
#ifndef CUDA_CHAIN_ARGS_H
#define CUDA_CHAIN_ARGS_H

#include <kernels/args.h>

enum { CHAIN_OUT = 8 }; /* the operand after the inputs */

/* How a thread reaches a group, which is some elements in a row of the space's order. */
enum {
    CHAIN_ABSENT,
    CHAIN_NUMBER,
    CHAIN_SINGLE,   /* the group repeats one element */
    CHAIN_DENSE,    /* it is one aligned pack, of a tensor that has the space's order and no gaps */
    CHAIN_PACK,     /* it is one aligned pack */
    CHAIN_SCATTERED /* its elements lie anywhere */
};

typedef struct chain_access {
    uint32_t kind;
    uint32_t dtype;
    uint32_t axes; /* bit i: it moves along axis i of the space */
} chain_access;

/* The space gives the elements their order. In a reduction, each team takes one part of a row. */
typedef struct gpu_chain_args {
    gpu_space space;
    gpu_operand operands[CHAIN_OUT + 1]; /* the output of a reduction is contiguous */
    float numbers[CHAIN_OUT];
    int64_t count; /* of the elements */
    int64_t rows, row_length, parts, part_length;
    gpu_divider by_parts;
    uint64_t partials; /* f32 [rows, parts] for the second kernel, or 0 if there is none */
    float divisor;     /* of a row's total */
    float minus_zero;  /* which the compiler cannot see */
} gpu_chain_args;

#endif
