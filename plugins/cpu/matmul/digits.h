/* Few rows of f16 or bf16 times a strip, in integers. Nothing is rounded on the way: a chunk of a
 * row is split into three digits for each number, which share a unit, and a remainder. */
#ifndef CPU_MATMUL_DIGITS_H
#define CPU_MATMUL_DIGITS_H

#include "matmul/strip.h"

enum { DIGITS = 3, MOST_CHUNK = 128 };

struct cpu_digits {
    int8_t digits[DIGITS][MOST_CHUNK];    /* the lowest first */
    uint32_t remainders[MOST_CHUNK / 32]; /* a bit for each that is not 0 */
    int32_t low_sum, high_sum;            /* of the two lower digits together, and of the highest */
    float unit;
};

/* How many k a chunk has. It lies within a group. */
static inline int64_t cpu_digit_chunk(int64_t group)
{
    return cpu_min(group & -group, MOST_CHUNK);
}

/* Whether this way takes a product of that shape, and is the fastest. */
bool PER_ISA(cpu_suits_digits)(const cpu_device *device, const cpu_matmul_shape *shape);

/* Splits the staged rows `a` into strip->digits, and leaves the remainders in their place. */
void PER_ISA(cpu_split_rows)(const cpu_strip *strip, float *a, int64_t depth);

cpu_strip_function PER_ISA(cpu_multiply_strip_digits);

#endif
