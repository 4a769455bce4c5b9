/* NCCL or a library like it, opened at run time, and its errors. A plugin has one such library. */
#ifndef GPU_NCCL_LIBRARY_H
#define GPU_NCCL_LIBRARY_H

#include <devplug/plugin.h>

#include "nccl_abi.h"

typedef struct gpu_nccl_vendor {
    const char *name;   /* such as "NCCL" */
    const char *remedy; /* what to install */
    /* For gpu_library_open_any. Called once. */
    const char *const *(*files)(void);
    /* Make the device current on this thread, and restore the thread. They never nest. `leave`
     * returns `status`, or if that is DP_OK its own outcome. */
    dp_status (*enter)(void *context);
    dp_status (*leave)(dp_status status);
} gpu_nccl_vendor;

#define GPU_NCCL_FIELD(result, name, ...) result (*(name))(__VA_ARGS__);

typedef struct gpu_nccl_library {
    const gpu_nccl_vendor *vendor;
    NCCL_FUNCTIONS(GPU_NCCL_FIELD)
} gpu_nccl_library;

/* Filled once gpu_nccl_open has succeeded. */
extern gpu_nccl_library gpu_nccl;

/* Loads the library on the first call, and gives that outcome on every call. `vendor` and the
 * title, such as "NCCL 2.28.3", last as long as the process. */
dp_status gpu_nccl_open(const gpu_nccl_vendor *vendor, const char **out_title);

/* DP_OK for work that is done or in progress, or a failure with the library's own words. */
dp_status gpu_nccl_check(nccl_result result);

#endif
