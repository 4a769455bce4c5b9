/* attention_bwd and attention_varlen_bwd. */
#include "attention.h"
#include "attention_bwd_cases.h"

enum { DOUT, Q, K, V, OUT, LSE, MASK, CAUSAL, SCALE, DQ, DK, DV };
enum {
    CU_SEQLENS_Q = MASK,
    CU_SEQLENS_K,
    VARLEN_CAUSAL,
    VARLEN_SCALE,
    MAX_SEQLEN_Q,
    MAX_SEQLEN_K,
    VARLEN_DQ,
    VARLEN_DK,
    VARLEN_DV
};

static const dp_arg_def dense_args[] = {
    [DOUT] = INPUT("dout", "as out"),
    [Q] = INPUT("q", "[B, S, Hq, D]"),
    [K] = INPUT("k", "[B, T, Hkv, D]"),
    [V] = INPUT("v", "[B, T, Hkv, Dv]"),
    [OUT] = INPUT("out", "[B, S, Hq, Dv], from `attention`"),
    [LSE] = INPUT("lse", "f32 [B, Hq, S], from `attention`"),
    [MASK] = MASK_ARG,
    [CAUSAL] = CAUSAL_ARG,
    [SCALE] = SCALE_ARG,
    [DQ] = OUTPUT("dq", "as q"),
    [DK] = OUTPUT("dk", "as k"),
    [DV] = OUTPUT("dv", "as v"),
};

static const dp_arg_def varlen_args[] = {
    [DOUT] = INPUT("dout", "as out"),
    [Q] = INPUT("q", "[N, Hq, D]"),
    [K] = INPUT("k", "[M, Hkv, D]"),
    [V] = INPUT("v", "[M, Hkv, Dv]"),
    [OUT] = INPUT("out", "[N, Hq, Dv], from `attention_varlen`"),
    [LSE] = INPUT("lse", "f32 [Hq, N], from `attention_varlen`"),
    [CU_SEQLENS_Q] = CU_SEQLENS_Q_ARG,
    [CU_SEQLENS_K] = CU_SEQLENS_K_ARG,
    [VARLEN_CAUSAL] = CAUSAL_ARG,
    [VARLEN_SCALE] = SCALE_ARG,
    [MAX_SEQLEN_Q] = MAX_SEQLEN_Q_ARG,
    [MAX_SEQLEN_K] = MAX_SEQLEN_K_ARG,
    [VARLEN_DQ] = OUTPUT("dq", "as q"),
    [VARLEN_DK] = OUTPUT("dk", "as k"),
    [VARLEN_DV] = OUTPUT("dv", "as v"),
};

static dp_attention operands(const dp_value *args, uint32_t causal)
{
    return (dp_attention){.q = args[Q].as.tensor,
                          .k = args[K].as.tensor,
                          .v = args[V].as.tensor,
                          .out = args[OUT].as.tensor,
                          .lse = args[LSE].as.tensor,
                          .dout = args[DOUT].as.tensor,
                          .causal = args[causal].as.integer,
                          .scale = &args[causal + 1]};
}

static dp_attention dense(const dp_value *args)
{
    dp_attention of = operands(args, CAUSAL);
    of.mask = dp_value_tensor(&args[MASK]);
    return of;
}

static dp_attention varlen(const dp_value *args)
{
    dp_attention of = operands(args, VARLEN_CAUSAL);
    of.cu_seqlens_q = args[CU_SEQLENS_Q].as.tensor;
    of.cu_seqlens_k = args[CU_SEQLENS_K].as.tensor;
    of.max_seqlen_q = &args[MAX_SEQLEN_Q];
    of.max_seqlen_k = &args[MAX_SEQLEN_K];
    return of;
}

static dp_status infer(dp_attention of, dp_tensor *gradients)
{
    dp_tensor out;
    dp_tensor lse;
    gradients[0] = dp_shaped_like(of.q, of.q->dtype);
    gradients[1] = dp_shaped_like(of.k, of.q->dtype);
    gradients[2] = dp_shaped_like(of.v, of.q->dtype);
    return dp_verdict(
        dp_expect_attention(&of, &out, &lse) && dp_expect_same_dtype("out", of.out, "q", of.q) &&
        dp_expect_shape("out", of.out, out.rank, out.shape, "as q with the last axis of v") &&
        dp_expect_like("dout", of.dout, "out", of.out) &&
        dp_expect_dtype("lse", of.lse, DP_F32, DP_F32) &&
        dp_expect_shape("lse", of.lse, lse.rank, lse.shape, "one for each head and query"));
}

/* Where a walk puts the gradients, or with a dtype their bounds for a call in it. */
typedef struct targets {
    const dp_tensor *dq, *dk, *dv;
    dp_dtype dtype;
} targets;

/* The parts of `spare`: sums, and for bounds also errors and squares, each laid out as k, v, dq
 * and one more row of Dv; then room for the rows of dout and out. */
enum { SUMS, ERRORS, SQUARES, ROWS, PARTS };

static int64_t part_size(const dp_head *of)
{
    return (of->keys + 1) * (of->depth + of->width);
}

/* A probability or the gradient of a logit. */
typedef struct factor {
    double value;
    double error;    /* of computing it and summing with it */
    double rounding; /* the most that narrowing it changes it */
} factor;

static void add_terms(const dp_head *of, const targets *to, double *sums, factor by,
                      const double *row, int64_t count)
{
    double *errors = sums + ERRORS * part_size(of);
    double *squares = sums + SQUARES * part_size(of);
    for (int64_t d = 0; d < count; d++)
        sums[d] += by.value * row[d];
    for (int64_t d = 0; to->dtype && d < count; d++) {
        errors[d] += by.error * fabs(row[d]);
        squares[d] += by.rounding * row[d] * by.rounding * row[d];
    }
}

/* Narrowed factors err independently, so by the root of the squares; but equal ones err alike, so
 * also by the sum itself. The share of each head of a group may be rounded on its own. */
static void fold_sums(const dp_head *of, const targets *to, double *sums, int64_t count)
{
    for (int64_t d = 0; d < count; d++) {
        sums[ERRORS * part_size(of) + d] += 2 * dp_weight_rounding(to->dtype) * fabs(sums[d]);
        sums[d] = 0;
    }
}

/* Writes a row of results or bounds, and clears what it was made of. */
static void finish_row(const dp_head *of, const targets *to, const dp_tensor *target, int64_t row,
                       double *sums)
{
    const int64_t count = dp_last_length(target);
    for (int64_t d = 0; to->dtype && d < count; d++)
        sums[d] = sums[ERRORS * part_size(of) + d] + 3 * sqrt(sums[SQUARES * part_size(of) + d]);
    dp_write_row(target, row, sums);
    for (int64_t part = SUMS; part <= SQUARES; part++)
        memset(sums + part * part_size(of), 0, (size_t)count * sizeof *sums);
}

/* `gap` is dout·(v − out), and `reach` the sum of the magnitudes of its terms. */
static void bound_factors(const dp_head *of, dp_dtype dtype, double weight_error, double gap,
                          double reach, factor *p, factor *ds)
{
    const double share = weight_error + 2 * dp_sum_error(of->keys + of->queries * of->group);
    const double smallest = dp_smallest_weight(dtype);
    const double scale = fabs(of->scale);
    p->error = p->value * share;
    p->rounding = dp_weight_rounding(dtype) * fmax(p->value, smallest);
    ds->error = fabs(ds->value) * share + p->value * scale * 2 * dp_sum_error(of->width) * reach;
    /* It may be made of the narrowed p, and be narrowed before or after it is scaled. */
    ds->rounding =
        hypot(p->rounding * gap * scale,
              dp_weight_rounding(dtype) * fmax(fabs(ds->value), smallest * fmax(scale, 1)));
}

static void differentiate_query(const dp_head *of, const targets *to, int64_t query, double *dq)
{
    const int64_t visible = dp_head_look(of, query);
    const double lse = dp_get(of->call->lse, dp_head_lse_index(of, query));
    double *dout = of->spare + ROWS * part_size(of);
    double *out = dq + of->depth;
    dp_read_row(of->call->dout, dp_head_query_row(of, query), dout);
    dp_read_row(of->call->out, dp_head_query_row(of, query), out);
    for (int64_t key = 0; key < visible && lse != -INFINITY; key++) {
        if (of->logits[key] == -INFINITY)
            continue;
        const double *v = of->v + key * of->width;
        double gap = 0;
        double reach = 0;
        for (int64_t d = 0; d < of->width; d++) {
            gap += dout[d] * (v[d] - out[d]);
            reach += fabs(dout[d]) * (fabs(v[d]) + fabs(out[d]));
        }
        factor p = {.value = exp(of->logits[key] - lse)};
        factor ds = {.value = p.value * gap * of->scale};
        if (to->dtype)
            bound_factors(of, to->dtype, dp_head_weight_error(of, key, lse), gap, reach, &p, &ds);
        add_terms(of, to, dq, ds, of->k + key * of->depth, of->depth);
        add_terms(of, to, of->spare + key * of->depth, ds, of->q, of->depth);
        add_terms(of, to, of->spare + of->keys * of->depth + key * of->width, p, dout, of->width);
    }
}

static void differentiate(const dp_head *of, const void *user)
{
    const targets *to = user;
    double *dk = of->spare;
    double *dv = dk + of->keys * of->depth;
    double *dq = dv + of->keys * of->width;
    for (int64_t query = 0; query < of->queries; query++) {
        differentiate_query(of, to, query, dq);
        if (to->dtype)
            fold_sums(of, to, dq, of->depth);
        finish_row(of, to, to->dq, dp_head_query_row(of, query), dq);
    }
    if (to->dtype)
        fold_sums(of, to, dk, dq - dk);
    for (int64_t key = 0; (of->head + 1) % of->group == 0 && key < of->keys; key++) {
        finish_row(of, to, to->dk, dp_head_key_row(of, key), dk + key * of->depth);
        finish_row(of, to, to->dv, dp_head_key_row(of, key), dv + key * of->width);
    }
}

static dp_status compute(const dp_call *call, dp_attention of, uint32_t dq)
{
    const targets to = {.dq = dp_call_tensor(call, dq),
                        .dk = dp_call_tensor(call, dq + 1),
                        .dv = dp_call_tensor(call, dq + 2)};
    if (!dp_attention_lengths_fit(&of)) {
        dp_call_fault(call, DP_FAULT_LENGTH);
        return DP_OK;
    }
    dp_set_all(to.dq, 0);
    dp_set_all(to.dk, 0);
    dp_set_all(to.dv, 0);
    return dp_each_head(&of, PARTS, differentiate, &to);
}

static dp_status bound(dp_attention of, dp_dtype dtype, const dp_tensor *bounds)
{
    const targets to = {&bounds[0], &bounds[1], &bounds[2], dtype};
    return dp_each_head(&of, PARTS, differentiate, &to);
}

/* Five products: the logits again, dp, dq, dk and dv. */
static uint64_t operations(dp_attention of)
{
    return 2 * dp_attention_pairs(&of) *
           (uint64_t)(3 * dp_last_length(of.q) + 2 * dp_last_length(of.v));
}

static dp_status dense_infer(const dp_value *args, dp_tensor *outputs)
{
    return infer(dense(args), &outputs[DQ]);
}

static dp_status dense_reference(const dp_call *call)
{
    return compute(call, dense(call->args), DQ);
}

static dp_status dense_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    return bound(dense(args), dtype, &bounds[DQ]);
}

static void dense_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->operations = operations(dense(args));
}

static dp_status varlen_infer(const dp_value *args, dp_tensor *outputs)
{
    return infer(varlen(args), &outputs[VARLEN_DQ]);
}

static dp_status varlen_reference(const dp_call *call)
{
    return compute(call, varlen(call->args), VARLEN_DQ);
}

static dp_status varlen_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    return bound(varlen(args), dtype, &bounds[VARLEN_DQ]);
}

static void varlen_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->operations = operations(varlen(args));
}

const dp_op_def dp_def_attention_bwd = {
    OPERATOR(attention_bwd, dense_args),
    .doc = "The gradients of `attention`, in memory that is linear in S and T. With p = exp(logits "
           "− lse) and ds = scale·p·(dout·vᵀ − Σ dout·out): dq = ds·k, dk = dsᵀ·q and dv = "
           "pᵀ·dout, the last two summed over the heads of a group. p is 0 where a key is hidden "
           "or lse is −inf. The mask gets no gradient. p, ds and each head's share of dk and dv "
           "may be rounded to the dtype of q. An input that is not finite may also turn the "
           "gradients of pairs that are hidden into NaN.",
    .flags = DP_OP_UNORDERED,
    .dtype_arg = Q,
    .dtypes = dp_float_dtypes,
    .infer = dense_infer,
    .reference = dense_reference,
    .compose = dp_compose_attention_bwd,
    .tolerance = dense_tolerance,
    .cost = dense_cost,
    CASES(attention_bwd_cases),
};

const dp_op_def dp_def_attention_varlen_bwd = {
    OPERATOR(attention_varlen_bwd, varlen_args),
    .doc = "`attention_bwd` within each of B packed sequences. Rows past the last sequence may "
           "hold anything, and their gradients are 0. The faults are those of `attention_varlen`.",
    .flags = DP_OP_UNORDERED,
    .dtype_arg = Q,
    .dtypes = dp_float_dtypes,
    .infer = varlen_infer,
    .reference = varlen_reference,
    .compose = dp_compose_attention_varlen_bwd,
    .tolerance = varlen_tolerance,
    .cost = varlen_cost,
    CASES(attention_varlen_bwd_cases),
};
