#include "modules.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A native binary is this, and then the SPIR-V: PoCL keeps a cache of its own. */
typedef struct native_header {
    uint32_t magic;
    uint32_t driver_version;
} native_header;

enum { NATIVE_MAGIC = 0x6c636f70 };

struct _ze_module_build_log_handle_t {
    ze_module_handle_t module; /* NULL if the build failed */
    char text[1024];
};

static pocl_device pocl;

void pocl_check(cl_int error, const char *action)
{
    if (error != CL_SUCCESS)
        stand_in_forbid("PoCL fails at %s, with %d", action, error);
}

static void start_pocl(void)
{
    cl_platform_id platform = NULL;
    cl_int error = CL_SUCCESS;
    pocl_check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
    pocl_check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &pocl.id, NULL), "finding a device");
    pocl.context = clCreateContext(NULL, 1, &pocl.id, NULL, NULL, &error);
    pocl_check(error, "creating a context");
    pocl.queue = clCreateCommandQueueWithProperties(pocl.context, pocl.id, NULL, &error);
    pocl_check(error, "creating a queue");
}

const pocl_device *pocl_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_pocl);
    return &pocl;
}

/* Capabilities come first, after a header of five words. */
static bool needs_f64(gpu_bytes spirv)
{
    enum { CAPABILITY = 2 << 16 | 17, FLOAT64 = 10 };
    uint32_t words[2];
    for (uint64_t at = 20; gpu_bytes_read(spirv, at, sizeof words, words) && words[0] == CAPABILITY;
         at += sizeof words)
        if (words[1] == FLOAT64)
            return true;
    return false;
}

static void copy_log(cl_program program, ze_module_build_log_handle_t log)
{
    size_t bytes = 0;
    pocl_check(clGetProgramBuildInfo(program, pocl.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes),
               "measuring a build log");
    char *text = stand_in_allocate(bytes + 1);
    pocl_check(clGetProgramBuildInfo(program, pocl.id, CL_PROGRAM_BUILD_LOG, bytes, text, NULL),
               "reading a build log");
    memcpy(log->text, text, strnlen(text, sizeof log->text - 1));
    free(text);
}

static cl_program build(gpu_bytes spirv, const char *flags, ze_module_build_log_handle_t log)
{
    static const char no_f64[] = "error: double type is not supported on this platform\n";
    if (stand_in_number("NO_F64", 0) && needs_f64(spirv)) {
        memcpy(log->text, no_f64, sizeof no_f64);
        return NULL;
    }
    if (!flags || !strstr(flags, "-ze-opt-greater-than-4GB-buffer-required"))
        stand_in_forbid("a module is built with 32-bit offsets");
    const pocl_device *device = pocl_get();
    cl_program program = clCreateProgramWithIL(device->context, spirv.data, spirv.count, NULL);
    if (!program ||
        clBuildProgram(program, 1, &device->id, "-cl-kernel-arg-info", NULL, NULL) == CL_SUCCESS)
        return program;
    copy_log(program, log);
    clReleaseProgram(program);
    return NULL;
}

static bool unwrap(gpu_bytes *input)
{
    native_header header;
    return gpu_bytes_read(*input, 0, sizeof header, &header) && header.magic == NATIVE_MAGIC &&
           header.driver_version == driver_version() &&
           gpu_bytes_part(*input, sizeof header, input->count - sizeof header, input);
}

static ze_result_t create(ze_context_handle_t context, ze_device_handle_t device,
                          const ze_module_desc_t *wish, ze_module_handle_t *out_module,
                          ze_module_build_log_handle_t *out_log)
{
    DRIVER_CALL(zeModuleCreate);
    driver_expect(wish, ZE_STRUCTURE_TYPE_MODULE_DESC);
    driver_check_device(device);
    gpu_bytes input = {(const char *)wish->pInputModule, wish->inputSize};
    if (wish->format == ZE_MODULE_FORMAT_NATIVE && !unwrap(&input))
        return ZE_RESULT_ERROR_INVALID_NATIVE_BINARY;
    struct _ze_module_build_log_handle_t log = {0};
    cl_program program = build(input, wish->pBuildFlags, &log);
    if (program) {
        log.module = *out_module =
            driver_create("module", sizeof **out_module + input.count, context);
        log.module->program = program;
        log.module->spirv =
            (gpu_bytes){memcpy(log.module + 1, input.data, input.count), input.count};
        log.module->dependants = out_log != NULL;
    }
    if (out_log)
        *out_log = memcpy(stand_in_create("build log", sizeof log), &log, sizeof log);
    return program ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
}

static ze_result_t destroy(ze_module_handle_t module)
{
    DRIVER_RELEASE(zeModuleDestroy);
    stand_in_check("module", module);
    if (module->dependants > 0)
        return ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE;
    pocl_check(clReleaseProgram(module->program), "releasing a program");
    driver_destroy("module", module);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_binary(ze_module_handle_t module, size_t *bytes, uint8_t *binary)
{
    DRIVER_CALL(zeModuleGetNativeBinary);
    stand_in_check("module", module);
    const native_header header = {NATIVE_MAGIC, driver_version()};
    if (binary && *bytes < sizeof header + module->spirv.count)
        stand_in_forbid("the buffer for a native binary is too small");
    *bytes = sizeof header + module->spirv.count;
    if (binary) {
        memcpy(binary, &header, sizeof header);
        memcpy(binary + sizeof header, module->spirv.data, module->spirv.count);
    }
    return ZE_RESULT_SUCCESS;
}

static ze_result_t read_log(ze_module_build_log_handle_t log, size_t *bytes, char *text)
{
    DRIVER_CALL(zeModuleBuildLogGetString);
    stand_in_check("build log", log);
    if (text && *bytes <= strlen(log->text))
        stand_in_forbid("the buffer for a build log is too small");
    *bytes = strlen(log->text) + 1;
    if (text)
        memcpy(text, log->text, *bytes);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_log(ze_module_build_log_handle_t log)
{
    DRIVER_RELEASE(zeModuleBuildLogDestroy);
    stand_in_check("build log", log);
    if (log->module)
        log->module->dependants--;
    stand_in_destroy("build log", log);
    return ZE_RESULT_SUCCESS;
}

DRIVER_TABLE(Module, module, .pfnCreate = create, .pfnDestroy = destroy,
             .pfnGetNativeBinary = get_binary)
DRIVER_TABLE(ModuleBuildLog, module_build_log, .pfnDestroy = destroy_log, .pfnGetString = read_log)
