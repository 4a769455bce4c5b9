/* attention and attention_varlen. */
#include "attention.h"
#include "attention_cases.h"

#include <float.h>

enum { Q, K, V, MASK, CAUSAL, SCALE, OUT, LSE };
enum {
    CU_SEQLENS_Q = MASK,
    CU_SEQLENS_K,
    VARLEN_CAUSAL,
    VARLEN_SCALE,
    MAX_SEQLEN_Q,
    MAX_SEQLEN_K,
    VARLEN_OUT,
    VARLEN_LSE
};

static const dp_arg_def dense_args[] = {
    [Q] = INPUT("q", "[B, S, Hq, D]; Hq is a multiple of Hkv"),
    [K] = INPUT("k", "[B, T, Hkv, D]"),
    [V] = INPUT("v", "[B, T, Hkv, Dv]"),
    [MASK] = MASK_ARG,
    [CAUSAL] = CAUSAL_ARG,
    [SCALE] = SCALE_ARG,
    [OUT] = OUTPUT("out", "[B, S, Hq, Dv]"),
    [LSE] = OPTIONAL_OUTPUT("lse", "f32 [B, Hq, S]: the logsumexp of each query's logits"),
};

static const dp_arg_def varlen_args[] = {
    [Q] = INPUT("q", "[N, Hq, D]: the queries of all sequences, packed; Hq is a multiple of Hkv"),
    [K] = INPUT("k", "[M, Hkv, D]"),
    [V] = INPUT("v", "[M, Hkv, Dv]"),
    [CU_SEQLENS_Q] = CU_SEQLENS_Q_ARG,
    [CU_SEQLENS_K] = CU_SEQLENS_K_ARG,
    [VARLEN_CAUSAL] = CAUSAL_ARG,
    [VARLEN_SCALE] = SCALE_ARG,
    [MAX_SEQLEN_Q] = MAX_SEQLEN_Q_ARG,
    [MAX_SEQLEN_K] = MAX_SEQLEN_K_ARG,
    [VARLEN_OUT] = OUTPUT("out", "[N, Hq, Dv]"),
    [VARLEN_LSE] = OPTIONAL_OUTPUT("lse", "f32 [Hq, N]: the logsumexp of each query's logits"),
};

static dp_attention dense(const dp_value *args)
{
    return (dp_attention){.q = args[Q].as.tensor,
                          .k = args[K].as.tensor,
                          .v = args[V].as.tensor,
                          .mask = dp_value_tensor(&args[MASK]),
                          .causal = args[CAUSAL].as.integer,
                          .scale = &args[SCALE]};
}

static dp_attention varlen(const dp_value *args)
{
    return (dp_attention){.q = args[Q].as.tensor,
                          .k = args[K].as.tensor,
                          .v = args[V].as.tensor,
                          .cu_seqlens_q = args[CU_SEQLENS_Q].as.tensor,
                          .cu_seqlens_k = args[CU_SEQLENS_K].as.tensor,
                          .causal = args[VARLEN_CAUSAL].as.integer,
                          .scale = &args[VARLEN_SCALE],
                          .max_seqlen_q = &args[MAX_SEQLEN_Q],
                          .max_seqlen_k = &args[MAX_SEQLEN_K]};
}

/* Where a walk puts the results, or their bounds for a call in `dtype`. */
typedef struct targets {
    const dp_tensor *out, *lse;
    dp_dtype dtype;
} targets;

static double log_sum_exp(const double *logits, int64_t count)
{
    double largest = -DBL_MAX;
    double total = 0;
    for (int64_t key = 0; key < count; key++)
        largest = fmax(largest, logits[key]);
    for (int64_t key = 0; key < count; key++)
        total += exp(logits[key] - largest);
    return largest + log(total);
}

/* Turns the logits into their softmax, and returns their logsumexp. Dividing by the total again
 * matters where the logits are so large that adding its logarithm does not change them. */
static double weigh(double *logits, int64_t count)
{
    const double lse = log_sum_exp(logits, count);
    double total = 0;
    for (int64_t key = 0; key < count; key++) {
        logits[key] = lse == -INFINITY ? 0 : exp(logits[key] - lse);
        total += logits[key];
    }
    for (int64_t key = 0; total != 0 && key < count; key++)
        logits[key] /= total;
    return lse;
}

static void attend(const dp_head *of, const void *user)
{
    const targets *to = user;
    double *sums = of->spare;
    for (int64_t query = 0; query < of->queries; query++) {
        const int64_t visible = dp_head_look(of, query);
        dp_set(to->lse, dp_head_lse_index(of, query), weigh(of->logits, visible));
        memset(sums, 0, (size_t)of->width * sizeof *sums);
        for (int64_t key = 0; key < visible; key++)
            for (int64_t d = 0; of->logits[key] != 0 && d < of->width; d++)
                sums[d] += of->logits[key] * of->v[key * of->width + d];
        dp_write_row(to->out, dp_head_query_row(of, query), sums);
    }
}

static dp_status compute(const dp_call *call, dp_attention of, uint32_t out)
{
    const targets to = {.out = dp_call_tensor(call, out), .lse = dp_call_tensor(call, out + 1)};
    if (!dp_attention_lengths_fit(&of)) {
        dp_call_fault(call, DP_FAULT_LENGTH);
        return DP_OK;
    }
    dp_set_all(to.out, 0);
    dp_set_all(to.lse, -INFINITY);
    return dp_each_head(&of, 1, attend, &to);
}

/* Errors of the logits and of the sums go by Σ p·|v|. Rounded probabilities err independently, so
 * theirs go by the root of Σ (p·v)², and by the result itself through the denominator. */
static void allow_query(const dp_head *of, int64_t query, const targets *to)
{
    const int64_t visible = dp_head_look(of, query);
    const double lse = log_sum_exp(of->logits, visible);
    const double rounding = dp_weight_rounding(to->dtype);
    const double summing = 2 * dp_sum_error(visible);
    double *sums = memset(of->spare, 0, 3 * (size_t)of->width * sizeof *sums);
    double *errors = sums + of->width;
    double *squares = errors + of->width;
    double total_error = summing;
    double total_squares = 0;
    for (int64_t key = 0; key < visible; key++) {
        if (of->logits[key] == -INFINITY)
            continue;
        const double weight = exp(of->logits[key] - lse);
        const double coarse = fmax(weight, dp_smallest_weight(to->dtype));
        /* A huge mask swallows the logit in any precision, so the error does not grow with it. */
        const double error = weight * fmin(dp_head_weight_error(of, key, lse), 1.0 / 64);
        total_error += error;
        total_squares += coarse * coarse;
        for (int64_t d = 0; d < of->width; d++) {
            const double value = of->v[key * of->width + d];
            sums[d] += weight * value;
            errors[d] += (error + weight * summing) * fabs(value);
            squares[d] += coarse * value * coarse * value;
        }
    }
    for (int64_t d = 0; d < of->width; d++)
        errors[d] += (total_error + rounding) * fabs(sums[d]) + 3 * rounding * sqrt(squares[d]);
    dp_write_row(to->out, dp_head_query_row(of, query), errors);
    dp_set(to->lse, dp_head_lse_index(of, query),
           total_error + dp_exp_error(lse) + rounding * fmin(1, 3 * sqrt(total_squares)));
}

static void allow(const dp_head *of, const void *user)
{
    for (int64_t query = 0; query < of->queries; query++)
        allow_query(of, query, user);
}

static dp_status bound(dp_attention of, const dp_value *lse, dp_dtype dtype,
                       const dp_tensor *bounds)
{
    const targets to = {&bounds[0], dp_value_tensor(lse) ? &bounds[1] : NULL, dtype};
    return dp_each_head(&of, 3, allow, &to);
}

static uint64_t operations(dp_attention of)
{
    return 2 * dp_attention_pairs(&of) * (uint64_t)(dp_last_length(of.q) + dp_last_length(of.v));
}

static dp_status dense_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_attention of = dense(args);
    return dp_verdict(dp_expect_attention(&of, &outputs[OUT], &outputs[LSE]));
}

static dp_status dense_reference(const dp_call *call)
{
    return compute(call, dense(call->args), OUT);
}

static dp_status dense_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    return bound(dense(args), &args[LSE], dtype, &bounds[OUT]);
}

static void dense_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->operations = operations(dense(args));
}

static dp_status varlen_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_attention of = varlen(args);
    return dp_verdict(dp_expect_attention(&of, &outputs[VARLEN_OUT], &outputs[VARLEN_LSE]));
}

static dp_status varlen_reference(const dp_call *call)
{
    return compute(call, varlen(call->args), VARLEN_OUT);
}

static dp_status varlen_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    return bound(varlen(args), &args[VARLEN_LSE], dtype, &bounds[VARLEN_OUT]);
}

static void varlen_cost(const dp_value *args, dp_op_cost *cost)
{
    cost->operations = operations(varlen(args));
}

const dp_op_def dp_def_attention = {
    OPERATOR(attention, dense_args),
    .doc = "softmax(scale·q·kᵀ + mask)·v for each head, in memory that is linear in S and T. Query "
           "head h reads key head h/(Hq/Hkv). `mask` and `causal` may be used together. A query "
           "that sees no key, or only logits of −inf, gives 0 and an lse of −inf. Probabilities "
           "may be rounded to the dtype of q. A key or value that is not finite may also turn "
           "queries that cannot see it into NaN.",
    .dtypes = dp_float_dtypes,
    .infer = dense_infer,
    .reference = dense_reference,
    .compose = dp_compose_attention,
    .tolerance = dense_tolerance,
    .cost = dense_cost,
    CASES(attention_cases),
};

const dp_op_def dp_def_attention_varlen = {
    OPERATOR(attention_varlen, varlen_args),
    .doc = "`attention` within each of B packed sequences, which may be empty. Rows of q from "
           "cu_seqlens_q[B] on give 0 and an lse of −inf, and rows of k and v from cu_seqlens_k[B] "
           "on may hold anything. It is a length fault if running sums do not start at 0, fall, or "
           "pass N or M, or if a sequence is longer than `max_seqlen_q` or `max_seqlen_k`.",
    .dtypes = dp_float_dtypes,
    .infer = varlen_infer,
    .reference = varlen_reference,
    .compose = dp_compose_attention_varlen,
    .tolerance = varlen_tolerance,
    .cost = varlen_cost,
    CASES(attention_varlen_cases),
};
