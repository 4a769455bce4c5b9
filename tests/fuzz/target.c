#include "target.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char folder[PATH_MAX];

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: it is not true that %s\n", file, line, condition);
    abort();
}

fuzz_input fuzz_take_part(fuzz_input *rest)
{
    static const char rule[] = "\n---\n";
    const char *end = memmem(rest->data, rest->size, rule, strlen(rule));
    const fuzz_input part = {rest->data, end ? (size_t)(end - rest->data) : rest->size};
    const size_t used = part.size + (end ? strlen(rule) : 0);
    *rest = (fuzz_input){rest->data + used, rest->size - used};
    return part;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    REQUIRE(nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS) == 0);
}

const char *fuzz_folder(void)
{
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/devplug-fuzz-XXXXXX", parent ? parent : P_tmpdir);
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    return folder;
}

const char *fuzz_write(const char *name, fuzz_input content)
{
    static char path[PATH_MAX];
    REQUIRE(snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name) < PATH_MAX);
    REQUIRE(remove(path) == 0 || errno == ENOENT);
    if (content.size > 0) {
        FILE *file = fopen(path, "wb");
        REQUIRE(file && fwrite(content.data, content.size, 1, file) == 1);
        REQUIRE(fclose(file) == 0);
    }
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one((fuzz_input){(const char *)data, size});
    return 0;
}
