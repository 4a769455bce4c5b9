/* attention, attention_varlen and their gradients, seen alike: as sequences of key heads. */
#ifndef CPU_ATTENTION_HEADS_H
#define CPU_ATTENTION_HEADS_H

#include "matmul/product.h"
#include "pool.h"

/* Tensors are [batch, token, head, column]; the packed form has one batch. lse has one column and
 * the mask one for each key. What a call lacks has no data. */
typedef struct {
    dp_tensor q, k, v, mask, out, lse, dout, dq, dk, dv;
    const dp_tensor *query_sums, *key_sums; /* of the packed form */
    /* The packed form ends with two more: the queries that are left over, then the keys. */
    int64_t sequences;
    int64_t heads, group; /* Hkv and Hq/Hkv */
    int64_t depth, width; /* D and Dv */
    int64_t most_keys;    /* of one sequence */
    int64_t work;         /* multiplications, roughly */
    float scale;
    bool causal;
    cpu_multiply *multiply_pairs; /* if set, left operands are bf16 and this multiplies them */
} cpu_attention;

/* One key head of one sequence. Its rows are the queries that read it: all heads of the group for
 * the first token, then for the second, and so on. */
typedef struct {
    const cpu_attention *of;
    int64_t batch, head;
    int64_t first_query, queries, first_key, keys;
} cpu_head;

/* Returns false after reporting a length fault. */
bool cpu_read_attention(const dp_call *call, cpu_attention *out_attention);

/* How many queries all earlier sequences have. */
int64_t cpu_queries_before(const cpu_attention *of, int64_t sequence);

cpu_head cpu_head_at(const cpu_attention *of, int64_t sequence, int64_t head);

/* Runs tasks as cpu_pool_run does, but alone if there is little work. */
void cpu_attention_run(const cpu_attention *of, cpu_task *function, const void *job, int64_t count);

/* `tensor` is one with a row for each query, and has data. */
static inline cpu_row cpu_head_row(const cpu_head *head, const dp_tensor *tensor, int64_t row)
{
    const int64_t group = head->of->group;
    const int64_t place[] = {head->batch, head->first_query + row / group,
                             head->head * group + row % group};
    return cpu_tensor_row(tensor, 4, place);
}

/* `count` rows of a tensor that has one for each key. */
static inline cpu_matrix cpu_head_keys(const cpu_head *head, const dp_tensor *tensor, int64_t first,
                                       int64_t count)
{
    const int64_t place[] = {head->batch, head->first_key + first, head->head};
    return (cpu_matrix){cpu_tensor_row(tensor, 4, place).data,
                        tensor->dtype,
                        count,
                        tensor->shape[3],
                        tensor->strides[1],
                        tensor->strides[3]};
}

/* How many of `count` keys from `first` on `causal` leaves to a row. */
static inline int64_t cpu_head_visible(const cpu_head *head, int64_t row, int64_t first,
                                       int64_t count)
{
    const int64_t hidden = head->of->causal ? head->queries - 1 - row / head->of->group : 0;
    return cpu_max(0, cpu_min(count, head->keys - hidden - first));
}

#endif
