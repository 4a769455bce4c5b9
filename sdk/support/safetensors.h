/* The safetensors format. After false or NULL, failure_message() names the file and the cause. */
#ifndef DEVPLUG_SUPPORT_SAFETENSORS_H
#define DEVPLUG_SUPPORT_SAFETENSORS_H

#include "failure.h"
#include "output_file.h"

/* The headers of the largest checkpoints are under 2 MiB. */
enum { SAFETENSORS_MAX_HEADER_MIB = 16 };

typedef struct safetensors_entry {
    const char *name;
    dp_tensor tensor; /* contiguous; `data` is NULL when reading and host memory when writing */
    uint64_t offset;  /* of the data in the file; set by the reader and the writer */
} safetensors_entry;

typedef struct safetensors_file safetensors_file;

/* Checks the whole header: every entry has a dtype and rank that devplug has and a size that fits
 * 63 bits, and together they cover the rest of the file exactly. */
safetensors_file *safetensors_open(const char *path);
/* NULL is ignored. */
void safetensors_close(safetensors_file *file);

const char *safetensors_path(const safetensors_file *file);

/* Entries are owned by the file and sorted by name. Both give NULL, and no message, for none. */
const safetensors_entry *safetensors_at(const safetensors_file *file, size_t index);
const safetensors_entry *safetensors_find(const safetensors_file *file, const char *name);

/* Reads `bytes` of an entry's data, starting `offset` bytes into it. Any thread may call it. */
bool safetensors_read(const safetensors_file *file, const safetensors_entry *entry, uint64_t offset,
                      void *target, uint64_t bytes);

/* Writes a whole file, or leaves `path` as it was. */
bool safetensors_save(const char *path, safetensors_entry *entries, size_t count);

/* For data that comes in pieces: writes only the header, and sets each entry's offset. The header
 * is padded to 256 bytes, so a short one can be written again with other shapes. */
bool safetensors_write_header(output_file *file, safetensors_entry *entries, size_t count);

#endif
