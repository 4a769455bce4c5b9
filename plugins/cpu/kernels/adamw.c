/* adamw, in one pass. */
#include "kernels/kernels.h"
#include "vector/access.h"

#include <math.h>

enum { PARAM, GRAD, EXP_AVG, EXP_AVG_SQ };

typedef struct {
    float beta1, rest1, beta2, rest2; /* a rest is 1 - beta, rounded once */
    float eps, kept, step_size, correction;
} factors;

INLINE vfloat root_of(vfloat x)
{
#if defined(CPU_BUILD_AVX512)
    return _mm512_sqrt_ps(x);
#elif defined(CPU_BUILD_AVX2)
    return _mm256_sqrt_ps(x);
#else
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = sqrtf(x[lane]);
    return x;
#endif
}

INLINE void update(dp_dtype dense, const cpu_rows *rows)
{
    const factors by = *(const factors *)rows->user;
    const cpu_row params = rows->row[PARAM], grads = rows->row[GRAD];
    const cpu_row firsts = rows->row[EXP_AVG], seconds = rows->row[EXP_AVG_SQ];
    const int64_t length = rows->length;
    for (int64_t i = 0; i < length; i += LANES) {
        const vfloat param = load(dense, params, i, length), grad = load(dense, grads, i, length);
        const vfloat m = by.beta1 * load(dense, firsts, i, length) + by.rest1 * grad;
        const vfloat v = by.beta2 * load(dense, seconds, i, length) + by.rest2 * grad * grad;
        const vfloat spread = root_of(v) * by.correction + by.eps;
        store(dense, params, i, length, param * by.kept - by.step_size * (m / spread));
        store(dense, firsts, i, length, m);
        store(dense, seconds, i, length, v);
    }
}

static void update_rows(const cpu_rows *rows)
{
    specialize(update, rows);
}

static dp_status run(const dp_call *call)
{
    const dp_value *args = call->args;
    const double beta1 = args[DP_ADAMW_BETA1].as.real, beta2 = args[DP_ADAMW_BETA2].as.real;
    const double step = fmax((double)args[DP_ADAMW_STEP].as.integer, 1);
    const double lr = args[DP_ADAMW_LR].as.real;
    const factors by = {.beta1 = (float)beta1,
                        .rest1 = (float)(1 - beta1),
                        .beta2 = (float)beta2,
                        .rest2 = (float)(1 - beta2),
                        .eps = (float)args[DP_ADAMW_EPS].as.real,
                        .kept = (float)(1 - lr * args[DP_ADAMW_WEIGHT_DECAY].as.real),
                        .step_size = (float)(lr / (1 - pow(beta1, step))),
                        .correction = (float)(1 / sqrt(1 - pow(beta2, step)))};
    cpu_walk_elements(
        &(cpu_walk){.user = &by,
                    .function = update_rows,
                    .operands = {[PARAM] = dp_call_tensor(call, DP_ADAMW_PARAM),
                                 [GRAD] = dp_call_tensor(call, DP_ADAMW_GRAD),
                                 [EXP_AVG] = dp_call_tensor(call, DP_ADAMW_EXP_AVG),
                                 [EXP_AVG_SQ] = dp_call_tensor(call, DP_ADAMW_EXP_AVG_SQ)}});
    return DP_OK;
}

const dp_kernel PER_ISA(cpu_adamw_kernels)[] = {
    DP_KERNEL(ADAMW, .dtypes = cpu_float_dtypes, .run = run),
    {0},
};
