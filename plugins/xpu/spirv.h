/* Reads a user's SPIR-V, since a driver may crash on a damaged module, and does not tell the sizes
 * of a kernel's parameters. */
#ifndef XPU_SPIRV_H
#define XPU_SPIRV_H

#include <host/binary.h>
#include <host/checks.h>

/* NULL for a whole module of kernels; else what is wrong, to follow "the image". */
const char *xpu_spirv_problem(gpu_bytes image);

typedef struct xpu_spirv_kernel {
    gpu_parameters parameters; /* a size is 0 where the type is not one of C's */
    bool takes_shared;         /* after those, it has a pointer to local memory */
    bool takes_other_shared;   /* it has one among them */
} xpu_spirv_kernel;

/* False if the image, which has no problem, has no such kernel. */
bool xpu_spirv_find(gpu_bytes image, const char *name, xpu_spirv_kernel *out_kernel);

#endif
