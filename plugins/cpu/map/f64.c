/* The elementwise loops of f64. */
#include "map/map.h"
#include "vector/vector.h"

typedef double scalar;
typedef double real __attribute__((vector_size(sizeof(vfloat))));
typedef int64_t mask __attribute__((vector_size(sizeof(vfloat))));

#if defined(CPU_BUILD_AVX512)
#define REAL_LANES 8
#elif defined(CPU_BUILD_AVX2)
#define REAL_LANES 4
#else
#define REAL_LANES 2
#endif
#define SUFFIXED(name) name
#define INTRINSIC_SUFFIX _pd
#define REAL_LOOPS PER_ISA(cpu_f64_loops)

#include "map/words.h"

LIBRARY(erfc)
LIBRARY(exp)
LIBRARY(tanh)

#define real_normal(x) (0.5 * real_erfc(-M_SQRT1_2 * (x)))
#define real_sigmoid(x) (1 / (1 + real_exp(-(x))))

INLINE real load_real(dp_dtype dtype, const char *source)
{
    (void)dtype;
    return (real)vload(source);
}

INLINE void store_real(map_operand out, int64_t index, bool streamed, real value)
{
    if (streamed)
        vstream((double *)out.data + index, (vfloat)value);
    else
        vstore((double *)out.data + index, (vfloat)value);
}

#include "map/real_loops.h"
