/* The steps that attention and its gradient take on a tile of queries by keys. */
#ifndef CPU_ATTENTION_TILES_H
#define CPU_ATTENTION_TILES_H

#include "attention/heads.h"
#include "vector/access.h"

/* Hands out scratch memory. From a base of 0 it serves to count. */
typedef struct {
    uintptr_t base;
    int64_t used;
} cpu_carver;

static inline void *cpu_carver_take(cpu_carver *carver, int64_t bytes)
{
    void *taken = (void *)(carver->base + (uintptr_t)carver->used);
    carver->used += cpu_round_up(bytes, 64);
    return taken;
}

/* A matrix of f32 or bf16 with the padding that any product needs. Its rows are an odd number of
 * cache lines apart, so that they do not compete for the same places in the cache. */
static inline cpu_matrix cpu_carver_matrix(cpu_carver *carver, dp_dtype dtype, int64_t rows,
                                           int64_t columns)
{
    const int64_t item = dtype == DP_BF16 ? 2 : 4;
    const int64_t pitch = (cpu_round_up(columns, PAIR_DEPTH) * item / 64 | 1) * 64;
    char *data = cpu_carver_take(carver, cpu_round_up(rows, PAIR_DEPTH) * pitch);
    return (cpu_matrix){data, dtype, rows, columns, pitch / item, 1};
}

/* Room for a right operand of any dtype, whichever way round it is packed. */
static inline char *cpu_carver_panels(cpu_carver *carver, int64_t rows, int64_t columns)
{
    return cpu_carver_take(carver,
                           cpu_round_up(rows, PAIR_DEPTH) * cpu_round_up(columns, PAIR_DEPTH) * 4);
}

static inline float *cpu_floats_at(const cpu_matrix *matrix, int64_t row)
{
    return (float *)matrix->data + row * matrix->row_stride;
}

/* A right operand: in panels, or if those are NULL where it lies, for a few rows of f32. */
typedef struct {
    cpu_matrix matrix;
    const char *panels;
} cpu_right;

cpu_right PER_ISA(cpu_pack_right)(char *panels, cpu_matrix matrix);

/* c = a b or c += a b, over the rows and columns of `a` and the columns of c. Those of b may be
 * more. `a` is padded with zeros. */
void PER_ISA(cpu_multiply_tile)(const cpu_attention *of, cpu_matrix a, const cpu_right *b,
                                cpu_matrix c, bool accumulate);

/* Fills `staged` with a head's rows of `tensor` from `first` on, as a left operand. */
void PER_ISA(cpu_stage_queries)(const cpu_head *head, const dp_tensor *tensor, int64_t first,
                                const cpu_matrix *staged);

/* Scales and masks one row's products with `count` keys from `first_key` on, in place. Without a
 * mask that is left to the caller's own pass: the result is the factor that is still due. */
float PER_ISA(cpu_mask_logits)(const cpu_head *head, int64_t row, int64_t first_key, int64_t count,
                               float *logits);

/* The `run` of kernels whose `data` is the number of their operator. */
dp_status PER_ISA(cpu_attention_forward)(const dp_call *call);
dp_status PER_ISA(cpu_attention_backward)(const dp_call *call);

#endif
