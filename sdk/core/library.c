#include "library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define broken(...) dpi_error(DP_ERROR_PLUGIN, __VA_ARGS__)

/* The linker's name for the ELF header of the file that holds this code. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static const char *machine_name(const ElfW(Ehdr) * header)
{
    static const char *const names[] = {
        [EM_386] = "x86",         [EM_X86_64] = "x86-64",    [EM_ARM] = "32-bit Arm",
        [EM_AARCH64] = "AArch64", [EM_PPC64] = "PowerPC 64", [EM_RISCV] = "RISC-V"};
    const char *name = header->e_machine < DP_COUNT_OF(names) ? names[header->e_machine] : NULL;
    return name ? name : "an unknown one";
}

static bool is_whole(int descriptor, const ElfW(Ehdr) * header, uint64_t bytes)
{
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        const off_t place = (off_t)(header->e_phoff + i * sizeof segment);
        if (pread(descriptor, &segment, sizeof segment, place) != sizeof segment)
            return false;
        if (segment.p_type == PT_LOAD &&
            (segment.p_offset > bytes || segment.p_filesz > bytes - segment.p_offset))
            return false;
    }
    return true;
}

/* dlopen says that a library for another machine does not exist, and dies of SIGBUS in one that is
 * cut short. It explains the other flaws well enough. */
static dp_status check_contents(int descriptor, const char *path, uint64_t bytes)
{
    ElfW(Ehdr) header;
    if (pread(descriptor, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return DP_OK;
    if (header.e_machine != own_header.e_machine)
        return broken("cannot load %s: it was built for another architecture (%s, not %s)", path,
                      machine_name(&header), machine_name(&own_header));
    if (header.e_ident[EI_CLASS] == own_header.e_ident[EI_CLASS] &&
        !is_whole(descriptor, &header, bytes))
        return broken("cannot load %s: the file is cut short; install it again", path);
    return DP_OK;
}

static dp_status check_file(int descriptor, const char *path)
{
    struct stat file;
    if (fstat(descriptor, &file) != 0)
        return broken("cannot load %s: %m", path);
    if (!S_ISREG(file.st_mode))
        return broken("cannot load %s: it is not a regular file", path);
    if (file.st_mode & S_IWOTH)
        return broken("refusing %s, which anyone may write to; run chmod o-w on it", path);
    return check_contents(descriptor, path, (uint64_t)file.st_size);
}

dp_status dpi_library_open(const char *path, void **out_library)
{
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return broken("cannot load %s: %m", path);
    const dp_status status = check_file(descriptor, path);
    close(descriptor);
    if (status != DP_OK)
        return status;
    *out_library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    return *out_library ? DP_OK : broken("cannot load the library: %s", dlerror());
}
