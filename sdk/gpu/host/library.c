#include "library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* The loader's message starts with the file it could not open, which may be a dependency. */
static void explain_failure(gpu_library *library, const char *file, const char *error)
{
    library->is_absent =
        strncmp(error, file, strlen(file)) == 0 && strstr(error, "cannot open shared object");
    if (library->is_absent)
        snprintf(library->problem, sizeof library->problem, "%s not found", file);
    else
        snprintf(library->problem, sizeof library->problem, "%s does not load (%s)", file, error);
}

int gpu_library_open(gpu_library *library, const char *file, const gpu_symbol *symbols,
                     size_t count, void *table)
{
    *library = (gpu_library){0};
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        explain_failure(library, file, dlerror());
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(handle, symbols[i].name);
        if (!function) {
            snprintf(library->problem, sizeof library->problem, "%s is too old: it lacks %s", file,
                     symbols[i].name);
            dlclose(handle);
            return 0;
        }
        memcpy((char *)table + symbols[i].offset, &function, sizeof function);
    }
    return 1;
}

static int is_loaded(const char *file)
{
    void *handle = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    if (handle)
        dlclose(handle);
    return handle != NULL;
}

const char *gpu_library_open_any(gpu_library *library, const char *const *files,
                                 const gpu_symbol *symbols, size_t count, void *table)
{
    for (const char *const *file = files; *file; file++)
        if (is_loaded(*file))
            return gpu_library_open(library, *file, symbols, count, table) ? *file : NULL;
    for (const char *const *file = files; *file; file++) {
        gpu_library attempt;
        const int opened = gpu_library_open(&attempt, *file, symbols, count, table);
        if (opened || file == files || (library->is_absent && !attempt.is_absent))
            *library = attempt;
        if (opened)
            return *file;
    }
    return NULL;
}
