#include "binary.h"

#include <string.h>

bool gpu_bytes_part(gpu_bytes whole, uint64_t offset, uint64_t count, gpu_bytes *out_part)
{
    if (offset > whole.count || count > whole.count - offset)
        return false;
    *out_part = (gpu_bytes){whole.data + offset, count};
    return true;
}

bool gpu_bytes_read(gpu_bytes whole, uint64_t offset, uint64_t count, void *target)
{
    gpu_bytes part;
    if (!gpu_bytes_part(whole, offset, count, &part))
        return false;
    memcpy(target, part.data, count);
    return true;
}

bool gpu_bytes_start_with(gpu_bytes whole, const char *text)
{
    return whole.count >= strlen(text) && memcmp(whole.data, text, strlen(text)) == 0;
}

bool gpu_elf_section(gpu_bytes file, const Elf64_Ehdr *header, uint64_t index,
                     Elf64_Shdr *out_section)
{
    return header->e_shoff <= file.count &&
           gpu_bytes_read(file, header->e_shoff + index * sizeof *out_section, sizeof *out_section,
                          out_section);
}

/* NVIDIA's own types for uninitialised memory have a size but, like SHT_NOBITS, no contents. */
static bool has_contents(const Elf64_Shdr *section)
{
    return section->sh_type != SHT_NOBITS && section->sh_type != SHT_NULL &&
           !(section->sh_type >= SHT_LOPROC && section->sh_flags & SHF_WRITE);
}

bool gpu_elf_is_whole(gpu_bytes file, const Elf64_Ehdr *header)
{
    gpu_bytes part;
    Elf64_Shdr section;
    if (!gpu_bytes_part(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), &part))
        return false;
    /* A count too large for the header is the size of the first section. */
    uint64_t count = header->e_shnum ? header->e_shnum : 1;
    for (uint64_t i = 0; i < count; i++) {
        if (!gpu_elf_section(file, header, i, &section))
            return false;
        if (i == 0 && header->e_shnum == 0)
            count = section.sh_size;
        if (has_contents(&section) &&
            !gpu_bytes_part(file, section.sh_offset, section.sh_size, &part))
            return false;
    }
    return true;
}
