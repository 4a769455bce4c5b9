/* Launches one kernel of its own on every device present, and checks the result. */
#include <devplug/devplug.h>
#include <devplug/modules.h>

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "saxpy.h"

#define PROGRAM "devplug-custom-kernel"

enum { COUNT = 100000, THREADS = 256, FACTOR = 3, PROBE_SECONDS = 10 };

static const char usage[] = "Usage: " PROGRAM " [FOLDER]\n\n"
                            "Runs saxpy on every device, from FOLDER/saxpy.so, saxpy.ptx and so on."
                            "\nWithout FOLDER, it uses the modules that were installed with it.\n";

static bool ok(dp_status status)
{
    if (status != DP_OK)
        fprintf(stderr, PROGRAM ": %s\n", dp_last_error());
    return status == DP_OK;
}

/* Queues y = FACTOR * x + y, for vectors of the host. */
static bool queue_saxpy(dp_stream *stream, dp_function *saxpy, const float *x, float *y)
{
    const uint64_t bytes = COUNT * sizeof(float);
    void *device_x = NULL;
    void *device_y = NULL;
    bool good = ok(dp_memory_alloc(stream, bytes, &device_x)) &&
                ok(dp_memory_alloc(stream, bytes, &device_y));

    const saxpy_vectors vectors = {device_x, device_y, COUNT};
    const dp_value args[] = {dp_float(FACTOR), dp_bytes(&vectors, sizeof vectors)};
    const dp_launch launch = dp_launch_linear(COUNT, THREADS);
    good = good && ok(dp_copy_to_device(stream, device_x, x, bytes)) &&
           ok(dp_copy_to_device(stream, device_y, y, bytes)) &&
           ok(dp_function_launch(stream, saxpy, &launch, args, DP_COUNT_OF(args))) &&
           ok(dp_copy_to_host(stream, y, device_y, bytes));

    good &= ok(dp_memory_free(stream, device_x));
    good &= ok(dp_memory_free(stream, device_y));
    return good;
}

static bool run_module(dp_device *device, const char *path)
{
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)i;
        y[i] = (float)(COUNT - i);
    }
    dp_module *module = NULL;
    dp_function *saxpy = NULL;
    dp_stream *stream = NULL;
    bool good = ok(dp_module_load_file(device, path, &module)) &&
                ok(dp_module_function(module, "saxpy", SAXPY_SIGNATURE, &saxpy)) &&
                ok(dp_stream_create(device, &stream)) && queue_saxpy(stream, saxpy, x, y);
    good &= ok(dp_stream_destroy(stream)); /* waits for the work */
    good &= ok(dp_module_destroy(module));

    /* Whole numbers of this size are exact in a float. */
    for (int i = 0; good && i < COUNT; i++) {
        const int expected = FACTOR * i + COUNT - i;
        good = y[i] == (float)expected;
        if (!good)
            fprintf(stderr, PROGRAM ": %s: y[%d] is %g, not %d\n", dp_device_id(device), i, y[i],
                    expected);
    }
    return good;
}

/* The first file in `folder` that has one of the endings in `formats`, such as "cubin,ptx". */
static bool choose_module(const char *folder, const char *formats, char path[PATH_MAX])
{
    while (*formats) {
        const int length = (int)strcspn(formats, ",");
        if (snprintf(path, PATH_MAX, "%s/saxpy.%.*s", folder, length, formats) < PATH_MAX &&
            access(path, F_OK) == 0)
            return true;
        formats += length + (formats[length] == ',');
    }
    return false;
}

static bool run_device(const char *id, const char *folder)
{
    dp_device *device = NULL;
    if (!ok(dp_device_open(id, &device)))
        return false;
    bool good = true;
    dp_value formats;
    char path[PATH_MAX];
    if (dp_device_property(device, DP_PROPERTY_MODULE_FORMATS, &formats) != DP_OK ||
        formats.kind != DP_VALUE_STRING)
        printf("%s: has no modules\n", id);
    else if (!choose_module(folder, formats.as.string, path))
        printf("%s: saxpy was not built in any of its formats (%.*s)\n", id,
               (int)strspn(formats.as.string, "abcdefghijklmnopqrstuvwxyz0123456789,"),
               formats.as.string);
    else if (run_module(device, path))
        printf("%s: %s gave %d right results\n", id, strrchr(path, '/') + 1, COUNT);
    else
        good = false;
    dp_device_close(device);
    return good;
}

/* Relative to this program, so that the installed tree can be moved. */
static bool find_installed_modules(char folder[PATH_MAX])
{
    char self[PATH_MAX] = "";
    const char *slash =
        readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    return slash &&
           snprintf(folder, PATH_MAX, "%.*s/" MODULE_FOLDER, (int)(slash - self), self) < PATH_MAX;
}

int main(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        const bool asked = strcmp(argv[1], "--help") == 0;
        fputs(usage, asked ? stdout : stderr);
        return asked ? 0 : 2;
    }
    char installed[PATH_MAX] = "";
    const char *folder = argc == 2 ? argv[1] : installed;
    if ((argc < 2 && !find_installed_modules(installed)) || access(folder, X_OK) != 0) {
        fprintf(stderr, PROGRAM ": cannot open the folder of modules '%s'\n", folder);
        return 1;
    }
    dp_plugin_list *list = NULL;
    if (!ok(dp_plugin_list_create(PROBE_SECONDS, &list)))
        return 1;
    bool good = true;
    const dp_plugin_info *plugin = NULL;
    for (uint32_t index = 0; (plugin = dp_plugin_list_at(list, index)); index++) {
        if (plugin->device_count == 0)
            printf("%s: no device: %s\n", plugin->name, plugin->reason);
        for (uint32_t i = 0; i < plugin->device_count; i++)
            good &= run_device(plugin->devices[i]->id, folder);
    }
    dp_plugin_list_destroy(list);
    return good ? 0 : 1;
}
