/* paged_attention. */
#include "kv_cache.h"
#include "paged_attention_cases.h"

#include <float.h>

#include <inttypes.h>
#include <stdlib.h>

enum { Q, K_CACHE, V_CACHE, BLOCK_TABLES, CU_SEQLENS_Q, KV_LENS, SCALE, OUT };

static const dp_arg_def attention_args[] = {
    [Q] =
        INPUT("q", "[T, Hq, D]: the new tokens of all sequences, packed; Hq is a multiple of Hkv"),
    [K_CACHE] = INPUT("k_cache", KV_CACHE_DOC),
    [V_CACHE] = INPUT("v_cache", "as k_cache"),
    [BLOCK_TABLES] = INPUT("block_tables", "i32 [B, M]: each sequence's pages, in order"),
    [CU_SEQLENS_Q] =
        INPUT("cu_seqlens_q", "i32 [B + 1]: running sums of the numbers of new tokens, from 0"),
    [KV_LENS] = INPUT("kv_lens", "i32 [B]: each sequence's length, its new tokens included"),
    [SCALE] = ARG(DP_VALUE_FLOAT, DP_ARG_OPTIONAL, "scale", "left out, 1/√D"),
    [OUT] = OUTPUT("out", "as q"),
};

static bool expect_lengths(const char *name, const dp_tensor *tensor, int64_t count,
                           const char *why)
{
    return dp_expect_dtype(name, tensor, DP_I32, DP_I32) &&
           dp_expect_shape(name, tensor, SHAPE(count), why);
}

static dp_status attention_infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *q = args[Q].as.tensor;
    const dp_tensor *k_cache = args[K_CACHE].as.tensor;
    const dp_tensor *tables = args[BLOCK_TABLES].as.tensor;
    outputs[OUT] = dp_shaped_like(q, q->dtype);
    return dp_verdict(
        dp_expect_caches("q", q, k_cache, args[V_CACHE].as.tensor) &&
        (q->shape[1] % k_cache->shape[1] == 0 ||
         dp_refuse("q has %" PRId64 " heads, which is no multiple of k_cache's %" PRId64,
                   q->shape[1], k_cache->shape[1])) &&
        dp_expect_rank("block_tables", tables, 2, 2) &&
        dp_expect_dtype("block_tables", tables, DP_I32, DP_I32) &&
        expect_lengths("kv_lens", args[KV_LENS].as.tensor, tables->shape[0],
                       "one for each row of block_tables") &&
        expect_lengths("cu_seqlens_q", args[CU_SEQLENS_Q].as.tensor, tables->shape[0] + 1,
                       "one more than the rows of block_tables") &&
        (args[SCALE].kind == DP_VALUE_NONE || isfinite(args[SCALE].as.real) ||
         dp_refuse("scale is %g, but must be finite", args[SCALE].as.real)));
}

/* One head of one new token. */
typedef struct query {
    const dp_value *args;
    int64_t sequence;
    int64_t row; /* of q and out, counting tokens and heads */
    int64_t visible;
    double *weights; /* one for each visible key */
    double *sums;    /* 2D zeros, for the visitor's own use */
} query;

static int64_t page_of(const dp_value *args, int64_t sequence, int64_t key)
{
    const dp_tensor *tables = args[BLOCK_TABLES].as.tensor;
    return dp_get_int(tables,
                      sequence * tables->shape[1] + key / args[K_CACHE].as.tensor->shape[2]);
}

/* The DP_FAULT_* that the lengths and tables deserve, or 0. */
static uint32_t find_fault(const dp_value *args)
{
    const dp_tensor *starts = args[CU_SEQLENS_Q].as.tensor;
    const dp_tensor *tables = args[BLOCK_TABLES].as.tensor;
    const int64_t *cache_shape = args[K_CACHE].as.tensor->shape;
    if (dp_get_int(starts, 0) != 0)
        return DP_FAULT_LENGTH;
    for (int64_t sequence = 0; sequence < tables->shape[0]; sequence++) {
        const int64_t end = dp_get_int(starts, sequence + 1);
        const int64_t fresh = end - dp_get_int(starts, sequence);
        const int64_t length = fresh ? dp_get_int(args[KV_LENS].as.tensor, sequence) : 0;
        if (fresh < 0 || end > args[Q].as.tensor->shape[0] || length < fresh ||
            (length > 0 && (length - 1) / cache_shape[2] >= tables->shape[1]))
            return DP_FAULT_LENGTH;
        for (int64_t key = 0; key < length; key += cache_shape[2]) {
            const int64_t page = page_of(args, sequence, key);
            if (page < 0 || page >= cache_shape[0])
                return DP_FAULT_INDEX;
        }
    }
    return 0;
}

/* The vector that K_CACHE or V_CACHE holds for the query's head at place `key` of its sequence. */
static dp_tensor cached(const query *of, uint32_t which, int64_t key)
{
    const dp_tensor *cache = of->args[which].as.tensor;
    const int64_t heads = of->args[Q].as.tensor->shape[1];
    const int64_t head = of->row % heads / (heads / cache->shape[1]);
    return dp_view_row(cache, dp_cache_row(cache, page_of(of->args, of->sequence, key), head,
                                           key % cache->shape[2]));
}

static double element(const dp_tensor *vector, int64_t index)
{
    return dp_load(vector->dtype, vector->data, index * vector->strides[0]);
}

/* Fills in the softmax of the query's logits. Returns the largest sum of the magnitudes of a
 * logit's terms, which is what the rounding errors of the logits grow with. */
static double weigh(const query *of)
{
    const dp_tensor q = dp_view_row(of->args[Q].as.tensor, of->row);
    const double scale = of->args[SCALE].kind == DP_VALUE_NONE ? 1 / sqrt((double)q.shape[0])
                                                               : of->args[SCALE].as.real;
    double largest = -DBL_MAX;
    double reach = 0;
    double total = 0;
    for (int64_t key = 0; key < of->visible; key++) {
        const dp_tensor k = cached(of, K_CACHE, key);
        double logit = 0;
        double magnitude = 0;
        for (int64_t d = 0; d < q.shape[0]; d++) {
            const double term = element(&q, d) * element(&k, d) * scale;
            logit += term;
            magnitude += fabs(term);
        }
        of->weights[key] = logit;
        largest = fmax(largest, logit);
        reach = fmax(reach, magnitude);
    }
    for (int64_t key = 0; key < of->visible; key++) {
        of->weights[key] = exp(of->weights[key] - largest);
        total += of->weights[key];
    }
    for (int64_t key = 0; key < of->visible; key++)
        of->weights[key] /= total == 0 ? 1 : total;
    return reach;
}

/* Calls `visit` for every query of a call without faults. */
static dp_status each_query(const dp_value *args, void (*visit)(const query *, const void *),
                            const void *user)
{
    const dp_tensor *q = args[Q].as.tensor;
    const dp_tensor *starts = args[CU_SEQLENS_Q].as.tensor;
    for (int64_t sequence = 0; sequence + 1 < starts->shape[0]; sequence++) {
        const int64_t begin = dp_get_int(starts, sequence);
        const int64_t end = dp_get_int(starts, sequence + 1);
        if (begin == end)
            continue;
        const int64_t length = dp_get_int(args[KV_LENS].as.tensor, sequence);
        double *buffer = calloc((size_t)(length + 2 * q->shape[2]), sizeof *buffer);
        if (!buffer)
            return dp_fail(DP_ERROR_OUT_OF_MEMORY, "no host memory for %" PRId64 " weights",
                           length);
        for (int64_t row = begin * q->shape[1]; row < end * q->shape[1]; row++) {
            const int64_t visible = length - (end - 1 - row / q->shape[1]);
            memset(buffer + length, 0, 2 * (size_t)q->shape[2] * sizeof *buffer);
            visit(&(query){args, sequence, row, visible, buffer, buffer + length}, user);
        }
        free(buffer);
    }
    return DP_OK;
}

static void attend(const query *of, const void *user)
{
    const dp_tensor *out = user;
    const int64_t width = out->shape[2];
    weigh(of);
    for (int64_t key = 0; key < of->visible; key++) {
        const dp_tensor v = cached(of, V_CACHE, key);
        for (int64_t d = 0; d < width; d++)
            of->sums[d] += of->weights[key] * element(&v, d);
    }
    for (int64_t d = 0; d < width; d++)
        dp_set(out, of->row * width + d, of->sums[d]);
}

static dp_status attention_reference(const dp_call *call)
{
    const dp_tensor *out = dp_call_tensor(call, OUT);
    const uint32_t fault = find_fault(call->args);
    if (fault) {
        dp_call_fault(call, fault);
        return DP_OK;
    }
    for (int64_t i = 0; i < dp_tensor_count(out); i++)
        dp_set(out, i, 0);
    return each_query(call->args, attend, out);
}

typedef struct allowance {
    const dp_tensor *bound;
    dp_dtype dtype;
} allowance;

/* Errors of the logits and of the sums go by Σ p·|v|. Rounded probabilities err independently, so
 * theirs go by the root of Σ (p·v)², and by the result itself through the denominator. */
static void allow(const query *of, const void *user)
{
    const allowance *to = user;
    const int64_t width = to->bound->shape[2];
    const double reach = weigh(of);
    const double share =
        2 * (dp_sum_error(width) * reach + dp_sum_error(of->visible)) + dp_exp_error(reach);
    const double rounding = ldexp(0.5, -dp_dtype_fraction_bits(to->dtype));
    /* Below its smallest normal number, f16 rounds as coarsely as it does there. */
    const double smallest = to->dtype == DP_F16 ? 0x1p-14 : 0;
    double *squares = of->sums + width;
    for (int64_t key = 0; key < of->visible; key++) {
        const dp_tensor v = cached(of, V_CACHE, key);
        const double weight = fmax(of->weights[key], smallest);
        for (int64_t d = 0; d < width; d++) {
            const double value = fabs(element(&v, d));
            of->sums[d] += of->weights[key] * value;
            squares[d] += weight * value * weight * value;
        }
    }
    for (int64_t d = 0; d < width; d++) {
        const double result = fabs(dp_get(of->args[OUT].as.tensor, of->row * width + d));
        dp_set(to->bound, of->row * width + d,
               share * of->sums[d] + rounding * (3 * sqrt(squares[d]) + result));
    }
}

static dp_status attention_tolerance(const dp_value *args, dp_dtype dtype, const dp_tensor *bounds)
{
    return each_query(args, allow, &(allowance){&bounds[OUT], dtype});
}

/* Each key and value of a sequence is read once, and a query meets only the keys that it sees. */
static void attention_cost(const dp_value *args, dp_op_cost *cost)
{
    const dp_tensor *q = args[Q].as.tensor;
    const dp_tensor *cache = args[K_CACHE].as.tensor;
    const dp_tensor *starts = args[CU_SEQLENS_Q].as.tensor;
    const int64_t key_bytes = cache->shape[1] * cache->shape[3] * dp_dtype_bytes(cache->dtype);
    cost->bytes -= 2 * dp_tensor_bytes(cache);
    for (int64_t sequence = 0; sequence + 1 < starts->shape[0]; sequence++) {
        const int64_t fresh = dp_get_int(starts, sequence + 1) - dp_get_int(starts, sequence);
        const int64_t length = fresh ? dp_get_int(args[KV_LENS].as.tensor, sequence) : 0;
        const int64_t pairs = fresh * length - fresh * (fresh - 1) / 2;
        cost->bytes += (uint64_t)(2 * length * key_bytes);
        cost->operations += (uint64_t)(4 * pairs * q->shape[1] * q->shape[2]);
    }
}

const dp_op_def dp_def_paged_attention = {
    OPERATOR(paged_attention, attention_args),
    .doc =
        "softmax(scale·q·kᵀ)·v over a paged cache, for prefill, decode and draft rows in one call. "
        "It is causal: a sequence's last new token sees all of its keys, the one before sees one "
        "fewer, and so on. Query head h reads cache head h/(Hq/Hkv). Rows of q from "
        "cu_seqlens_q[B] on give 0. Probabilities may be rounded to the dtype of q. A row whose "
        "logits are all −inf gives 0. A value that is not finite may also turn the earlier new "
        "tokens of its sequence into NaN.\n\n"
        "It is a length fault if cu_seqlens_q does not start at 0, falls or passes T, or if a "
        "sequence with new tokens is shorter than their number or longer than M pages. A needed "
        "page outside the cache is an index fault. Table entries that are not needed, and places "
        "past a sequence's end, may hold anything.",
    .dtypes = dp_float_dtypes,
    .infer = attention_infer,
    .reference = attention_reference,
    .compose = dp_compose_paged_attention,
    .tolerance = attention_tolerance,
    .cost = attention_cost,
    CASES(attention_cases),
};
