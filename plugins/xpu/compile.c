#include "compile.h"

#include <stdlib.h>

#include <host/cache.h>
#include <host/checks.h>

/* SPIR-V does not carry the choice of rounding. */
static const char OPTIONS[] =
    "-ze-opt-greater-than-4GB-buffer-required -cl-fp32-correctly-rounded-divide-sqrt";

static gpu_cache_key key_of(const xpu_facts *facts, gpu_bytes spirv)
{
    const uint32_t numbers[] = {facts->device.vendorId, facts->device.deviceId,
                                facts->driver.driverVersion, facts->modules.flags};
    gpu_cache_key key = gpu_cache_key_of("xpu");
    gpu_cache_key_add(&key, numbers, sizeof numbers);
    gpu_cache_key_add(&key, &facts->modules.nativeKernelSupported,
                      sizeof facts->modules.nativeKernelSupported);
    gpu_cache_key_add(&key, OPTIONS, sizeof OPTIONS);
    gpu_cache_key_add(&key, spirv.data, spirv.count);
    return key;
}

static ze_result_t create(const xpu_device *device, ze_module_format_t format, gpu_bytes input,
                          ze_module_handle_t *out_module, ze_module_build_log_handle_t *out_log)
{
    const ze_module_desc_t wish = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                   .format = format,
                                   .inputSize = input.count,
                                   .pInputModule = (const uint8_t *)input.data,
                                   .pBuildFlags = OPTIONS};
    return ze.zeModuleCreate(device->context, device->handle, &wish, out_module, out_log);
}

static bool load_cached(const xpu_device *device, const gpu_cache_key *key,
                        ze_module_handle_t *out_module)
{
    void *binary = NULL;
    size_t bytes = 0;
    if (!gpu_cache_read(key, &binary, &bytes))
        return false;
    const ze_result_t result =
        create(device, ZE_MODULE_FORMAT_NATIVE, (gpu_bytes){binary, bytes}, out_module, NULL);
    free(binary);
    if (result != ZE_RESULT_SUCCESS)
        dp_log(DP_LOG_INFO, "xpu: the driver refuses a cached binary (%#x)", (unsigned)result);
    return result == ZE_RESULT_SUCCESS;
}

static void store(const gpu_cache_key *key, ze_module_handle_t module)
{
    size_t bytes = 0;
    uint8_t *binary = NULL;
    ze_result_t result = ze.zeModuleGetNativeBinary(module, &bytes, NULL);
    if (result == ZE_RESULT_SUCCESS) {
        binary = malloc(bytes + 1);
        result = binary ? ze.zeModuleGetNativeBinary(module, &bytes, binary)
                        : ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
    }
    if (result == ZE_RESULT_SUCCESS)
        gpu_cache_write(key, binary, bytes);
    xpu_warn(result, "reading a binary for the cache");
    free(binary);
}

static dp_status refuse(ze_module_build_log_handle_t log)
{
    size_t bytes = 0;
    char *text = NULL;
    if (log && ze.zeModuleBuildLogGetString(log, &bytes, NULL) == ZE_RESULT_SUCCESS)
        text = calloc(bytes + 1, 1);
    const bool told = text && ze.zeModuleBuildLogGetString(log, &bytes, text) == ZE_RESULT_SUCCESS;
    if (told)
        gpu_join_lines(text);
    const dp_status status = dp_fail(DP_ERROR_INVALID_ARGUMENT, "the SPIR-V does not compile: %s",
                                     told && *text ? text : "the driver does not say why");
    free(text);
    return status;
}

dp_status xpu_compile(const xpu_device *device, const char *name, gpu_bytes spirv,
                      ze_module_handle_t *out_module)
{
    const gpu_cache_key key = key_of(&device->facts, spirv);
    if (load_cached(device, &key, out_module))
        return DP_OK;
    dp_log(DP_LOG_INFO, "xpu: compiling %s", name);
    ze_module_build_log_handle_t log = NULL;
    const ze_result_t result = create(device, ZE_MODULE_FORMAT_IL_SPIRV, spirv, out_module, &log);
    const dp_status status = result == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE ||
                                     result == ZE_RESULT_ERROR_MODULE_LINK_FAILURE
                                 ? refuse(log)
                                 : xpu_check(result, "compiling SPIR-V");
    if (log)
        xpu_warn(ze.zeModuleBuildLogDestroy(log), "destroying a build log");
    if (status == DP_OK)
        store(&key, *out_module);
    return status;
}
