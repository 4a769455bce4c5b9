/* Every image is loaded from a memory file of its own, even one that came from a file. dlopen knows
 * objects by their names, so it would answer a rebuilt file with the old code, and it maps them, so
 * rewriting the file would change a loaded module. */
#include "object.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    void *library;
    int file; /* stays open, which keeps its name from every other image */
    char name[32];
} loaded_object;

/* The linker's name for this plugin's own ELF header. */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

static bool fits(uint64_t offset, uint64_t length, uint64_t bytes)
{
    return offset <= bytes && length <= bytes - offset;
}

/* dlopen maps segments without looking at the file's size, and dies of SIGBUS past its end. */
static bool is_whole(const ElfW(Ehdr) * header, const char *image, uint64_t bytes)
{
    ElfW(Phdr) segment;
    if (!fits(header->e_phoff, header->e_phnum * sizeof segment, bytes))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++) {
        memcpy(&segment, image + header->e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_filesz && !fits(segment.p_offset, segment.p_filesz, bytes))
            return false;
    }
    return true;
}

/* NULL, or what is wrong with the image. */
static const char *inspect(const char *image, uint64_t bytes)
{
    ElfW(Ehdr) header;
    if (bytes < SELFMAG || memcmp(image, ELFMAG, SELFMAG) != 0)
        return "is not a shared object; build it with cc -shared -fPIC";
    if (bytes < sizeof header)
        return "is truncated";
    memcpy(&header, image, sizeof header);
    if (header.e_machine != __ehdr_start.e_machine ||
        header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS])
        return "is not a shared object for this processor";
    if (header.e_type != ET_DYN)
        return "is an ELF file but not a shared object; build it with cc -shared -fPIC";
    return is_whole(&header, image, bytes) ? NULL : "is truncated";
}

static bool write_all(int file, const char *image, uint64_t bytes)
{
    for (uint64_t done = 0; done < bytes;) {
        const ssize_t written = write(file, image + done, bytes - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : (uint64_t)written;
    }
    return true;
}

/* An object that cannot be unloaded, like many in C++, keeps its name after its file is closed.
 * Moves to a descriptor whose name none has. */
static bool choose_name(loaded_object *self)
{
    for (;;) {
        snprintf(self->name, sizeof self->name, "/proc/self/fd/%d", self->file);
        void *namesake = dlopen(self->name, RTLD_LAZY | RTLD_NOLOAD);
        if (!namesake)
            return true;
        dlclose(namesake);
        const int next = fcntl(self->file, F_DUPFD_CLOEXEC, self->file + 1);
        if (next < 0)
            return false;
        close(self->file);
        self->file = next;
    }
}

/* The loader's message, without the name that means nothing to the user. */
static const char *loader_error(const loaded_object *self)
{
    const char *text = dlerror();
    const size_t length = strlen(self->name);
    if (!text)
        return "the dynamic loader gives no reason";
    return strncmp(text, self->name, length) == 0 && text[length] == ':' ? text + length + 2 : text;
}

static dp_status open_copy(loaded_object *self, const void *image, uint64_t bytes)
{
    self->file = memfd_create("devplug-module", MFD_CLOEXEC);
    if (self->file < 0 || !write_all(self->file, image, bytes) || !choose_name(self))
        return dp_fail(DP_ERROR_SYSTEM, "copying the image to a memory file: %s", strerror(errno));
    if (access(self->name, R_OK) != 0)
        return dp_fail(DP_ERROR_SYSTEM, "%s: %s; modules need /proc", self->name, strerror(errno));
    self->library = dlopen(self->name, RTLD_NOW | RTLD_LOCAL);
    if (!self->library)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the image does not load: %s",
                       loader_error(self));
    return DP_OK;
}

static void discard(loaded_object *self)
{
    if (self->file >= 0)
        close(self->file);
    free(self);
}

dp_status cpu_object_load(void *context, const void *image, uint64_t bytes, const char *path,
                          void **out_object)
{
    (void)context;
    (void)path;
    const char *problem = inspect(image, bytes);
    if (problem)
        return dp_fail(DP_ERROR_INVALID_ARGUMENT, "the image %s", problem);
    loaded_object *self = calloc(1, sizeof *self);
    if (!self)
        return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no memory for a module");
    const dp_status status = open_copy(self, image, bytes);
    if (status == DP_OK)
        *out_object = self;
    else
        discard(self);
    return status;
}

dp_status cpu_object_unload(void *context, void *object)
{
    (void)context;
    loaded_object *self = object;
    dp_status status = DP_OK;
    if (dlclose(self->library) != 0)
        status = dp_fail(DP_ERROR_SYSTEM, "unloading the module: %s", loader_error(self));
    discard(self);
    return status;
}

dp_status cpu_object_find(void *object, const char *name, cpu_code **out_code)
{
    const loaded_object *self = object;
    void *address = dlsym(self->library, name);
    if (!address)
        return dp_fail(DP_ERROR_NOT_FOUND,
                       "the module has no function %s; one must be visible, not static, and in "
                       "C++ extern \"C\"",
                       name);
    Dl_info place;
    const ElfW(Sym) *symbol = NULL;
    const bool placed = dladdr1(address, &place, (void **)&symbol, RTLD_DL_SYMENT);
    if (placed && strcmp(place.dli_fname, self->name) != 0)
        return dp_fail(DP_ERROR_NOT_FOUND, "the module has no function %s; that name is from %s",
                       name, place.dli_fname);
    /* A thread's variable lies in no object. The version that an ifunc chose has no symbol. */
    if (!placed || (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT))
        return dp_fail(DP_ERROR_NOT_FOUND, "the module has no function %s; that is a variable",
                       name);
    *out_code = (cpu_code *)address;
    return DP_OK;
}
