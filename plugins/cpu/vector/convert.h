/* Conversions of rows between any two dtypes, as `cast` defines them. */
#ifndef CPU_VECTOR_CONVERT_H
#define CPU_VECTOR_CONVERT_H

#include "rows.h"
#include "vector/wide.h"

/* At any strides. The rows are apart, or the very same. */
void PER_ISA(cpu_cast_row)(const cpu_row *target, const cpu_row *source, int64_t length);

#endif
