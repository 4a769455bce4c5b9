/* What attention, attention_varlen and their gradients share: the shape rule and the walk. */
#ifndef DP_OPS_ATTENTION_H
#define DP_OPS_ATTENTION_H

#include "define.h"

#define MASK_ARG                                                                                   \
    OPTIONAL_INPUT("mask", "broadcasts to [B, Hq, S, T]: bool, where true is visible, or f32 or "  \
                           "the dtype of q, which is added to the scaled logits")
#define CU_SEQLENS_Q_ARG                                                                           \
    INPUT("cu_seqlens_q", "i32 [B + 1]: running sums of the numbers of queries, from 0")
#define CU_SEQLENS_K_ARG INPUT("cu_seqlens_k", "i32 [B + 1]: the same for keys")
#define CAUSAL_ARG                                                                                 \
    BOOL_OPTION("causal", false,                                                                   \
                "the last query of a sequence sees all of its keys, the one before sees one "      \
                "fewer, and so on")
#define SCALE_ARG ARG(DP_VALUE_FLOAT, DP_ARG_OPTIONAL, "scale", "left out, 1/√D")
#define MAX_SEQLEN_Q_ARG                                                                           \
    ARG(DP_VALUE_INT, DP_ARG_OPTIONAL, "max_seqlen_q",                                             \
        "no sequence has more queries; a close bound makes some kernels faster")
#define MAX_SEQLEN_K_ARG ARG(DP_VALUE_INT, DP_ARG_OPTIONAL, "max_seqlen_k", "the same for keys")

/* The arguments of any of the four. What an operator lacks is NULL. */
typedef struct dp_attention {
    const dp_tensor *q, *k, *v, *mask, *cu_seqlens_q, *cu_seqlens_k;
    const dp_tensor *out, *lse, *dout;
    bool causal;
    const dp_value *scale, *max_seqlen_q, *max_seqlen_k;
} dp_attention;

double dp_attention_scale(const dp_attention *call);

/* Checks q, k, v, the mask, the running sums and the scale, and gives the shapes of out and lse. */
bool dp_expect_attention(const dp_attention *call, dp_tensor *out_result, dp_tensor *out_lse);

/* Whether the running sums, if there are any, are in order and within their bounds. */
bool dp_attention_lengths_fit(const dp_attention *call);

/* The pairs of a query and a key that `causal` leaves, over all heads. */
uint64_t dp_attention_pairs(const dp_attention *call);

/* One query head of one sequence. */
typedef struct dp_head {
    const dp_attention *call;
    int64_t sequence, head;
    int64_t queries, keys;
    int64_t first_query, first_key; /* counting the tokens of all sequences */
    int64_t depth, width;           /* D and Dv */
    int64_t group;                  /* Hq/Hkv */
    double scale;
    double *k, *v; /* [keys, depth] and [keys, width] */
    /* Set by dp_head_look, for one query. A key that a bool mask hides has the logit -inf. */
    double *q, *logits;
    double *magnitudes; /* the sum of those of a logit's terms, which its error grows with */
    /* The visitor's own: zeros at the first head of a group, and kept through the group. */
    double *spare;
} dp_head;

/* Calls `visit` for every head of every sequence, in order, with room in `spare` for `copies`
 * times (keys + 1)·(depth + width) numbers. The lengths must fit. */
dp_status dp_each_head(const dp_attention *call, int64_t copies,
                       void (*visit)(const dp_head *, const void *), const void *user);

/* Fills in the logits of a query. Returns how many keys `causal` leaves it. */
int64_t dp_head_look(const dp_head *of, int64_t query);

/* Row numbers in tensors shaped as q and as k, and the index in lse. */
int64_t dp_head_query_row(const dp_head *of, int64_t query);
int64_t dp_head_key_row(const dp_head *of, int64_t key);
int64_t dp_head_lse_index(const dp_head *of, int64_t query);

/* The relative error of exp(logit - shift) for a key of the query last looked at. */
static inline double dp_head_weight_error(const dp_head *of, int64_t key, double shift)
{
    return 2 * dp_sum_error(of->depth) * of->magnitudes[key] +
           dp_exp_error(fabs(of->logits[key]) + fabs(shift));
}

/* The relative error of rounding a probability to `dtype`. */
static inline double dp_weight_rounding(dp_dtype dtype)
{
    return ldexp(0.5, -dp_dtype_fraction_bits(dtype));
}

/* Smaller numbers err as much as this one: f16 has no finer steps, and f32 may be flushed to 0. */
static inline double dp_smallest_weight(dp_dtype dtype)
{
    return dtype == DP_F16 ? 0x1p-14 : 0x1p-96;
}

void dp_read_row(const dp_tensor *tensor, int64_t row, double *out_values);
void dp_write_row(const dp_tensor *tensor, int64_t row, const double *values);
void dp_set_all(const dp_tensor *optional, double value);

#endif
