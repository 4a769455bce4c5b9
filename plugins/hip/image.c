#include "image.h"

#include <string.h>

#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
#define COMPRESSED_MAGIC "CCOB"

/* Its name follows, such as hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-. */
typedef struct {
    uint64_t offset;
    uint64_t bytes;
    uint64_t name_bytes;
} bundle_entry;

static const char *code_problem(gpu_bytes code)
{
    Elf64_Ehdr header;
    if (!gpu_bytes_read(code, 0, sizeof header, &header))
        return "is a truncated ELF file";
    if (header.e_machine != EM_AMDGPU || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_type != ET_DYN)
        return "is an ELF file but not a code object; build it with hipcc --genco";
    return gpu_elf_is_whole(code, &header) ? NULL : "is a truncated code object";
}

static bool names_chip(gpu_bytes name, const char *chip)
{
    const char *features = memchr(name.data, ':', name.count);
    const size_t end = features ? (size_t)(features - name.data) : name.count;
    const size_t length = strlen(chip);
    return end > length && name.data[end - length - 1] == '-' &&
           memcmp(name.data + end - length, chip, length) == 0;
}

static const char *bundle_problem(gpu_bytes image, const char *chip, gpu_bytes *out_code)
{
    uint64_t offset = strlen(BUNDLE_MAGIC);
    uint64_t count = 0;
    bool whole = gpu_bytes_read(image, offset, sizeof count, &count);
    for (offset += sizeof count; whole && count > 0; count--) {
        bundle_entry entry = {0};
        gpu_bytes name;
        gpu_bytes code;
        whole = gpu_bytes_read(image, offset, sizeof entry, &entry) &&
                gpu_bytes_part(image, offset + sizeof entry, entry.name_bytes, &name) &&
                gpu_bytes_part(image, entry.offset, entry.bytes, &code);
        if (whole && names_chip(name, chip))
            *out_code = code;
        offset += sizeof entry + entry.name_bytes;
    }
    if (!whole)
        return "is a truncated bundle";
    return out_code->data ? code_problem(*out_code) : NULL;
}

/* After the magic, a version and a method, the header has the whole size: in 4 bytes in version 2,
 * and in 8 from version 3. */
static const char *compressed_problem(gpu_bytes image)
{
    uint16_t version = 0;
    uint64_t bytes = 0;
    if (gpu_bytes_read(image, 4, sizeof version, &version) && version < 2)
        return "is a compressed bundle that hides its size; build it without --offload-compress";
    if (!gpu_bytes_read(image, 8, version == 2 ? 4 : 8, &bytes) || bytes > image.count)
        return "is a truncated bundle";
    return NULL;
}

bool hip_image_is_compressed(gpu_bytes image)
{
    return gpu_bytes_start_with(image, COMPRESSED_MAGIC);
}

const char *hip_image_problem(gpu_bytes image, const char *chip, gpu_bytes *out_code)
{
    *out_code = (gpu_bytes){0};
    if (gpu_bytes_start_with(image, ELFMAG)) {
        *out_code = image;
        return code_problem(image);
    }
    if (gpu_bytes_start_with(image, BUNDLE_MAGIC))
        return bundle_problem(image, chip, out_code);
    if (hip_image_is_compressed(image))
        return compressed_problem(image);
    return "is not a code object or a whole bundle of them; build it with hipcc --genco";
}
