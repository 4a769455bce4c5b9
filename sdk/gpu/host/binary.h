/* Reading a binary that may be cut short or damaged. */
#ifndef GPU_BINARY_H
#define GPU_BINARY_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct gpu_bytes {
    const char *data;
    uint64_t count;
} gpu_bytes;

/* Each of these is false if it would pass the end of `whole`. */
bool gpu_bytes_part(gpu_bytes whole, uint64_t offset, uint64_t count, gpu_bytes *out_part);
bool gpu_bytes_read(gpu_bytes whole, uint64_t offset, uint64_t count, void *target);
bool gpu_bytes_start_with(gpu_bytes whole, const char *text);

/* The header of a 64-bit ELF file's section. */
bool gpu_elf_section(gpu_bytes file, const Elf64_Ehdr *header, uint64_t index,
                     Elf64_Shdr *out_section);
/* Whether the file holds all that its headers name. */
bool gpu_elf_is_whole(gpu_bytes file, const Elf64_Ehdr *header);

#endif
