/* The elementwise kernels of f64. */
#include "kernel.h"

#if GPU_HAS_F64
#define MAP_DTYPE GPU_F64

typedef double real;
typedef uint64_t map_bits;
#define map_from_bits gpu_double_from_bits
#define map_to_bits gpu_bits_from_double
#define REAL(constant) (constant)
#define REAL_EXACT_QUOTIENT 0x1p50
#define REAL_IS_DOUBLE 1

#include "plain.h"

MAP_LONG_UNARY(erfc)

#define real_acos straight_acos
#define real_asin straight_asin
#define real_atan gpu_atan
#define real_cos gpu_cos
#define real_erf gpu_erf
#define real_exp gpu_exp
#define real_expm1 gpu_expm1
#define real_log any_log
#define real_log1p any_log1p
#define real_normal(x) (0.5 * long_erfc(-0.7071067811865476 * (x)))
#define real_pow any_power
#define real_sigmoid(x) (1 / (1 + gpu_exp(-(x))))
#define real_sin gpu_sin
#define real_tan gpu_tan
#define real_tanh straight_tanh

#include "../formulas/real.h"

#include "map.h"

#define FORMULA(name, form, dtypes, ...) IF_REAL(dtypes, MAP_OWN_ENTRY(name, form))
#include "../formulas/list.h"
#endif
