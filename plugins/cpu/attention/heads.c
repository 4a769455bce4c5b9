#include "attention/heads.h"
#include "device.h"
#include "views.h"

#include <math.h>

enum { GRAIN = 256 * 1024 }; /* in multiplications */

/* Where each operator has its arguments: q, k and v are neighbours, as are the two running sums,
 * causal, scale and the two bounds, out and lse, and the three gradients. 0 is none but for q. */
typedef struct {
    uint32_t q, mask, sums, causal, out, dq;
} places;

static places places_of(const dp_call *call)
{
    switch (*(const dp_op *)call->kernel_data) {
    case DP_OP_ATTENTION:
        return (places){DP_ATTENTION_Q, .mask = DP_ATTENTION_MASK, .causal = DP_ATTENTION_CAUSAL,
                        .out = DP_ATTENTION_OUT};
    case DP_OP_ATTENTION_VARLEN:
        return (places){DP_ATTENTION_VARLEN_Q, .sums = DP_ATTENTION_VARLEN_CU_SEQLENS_Q,
                        .causal = DP_ATTENTION_VARLEN_CAUSAL, .out = DP_ATTENTION_VARLEN_OUT};
    case DP_OP_ATTENTION_BWD:
        return (places){DP_ATTENTION_BWD_Q, .mask = DP_ATTENTION_BWD_MASK,
                        .causal = DP_ATTENTION_BWD_CAUSAL, .out = DP_ATTENTION_BWD_OUT,
                        .dq = DP_ATTENTION_BWD_DQ};
    default:
        return (places){DP_ATTENTION_VARLEN_BWD_Q, .sums = DP_ATTENTION_VARLEN_BWD_CU_SEQLENS_Q,
                        .causal = DP_ATTENTION_VARLEN_BWD_CAUSAL,
                        .out = DP_ATTENTION_VARLEN_BWD_OUT, .dq = DP_ATTENTION_VARLEN_BWD_DQ};
    }
}

/* With leading axes added up to `rank`, and ready to broadcast. */
static dp_tensor raised(const dp_call *call, uint32_t index, int32_t rank)
{
    const dp_tensor *tensor = dp_call_tensor(call, index);
    if (!tensor)
        return (dp_tensor){0};
    dp_tensor view = {.data = tensor->data, .dtype = tensor->dtype, .rank = 4};
    for (int32_t axis = 0; axis < 4; axis++) {
        const int32_t own = axis - (rank - tensor->rank);
        view.shape[axis] = own >= 0 && axis < rank ? tensor->shape[own] : 1;
        view.strides[axis] = view.shape[axis] == 1 ? 0 : tensor->strides[own];
    }
    return view;
}

static dp_tensor tokens_first(dp_tensor by_head)
{
    dp_tensor view = by_head;
    for (int32_t axis = 1; axis <= 2; axis++) {
        view.shape[axis] = by_head.shape[3 - axis];
        view.strides[axis] = by_head.strides[3 - axis];
    }
    return view;
}

static void read_tensors(const dp_call *call, const places *at, cpu_attention *of)
{
    of->q = raised(call, at->q, 4);
    of->k = raised(call, at->q + 1, 4);
    of->v = raised(call, at->q + 2, 4);
    of->out = raised(call, at->out, 4);
    of->lse = tokens_first(raised(call, at->out + 1, 3));
    if (at->mask)
        of->mask = tokens_first(raised(call, at->mask, 4));
    if (at->sums) {
        of->query_sums = dp_call_tensor(call, at->sums);
        of->key_sums = dp_call_tensor(call, at->sums + 1);
    }
    if (at->dq) {
        of->dout = raised(call, DP_ATTENTION_BWD_DOUT, 4);
        of->dq = raised(call, at->dq, 4);
        of->dk = raised(call, at->dq + 1, 4);
        of->dv = raised(call, at->dq + 2, 4);
    }
}

int64_t cpu_queries_before(const cpu_attention *of, int64_t sequence)
{
    if (!of->query_sums)
        return sequence * of->q.shape[1];
    return sequence < of->query_sums->shape[0] ? cpu_index_at(of->query_sums, sequence)
                                               : of->q.shape[1];
}

static int64_t keys_before(const cpu_attention *of, int64_t sequence)
{
    const int64_t last = of->key_sums->shape[0] - 1;
    return sequence <= last + 1 ? cpu_index_at(of->key_sums, cpu_min(sequence, last))
                                : of->k.shape[1];
}

cpu_head cpu_head_at(const cpu_attention *of, int64_t sequence, int64_t head)
{
    if (!of->query_sums)
        return (cpu_head){of, sequence, head, .queries = of->q.shape[1], .keys = of->k.shape[1]};
    cpu_head packed = {of, .head = head, .first_query = cpu_queries_before(of, sequence),
                       .first_key = keys_before(of, sequence)};
    packed.queries = cpu_queries_before(of, sequence + 1) - packed.first_query;
    packed.keys = keys_before(of, sequence + 1) - packed.first_key;
    return packed;
}

static bool exceeds(int64_t length, const dp_value *bound)
{
    return bound->kind != DP_VALUE_NONE && length > bound->as.integer;
}

/* Whether the lengths are in order. Only the packed form has `bounds`. */
static bool measure(cpu_attention *of, const dp_value *bounds)
{
    double pairs = 0;
    for (int64_t sequence = 0; sequence < of->sequences; sequence++) {
        const cpu_head head = cpu_head_at(of, sequence, 0);
        if (head.queries < 0 || head.keys < 0 ||
            (sequence == 0 && (head.first_query != 0 || head.first_key != 0)))
            return false;
        if (bounds && sequence < of->sequences - 2 &&
            (exceeds(head.queries, &bounds[0]) || exceeds(head.keys, &bounds[1])))
            return false;
        of->most_keys = cpu_max(of->most_keys, head.keys);
        pairs += (double)(head.queries * of->group + 8) * (double)(head.keys + 8);
    }
    of->work = (int64_t)fmin(pairs * (double)(of->heads * (of->depth + of->width + 16)), 1e18);
    return true;
}

bool cpu_read_attention(const dp_call *call, cpu_attention *out_attention)
{
    const cpu_device *device = call->context;
    const places at = places_of(call);
    const dp_value *scale = &call->args[at.causal + 1];
    cpu_attention of = {.causal = call->args[at.causal].as.integer};
    read_tensors(call, &at, &of);
    of.sequences = of.query_sums ? of.query_sums->shape[0] + 1 : of.q.shape[0];
    of.heads = of.k.shape[2];
    of.group = of.q.shape[2] / cpu_max(of.heads, 1);
    of.depth = of.k.shape[3];
    of.width = of.v.shape[3];
    of.scale = (float)(scale->kind == DP_VALUE_NONE ? 1 / sqrt((double)cpu_max(of.depth, 1))
                                                    : scale->as.real);
    if (of.q.dtype == DP_BF16)
        of.multiply_pairs =
            device->multiply_tiles ? device->multiply_tiles : device->multiply_pairs;
    const bool fits = measure(&of, at.sums ? scale + 1 : NULL);
    if (!fits)
        dp_call_fault(call, DP_FAULT_LENGTH);
    *out_attention = of;
    return fits;
}

void cpu_attention_run(const cpu_attention *of, cpu_task *function, const void *job, int64_t count)
{
    if (cpu_pool_split(of->work, GRAIN) > 1)
        cpu_pool_run(function, job, count);
    else
        for (int64_t task = 0; task < count; task++)
            function(job, task, 0);
}
