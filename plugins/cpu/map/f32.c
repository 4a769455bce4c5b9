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

/* As vpolynomial, in two chains of half the length, for formulas that are little else. */
INLINE real split_polynomial(real x, const float *coefficients, int count)
{
    real sums[2] = {vsplat(coefficients[0]), vsplat(coefficients[1])};
    UNROLLED
    for (int index = 2; index < count; index++)
        sums[index % 2] = vfma(sums[index % 2], x * x, vsplat(coefficients[index]));
    return vfma(sums[count % 2], x, sums[1 - count % 2]);
}

/* 1 - 2^(x P(x)), where the fraction f of that power gives 1 + f Q(f). Taking the 1 off first keeps
 * the precision near 0. Both are minimax fits, P up to 4. */
INLINE real real_erf(real x)
{
    static const float fit[] = {-5.87222967e-05F, 0.00054961635F, -0.00180573913F, -0.00029699938F,
                                0.0278755017F,    -0.148329899F,  -0.918443441F,   -1.62790704F};
    static const float series[] = {0.00015403521F, 0.00133907411F, 0.00961823761F,
                                   0.0555035733F,  0.240226492F,   0.693147182F};
    const float rounder = 0x1.8p23F + 127;
    const real size = vmin(REAL(4), vabs(x)), slope = split_polynomial(size, fit, DP_COUNT_OF(fit));
    const real rounded = vfma(size, slope, REAL(rounder));
    const real fraction = vfma(size, slope, rounder - rounded);
    const real scale = (real)((vuint)rounded << 23);
    return real_copysign(
        vfma(split_polynomial(fraction, series, DP_COUNT_OF(series)), scale * fraction, scale - 1),
        x);
}

/* Quicker than vgelu's, with an absolute error only. 2 to the power of the fit is taken as in vexp.
 */
INLINE real real_normal(real x)
{
    static const float fit[] = {NORMAL_TAIL_FIT};
    static const float series[] = {0.00132647273F, 0.00967151265F, 0.0555073374F,
                                   0.240222421F,   0.693146978F,   1};
    const float rounder = 0x1.8p23F + 127;
    const real size = vmin(REAL(40), vabs(x)); /* the polynomial is NaN at infinity */
    const real power = vmax(REAL(-127), split_polynomial(size, fit, DP_COUNT_OF(fit)));
    const real rounded = power + rounder;
    const real tail = split_polynomial(power - (rounded - rounder), series, DP_COUNT_OF(series)) *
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
#if defined(CPU_BUILD_AVX512) || defined(CPU_BUILD_AVX2)
    vuint rounded[2];
    UNROLLED
    for (int i = 0; i < 2; i++) {
        const vuint bits = (vuint)pair[i];
        rounded[i] =
            (vuint)vunless_nan(pair[i], (real)(bits + 0x7fff + (bits >> 16 & 1)), REAL(NAN));
    }
#endif
#if defined(CPU_BUILD_AVX512)
    const vint odd = vlanes() * 0x40004 + 0x30001;
    return (real)_mm512_permutex2var_epi16((__m512i)rounded[0], (__m512i)odd, (__m512i)rounded[1]);
#elif defined(CPU_BUILD_AVX2)
    return (real)_mm256_permute4x64_epi64(
        _mm256_packus_epi32((__m256i)(rounded[0] >> 16), (__m256i)(rounded[1] >> 16)), 0xd8);
#else
    const vshort halves[2] = {vto_bf16(pair[0]), vto_bf16(pair[1])};
    return vload(halves);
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
