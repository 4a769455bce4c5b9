/* For kernels whose results depend on an element's number in row-major order: a walk over those
 * numbers on all threads, and the elements of a range of them as a row without gaps. */
#ifndef CPU_CHUNKS_H
#define CPU_CHUNKS_H

#include "rows.h"

enum { CPU_CHUNK = 1024 };

/* Room for a chunk of any dtype. */
typedef struct {
    _Alignas(64) char bytes[CPU_CHUNK * 8];
} cpu_chunk;

/* `first` is a multiple of CPU_CHUNK, and `count` at most that. */
typedef void cpu_chunk_function(const void *user, int64_t first, int64_t count);

/* `grain` is how many elements are worth a task. */
void cpu_walk_chunks(cpu_chunk_function *function, const void *user, int64_t total, int64_t grain);

/* Where to write the elements from `first` on: in a contiguous tensor itself, else in `spare`. */
cpu_row cpu_chunk_row(const dp_tensor *tensor, int64_t first, cpu_chunk *spare);

/* The same row, holding the elements. */
cpu_row cpu_chunk_read(const dp_tensor *tensor, int64_t first, int64_t count, cpu_chunk *spare);

/* Completes the writing of what cpu_chunk_row gave. */
void cpu_chunk_write(const dp_tensor *tensor, int64_t first, int64_t count, cpu_row row);

#endif
