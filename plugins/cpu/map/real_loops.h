/* The table REAL_LOOPS, for a `real` that has all its words, `load_pair` and `store_pair`. */
#ifndef CPU_MAP_REAL_LOOPS_H
#define CPU_MAP_REAL_LOOPS_H

#include <formulas/real.h>

enum { AHEAD = 2048 /* bytes */ };

typedef int8_t truths __attribute__((vector_size(REAL_LANES)));

INLINE real load_truths(const char *source)
{
    truths bytes;
    memcpy(&bytes, source, sizeof bytes);
    return (real) __builtin_convertvector(bytes, mask);
}

INLINE void store_truths(char *target, real value)
{
#ifdef CPU_BUILD_AVX2
    /* The product moves each of four bits into a byte of its own. */
    const uint64_t bits = (uint64_t)INTRINSIC(movemask)(value);
    const uint64_t bytes = ((bits & 15) | bits >> 4 << 32) * 0x204081 & 0x0101010101010101;
#else
    const truths bytes = __builtin_convertvector((mask)value, truths) & 1;
#endif
    memcpy(target, &bytes, REAL_LANES);
}

INLINE void load_input(uint32_t form, const map_span *span, uint32_t input, int64_t index,
                       real pair[2])
{
    pair[0] = pair[1] = REAL(0);
    if (input >= (form & FORM_INPUTS))
        return;
    const char *source = span->in[input].data + index * span->in[input].bytes;
    for (size_t at = 0; at < 2 * sizeof(real); at += 64)
        __builtin_prefetch(source + at + AHEAD);
    if (input == 0 && form & FORM_TAKES_BOOL) {
        pair[0] = load_truths(source);
        pair[1] = load_truths(source + REAL_LANES);
    } else {
        load_pair(span->in[input].dtype, source, pair);
    }
}

/* One loop serves f32, f16 and bf16: the tests of dtypes always go the same way, and two vectors
 * share each. */
INLINE bool loop(uint32_t form, real (*formula)(real, real, real), const map_span *given)
{
    const map_span span = *given;
    for (int64_t i = 0; i < span.count; i += 2 * REAL_LANES) {
        real x[2], y[2], z[2];
        load_input(form, &span, 0, i, x);
        load_input(form, &span, 1, i, y);
        load_input(form, &span, 2, i, z);
        const real results[2] = {formula(x[0], y[0], z[0]), formula(x[1], y[1], z[1])};
        if (form & FORM_GIVES_BOOL) {
            store_truths(span.out.data + i, results[0]);
            store_truths(span.out.data + i + REAL_LANES, results[1]);
        } else {
            store_pair(span.out, i, span.streamed, results);
        }
    }
    return false;
}

#define FORMULA(name, form, dtypes, ...)                                                           \
    IF_REAL(                                                                                       \
        dtypes, static bool loop_##name(const map_span *span) {                                    \
            return loop(FORM_##form, formula_##name, span);                                        \
        })
#include <formulas/list.h>

map_loop *const REAL_LOOPS[ROW_COUNT] = {
#define FORMULA(name, form, dtypes, ...) IF_REAL(dtypes, [ROW_##name] = loop_##name, )
#include <formulas/list.h>
};

#endif
