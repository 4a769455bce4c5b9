/* The elementwise loops of f32, f16 and bf16. */
#include "map/map.h"
#include "vector/access.h"
#include "vector/functions.h"

#include <formulas/normal.h>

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

#define real_sigmoid vsigmoid
#define real_tanh vtanh

/* Quicker than vgelu's, with an absolute error only. 2 to the power of the fit is taken as in vexp.
 */
INLINE real real_normal(real x)
{
    static const float fit[] = {NORMAL_TAIL_FIT};
    static const float series[] = {0.00132647273F, 0.00967151265F, 0.0555073374F,
                                   0.240222421F,   0.693146978F,   1};
    const float rounder = 0x1.8p23F + 127;
    const real power = vmax(REAL(-127), vpolynomial(vabs(x), fit, DP_COUNT_OF(fit)));
    const real rounded = power + rounder;
    const real tail = vpolynomial(power - (rounded - rounder), series, DP_COUNT_OF(series)) *
                      (real)((vuint)rounded << 23);
    return pick(x < 0, tail, 1 - tail);
}

/* vexp stops a little short of f32's range. */
INLINE real real_exp(real x)
{
    const mask far = vabs(x) > 87;
    const real part = vexp(pick(far, x * 0.5F, x));
    return part * pick(far, part, REAL(1));
}

/* Rounds to nearest even in the upper half of each lane, and gathers those halves. */
INLINE real to_bf16_pair(const real pair[2])
{
#ifdef CPU_BUILD_AVX512
    __m512i rounded[2];
    UNROLLED
    for (int i = 0; i < 2; i++) {
        const vuint bits = (vuint)pair[i];
        rounded[i] =
            (__m512i)vunless_nan(pair[i], (real)(bits + 0x7fff + (bits >> 16 & 1)), REAL(NAN));
    }
    const vint odd = vlanes() * 0x40004 + 0x30001;
    return (real)_mm512_permutex2var_epi16(rounded[0], (__m512i)odd, rounded[1]);
#else
    const vshort halves[2] = {vto_bf16(pair[0]), vto_bf16(pair[1])};
#ifdef CPU_BUILD_AVX2
    return (real)_mm256_set_m128i((__m128i)halves[1], (__m128i)halves[0]);
#else
    return vload(halves);
#endif
#endif
}

INLINE void load_pair_as(dp_dtype dtype, const char *source, real pair[2])
{
    pair[0] = load_dense(dtype, source, 0, LANES);
    pair[1] = load_dense(dtype, source, LANES, LANES);
}

INLINE void load_pair(dp_dtype dtype, const char *source, real pair[2])
{
    if (dtype == DP_F32)
        load_pair_as(DP_F32, source, pair);
    else if (dtype == DP_BF16)
        load_pair_as(DP_BF16, source, pair);
    else
        load_pair_as(DP_F16, source, pair);
}

INLINE void store_pair(map_operand out, int64_t index, bool streamed, const real pair[2])
{
    if (out.dtype == DP_F32) {
        store_vector(out.data + 4 * index, streamed, pair[0]);
        store_vector(out.data + 4 * (index + LANES), streamed, pair[1]);
    } else if (out.dtype == DP_BF16) {
        store_vector(out.data + 2 * index, streamed, to_bf16_pair(pair));
    } else {
        const cpu_row row = {.data = out.data, .streamed = streamed};
        store_dense(DP_F16, row, index, LANES, pair[0]);
        store_dense(DP_F16, row, index + LANES, LANES, pair[1]);
    }
}

#include "map/real_loops.h"
