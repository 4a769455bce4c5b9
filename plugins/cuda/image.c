#include "image.h"

#include <elf.h>
#include <stdbool.h>
#include <string.h>

#define FATBIN_MAGIC "\x50\xed\x55\xba"
enum { MAGIC_BYTES = 4 };

typedef struct {
    uint32_t magic;
    uint16_t version;
    uint16_t header_bytes;
    uint64_t body_bytes;
} fatbin_header;

/* How each of the images in a fatbin's body begins. */
typedef struct {
    uint16_t kind;
    uint16_t version;
    uint32_t header_bytes;
    uint64_t body_bytes;
} fatbin_entry;

static bool fits(uint64_t offset, uint64_t length, uint64_t bytes)
{
    return offset <= bytes && length <= bytes - offset;
}

/* Copies from the image, unless that would pass its end. */
static bool fetch(void *target, size_t length, const char *image, uint64_t offset, uint64_t bytes)
{
    if (!fits(offset, length, bytes))
        return false;
    memcpy(target, image + offset, length);
    return true;
}

/* NVIDIA's own types for uninitialised memory have a size but, like SHT_NOBITS, no contents. */
static bool has_contents(const Elf64_Shdr *section)
{
    return section->sh_type != SHT_NOBITS && section->sh_type != SHT_NULL &&
           !(section->sh_type >= SHT_LOPROC && section->sh_flags & SHF_WRITE);
}

static bool is_whole_cubin(const Elf64_Ehdr *header, const char *image, uint64_t bytes)
{
    Elf64_Shdr section;
    if (!fits(header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), bytes))
        return false;
    /* A count too large for the header is the size of the first section. */
    uint64_t count = header->e_shnum ? header->e_shnum : 1;
    for (uint64_t i = 0; i < count; i++) {
        if (!fetch(&section, sizeof section, image, header->e_shoff + i * sizeof section, bytes))
            return false;
        if (i == 0 && header->e_shnum == 0)
            count = section.sh_size;
        if (has_contents(&section) && !fits(section.sh_offset, section.sh_size, bytes))
            return false;
    }
    return true;
}

static const char *cubin_problem(const char *image, uint64_t bytes)
{
    Elf64_Ehdr header;
    if (!fetch(&header, sizeof header, image, 0, bytes))
        return "is a truncated ELF file";
    if (header.e_machine != EM_CUDA || header.e_ident[EI_CLASS] != ELFCLASS64)
        return "is an ELF file but not a cubin; build it with nvcc -cubin, -fatbin or -ptx";
    return is_whole_cubin(&header, image, bytes) ? NULL : "is a truncated cubin";
}

static bool is_whole_fatbin(const char *image, uint64_t bytes)
{
    fatbin_header header;
    if (!fetch(&header, sizeof header, image, 0, bytes) ||
        !fits(header.header_bytes, header.body_bytes, bytes))
        return false;
    const uint64_t end = header.header_bytes + header.body_bytes;
    for (uint64_t offset = header.header_bytes; offset < end;) {
        fatbin_entry entry;
        if (!fetch(&entry, sizeof entry, image, offset, end) || entry.header_bytes < sizeof entry ||
            !fits(offset + entry.header_bytes, entry.body_bytes, end))
            return false;
        offset += entry.header_bytes + entry.body_bytes;
    }
    return true;
}

const char *cuda_image_problem(const char *image, uint64_t bytes)
{
    if (bytes >= SELFMAG && memcmp(image, ELFMAG, SELFMAG) == 0)
        return cubin_problem(image, bytes);
    if (bytes >= MAGIC_BYTES && memcmp(image, FATBIN_MAGIC, MAGIC_BYTES) == 0)
        return is_whole_fatbin(image, bytes) ? NULL : "is a truncated fatbin";
    /* Before its first directive, PTX has only comments. Other bytes there could be the mark of
     * some format that makes the driver read on. */
    const char first = image[strspn(image, " \t\r\n")];
    if ((first == '/' || first == '.') && strstr(image, ".version"))
        return NULL;
    return "is not a cubin, a fatbin or PTX; build it with nvcc -cubin, -fatbin or -ptx";
}
