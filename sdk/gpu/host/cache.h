/* Keeps what is slow to make, such as compiled kernels, on disk between runs. Any thread and any
 * number of processes may use it at once. ../README.md has the folder and the format. */
#ifndef GPU_CACHE_H
#define GPU_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A hash of all that an entry depends on. */
typedef struct gpu_cache_key {
    const char *plugin; /* names the entry's folder */
    unsigned __int128 hash;
} gpu_cache_key;

gpu_cache_key gpu_cache_key_of(const char *plugin);
void gpu_cache_key_add(gpu_cache_key *key, const void *data, size_t bytes);

/* False if the entry is absent, damaged or of another format. The caller frees *out_data. */
bool gpu_cache_read(const gpu_cache_key *key, void **out_data, size_t *out_bytes);

/* Replaces the entry atomically. The first failure in a process is logged as a warning. */
void gpu_cache_write(const gpu_cache_key *key, const void *data, size_t bytes);

#endif
