/* Conversions of rows between any two dtypes, as `cast` defines them. */
#ifndef CPU_VECTOR_CONVERT_H
#define CPU_VECTOR_CONVERT_H

#include "rows.h"
#include "vector/vector.h"

/* Vectors of 64-bit elements that fill one register. */
enum { WIDE_LANES = LANES / 2 };
typedef double wide_reals __attribute__((vector_size(4 * LANES)));
typedef int64_t wide_integers __attribute__((vector_size(4 * LANES)));

INLINE wide_integers wide_select(wide_integers mask, wide_integers yes, wide_integers no)
{
    return (mask & yes) | (~mask & no);
}

/* At any strides. The rows are apart, or the very same. */
void PER_ISA(cpu_cast_row)(const cpu_row *target, const cpu_row *source, int64_t length);

#endif
