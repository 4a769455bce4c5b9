/* The operators that this process knows. Entries never move or change. */
#ifndef DP_CORE_REGISTRY_H
#define DP_CORE_REGISTRY_H

#include "error.h"

#include <devplug/plugin.h>

enum { DPI_MAX_LIST_LENGTH = 16 };

typedef struct dpi_op {
    dp_op_def def;

    uint32_t outputs; /* these have a bit for each argument */
    uint32_t in_place;
    uint32_t scalars;    /* DP_ARG_SCALAR */
    uint32_t operands;   /* those of them that are inputs */
    uint32_t varying;    /* what may be a number that is no part of a plan */
    dp_kernel reference; /* its kernel on `ref` */
} dpi_op;

/* Both give NULL where there is none. */
const dpi_op *dpi_op_by_number(dp_op number);
const dpi_op *dpi_op_by_name(const char *name);

/* Adds all of a plugin's operators, or none. The caller holds the lock of device.c. */
dp_status dpi_registry_add(const char *plugin, const dp_op_def *const *defs);

/* vendor_ops.c. Checks a definition of any size, and gives a full-sized copy whose `args` is a
 * block of the heap that holds `cases` too. */
dp_status dpi_vendor_op_adopt(const char *plugin, const dp_op_def *given, dp_op_def *out_def);

/* The position of `dtype` in a list that ends with 0, or -1. */
static inline int dpi_dtype_position(const dp_dtype *dtypes, dp_dtype dtype)
{
    for (int i = 0; dtypes[i]; i++)
        if (dtypes[i] == dtype)
            return i;
    return -1;
}

#endif
