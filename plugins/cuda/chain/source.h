/* Writes the source of a chain's kernels: some macros, and then kernel.cuh. It depends on the
 * program, on dtypes and on the kinds of access, and on no size or number. */
#ifndef CUDA_CHAIN_SOURCE_H
#define CUDA_CHAIN_SOURCE_H

#include <chain/program.h>

#include "args.h"

typedef struct chain_form {
    chain_program program;
    dp_dtype dtype; /* of the call */
    chain_access accesses[CHAIN_OUT + 1];
    uint32_t width;  /* elements in a group */
    uint32_t groups; /* that a thread has in flight */
    uint32_t registers;
    uint32_t rank;  /* of the space, or 0 if no access needs it */
    bool is_wide;   /* positions need 64 bits */
    bool is_ragged; /* the elements, or a row of a reduction, are not whole groups */
} chain_form;

/* NULL if memory is short. The caller frees it. */
char *chain_source(const chain_form *form);

#endif
