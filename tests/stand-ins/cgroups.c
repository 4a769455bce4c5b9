/* For LD_PRELOAD: fopen finds the files of control groups under $STAND_IN_ROOT. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

FILE *fopen(const char *filename, const char *modes)
{
    FILE *(*const next)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    const char *root = getenv("STAND_IN_ROOT");
    if (!root || !(strcmp(filename, "/proc/self/cgroup") == 0 || strstr(filename, "/fs/cgroup/")))
        return next(filename, modes);
    char moved[PATH_MAX];
    snprintf(moved, sizeof moved, "%s%s", root, filename);
    return next(moved, modes);
}
