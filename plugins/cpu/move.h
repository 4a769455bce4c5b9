/* Copies of elements of any dtype, bit for bit. */
#ifndef CPU_MOVE_H
#define CPU_MOVE_H

#include "rows.h"

void cpu_copy_row(const cpu_row *target, const cpu_row *source, int64_t length);

/* The same, past the cache. False, with nothing done, unless the target is whole cache lines. */
bool cpu_stream_row(const cpu_row *target, const cpu_row *source, int64_t length);

/* On all threads. `source` broadcasts to `target`. */
void cpu_copy_tensor(const dp_tensor *target, const dp_tensor *source);

/* Sets every element to the one at `element`, on all threads. */
void cpu_fill_tensor(const dp_tensor *target, const void *element);

#endif
