#include "bits.h"

#include "views.h"

/* The bits of an f32. */
enum { FRACTION = (1 << 23) - 1, EXPONENT_ONE = 1 << 23 };

static dp_value bits_of(dp_composer *steps, dp_value x)
{
    return dp_compose_as(steps, dp_reinterpret(steps, x, DP_I32), DP_I64);
}

static dp_value from_bits(dp_composer *steps, dp_value bits)
{
    return dp_reinterpret(steps, dp_compose_as(steps, bits, DP_I32), DP_F32);
}

typedef struct float_parts {
    dp_value head; /* the bits of the sign and the exponent */
    dp_value significand;
} float_parts;

static float_parts take_apart(dp_composer *steps, dp_value x)
{
    const dp_value bits = bits_of(steps, x);
    const dp_value fraction = DO(BITWISE_AND, bits, dp_int(FRACTION));
    return (float_parts){DO(BITWISE_AND, bits, dp_int(-EXPONENT_ONE), bits),
                         DO(ADD, fraction, dp_int(EXPONENT_ONE), fraction)};
}

/* For a normal x, y > 0 and quotient. The floor and the ceiling of the significands' quotient sum
 * to an odd number unless it is exact, so the cast sees no false tie. */
static dp_value normal_quotient(dp_composer *steps, dp_value x, dp_value y)
{
    enum { SHIFT = 38 };
    const float_parts top = take_apart(steps, x);
    const float_parts bottom = take_apart(steps, y);
    const dp_value wide = DO(MULTIPLY, top.significand, dp_int(INT64_C(1) << SHIFT));
    const dp_value below = DO(FLOOR_DIVIDE, wide, bottom.significand);
    DO(ADD, wide, DO(ADD, bottom.significand, dp_int(-1)), wide);
    DO(ADD, below, DO(FLOOR_DIVIDE, wide, bottom.significand, wide), wide);
    const dp_value bits = bits_of(steps, dp_compose_as(steps, wide, DP_F32));
    DO(ADD, bits, top.head, bits);
    DO(SUBTRACT, bits, DO(ADD, bottom.head, dp_int((int64_t)(SHIFT + 1) * EXPONENT_ONE)), bits);
    return from_bits(steps, bits);
}

static dp_value is_tiny(dp_composer *steps, dp_value x)
{
    return DO(LESS, DO(ABS, x), dp_float(0x1p-125));
}

dp_value dp_exact_quotient(dp_composer *steps, dp_value x, dp_value y)
{
    const dp_value rough = DO(DIVIDE, x, y);
    const dp_composer_mark mark = dp_compose_mark(steps);
    const dp_value one = dp_compose_full(steps, dp_float(1), DP_F32, SHAPE(1));
    const dp_value sign = DO(WHERE, DO(LESS, y, dp_float(0)), dp_float(-1), one);
    const dp_value lift = DO(WHERE, DO(LOGICAL_OR, is_tiny(steps, x), is_tiny(steps, y)),
                             DO(MULTIPLY, sign, dp_float(0x1p24)), sign);
    const dp_value exact = normal_quotient(steps, DO(MULTIPLY, x, lift), DO(MULTIPLY, y, lift));
    const dp_value finite = DO(ISFINITE, rough);
    DO(WHERE, DO(LOGICAL_AND, DO(LOGICAL_NOT, is_tiny(steps, rough)), finite), exact, rough, rough);
    steps->used = mark;
    return rough;
}

dp_value dp_next_power_of_two(dp_composer *steps, dp_value x)
{
    const dp_value bits = DO(ADD, bits_of(steps, x), dp_int(FRACTION));
    return DO(WHERE, DO(EQUAL, x, x),
              from_bits(steps, DO(BITWISE_AND, bits, dp_int(-EXPONENT_ONE))), x);
}
