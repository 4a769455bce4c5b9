/* Every elementwise operator, as expressions in its inputs x, y and z. The GPU kernels, the cpu
 * plugin's loops and both kernel tables come from these rows; ../README.md lists the words.
 *
 * FORMULA(operator, form, dtypes, for floats, for integers and bool)
 * VARIANT(number, name, and the same columns) replaces the formula above it in a call whose last
 * argument before the output is that number or choice.
 *
 * A file defines FORMULA, and VARIANT if that is to differ, and includes this one, which undefines
 * them. */
#ifndef VARIANT
#define VARIANT(number, ...) FORMULA(__VA_ARGS__)
#endif

/* clang-format off */
FORMULA(NEG, UNARY, NUMBERS, -x, WRAPPED(0, -, x))
FORMULA(ABS, UNARY, NUMBERS, real_abs(x), x < 0 ? WRAPPED(0, -, x) : x)
FORMULA(SIGN, UNARY, NUMBERS, sign_of(x), x > 1 ? 1 : x < -1 ? -1 : x)
FORMULA(FLOOR, UNARY, NUMBERS, real_floor(x), x)
FORMULA(CEIL, UNARY, NUMBERS, real_ceil(x), x)
FORMULA(ROUND, UNARY, NUMBERS, real_rint(x), x)
FORMULA(TRUNC, UNARY, NUMBERS, real_trunc(x), x)
FORMULA(RELU, UNARY, NUMBERS, pick(x < 0, REAL(0.0), x), x < 0 ? 0 : x)
FORMULA(ISNAN, TEST, NUMBERS, answer(IS_NAN(x)), 0)
FORMULA(ISINF, TEST, NUMBERS, answer(real_abs(x) == REAL_INFINITY), 0)
FORMULA(ISFINITE, TEST, NUMBERS, answer(real_abs(x) < REAL_INFINITY), 1)

FORMULA(SQRT, UNARY, REALS, real_sqrt(x), )
FORMULA(RSQRT, UNARY, REALS, real_rsqrt(x), )
FORMULA(RECIPROCAL, UNARY, REALS, real_inverse(x), )
FORMULA(EXP, UNARY, REALS, real_exp(x), )
FORMULA(EXPM1, UNARY, REALS, real_expm1(x), )
FORMULA(LOG, UNARY, REALS, real_log(x), )
FORMULA(LOG1P, UNARY, REALS, real_log1p(x), )
FORMULA(SIN, UNARY, REALS, real_sin(x), )
FORMULA(COS, UNARY, REALS, real_cos(x), )
FORMULA(TAN, UNARY, REALS, real_tan(x), )
FORMULA(ASIN, UNARY, REALS, real_asin(x), )
FORMULA(ACOS, UNARY, REALS, real_acos(x), )
FORMULA(ATAN, UNARY, REALS, real_atan(x), )
FORMULA(TANH, UNARY, REALS, real_tanh(x), )
FORMULA(ERF, UNARY, REALS, real_erf(x), )

FORMULA(SIGMOID, UNARY, REALS, real_sigmoid(x), )
FORMULA(SILU, UNARY, REALS, x * real_sigmoid(x), )
FORMULA(GELU, UNARY, REALS, x * real_normal(x), )
VARIANT(DP_GELU_TANH, GELU_TANH, UNARY, REALS, x * real_sigmoid(gelu_logit(x)), )
FORMULA(RELU_BWD, BINARY, REALS, pick(y <= 0, REAL(0.0), x), )
FORMULA(SIGMOID_BWD, BINARY, REALS, x * y * (1 - y), )
FORMULA(TANH_BWD, BINARY, REALS, x * (1 - y * y), )
FORMULA(SILU_BWD, BINARY, REALS, x * silu_slope(y), )
FORMULA(GELU_BWD, BINARY, REALS, x * gelu_slope(y), )
VARIANT(DP_GELU_TANH, GELU_TANH_BWD, BINARY, REALS, x * gelu_tanh_slope(y), )

FORMULA(ADD, BINARY, NUMBERS, x + y, WRAPPED(x, +, y))
FORMULA(SUBTRACT, BINARY, NUMBERS, x - y, WRAPPED(x, -, y))
FORMULA(MULTIPLY, BINARY, NUMBERS, x * y, WRAPPED(x, *, y))
FORMULA(DIVIDE, BINARY, REALS, x / y, )
FORMULA(FLOOR_DIVIDE, DIVISION, NUMBERS, floor_quotient(x, y), floor_quotient(x, y))
FORMULA(REMAINDER, DIVISION, NUMBERS, floor_remainder(x, y), floor_remainder(x, y))
FORMULA(POW, BINARY, NUMBERS, real_pow(x, y), power(x, y))
VARIANT(2, SQUARE, UNARY, NUMBERS, x * x, WRAPPED(x, *, x))
VARIANT(3, CUBE, UNARY, NUMBERS, x * x * x, WRAPPED(WRAPPED(x, *, x), *, x))
VARIANT(0.5, ROOT, UNARY, REALS, real_sqrt(root_base(x)), )
VARIANT(-0.5, INVERSE_ROOT, UNARY, REALS, real_rsqrt(root_base(x)), )
VARIANT(-1, INVERSE, UNARY, REALS, 1 / x, )
VARIANT(-2, INVERSE_SQUARE, UNARY, REALS, 1 / (x * x), )
FORMULA(MAXIMUM, BINARY, PLAIN, larger_of(x, y), larger_of(x, y))
FORMULA(MINIMUM, BINARY, PLAIN, smaller_of(x, y), smaller_of(x, y))

FORMULA(EQUAL, COMPARISON, PLAIN, answer(x == y), x == y)
FORMULA(NOT_EQUAL, COMPARISON, PLAIN, answer(x != y), x != y)
FORMULA(LESS, COMPARISON, PLAIN, answer(x < y), x < y)
FORMULA(LESS_EQUAL, COMPARISON, PLAIN, answer(x <= y), x <= y)
FORMULA(GREATER, COMPARISON, PLAIN, answer(x > y), x > y)
FORMULA(GREATER_EQUAL, COMPARISON, PLAIN, answer(x >= y), x >= y)

FORMULA(LOGICAL_NOT, UNARY, BOOLS, , x ^ 1)
FORMULA(LOGICAL_AND, BINARY, BOOLS, , x & y)
FORMULA(LOGICAL_OR, BINARY, BOOLS, , x | y)
FORMULA(LOGICAL_XOR, BINARY, BOOLS, , x ^ y)
FORMULA(BITWISE_AND, BINARY, BITS, , x & y)
FORMULA(BITWISE_OR, BINARY, BITS, , x | y)
FORMULA(BITWISE_XOR, BINARY, BITS, , x ^ y)

FORMULA(WHERE, SELECTION, PLAIN, pick(holds(x), y, z), x ? y : z)
FORMULA(CLIP, INTERVAL, NUMBERS, smaller_of(larger_of(x, y), z), smaller_of(larger_of(x, y), z))
/* clang-format on */

#undef FORMULA
#undef VARIANT
