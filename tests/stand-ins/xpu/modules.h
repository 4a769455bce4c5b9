/* Modules, which are programs of PoCL's. */
#ifndef STAND_IN_MODULES_H
#define STAND_IN_MODULES_H

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#include <host/binary.h>

#include "driver.h"

struct _ze_module_handle_t {
    driver_child child;
    atomic_int dependants; /* kernels and build logs */
    cl_program program;
    gpu_bytes spirv;
};

typedef struct pocl_device {
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
} pocl_device;

/* Starts PoCL at the first call. */
const pocl_device *pocl_get(void);
/* Ends the process unless `error` is CL_SUCCESS. */
void pocl_check(cl_int error, const char *action);

#endif
