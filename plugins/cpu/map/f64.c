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

LIBRARY(erf)
LIBRARY(erfc)
LIBRARY(exp)
LIBRARY(tanh)

#define real_normal(x) (0.5 * real_erfc(-M_SQRT1_2 * (x)))
#define real_sigmoid(x) (1 / (1 + real_exp(-(x))))

INLINE void load_pair(dp_dtype dtype, const char *source, real pair[2])
{
    (void)dtype;
    pair[0] = (real)vload(source);
    pair[1] = (real)vload(source + sizeof(real));
}

INLINE void store_pair(map_operand out, int64_t index, bool streamed, const real pair[2])
{
    store_vector(out.data + 8 * index, streamed, pair[0]);
    store_vector(out.data + 8 * (index + REAL_LANES), streamed, pair[1]);
}

#include "map/real_loops.h"
