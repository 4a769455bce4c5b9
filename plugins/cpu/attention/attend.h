/* Causal attention of a few queries that share their keys, with a running softmax. */
#ifndef CPU_ATTENTION_ATTEND_H
#define CPU_ATTENTION_ATTEND_H

#include "rows.h"
#include "vector/vector.h"

enum { MAX_QUERIES = 64 };

/* Consecutive heads of consecutive tokens of one sequence: at most MAX_QUERIES together. */
typedef struct {
    const dp_tensor *q, *out, *k_cache, *v_cache;
    const int32_t *pages;
    int64_t page_stride;
    int64_t first_token, tokens;
    int64_t first_head, heads, cache_head;
    int64_t visible; /* how many keys the first token sees */
    float scale;
    /* The keys to look at. Unless those are all, `partial` takes the place of `out`. */
    int64_t first_key, end_key;
    float *partial;
} cpu_queries;

/* How many floats a partial result may have. */
static inline int64_t cpu_partial_floats(int64_t head_size)
{
    return MAX_QUERIES * (head_size + 2);
}

/* How many floats of scratch memory heads of this size need: a multiple of a cache line. */
int64_t PER_ISA(cpu_attend_scratch)(int64_t head_size);

void PER_ISA(cpu_attend)(const cpu_queries *queries, float *scratch);

/* Makes `out` of `count` partial results, the first at `partial`, which it overwrites. */
void PER_ISA(cpu_join_partials)(const cpu_queries *queries, int64_t count);

#endif
