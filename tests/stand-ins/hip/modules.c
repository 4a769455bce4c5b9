/* Modules and launches. No emulator runs AMD's machine code, so a code object is only read: for its
 * target, its kernels and their parameters. What runs is its twin. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include <plugins/hip/image.h>

#include "front.h"

struct ihipModule_t {
    int device;
    gpu_bytes code;
    void *backend;
    hipFunction_t functions;
};

struct ihipModuleSymbol_t {
    hipFunction_t next;
    hipModule_t module;
    hip_kernel_facts facts;
    void *backend;
};

static bool is_for(gpu_bytes code, const char *chip)
{
    static const struct {
        const char *name;
        uint32_t machine;
    } chips[] = {{"gfx1030", 0x36}, {"gfx90a", 0x3f}, {"gfx1100", 0x41}, {"gfx942", 0x4c}};
    Elf64_Ehdr header;
    for (size_t i = 0; i < DP_COUNT_OF(chips); i++)
        if (strcmp(chips[i].name, chip) == 0 && gpu_bytes_read(code, 0, sizeof header, &header))
            return (header.e_flags & 0xff) == chips[i].machine;
    return false;
}

static bool holds(const char *path, const unsigned char *image)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    size_t count = 0;
    int byte = 0;
    while ((byte = getc_unlocked(file)) != EOF && byte == image[count])
        count++;
    fclose(file);
    return byte == EOF && count > 0;
}

/* STAND_IN_IMAGES is patterns of files, separated by colons. */
static hipError_t load_twin(const void *image, void **out_module)
{
    const char *patterns = getenv("STAND_IN_IMAGES");
    const char *twins = getenv("STAND_IN_TWINS");
    if (!patterns || !twins)
        stand_in_forbid("STAND_IN_IMAGES or STAND_IN_TWINS is not set");
    while (*patterns) {
        const size_t length = strcspn(patterns, ":");
        char *pattern = memcpy(stand_in_allocate(length + 1), patterns, length);
        glob_t files = {0};
        glob(pattern, 0, NULL, &files);
        free(pattern);
        size_t index = 0;
        while (index < files.gl_pathc && !holds(files.gl_pathv[index], image))
            index++;
        const bool found = index < files.gl_pathc;
        const hipError_t error =
            found ? backend_load(files.gl_pathv[index], twins, out_module) : hipSuccess;
        globfree(&files);
        if (found)
            return error;
        patterns += length + (patterns[length] == ':');
    }
    stand_in_forbid("the image is none of the files in STAND_IN_IMAGES");
}

/* Like the runtime, this trusts the image to be as long as it says. */
static hipError_t load(hipModule_t *out_module, const void *image)
{
    char chip[64];
    gpu_bytes code;
    void *backend = NULL;
    snprintf(chip, sizeof chip, "%.*s", (int)strcspn(front_target(), ":"), front_target());
    if (hip_image_problem((gpu_bytes){image, UINT32_MAX}, chip, &code))
        return hipErrorInvalidImage;
    if (!code.data)
        stand_in_forbid("ROCm 5 ends the process over a bundle in which it sees no code for %s",
                        chip);
    if (!is_for(code, chip))
        return hipErrorNoBinaryForGpu;
    const hipError_t error = load_twin(image, &backend);
    if (error == hipSuccess) {
        *out_module = stand_in_create("module", sizeof **out_module);
        **out_module = (struct ihipModule_t){front_device(), code, backend, NULL};
    }
    return error;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image)
{
    FRONT_CALL(load(module, image));
}

static hipModule_t checked(hipModule_t module)
{
    stand_in_check("module", module);
    if (module->device != front_device())
        stand_in_forbid("a module of device %d is used while %d is current", module->device,
                        front_device());
    return module;
}

static hipError_t unload(hipModule_t module)
{
    const hipError_t error = backend_unload(module->backend);
    while (module->functions) {
        hipFunction_t function = module->functions;
        module->functions = function->next;
        stand_in_destroy("function", function);
    }
    stand_in_destroy("module", module);
    return error;
}

hipError_t hipModuleUnload(hipModule_t module)
{
    FRONT_RELEASE(unload(checked(module)));
}

static hipError_t find(hipFunction_t *out_function, hipModule_t module, const char *name)
{
    struct ihipModuleSymbol_t found = {.module = module};
    if (!hip_read_kernel_facts(module->code, name, &found.facts))
        return hipErrorNotFound;
    if (found.facts.lanes != (uint64_t)front_chip()->lanes)
        stand_in_forbid("%s was compiled for %d lanes", name, (int)found.facts.lanes);
    const hipError_t error = backend_find(module->backend, name, &found.backend);
    if (error != hipSuccess)
        return error;
    hipFunction_t function = stand_in_create("function", sizeof found);
    *function = found;
    function->next = __atomic_exchange_n(&module->functions, function, __ATOMIC_SEQ_CST);
    *out_function = function;
    return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *kname)
{
    FRONT_CALL(find(function, checked(module), kname));
}

static const hip_kernel_facts *facts_of(hipFunction_t function)
{
    checked(((hipFunction_t)stand_in_check("function", function))->module);
    return &function->facts;
}

static hipError_t read_attribute(int *out_value, hipFunction_attribute attribute,
                                 const hip_kernel_facts *facts)
{
    if (attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        *out_value = (int)facts->threads;
    else if (attribute == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
        *out_value = (int)facts->shared_bytes;
    else
        return hipErrorInvalidValue;
    return hipSuccess;
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attrib, hipFunction_t hfunc)
{
    FRONT_CALL(read_attribute(value, attrib, facts_of(hfunc)));
}

static hipError_t check_shape(const hip_kernel_facts *facts, const dp_launch *shape)
{
    uint64_t threads = 1;
    for (int axis = 0; axis < 3; axis++) {
        const uint64_t along = (uint64_t)shape->grid[axis] * shape->block[axis];
        if (along == 0 || along > UINT32_MAX || shape->block[axis] > MOST_THREADS)
            return hipErrorInvalidValue;
        threads *= shape->block[axis];
    }
    if (facts->shared_bytes + shape->shared_bytes > MOST_SHARED_BYTES)
        return hipErrorInvalidValue;
    return threads > facts->threads ? hipErrorLaunchFailure : hipSuccess;
}

static hipError_t run_kernel(const front_step *step, hipStream_t stream)
{
    const hip_kernel_facts *facts = facts_of(step->kernel);
    return backend_launch(front_stream(stream), step->kernel->module->backend,
                          step->kernel->backend, facts, &step->shape, step->args, step->bytes);
}

static hipError_t launch(hipFunction_t function, const dp_launch *shape, hipStream_t stream,
                         void **parameters, void **extra)
{
    const hip_kernel_facts *facts = facts_of(function);
    if (parameters)
        stand_in_forbid("HIP's header says that kernelParams is not implemented");
    if (!extra || extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER ||
        extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != HIP_LAUNCH_PARAM_END)
        return hipErrorInvalidValue;
    const size_t given = *(size_t *)extra[3];
    const uint32_t count = facts->parameters.count;
    const size_t taken = count ? facts->offsets[count - 1] + facts->parameters.bytes[count - 1] : 0;
    if (given != taken)
        stand_in_forbid("a kernel takes %zu bytes of parameters and is given %zu", taken, given);
    const hipError_t error = check_shape(facts, shape);
    const front_step step = {run_kernel, .bytes = given, .kernel = function, .shape = *shape,
                             .args = extra[1]};
    return error != hipSuccess ? error : front_queue(stream, step);
}

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned int gridDimX, unsigned int gridDimY,
                                 unsigned int gridDimZ, unsigned int blockDimX,
                                 unsigned int blockDimY, unsigned int blockDimZ,
                                 unsigned int sharedMemBytes, hipStream_t stream,
                                 void **kernelParams, void **extra)
{
    const dp_launch shape = {sizeof shape,
                             {gridDimX, gridDimY, gridDimZ},
                             {blockDimX, blockDimY, blockDimZ},
                             sharedMemBytes};
    FRONT_CALL(launch(f, &shape, stream, kernelParams, extra));
}
