#include "library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* The loader's message starts with the file it could not open, which may be a dependency. */
static void explain_failure(gpu_library *library, const char *file, const char *error)
{
    if (strncmp(error, file, strlen(file)) == 0 && strstr(error, "cannot open shared object"))
        snprintf(library->problem, sizeof library->problem, "%s not found", file);
    else
        snprintf(library->problem, sizeof library->problem, "%s does not load (%s)", file, error);
}

int gpu_library_open(gpu_library *library, const char *file, const gpu_symbol *symbols,
                     size_t count, void *table)
{
    library->problem[0] = '\0';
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
