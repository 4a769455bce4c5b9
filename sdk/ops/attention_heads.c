#include "attention.h"

#include <inttypes.h>
#include <stdlib.h>

static int64_t heads_of(const dp_tensor *tensor)
{
    return tensor->shape[tensor->rank - 2];
}

double dp_attention_scale(const dp_attention *call)
{
    if (call->scale->kind != DP_VALUE_NONE)
        return call->scale->as.real;
    return 1 / sqrt(fmax((double)dp_last_length(call->q), 1));
}

static bool expect_operands(const dp_tensor *q, const dp_tensor *k, const dp_tensor *v,
                            int32_t rank)
{
    if (!dp_expect_rank("q", q, rank, rank) || !dp_expect_rank("k", k, rank, rank) ||
        !dp_expect_rank("v", v, rank, rank))
        return false;
    dp_tensor keys = *k;
    dp_tensor values = *k;
    if (rank == 4)
        keys.shape[0] = q->shape[0];
    keys.shape[rank - 1] = dp_last_length(q);
    values.shape[rank - 1] = dp_last_length(v);
    return dp_expect_same_dtype("k", k, "q", q) && dp_expect_same_dtype("v", v, "q", q) &&
           dp_expect_shape("k", k, rank, keys.shape,
                           rank == 4 ? "with the batch and head size of q"
                                     : "with the head size of q") &&
           dp_expect_shape("v", v, rank, values.shape, "as k but for the last axis") &&
           ((heads_of(k) ? heads_of(q) % heads_of(k) : heads_of(q)) == 0 ||
            dp_refuse("q has %" PRId64 " heads, which is no multiple of k's %" PRId64, heads_of(q),
                      heads_of(k)));
}

static dp_tensor logits_of(const dp_attention *call)
{
    const int64_t *q = call->q->shape;
    return dp_tensor_make(NULL, DP_F32, SHAPE(q[0], q[2], q[1], call->k->shape[1]));
}

static bool expect_mask(const dp_attention *call)
{
    const dp_tensor *mask = call->mask;
    const dp_tensor logits = logits_of(call);
    bool fits = mask->rank <= 4;
    for (int32_t back = 1; fits && back <= mask->rank; back++) {
        const int64_t length = mask->shape[mask->rank - back];
        fits = length == 1 || length == logits.shape[4 - back];
    }
    if (!fits)
        return dp_refuse("mask has shape %s, which does not broadcast to [B, Hq, S, T] = %s",
                         dp_shape_format(mask->rank, mask->shape).text,
                         dp_shape_format(4, logits.shape).text);
    return mask->dtype == DP_BOOL || mask->dtype == DP_F32 || mask->dtype == call->q->dtype ||
           dp_refuse("mask has dtype %s, but must have bool, f32 or that of q",
                     dp_dtype_name(mask->dtype));
}

static bool expect_bound(const char *name, const dp_value *bound)
{
    return bound->kind == DP_VALUE_NONE || bound->as.integer >= 0 ||
           dp_refuse("%s is %" PRId64 ", but must not be negative", name, bound->as.integer);
}

static bool expect_sums(const dp_attention *call)
{
    const dp_tensor *queries = call->cu_seqlens_q;
    return dp_expect_rank("cu_seqlens_q", queries, 1, 1) &&
           dp_expect_dtype("cu_seqlens_q", queries, DP_I32, DP_I32) &&
           (queries->shape[0] > 0 || dp_refuse("cu_seqlens_q is empty, but must start with 0")) &&
           dp_expect_like("cu_seqlens_k", call->cu_seqlens_k, "cu_seqlens_q", queries) &&
           expect_bound("max_seqlen_q", call->max_seqlen_q) &&
           expect_bound("max_seqlen_k", call->max_seqlen_k);
}

bool dp_expect_attention(const dp_attention *call, dp_tensor *out_result, dp_tensor *out_lse)
{
    const bool packed = call->cu_seqlens_q != NULL;
    if (!expect_operands(call->q, call->k, call->v, packed ? 3 : 4) ||
        (packed && !expect_sums(call)) || (call->mask && !expect_mask(call)))
        return false;
    dp_tensor result = *call->q;
    const int64_t *q = call->q->shape;
    result.shape[result.rank - 1] = dp_last_length(call->v);
    *out_result = dp_shaped_like(&result, result.dtype);
    *out_lse = packed ? dp_tensor_make(NULL, DP_F32, SHAPE(q[1], q[0]))
                      : dp_tensor_make(NULL, DP_F32, SHAPE(q[0], q[2], q[1]));
    return isfinite(dp_attention_scale(call)) ||
           dp_refuse("scale is %g, but must be finite", call->scale->as.real);
}

static bool sums_fit(const dp_tensor *sums, int64_t tokens, const dp_value *bound)
{
    const int64_t longest = bound->kind == DP_VALUE_NONE ? tokens : bound->as.integer;
    for (int64_t i = 1; i < sums->shape[0]; i++) {
        const int64_t length = dp_get_int(sums, i) - dp_get_int(sums, i - 1);
        if (length < 0 || length > longest || dp_get_int(sums, i) > tokens)
            return false;
    }
    return dp_get_int(sums, 0) == 0;
}

bool dp_attention_lengths_fit(const dp_attention *call)
{
    return !call->cu_seqlens_q ||
           (sums_fit(call->cu_seqlens_q, call->q->shape[0], call->max_seqlen_q) &&
            sums_fit(call->cu_seqlens_k, call->k->shape[0], call->max_seqlen_k));
}

static int64_t sequences_of(const dp_attention *call)
{
    return call->cu_seqlens_q ? call->cu_seqlens_q->shape[0] - 1 : call->q->shape[0];
}

static int64_t start_of(const dp_tensor *sums, const dp_tensor *tokens, int64_t sequence)
{
    return sums ? dp_get_int(sums, sequence) : sequence * tokens->shape[1];
}

static dp_head first_head(const dp_attention *call, int64_t sequence)
{
    dp_head of = {.call = call,
                  .sequence = sequence,
                  .first_query = start_of(call->cu_seqlens_q, call->q, sequence),
                  .first_key = start_of(call->cu_seqlens_k, call->k, sequence),
                  .depth = dp_last_length(call->q),
                  .width = dp_last_length(call->v),
                  .group = heads_of(call->k) ? heads_of(call->q) / heads_of(call->k) : 0,
                  .scale = dp_attention_scale(call)};
    of.queries = start_of(call->cu_seqlens_q, call->q, sequence + 1) - of.first_query;
    of.keys = start_of(call->cu_seqlens_k, call->k, sequence + 1) - of.first_key;
    return of;
}

uint64_t dp_attention_pairs(const dp_attention *call)
{
    int64_t pairs = 0;
    for (int64_t sequence = 0; sequence < sequences_of(call); sequence++) {
        const dp_head of = first_head(call, sequence);
        const int64_t seeing = of.queries < of.keys ? of.queries : of.keys;
        pairs += call->causal ? seeing * of.keys - seeing * (seeing - 1) / 2 : of.queries * of.keys;
    }
    return (uint64_t)(pairs * heads_of(call->q));
}

int64_t dp_head_query_row(const dp_head *of, int64_t query)
{
    return (of->first_query + query) * heads_of(of->call->q) + of->head;
}

int64_t dp_head_key_row(const dp_head *of, int64_t key)
{
    return (of->first_key + key) * heads_of(of->call->k) + of->head / of->group;
}

int64_t dp_head_lse_index(const dp_head *of, int64_t query)
{
    if (of->call->cu_seqlens_q)
        return of->head * of->call->q->shape[0] + of->first_query + query;
    return (of->sequence * heads_of(of->call->q) + of->head) * of->queries + query;
}

void dp_read_row(const dp_tensor *tensor, int64_t row, double *out_values)
{
    const dp_tensor view = dp_view_row(tensor, row);
    for (int64_t i = 0; i < view.shape[0]; i++)
        out_values[i] = dp_load(view.dtype, view.data, i * view.strides[0]);
}

void dp_write_row(const dp_tensor *tensor, int64_t row, const double *values)
{
    const dp_tensor view = dp_view_row(tensor, row);
    for (int64_t i = 0; i < view.shape[0]; i++)
        dp_store(view.dtype, view.data, i * view.strides[0], values[i]);
}

void dp_set_all(const dp_tensor *optional, double value)
{
    const int64_t count = optional ? dp_tensor_count(optional) : 0;
    for (int64_t i = 0; i < count; i++)
        dp_set(optional, i, value);
}

static void apply_mask(const dp_head *of, int64_t query, int64_t visible)
{
    const dp_tensor logits = logits_of(of->call);
    const dp_tensor whole = dp_view_broadcast(of->call->mask, &logits, 0);
    const dp_tensor row = dp_view_row(&whole, dp_head_lse_index(of, query));
    for (int64_t key = 0; key < visible; key++) {
        const double entry = dp_load(row.dtype, row.data, key * row.strides[0]);
        if (row.dtype != DP_BOOL)
            of->logits[key] += entry;
        else if (entry == 0)
            of->logits[key] = -INFINITY;
    }
}

int64_t dp_head_look(const dp_head *of, int64_t query)
{
    const int64_t visible = of->keys - (of->call->causal ? of->queries - 1 - query : 0);
    dp_read_row(of->call->q, dp_head_query_row(of, query), of->q);
    for (int64_t key = 0; key < visible; key++) {
        double logit = 0;
        double magnitude = 0;
        for (int64_t d = 0; d < of->depth; d++) {
            const double term = of->q[d] * of->k[key * of->depth + d];
            logit += term;
            magnitude += fabs(term);
        }
        of->logits[key] = logit * of->scale;
        of->magnitudes[key] = magnitude * fabs(of->scale);
    }
    if (of->call->mask)
        apply_mask(of, query, visible);
    return visible > 0 ? visible : 0;
}

static void begin_group(const dp_head *of, int64_t spare)
{
    memset(of->spare, 0, (size_t)spare * sizeof *of->spare);
    for (int64_t key = 0; key < of->keys; key++) {
        dp_read_row(of->call->k, dp_head_key_row(of, key), of->k + key * of->depth);
        dp_read_row(of->call->v, dp_head_key_row(of, key), of->v + key * of->width);
    }
}

dp_status dp_each_head(const dp_attention *call, int64_t copies,
                       void (*visit)(const dp_head *, const void *), const void *user)
{
    for (int64_t sequence = 0; sequence < sequences_of(call); sequence++) {
        dp_head of = first_head(call, sequence);
        const int64_t spare = copies * (of.keys + 1) * (of.depth + of.width);
        const int64_t own = (of.keys + 1) * (of.depth + of.width + 2);
        of.k = calloc((size_t)(own + spare), sizeof *of.k);
        if (!of.k)
            return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for a head of %" PRId64 " keys",
                           of.keys);
        of.v = of.k + of.keys * of.depth;
        of.q = of.v + of.keys * of.width;
        of.logits = of.q + of.depth;
        of.magnitudes = of.logits + of.keys;
        of.spare = of.k + own;
        for (; of.group > 0 && of.head < heads_of(call->q); of.head++) {
            if (of.head % of.group == 0)
                begin_group(&of, spare);
            visit(&of, user);
        }
        free(of.k);
    }
    return DP_OK;
}
