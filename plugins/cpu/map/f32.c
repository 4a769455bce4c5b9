/* The elementwise loops of f32, f16 and bf16. */
#include "map/map.h"
#include "vector/access.h"
#include "vector/functions.h"

typedef float scalar;
typedef vfloat real;
typedef vint mask;

#if defined(CPU_BUILD_AVX512)
#define REAL_LANES 16
#elif defined(CPU_BUILD_AVX2)
#define REAL_LANES 8
#else
#define REAL_LANES 4
#endif
#define SUFFIXED(name) name##f
#define INTRINSIC_SUFFIX _ps
#define REAL_LOOPS PER_ISA(cpu_f32_loops)

#include "map/words.h"

#define real_normal vnormal
#define real_sigmoid vsigmoid
#define real_tanh vtanh

/* vexp stops a little short of f32's range. */
INLINE real real_exp(real x)
{
    const mask far = vabs(x) > 87;
    const real part = vexp(pick(far, x * 0.5F, x));
    return part * pick(far, part, REAL(1));
}

INLINE real load_real(dp_dtype dtype, const char *source)
{
    return load_dense(dtype, source, 0, LANES);
}

INLINE void store_real(map_operand out, int64_t index, bool streamed, real value)
{
    store_dense(out.dtype, (cpu_row){.data = out.data, .streamed = streamed}, index, LANES, value);
}

#include "map/real_loops.h"
