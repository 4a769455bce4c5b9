/* Reductions whose terms need not be widened: elements are combined in their own dtype. The inner
 * loops have a fixed count, for which the compiler uses vectors. */
#include "reduce/fold.h"

enum { GROUP = 64, AHEAD = 4096 /* bytes */ };

/* Defines a cpu_merger that makes each `a` the `result` of itself and `b`. */
#define MERGER(name, type, result)                                                                 \
    static void name(void *restrict all, const void *restrict terms, int64_t count)                \
    {                                                                                              \
        typedef type element;                                                                      \
        element *left = all;                                                                       \
        const element *right = terms;                                                              \
        for (; count >= GROUP; count -= GROUP, left += GROUP, right += GROUP) {                    \
            for (size_t at = 0; at < GROUP * sizeof(element); at += 64)                            \
                __builtin_prefetch((const char *)right + at + AHEAD);                              \
            for (int i = 0; i < GROUP; i++) {                                                      \
                const element a = left[i], b = right[i];                                           \
                left[i] = (element)(result);                                                       \
            }                                                                                      \
        }                                                                                          \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const element a = left[i], b = right[i];                                               \
            left[i] = (element)(result);                                                           \
        }                                                                                          \
    }

/* Defines a cpu_condenser likewise. Terms may count twice, so the last step overlaps. */
#define CONDENSER(name, type, result)                                                              \
    INLINE type name##_step(type earlier, const type *terms, int64_t count)                        \
    {                                                                                              \
        type a = terms[0], b;                                                                      \
        for (size_t at = 0; at < count * sizeof(type); at += 64)                                   \
            __builtin_prefetch((const char *)terms + at + AHEAD);                                  \
        for (int64_t i = 0; i < count; i++) {                                                      \
            b = terms[i];                                                                          \
            a = (type)(result);                                                                    \
        }                                                                                          \
        b = earlier;                                                                               \
        return (type)(result);                                                                     \
    }                                                                                              \
    static void name(void *restrict all, const void *restrict terms, int64_t count)                \
    {                                                                                              \
        typedef type element;                                                                      \
        enum { SHORT = CPU_CONDENSED / sizeof(element), MIDDLE = 4 * SHORT, LONG = 16 * SHORT };   \
        const element *next = terms;                                                               \
        element own = *next;                                                                       \
        for (; count >= LONG; count -= LONG, next += LONG)                                         \
            own = name##_step(own, next, LONG);                                                    \
        for (; count >= MIDDLE; count -= MIDDLE, next += MIDDLE)                                   \
            own = name##_step(own, next, MIDDLE);                                                  \
        for (; count > 0; count -= SHORT, next += SHORT)                                           \
            own = name##_step(own, count < SHORT ? next + count - SHORT : next, SHORT);            \
        memcpy(all, &own, sizeof own);                                                             \
    }

#define EXTREMES(name, type)                                                                       \
    MERGER(max_##name, type, b > a ? b : a)                                                        \
    MERGER(min_##name, type, b < a ? b : a)

#define NARROW_EXTREMES(name, type)                                                                \
    EXTREMES(name, type)                                                                           \
    CONDENSER(row_max_##name, type, b > a ? b : a)                                                 \
    CONDENSER(row_min_##name, type, b < a ? b : a)

NARROW_EXTREMES(u8, uint8_t)
NARROW_EXTREMES(i8, int8_t)
NARROW_EXTREMES(i16, int16_t)
NARROW_EXTREMES(i32, int32_t)
EXTREMES(i64, int64_t)
MERGER(max_f64, double, (b > a) | (isnan(b) != 0) ? b : a)
MERGER(min_f64, double, (b < a) | (isnan(b) != 0) ? b : a)
MERGER(add_f64, double, a + b)
MERGER(multiply_f64, double, (a * b))
MERGER(add_i64, uint64_t, a + b)
MERGER(multiply_i64, uint64_t, (a * b))

cpu_condenser *PER_ISA(cpu_condenser_of)(cpu_reduction kind, dp_dtype dtype)
{
    if ((dtype == DP_BOOL || dtype == DP_U8) &&
        (kind.how == FOLD_EXTREME || kind.how == FOLD_TRUTH))
        return kind.flips ? row_min_u8 : row_max_u8;
    if (kind.how != FOLD_EXTREME)
        return NULL;
    if (dtype == DP_I8)
        return kind.flips ? row_min_i8 : row_max_i8;
    if (dtype == DP_I16)
        return kind.flips ? row_min_i16 : row_max_i16;
    if (dtype == DP_I32)
        return kind.flips ? row_min_i32 : row_max_i32;
    return NULL;
}

cpu_merger *PER_ISA(cpu_merger_of)(cpu_reduction kind, dp_dtype dtype)
{
    static const struct {
        dp_dtype dtype;
        cpu_merger *max, *min, *add, *multiply;
    } mergers[] = {
        {DP_BOOL, max_u8, min_u8, NULL, NULL},
        {DP_U8, max_u8, min_u8, NULL, NULL},
        {DP_I8, max_i8, min_i8, NULL, NULL},
        {DP_I16, max_i16, min_i16, NULL, NULL},
        {DP_I32, max_i32, min_i32, NULL, NULL},
        {DP_I64, max_i64, min_i64, add_i64, multiply_i64},
        {DP_F64, max_f64, min_f64, add_f64, multiply_f64},
    };
    const bool is_unsigned = dtype == DP_BOOL || dtype == DP_U8;
    for (size_t i = 0; i < DP_COUNT_OF(mergers); i++) {
        if (mergers[i].dtype != dtype)
            continue;
        if (kind.how == FOLD_EXTREME || (kind.how == FOLD_TRUTH && is_unsigned))
            return kind.flips ? mergers[i].min : mergers[i].max;
        if (kind.how <= FOLD_MULTIPLY)
            return kind.how == FOLD_ADD ? mergers[i].add : mergers[i].multiply;
    }
    return NULL;
}
