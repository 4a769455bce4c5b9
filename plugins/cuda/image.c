#include "image.h"

#include <string.h>

#include <host/binary.h>

#define FATBIN_MAGIC "\x50\xed\x55\xba"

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

static const char *cubin_problem(gpu_bytes image)
{
    Elf64_Ehdr header;
    if (!gpu_bytes_read(image, 0, sizeof header, &header))
        return "is a truncated ELF file";
    if (header.e_machine != EM_CUDA || header.e_ident[EI_CLASS] != ELFCLASS64)
        return "is an ELF file but not a cubin; build it with nvcc -cubin, -fatbin or -ptx";
    return gpu_elf_is_whole(image, &header) ? NULL : "is a truncated cubin";
}

static bool is_whole_fatbin(gpu_bytes image)
{
    fatbin_header header;
    gpu_bytes body;
    if (!gpu_bytes_read(image, 0, sizeof header, &header) ||
        !gpu_bytes_part(image, header.header_bytes, header.body_bytes, &body))
        return false;
    for (uint64_t offset = 0; offset < body.count;) {
        fatbin_entry entry;
        gpu_bytes code;
        if (!gpu_bytes_read(body, offset, sizeof entry, &entry) ||
            entry.header_bytes < sizeof entry ||
            !gpu_bytes_part(body, offset + entry.header_bytes, entry.body_bytes, &code))
            return false;
        offset += entry.header_bytes + entry.body_bytes;
    }
    return true;
}

const char *cuda_image_problem(const char *image, uint64_t bytes)
{
    const gpu_bytes whole = {image, bytes};
    if (gpu_bytes_start_with(whole, ELFMAG))
        return cubin_problem(whole);
    if (gpu_bytes_start_with(whole, FATBIN_MAGIC))
        return is_whole_fatbin(whole) ? NULL : "is a truncated fatbin";
    /* Before its first directive, PTX has only comments. Other bytes there could be the mark of
     * some format that makes the driver read on. */
    const char first = image[strspn(image, " \t\r\n")];
    if ((first == '/' || first == '.') && strstr(image, ".version"))
        return NULL;
    return "is not a cubin, a fatbin or PTX; build it with nvcc -cubin, -fatbin or -ptx";
}
