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

#include "map_words.h"

MAP_LONG_UNARY(erfc)
MAP_LONG_BINARY(pow)

#define real_acos gpu_acos
#define real_asin gpu_asin
#define real_atan gpu_atan
#define real_cos gpu_cos
#define real_erf gpu_erf
#define real_exp gpu_exp
#define real_expm1 gpu_expm1
#define real_log gpu_log
#define real_log1p gpu_log1p
#define real_normal(x) (0.5 * long_erfc(-0.7071067811865476 * (x)))
#define real_pow long_pow
#define real_sigmoid(x) (1 / (1 + gpu_exp(-(x))))
#define real_sin gpu_sin
#define real_tan gpu_tan
#define real_tanh gpu_tanh

#include "../formulas/real.h"

#include "map.h"

MAP_SHARED_ENTRIES(packed, 1)
#endif
