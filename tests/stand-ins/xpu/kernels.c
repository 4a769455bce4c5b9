/* Kernels and their launches. */
#include <pthread.h>

#include <plugins/xpu/spirv.h>

#include "common/blocks.h"
#include "modules.h"

enum { MOST_ARGS = DP_MAX_ARGS + 1, SLOT_BYTES = 16 };

/* What a launch copies. Each value starts a slot. */
typedef struct arguments {
    size_t block[3];
    size_t bytes[MOST_ARGS]; /* 0 until it is set */
    _Alignas(SLOT_BYTES) char values[MOST_ARGS_BYTES + MOST_ARGS * SLOT_BYTES];
} arguments;

struct _ze_kernel_handle_t {
    driver_child child;
    ze_module_handle_t module;
    cl_kernel handle;
    gpu_parameters parameters;
    uint32_t count; /* with a last pointer to local memory */
    size_t offsets[MOST_ARGS];
    cl_kernel_arg_address_qualifier spaces[MOST_ARGS];
    size_t required_block[3];
    ze_kernel_indirect_access_flags_t indirect;
    pthread_t setter;
    arguments set;
};

typedef struct kernel_run {
    stand_in_command command;
    ze_kernel_handle_t kernel;
    size_t threads[3];
    arguments given;
} kernel_run;

static void read_parameters(ze_kernel_handle_t kernel)
{
    size_t offset = 0;
    for (uint32_t i = 0; i < kernel->count; i++) {
        pocl_check(clGetKernelArgInfo(kernel->handle, i, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                                      sizeof *kernel->spaces, &kernel->spaces[i], NULL),
                   "reading a parameter");
        kernel->offsets[i] = offset;
        if (i < kernel->parameters.count)
            offset += (kernel->parameters.bytes[i] + SLOT_BYTES - 1) / SLOT_BYTES * SLOT_BYTES;
    }
    if (offset > sizeof kernel->set.values)
        stand_in_forbid("a kernel's parameters exceed maxArgumentsSize");
    pocl_check(
        clGetKernelWorkGroupInfo(kernel->handle, pocl_get()->id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                 sizeof kernel->required_block, kernel->required_block, NULL),
        "reading a group size");
}

static ze_result_t create(ze_module_handle_t module, const ze_kernel_desc_t *wish,
                          ze_kernel_handle_t *out_kernel)
{
    DRIVER_CALL(zeKernelCreate);
    driver_expect(wish, ZE_STRUCTURE_TYPE_KERNEL_DESC);
    stand_in_check("module", module);
    xpu_spirv_kernel form;
    cl_int error = CL_SUCCESS;
    if (!xpu_spirv_find(module->spirv, wish->pKernelName, &form))
        return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
    ze_kernel_handle_t kernel = driver_create("kernel", sizeof *kernel, module->child.context);
    kernel->module = module;
    kernel->parameters = form.parameters;
    kernel->count = form.parameters.count + form.takes_shared;
    kernel->handle = clCreateKernel(module->program, wish->pKernelName, &error);
    pocl_check(error, "creating a kernel");
    read_parameters(kernel);
    module->dependants++;
    *out_kernel = kernel;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy(ze_kernel_handle_t kernel)
{
    DRIVER_RELEASE(zeKernelDestroy);
    if (stand_in_is_queued(stand_in_check("kernel", kernel), 1))
        stand_in_forbid("a kernel is destroyed while it is queued");
    pocl_check(clReleaseKernel(kernel->handle), "releasing a kernel");
    kernel->module->dependants--;
    driver_destroy("kernel", kernel);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe(ze_kernel_handle_t kernel, ze_kernel_properties_t *out)
{
    DRIVER_CALL(zeKernelGetProperties);
    driver_expect(out, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
    stand_in_check("kernel", kernel);
    out->numKernelArgs = kernel->count;
    out->requiredGroupSizeX = (uint32_t)kernel->required_block[0];
    out->requiredGroupSizeY = (uint32_t)kernel->required_block[1];
    out->requiredGroupSizeZ = (uint32_t)kernel->required_block[2];
    out->maxSubgroupSize = 16;
    out->maxNumSubgroups = MOST_THREADS / 16;
    out->localMemSize = 0;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t set_block(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z)
{
    DRIVER_CALL(zeKernelSetGroupSize);
    driver_alone("kernel", kernel);
    const size_t block[3] = {x, y, z};
    if (!x || !y || !z || (double)x * y * z > MOST_THREADS ||
        (kernel->required_block[0] && memcmp(block, kernel->required_block, sizeof block) != 0))
        return ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
    memcpy(kernel->set.block, block, sizeof block);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t set_argument(ze_kernel_handle_t kernel, uint32_t index, size_t bytes,
                                const void *value)
{
    DRIVER_CALL(zeKernelSetArgumentValue);
    driver_alone("kernel", kernel);
    if (index >= kernel->count)
        return ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX;
    const bool is_local = kernel->spaces[index] == CL_KERNEL_ARG_ADDRESS_LOCAL;
    if (is_local ? value || bytes == 0 || bytes > MOST_SHARED_BYTES
                 : !value || bytes != kernel->parameters.bytes[index])
        return ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE;
    if (value)
        memcpy(kernel->set.values + kernel->offsets[index], value, bytes);
    kernel->set.bytes[index] = bytes;
    kernel->setter = pthread_self();
    return ZE_RESULT_SUCCESS;
}

static ze_result_t set_indirect(ze_kernel_handle_t kernel, ze_kernel_indirect_access_flags_t flags)
{
    DRIVER_CALL(zeKernelSetIndirectAccess);
    ((ze_kernel_handle_t)driver_alone("kernel", kernel))->indirect = flags;
    return ZE_RESULT_SUCCESS;
}

static cl_int pass_argument(const kernel_run *self, uint32_t index)
{
    ze_kernel_handle_t kernel = self->kernel;
    const char *value = self->given.values + kernel->offsets[index];
    const size_t bytes = self->given.bytes[index];
    switch (kernel->spaces[index]) {
    case CL_KERNEL_ARG_ADDRESS_LOCAL:
        return clSetKernelArg(kernel->handle, index, bytes, NULL);
    case CL_KERNEL_ARG_ADDRESS_PRIVATE:
        return clSetKernelArg(kernel->handle, index, bytes, value);
    default:
        return clSetKernelArgSVMPointer(kernel->handle, index, *(void *const *)value);
    }
}

static void run(stand_in_command *command)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const kernel_run *self = (kernel_run *)command;
    cl_command_queue queue = pocl_get()->queue;
    pthread_mutex_lock(&lock);
    for (uint32_t i = 0; i < self->kernel->count; i++)
        pocl_check(pass_argument(self, i), "setting an argument");
    pocl_check(clEnqueueNDRangeKernel(queue, self->kernel->handle, 3, NULL, self->threads,
                                      self->given.block, 0, NULL, NULL),
               "launching a kernel");
    pocl_check(clFinish(queue), "running a kernel");
    pthread_mutex_unlock(&lock);
    stand_in_count_kernel();
}

/* A driver makes only that memory resident which it knows a kernel to use. */
static void check_indirect(ze_kernel_handle_t kernel, uint32_t index)
{
    const char *value = kernel->set.values + kernel->offsets[index];
    for (size_t at = 0; at + sizeof(void *) <= kernel->set.bytes[index]; at += sizeof(void *)) {
        const void *address = *(void *const *)(value + at);
        const stand_in_block block =
            address ? stand_in_block_find(address, 1) : (stand_in_block){0};
        if (block.start &&
            !(kernel->indirect & (block.pinned ? ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST
                                               : ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE)))
            stand_in_forbid("a kernel gets an address by value without zeKernelSetIndirectAccess");
    }
}

ze_result_t driver_launch_command(ze_kernel_handle_t kernel, ze_context_handle_t context,
                                  const ze_group_count_t *grid, stand_in_command **out_command)
{
    if (((driver_child *)stand_in_check("kernel", kernel))->context != context)
        stand_in_forbid("a kernel is used in another context");
    if (kernel->count > 0 && !pthread_equal(kernel->setter, pthread_self()))
        stand_in_forbid("a kernel is launched with another thread's arguments");
    if (kernel->set.block[0] == 0)
        return ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
    for (uint32_t i = 0; i < kernel->count; i++) {
        if (kernel->set.bytes[i] == 0)
            stand_in_forbid("argument %u of a kernel is not set", i);
        if (kernel->spaces[i] == CL_KERNEL_ARG_ADDRESS_PRIVATE)
            check_indirect(kernel, i);
    }
    kernel_run *self = stand_in_command_create(sizeof *self, STAND_IN_FREE, run);
    self->kernel = kernel;
    self->given = kernel->set;
    self->threads[0] = grid->groupCountX * kernel->set.block[0];
    self->threads[1] = grid->groupCountY * kernel->set.block[1];
    self->threads[2] = grid->groupCountZ * kernel->set.block[2];
    *out_command = &self->command;
    return ZE_RESULT_SUCCESS;
}

DRIVER_TABLE(Kernel, kernel, .pfnCreate = create, .pfnDestroy = destroy,
             .pfnGetProperties = describe, .pfnSetGroupSize = set_block,
             .pfnSetArgumentValue = set_argument, .pfnSetIndirectAccess = set_indirect)
