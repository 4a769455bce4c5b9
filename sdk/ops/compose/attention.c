/* The four attention operators. The queries go through in bands, so that memory stays linear in
 * length. Tensors are [B, Hkv, G, rows, columns], where G query heads share a key head. */
#include "packing.h"
#include "views.h"

enum { BAND_LOGITS = 1 << 22, LEAST_BAND = 16 };

typedef struct problem {
    bool packed; /* the tensors have no batch axis */
    int64_t kv_heads, group, queries, keys, band;
    dp_value q, k, v;
    dp_value mask;         /* these are left out where they hide nothing */
    dp_value begins, ends; /* [rows, 1]: the keys that each query sees */
    dp_value owned;        /* [rows, 1]: the queries that are no padding */
    dp_value key_numbers;
    dp_value scale;
} problem;

/* From [B, rows, heads, columns]. */
static dp_value by_heads(dp_composer *steps, const problem *of, dp_value tensor, int64_t group)
{
    tensor = dp_move_axis(steps, of->packed ? dp_insert(steps, tensor, 0) : tensor, 1, 2);
    return dp_split(steps, tensor, 1, of->kv_heads, group);
}

/* From [B, heads, rows]. */
static dp_value lse_by_heads(dp_composer *steps, const problem *of, dp_value lse)
{
    lse = dp_insert(steps, of->packed ? dp_insert(steps, lse, 0) : lse, -1);
    return dp_split(steps, lse, 1, of->kv_heads, of->group);
}

/* q, k and v are the arguments from `first` on. */
static problem describe(dp_composer *steps, uint32_t first, dp_value scale)
{
    const dp_tensor *q = dp_call_tensor(steps->call, first);
    const dp_tensor *k = dp_call_tensor(steps->call, first + 1);
    const int32_t heads = q->rank - 2;
    problem of = {.packed = q->rank == 3,
                  .kv_heads = k->shape[heads],
                  .queries = q->shape[heads - 1],
                  .keys = k->shape[heads - 1]};
    of.group = of.kv_heads ? q->shape[heads] / of.kv_heads : 0;
    of.band =
        LEAST_BAND + BAND_LOGITS / (1 + (of.packed ? 1 : q->shape[0]) * q->shape[heads] * of.keys);
    of.q = by_heads(steps, &of, dp_compose_input(steps, first), of.group);
    of.k = by_heads(steps, &of, dp_compose_input(steps, first + 1), 1);
    of.v = by_heads(steps, &of, dp_compose_input(steps, first + 2), 1);
    of.key_numbers = dp_compose_count(steps, of.keys);
    of.scale = dp_given(scale)
                   ? scale
                   : dp_float(dp_last_length(q) ? 1 / sqrt((double)dp_last_length(q)) : 1);
    return of;
}

static void limit_dense(dp_composer *steps, problem *of, dp_value mask, dp_value causal)
{
    const int64_t shape[] = {dp_of(of->q).shape[0], of->kv_heads * of->group, of->queries,
                             of->keys};
    of->mask = dp_split(steps, dp_expand(steps, mask, 4, shape), 1, of->kv_heads, of->group);
    if (causal.as.integer)
        of->ends = dp_insert(
            steps,
            DO(ADD, dp_compose_count(steps, of->queries), dp_int(of->keys - of->queries + 1)), 1);
}

/* Padding may hold anything, and 0 times NaN is NaN. */
static dp_value without_padding(dp_composer *steps, dp_value owned, dp_value rows)
{
    return dp_given(owned) ? DO(WHERE, owned, rows, dp_int(0)) : rows;
}

static void check_bound(dp_composer *steps, dp_value lengths, dp_value bound)
{
    if (dp_given(bound))
        dp_compose_fault_if(steps, DO(LESS, bound, lengths));
}

/* The arguments from `first` on are the two running sums, causal, scale and the two bounds. */
static void limit_packed(dp_composer *steps, problem *of, uint32_t first)
{
    const dp_value causal = steps->call->args[first + 2];
    const dp_value key_starts = dp_compose_as(steps, steps->call->args[first + 1], DP_I64);
    const dp_packing rows = dp_compose_packing(
        steps, dp_compose_as(steps, steps->call->args[first], DP_I64), of->queries);
    const dp_packing keys = dp_compose_packing(steps, key_starts, of->keys);
    check_bound(steps, rows.lengths, steps->call->args[first + 4]);
    check_bound(steps, keys.lengths, steps->call->args[first + 5]);
    const dp_value key_counts = keys.lengths;
    const dp_value begins = DO(INDEX_SELECT, key_starts, rows.owners);
    dp_value counts = rows.owners;
    if (dp_of(key_counts).shape[0] > 0)
        counts = causal.as.integer
                     ? dp_compose_causal_ends(steps, &rows, key_counts)
                     : DO(WHERE, rows.owned, DO(INDEX_SELECT, key_counts, rows.owners), dp_int(0));
    of->owned = dp_insert(steps, rows.owned, 1);
    of->q = without_padding(steps, of->owned, of->q);
    of->k = without_padding(steps, dp_insert(steps, keys.owned, 1), of->k);
    of->v = without_padding(steps, dp_insert(steps, keys.owned, 1), of->v);
    of->begins = dp_insert(steps, begins, 1);
    of->ends = dp_insert(steps, DO(ADD, begins, counts), 1);
}

typedef struct band {
    int64_t first, count;
} band;

static band band_at(const problem *of, int64_t first)
{
    return (band){first, of->queries - first < of->band ? of->queries - first : of->band};
}

static dp_value rows_in(dp_composer *steps, dp_value tensor, band rows)
{
    return dp_slice(steps, tensor, -2, rows.first, rows.count);
}

static dp_value transposed(dp_composer *steps, dp_value matrices)
{
    return dp_move_axis(steps, matrices, -1, -2);
}

/* `values` [..., rows, keys], with `instead` for each key that its query does not see. */
static dp_value hide(dp_composer *steps, const problem *of, band rows, dp_value values,
                     double instead)
{
    const dp_value hidden = dp_float(instead);
    if (dp_of(of->mask).dtype == DP_BOOL)
        values = DO(WHERE, rows_in(steps, of->mask, rows), values, hidden);
    if (dp_given(of->begins))
        values =
            DO(WHERE, DO(LESS, of->key_numbers, rows_in(steps, of->begins, rows)), hidden, values);
    if (dp_given(of->ends))
        values =
            DO(WHERE, DO(LESS, of->key_numbers, rows_in(steps, of->ends, rows)), values, hidden);
    return values;
}

static dp_value logits_of(dp_composer *steps, const problem *of, band rows)
{
    dp_value logits =
        DO(MULTIPLY, DO(MATMUL, rows_in(steps, of->q, rows), transposed(steps, of->k)), of->scale);
    if (dp_given(of->mask) && dp_of(of->mask).dtype != DP_BOOL)
        logits = DO(ADD, logits, dp_compose_as(steps, rows_in(steps, of->mask, rows), DP_F32));
    return hide(steps, of, rows, logits, -INFINITY);
}

/* What to subtract from a row's logits, so that one without a visible key gives zeros. */
static dp_value shift_of(dp_composer *steps, dp_value largest)
{
    return DO(WHERE, DO(EQUAL, largest, dp_float(-INFINITY)), dp_int(0), largest);
}

static dp_status forward(dp_composer *steps, const problem *of, dp_value out, dp_value lse)
{
    out = by_heads(steps, of, out, of->group);
    lse = lse_by_heads(steps, of, lse);
    const dp_composer_mark mark = dp_compose_mark(steps);
    for (int64_t first = 0; first < of->queries; first += of->band) {
        const band rows = band_at(of, first);
        steps->used = mark;
        const dp_value logits = logits_of(steps, of, rows);
        const dp_value shift =
            of->keys ? shift_of(steps, DO(MAX, logits, AXES(-1), KEEPDIMS)) : dp_int(0);
        const dp_value weights = DO(EXP, DO(SUBTRACT, logits, shift));
        const dp_value total = DO(SUM, weights, AXES(-1), KEEPDIMS);
        const dp_value divisor = DO(WHERE, DO(EQUAL, total, dp_int(0)), dp_int(1), total);
        dp_compose_put(steps, DO(DIVIDE, DO(MATMUL, weights, of->v), divisor),
                       rows_in(steps, out, rows));
        if (dp_given(lse))
            dp_compose_put(steps, DO(ADD, DO(LOG, total), shift), rows_in(steps, lse, rows));
    }
    return steps->status;
}

/* Adds weightsᵀ·rows, over all heads of a group, to `total`. */
static void accumulate(dp_composer *steps, dp_value total, dp_value weights, dp_value rows)
{
    DO(ADD, total, DO(SUM, DO(MATMUL, transposed(steps, weights), rows), AXES(2), KEEPDIMS), total);
}

static dp_value zeros_like(dp_composer *steps, dp_value model)
{
    const dp_tensor tensor = dp_of(model);
    return dp_compose_full(steps, dp_int(0), DP_F32, tensor.rank, tensor.shape);
}

/* Both gradients start with dout, q, k, v, out and lse. `results` are dq, dk and dv. */
static dp_status backward(dp_composer *steps, const problem *of, const dp_value *results)
{
    const dp_value dout = without_padding(
        steps, of->owned,
        by_heads(steps, of, dp_compose_input(steps, DP_ATTENTION_BWD_DOUT), of->group));
    const dp_value out =
        by_heads(steps, of, dp_compose_input(steps, DP_ATTENTION_BWD_OUT), of->group);
    const dp_value lse = lse_by_heads(steps, of, steps->call->args[DP_ATTENTION_BWD_LSE]);
    const dp_value shifts = shift_of(steps, without_padding(steps, of->owned, lse));
    const dp_value means = DO(SUM, DO(MULTIPLY, dout, out), AXES(-1), KEEPDIMS);
    const dp_value dq = by_heads(steps, of, results[0], of->group);
    const dp_value dk = zeros_like(steps, of->k);
    const dp_value dv = zeros_like(steps, of->v);
    const dp_composer_mark mark = dp_compose_mark(steps);
    for (int64_t first = 0; first < of->queries; first += of->band) {
        const band rows = band_at(of, first);
        steps->used = mark;
        const dp_value weights =
            DO(EXP, DO(SUBTRACT, logits_of(steps, of, rows), rows_in(steps, shifts, rows)));
        const dp_value dweights = DO(MATMUL, rows_in(steps, dout, rows), transposed(steps, of->v));
        const dp_value centred =
            hide(steps, of, rows, DO(SUBTRACT, dweights, rows_in(steps, means, rows)), 0);
        const dp_value dlogits = DO(MULTIPLY, DO(MULTIPLY, weights, centred), of->scale);
        dp_compose_put(steps, DO(MATMUL, dlogits, of->k), rows_in(steps, dq, rows));
        accumulate(steps, dk, dlogits, rows_in(steps, of->q, rows));
        accumulate(steps, dv, weights, rows_in(steps, dout, rows));
    }
    dp_compose_put(steps, dk, by_heads(steps, of, results[1], 1));
    return dp_compose_put(steps, dv, by_heads(steps, of, results[2], 1));
}

dp_status dp_compose_attention(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    problem of = describe(steps, DP_ATTENTION_Q, args[DP_ATTENTION_SCALE]);
    limit_dense(steps, &of, args[DP_ATTENTION_MASK], args[DP_ATTENTION_CAUSAL]);
    return forward(steps, &of, args[DP_ATTENTION_OUT], args[DP_ATTENTION_LSE]);
}

dp_status dp_compose_attention_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    problem of = describe(steps, DP_ATTENTION_BWD_Q, args[DP_ATTENTION_BWD_SCALE]);
    limit_dense(steps, &of, args[DP_ATTENTION_BWD_MASK], args[DP_ATTENTION_BWD_CAUSAL]);
    return backward(steps, &of, &args[DP_ATTENTION_BWD_DQ]);
}

dp_status dp_compose_attention_varlen(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    problem of = describe(steps, DP_ATTENTION_VARLEN_Q, args[DP_ATTENTION_VARLEN_SCALE]);
    limit_packed(steps, &of, DP_ATTENTION_VARLEN_CU_SEQLENS_Q);
    return forward(steps, &of, args[DP_ATTENTION_VARLEN_OUT], args[DP_ATTENTION_VARLEN_LSE]);
}

dp_status dp_compose_attention_varlen_bwd(const dp_call *call)
{
    dp_composer *steps = COMPOSER(call);
    const dp_value *args = call->args;
    problem of = describe(steps, DP_ATTENTION_VARLEN_BWD_Q, args[DP_ATTENTION_VARLEN_BWD_SCALE]);
    limit_packed(steps, &of, DP_ATTENTION_VARLEN_BWD_CU_SEQLENS_Q);
    return backward(steps, &of, &args[DP_ATTENTION_VARLEN_BWD_DQ]);
}
