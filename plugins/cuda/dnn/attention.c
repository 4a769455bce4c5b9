/* cuDNN knows attention by the pattern of its operations, so these graphs have no freedom: even a
 * multiplication by 1 is part of the pattern. Its tensors are [B, H, S, D]. */
#include "attention.h"

#include <math.h>

#include "../device.h"
#include "plan.h"

enum { BATCH, HEADS, ROWS, COLUMNS };

/* Every new shape has its kernels compiled. That is not worth it for a few microseconds of work,
 * nor for decoding, where each step has a new length. */
enum { FEWEST_TOKENS = 16, FEWEST_PRODUCTS = 1 << 20 };

/* A call of either operator, with the indices of the arguments that both have. */
typedef struct problem {
    const dp_call *call;
    uint32_t q, k, v, mask, causal, scale, lse;
} problem;

static problem forward_problem(const dp_call *call)
{
    return (problem){call,
                     DP_ATTENTION_Q,
                     DP_ATTENTION_K,
                     DP_ATTENTION_V,
                     DP_ATTENTION_MASK,
                     DP_ATTENTION_CAUSAL,
                     DP_ATTENTION_SCALE,
                     DP_ATTENTION_LSE};
}

static problem backward_problem(const dp_call *call)
{
    return (problem){call,
                     DP_ATTENTION_BWD_Q,
                     DP_ATTENTION_BWD_K,
                     DP_ATTENTION_BWD_V,
                     DP_ATTENTION_BWD_MASK,
                     DP_ATTENTION_BWD_CAUSAL,
                     DP_ATTENTION_BWD_SCALE,
                     DP_ATTENTION_BWD_LSE};
}

static void swap_axes(dp_tensor *view, int32_t first)
{
    const dp_tensor before = *view;
    for (int32_t i = 0; i < 2; i++) {
        view->shape[first + i] = before.shape[first + 1 - i];
        view->strides[first + i] = before.strides[first + 1 - i];
    }
}

/* A [B, S, H, D] argument in cuDNN's order. cuDNN also checks the stride of an axis of length 1,
 * which may be anything, so that gets the one it would have if the later axes were dense. */
static dp_tensor heads_first(const problem *of, uint32_t index)
{
    dp_tensor view = *dp_call_tensor(of->call, index);
    for (int32_t axis = 2; axis >= 0; axis--)
        if (view.shape[axis] == 1)
            view.strides[axis] = view.shape[axis + 1] * view.strides[axis + 1];
    swap_axes(&view, HEADS);
    return view;
}

static dp_tensor lse_column(const problem *of)
{
    const dp_tensor q = heads_first(of, of->q);
    const int64_t rows = q.shape[ROWS];
    return (dp_tensor){.dtype = DP_F32,
                       .rank = 4,
                       .shape = {q.shape[BATCH], q.shape[HEADS], rows, 1},
                       .strides = {q.shape[HEADS] * rows, rows, 1, 1}};
}

static int64_t length_of(const problem *of, uint32_t index, int32_t axis)
{
    return heads_first(of, index).shape[axis];
}

static float scale_of(const problem *of)
{
    const dp_value *scale = &of->call->args[of->scale];
    if (scale->kind != DP_VALUE_NONE)
        return (float)scale->as.real;
    return (float)(1 / sqrt((double)length_of(of, of->q, COLUMNS)));
}

static int is_causal(const problem *of)
{
    return of->call->args[of->causal].as.integer != 0;
}

static const char *check_sizes(const problem *of)
{
    const cuda_device *device = of->call->context;
    const dp_tensor q = heads_first(of, of->q);
    const dp_tensor v = heads_first(of, of->v);
    const int64_t widest = device->major == 9 ? 256 : 128;
    const double products = (double)q.shape[BATCH] * (double)q.shape[HEADS] *
                            (double)q.shape[ROWS] * (double)v.shape[ROWS] *
                            (double)(q.shape[COLUMNS] + v.shape[COLUMNS]);
    if (q.shape[ROWS] < FEWEST_TOKENS || v.shape[ROWS] < FEWEST_TOKENS ||
        products < FEWEST_PRODUCTS)
        return "the call is too small to repay compiling kernels for it";
    if (q.shape[COLUMNS] % 8 || v.shape[COLUMNS] % 8 || !q.shape[COLUMNS] || !v.shape[COLUMNS])
        return "a head's size is no positive multiple of 8";
    if (q.shape[COLUMNS] > widest || v.shape[COLUMNS] > widest)
        return "the heads are too wide";
    if (q.shape[BATCH] > UINT16_MAX || q.shape[HEADS] > UINT16_MAX)
        return "there are more than 65535 sequences or heads";
    if (is_causal(of) && q.shape[ROWS] > v.shape[ROWS])
        return "the first queries see no key";
    return NULL;
}

static const char *check_layout(const dp_tensor *view)
{
    int64_t reach = view->shape[COLUMNS];
    if (view->strides[COLUMNS] != 1 || (uintptr_t)view->data % DNN_ALIGNMENT)
        return "a head is not dense, or not aligned to 16 bytes";
    for (int32_t axis = BATCH; axis < COLUMNS; axis++) {
        if (view->strides[axis] < view->shape[COLUMNS] ||
            view->strides[axis] * dp_dtype_bytes(view->dtype) % DNN_ALIGNMENT)
            return "a stride is less than a head, or no multiple of 16 bytes";
        reach += (view->shape[axis] - 1) * view->strides[axis];
    }
    return reach > INT32_MAX ? "a tensor spans 2^31 elements or more" : NULL;
}

static const char *check(const problem *of, const uint32_t *tensors, size_t count)
{
    const dp_tensor *lse = dp_call_tensor(of->call, of->lse);
    if (dp_call_tensor(of->call, of->mask))
        return "it takes no mask";
    const char *refusal = check_sizes(of);
    for (size_t i = 0; i < count && !refusal; i++) {
        const dp_tensor view = heads_first(of, tensors[i]);
        refusal = check_layout(&view);
    }
    if (refusal)
        return refusal;
    if (lse && (!dp_tensor_is_contiguous(lse) || (uintptr_t)lse->data % DNN_ALIGNMENT))
        return "lse is not contiguous, or not aligned to 16 bytes";
    /* The kernels hide keys and find the largest logit before they scale. */
    return scale_of(of) > 0 && isnormal(scale_of(of)) ? NULL : "the scale is not positive";
}

const char *dnn_accepts_attention(const dp_call *call)
{
    const problem of = forward_problem(call);
    const uint32_t tensors[] = {of.q, of.k, of.v, DP_ATTENTION_OUT};
    return check(&of, tensors, DP_COUNT_OF(tensors));
}

const char *dnn_accepts_attention_bwd(const dp_call *call)
{
    const problem of = backward_problem(call);
    const uint32_t tensors[] = {of.q,
                                of.k,
                                of.v,
                                DP_ATTENTION_BWD_OUT,
                                DP_ATTENTION_BWD_DOUT,
                                DP_ATTENTION_BWD_DQ,
                                DP_ATTENTION_BWD_DK,
                                DP_ATTENTION_BWD_DV};
    return check(&of, tensors, DP_COUNT_OF(tensors));
}

static dnn_id load(dnn_graph *graph, const problem *of, uint32_t index)
{
    const dp_tensor view = heads_first(of, index);
    return dnn_argument(graph, index, &view);
}

static dnn_id load_transposed(dnn_graph *graph, const problem *of, uint32_t index)
{
    dp_tensor view = heads_first(of, index);
    swap_axes(&view, ROWS);
    return dnn_argument(graph, index, &view);
}

static void store(dnn_graph *graph, const problem *of, dnn_id result, uint32_t index)
{
    const dp_tensor view = heads_first(of, index);
    dnn_store(graph, result, index, &view);
}

/* Tensor cores take the operands of a product in 16 bits. */
static dnn_id narrow(dnn_graph *graph, const problem *of, dnn_id result)
{
    return dnn_round(graph, result, dp_call_tensor(of->call, of->q)->dtype);
}

static dnn_id hide_later_keys(dnn_graph *graph, const problem *of, dnn_id logits)
{
    if (!is_causal(of))
        return logits;
    const int32_t queries = (int32_t)length_of(of, of->q, ROWS);
    const int32_t keys = (int32_t)length_of(of, of->k, ROWS);
    dnn_id last = dnn_index(graph, logits, ROWS);
    const dnn_id key = dnn_index(graph, logits, COLUMNS);
    if (queries != keys) {
        last = dnn_pointwise(graph, CUDNN_POINTWISE_ADD, last, dnn_integer(graph, keys));
        last = dnn_pointwise(graph, CUDNN_POINTWISE_SUB, last, dnn_integer(graph, queries));
    }
    const dnn_id visible = dnn_pointwise(graph, CUDNN_POINTWISE_CMP_GE, last, key);
    return dnn_select(graph, visible, logits, dnn_real(graph, -INFINITY));
}

/* The pattern has lse even if the call has not. */
static dnn_id softmax(dnn_graph *graph, const problem *of, dnn_id logits)
{
    const dnn_id largest = dnn_reduce(graph, CUDNN_REDUCE_TENSOR_MAX, logits, COLUMNS, 1);
    const dnn_id shifted = dnn_pointwise(graph, CUDNN_POINTWISE_SUB, logits, largest);
    const dnn_id weights = dnn_pointwise(graph, CUDNN_POINTWISE_EXP, shifted, 0);
    const dnn_id total = dnn_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, weights, COLUMNS, 1);
    const dnn_id logarithm = dnn_pointwise(graph, CUDNN_POINTWISE_LOG, total, 0);
    const dnn_id lse = dnn_pointwise(graph, CUDNN_POINTWISE_ADD, largest, logarithm);
    const dp_tensor column = lse_column(of);
    if (dp_call_tensor(of->call, of->lse))
        dnn_store(graph, lse, of->lse, &column);
    return dnn_pointwise(graph, CUDNN_POINTWISE_DIV, weights, total);
}

dp_status dnn_prepare_attention(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const problem of = forward_problem(call);
    dnn_graph graph = {0};
    const dnn_id q = load(&graph, &of, of.q);
    const dnn_id k = load_transposed(&graph, &of, of.k);
    const dnn_id v = load(&graph, &of, of.v);
    const dnn_id scale = dnn_real(&graph, scale_of(&of));
    const dnn_id logits =
        dnn_pointwise(&graph, CUDNN_POINTWISE_MUL, dnn_matmul(&graph, q, k), scale);
    const dnn_id p = softmax(&graph, &of, hide_later_keys(&graph, &of, logits));
    store(&graph, &of, dnn_matmul(&graph, narrow(&graph, &of, p), v), DP_ATTENTION_OUT);
    return dnn_prepare(call, &graph, out_plan, out_scratch_bytes);
}

/* Σ dout·out for each query. */
static dnn_id weighted_gradient(dnn_graph *graph, const problem *of, dnn_id dout)
{
    const dnn_id terms =
        dnn_pointwise(graph, CUDNN_POINTWISE_MUL, dout, load(graph, of, DP_ATTENTION_BWD_OUT));
    const dnn_id sums = dnn_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, terms, COLUMNS, 1);
    return dnn_spill(graph, dnn_pointwise(graph, CUDNN_POINTWISE_MUL, sums, dnn_real(graph, 1)));
}

static dnn_id probabilities(dnn_graph *graph, const problem *of, dnn_id products, dnn_id scale)
{
    const dp_tensor column = lse_column(of);
    const dnn_id logits = dnn_pointwise(graph, CUDNN_POINTWISE_MUL, products, scale);
    const dnn_id shifted =
        dnn_pointwise(graph, CUDNN_POINTWISE_SUB, logits, dnn_argument(graph, of->lse, &column));
    return dnn_pointwise(graph, CUDNN_POINTWISE_EXP, hide_later_keys(graph, of, shifted), 0);
}

/* Stores factorsᵀ·rows, summed over the heads of each group, as dk or dv. */
static void store_by_key(dnn_graph *graph, const problem *of, dnn_id factors, dnn_id rows,
                         uint32_t index)
{
    const int64_t groups = length_of(of, index, HEADS);
    dnn_id result = dnn_matmul(graph, narrow(graph, of, dnn_transpose(graph, factors)), rows);
    if (groups != length_of(of, of->q, HEADS))
        result =
            dnn_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, narrow(graph, of, result), HEADS, groups);
    store(graph, of, result, index);
}

/* dq is summed with atomics in f32 scratch memory. The ordered way keeps an S×T matrix. */
dp_status dnn_prepare_attention_bwd(const dp_call *call, void **out_plan,
                                    uint64_t *out_scratch_bytes)
{
    const problem of = backward_problem(call);
    dnn_graph graph = {.is_unordered = 1};
    const dnn_id q = load(&graph, &of, of.q);
    const dnn_id k = load_transposed(&graph, &of, of.k);
    const dnn_id v = load_transposed(&graph, &of, of.v);
    const dnn_id dout = load(&graph, &of, DP_ATTENTION_BWD_DOUT);
    const dnn_id scale = dnn_real(&graph, scale_of(&of));

    const dnn_id mean = weighted_gradient(&graph, &of, dout);
    const dnn_id p = probabilities(&graph, &of, dnn_matmul(&graph, q, k), scale);
    store_by_key(&graph, &of, p, dout, DP_ATTENTION_BWD_DV);

    dnn_id ds = dnn_pointwise(&graph, CUDNN_POINTWISE_SUB, dnn_matmul(&graph, dout, v), mean);
    ds = dnn_pointwise(&graph, CUDNN_POINTWISE_MUL, ds, p);
    ds = dnn_pointwise(&graph, CUDNN_POINTWISE_MUL, ds, scale);
    store_by_key(&graph, &of, ds, q, DP_ATTENTION_BWD_DK);

    const dnn_id dq = dnn_spill(&graph, dnn_matmul(&graph, ds, dnn_transpose(&graph, k)));
    store(&graph, &of, dnn_pointwise(&graph, CUDNN_POINTWISE_IDENTITY, dq, 0), DP_ATTENTION_BWD_DQ);
    return dnn_prepare(call, &graph, out_plan, out_scratch_bytes);
}
