#include "module.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static dp_status check_modules(const dp_device *device)
{
    const dp_status status = dpi_device_check(device);
    if (status != DP_OK || device->modules.load)
        return status;
    return dpi_error(DP_ERROR_UNSUPPORTED,
                     "%s: the plugin loads no modules: it lacks the extension " DP_MODULE_EXTENSION,
                     device->id);
}

/* Takes over `image`, which has room for a NUL after its bytes. */
static dp_status load(dp_device *device, char *image, uint64_t bytes, const char *path,
                      dp_module **out_module)
{
    dp_module *module = calloc(1, sizeof *module);
    dp_status status = module ? DP_OK : dpi_no_host_memory();
    if (status == DP_OK && bytes == 0)
        status = dpi_invalid("%s: the module%s%s is empty", device->id, path ? " " : "",
                             path ? path : "");
    if (status == DP_OK) {
        dpi_text operation;
        dpi_text_clear(&operation);
        dpi_text_add(&operation, "loading %s", path ? path : "a module");
        image[bytes] = '\0';
        status = dpi_plugin_result(
            device, device->modules.load(device->context, image, bytes, path, &module->handle),
            operation.data);
    }
    if (status != DP_OK) {
        free(image);
        free(module);
        return status;
    }
    module->device = device;
    module->image = image;
    module->references = 1;
    pthread_mutex_init(&module->lock, NULL);
    dpi_device_retain(device);
    *out_module = module;
    return DP_OK;
}

dp_status dp_module_load(dp_device *device, const void *image, uint64_t bytes,
                         dp_module **out_module)
{
    if (!device || !image || !out_module)
        return dpi_null_argument();
    *out_module = NULL;
    const dp_status status = check_modules(device);
    if (status != DP_OK)
        return status;
    char *copy = bytes < PTRDIFF_MAX ? malloc(bytes + 1) : NULL;
    if (!copy)
        return dpi_no_host_memory();
    memcpy(copy, image, bytes);
    return load(device, copy, bytes, NULL, out_module);
}

static dp_status read_image(int descriptor, const char *path, char **out_image, uint64_t *out_bytes)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode))
        return dpi_invalid("the module %s is not a regular file", path);
    *out_image = malloc((size_t)file.st_size + 1);
    if (!*out_image)
        return dpi_no_host_memory();
    for (ssize_t length = 1; length > 0; *out_bytes += (uint64_t)length) {
        length = TEMP_FAILURE_RETRY(
            read(descriptor, *out_image + *out_bytes, (size_t)file.st_size - *out_bytes));
        if (length < 0)
            return dpi_error(DP_ERROR_SYSTEM, "cannot read the module %s: %m", path);
    }
    return DP_OK;
}

dp_status dp_module_load_file(dp_device *device, const char *path, dp_module **out_module)
{
    if (!device || !path || !out_module)
        return dpi_null_argument();
    *out_module = NULL;
    dp_status status = check_modules(device);
    if (status != DP_OK)
        return status;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        status = errno == ENOENT ? DP_ERROR_NOT_FOUND : DP_ERROR_SYSTEM;
        return dpi_error(status, "%s: cannot open the module %s: %m", device->id, path);
    }
    char *image = NULL;
    uint64_t bytes = 0;
    status = read_image(descriptor, path, &image, &bytes);
    close(descriptor);
    if (status == DP_OK)
        return load(device, image, bytes, path, out_module);
    free(image);
    dpi_error_prefix("%s", device->id);
    return status;
}

static void free_function(dp_function *function)
{
    dpi_signature_free(function->signature);
    free(function->name);
    free(function->text);
    free(function);
}

static dp_status add_function(dp_module *module, const char *name, const char *signature,
                              dp_function **out_function)
{
    dp_device *device = module->device;
    dp_function *function = calloc(1, sizeof *function);
    if (!function)
        return dpi_no_host_memory();
    function->module = module;
    function->name = strdup(name);
    function->text = strdup(signature);
    dp_status status = function->name && function->text
                           ? dpi_signature_parse(signature, &function->signature)
                           : dpi_no_host_memory();
    if (status != DP_OK)
        dpi_error_prefix("%s: %s", device->id, name);
    else
        status = dpi_plugin_result(device,
                                   device->modules.find(device->context, module->handle, name,
                                                        function->signature, &function->handle),
                                   name);
    if (status != DP_OK) {
        free_function(function);
        return status;
    }
    function->next = module->functions;
    *out_function = module->functions = function;
    return DP_OK;
}

dp_status dp_module_function(dp_module *module, const char *name, const char *signature,
                             dp_function **out_function)
{
    if (!module || !name || !signature || !out_function)
        return dpi_null_argument();
    *out_function = NULL;
    dp_status status = dpi_device_check(module->device);
    if (status != DP_OK)
        return status;
    pthread_mutex_lock(&module->lock);
    dp_function *known = module->functions;
    while (known && (strcmp(known->name, name) != 0 || strcmp(known->text, signature) != 0))
        known = known->next;
    if (known)
        *out_function = known;
    else
        status = add_function(module, name, signature, out_function);
    pthread_mutex_unlock(&module->lock);
    return status;
}

dp_status dp_module_destroy(dp_module *module)
{
    if (!module || dpi_device_is_inherited(module->device))
        return DP_OK;
    for (uint32_t i = 0; i < module->stream_count; i++) {
        const dp_status status = dpi_stream_outlast(module->streams[i], "a module");
        if (status != DP_OK)
            return status;
    }
    return dpi_module_release(module);
}

dp_status dpi_module_release(dp_module *module)
{
    if (--module->references > 0)
        return DP_OK;
    dp_device *device = module->device;
    for (uint32_t i = 0; i < module->stream_count; i++)
        dpi_stream_drop(module->streams[i]);
    for (dp_function *function = module->functions, *next; function; function = next) {
        next = function->next;
        if (device->modules.release)
            device->modules.release(device->context, function->handle);
        free_function(function);
    }
    const dp_status status = dpi_plugin_result(
        device, device->modules.unload(device->context, module->handle), "unloading a module");
    pthread_mutex_destroy(&module->lock);
    free(module->streams);
    free(module->image);
    free(module);
    dp_device_close(device);
    return status == DP_ERROR_DEVICE_LOST ? DP_OK : status;
}
