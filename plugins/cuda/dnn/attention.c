/* Which calls of attention go to cuDNN, and how it sees their tensors. */
#include "attention.h"

#include <math.h>

#include "../device.h"
#include "plan.h"

/* Every new shape has its kernels compiled. That is not worth it for a few microseconds of work,
 * nor for decoding, where each step has a new length. */
enum { FEWEST_TOKENS = 16, FEWEST_PRODUCTS = 1 << 20 };

enum { HOPPER = 9, TILE = 128 };

/* `count` rounded up to `unit`, or to an eighth to a quarter of itself if that is more, so that
 * packed calls of like sizes share a plan. */
static int64_t rounded_up(int64_t count, int64_t unit)
{
    while (unit < count / 8)
        unit *= 2;
    return (count + unit - 1) / unit * unit;
}

static int64_t sequences_of(const dp_call *call)
{
    const dnn_attention_schema *schema = call->kernel_data;
    if (schema->is_packed)
        return dp_call_tensor(call, schema->sums[DNN_QUERIES])->shape[0] - 1;
    return dp_call_tensor(call, schema->tensors[Q])->shape[0];
}

/* Along an axis of cuDNN's other than BATCH, as the call has it. */
static int64_t length_of(const dp_call *call, dnn_role role, int32_t axis)
{
    const dnn_attention_schema *schema = call->kernel_data;
    const dp_tensor *tensor = dp_call_tensor(call, schema->tensors[role]);
    return tensor->shape[tensor->rank - (axis == ROWS ? 3 : axis == HEADS ? 2 : 1)];
}

/* cuDNN also checks the stride of an axis of length 1, which may be anything, so that gets the one
 * it would have if the later axes were dense. */
static dp_tensor view_of(const dp_call *call, const dp_tensor *tensor)
{
    const int64_t *shape = tensor->shape + tensor->rank - 3;
    const int64_t *strides = tensor->strides + tensor->rank - 3;
    const int is_packed = tensor->rank == 3;
    const int64_t batch = is_packed ? rounded_up(sequences_of(call), 1) : tensor->shape[0];
    const int64_t rows = is_packed ? rounded_up(shape[0], TILE) : shape[0];
    const int64_t head_stride = shape[1] == 1 ? shape[2] : strides[1];
    const int64_t batch_stride = is_packed || batch == 1 ? rows * strides[0] : tensor->strides[0];
    return (dp_tensor){.data = tensor->data,
                       .dtype = tensor->dtype,
                       .rank = 4,
                       .shape = {batch, shape[1], rows, shape[2]},
                       .strides = {batch_stride, head_stride, strides[0], strides[2]}};
}

dnn_attention dnn_attention_read(const dp_call *call)
{
    const dnn_attention_schema *schema = call->kernel_data;
    const dp_value *scale = &call->args[schema->scale];
    const double depth = (double)length_of(call, Q, COLUMNS);
    dnn_attention of = {
        .schema = schema,
        .role_count = schema->is_backward ? DNN_ROLES : DOUT,
        .has_lse = dp_call_tensor(call, schema->lse) != NULL,
        .is_causal = call->args[schema->causal].as.integer != 0,
        .scale = (float)(scale->kind == DP_VALUE_NONE ? 1 / sqrt(depth) : scale->as.real)};
    for (dnn_role role = Q; role < of.role_count; role++)
        of.views[role] = view_of(call, dp_call_tensor(call, schema->tensors[role]));
    return of;
}

/* Packed sequences are taken to be equally long. */
static int is_small(const dp_call *call)
{
    const dnn_attention_schema *schema = call->kernel_data;
    const double sequences = (double)sequences_of(call);
    const double parts = schema->is_packed ? fmax(sequences, 1) : 1;
    const double queries = (double)length_of(call, Q, ROWS) / parts;
    const double keys = (double)length_of(call, K, ROWS) / parts;
    const double products = sequences * (double)length_of(call, Q, HEADS) * queries * keys *
                            (double)(length_of(call, Q, COLUMNS) + length_of(call, V, COLUMNS));
    return queries < FEWEST_TOKENS || keys < FEWEST_TOKENS || products < FEWEST_PRODUCTS;
}

static const char *check_sizes(const dp_call *call)
{
    const cuda_device *device = call->context;
    const int64_t depth = length_of(call, Q, COLUMNS);
    const int64_t width = length_of(call, V, COLUMNS);
    const int64_t widest = device->major == HOPPER ? 256 : 128;
    if (is_small(call))
        return "the call is too small to repay compiling kernels for it";
    if (depth % 8 || width % 8 || !depth || !width)
        return "a head's size is no positive multiple of 8";
    if (depth > widest || width > widest)
        return "the heads are too wide";
    if (sequences_of(call) > UINT16_MAX || length_of(call, Q, HEADS) > UINT16_MAX)
        return "there are more than 65535 sequences or heads";
    return NULL;
}

static const char *check_layout(const dp_tensor *view, int is_packed)
{
    int64_t reach = view->shape[COLUMNS];
    if (view->strides[COLUMNS] != 1 || (uintptr_t)view->data % DNN_ALIGNMENT)
        return "a head is not dense, or not aligned to 16 bytes";
    for (int32_t axis = is_packed ? HEADS : BATCH; axis < COLUMNS; axis++) {
        if (view->strides[axis] < view->shape[COLUMNS] ||
            view->strides[axis] * dp_dtype_bytes(view->dtype) % DNN_ALIGNMENT)
            return "a stride is less than a head, or no multiple of 16 bytes";
        reach += (view->shape[axis] - 1) * view->strides[axis];
    }
    return reach > INT32_MAX ? "a tensor is too large for offsets of 32 bits" : NULL;
}

static const char *check_dense(const dp_call *call, const dnn_attention *of)
{
    const dp_tensor *lse = dp_call_tensor(call, of->schema->lse);
    if (dp_call_tensor(call, of->schema->mask))
        return "it takes no mask";
    if (of->is_causal && of->views[Q].shape[ROWS] > of->views[K].shape[ROWS])
        return "the first queries see no key";
    if (lse && (!dp_tensor_is_contiguous(lse) || (uintptr_t)lse->data % DNN_ALIGNMENT))
        return "lse is not contiguous, or not aligned to 16 bytes";
    return NULL;
}

/* On other chips, and with other heads, the gradient needs scratch memory for B times N rows. The
 * tiles that lie past a sequence's end, and are skipped, are also as many as B times N. */
static const char *check_packed(const dp_call *call, const dnn_attention *of)
{
    const cuda_device *device = call->context;
    const int64_t sequences = sequences_of(call);
    if (device->major != HOPPER)
        return "it takes packed sequences only on Hopper";
    if (of->views[Q].shape[COLUMNS] % 16 || of->views[V].shape[COLUMNS] % 16)
        return "a head's size is no multiple of 16";
    if (4 * sequences * sequences > length_of(call, Q, ROWS))
        return "the sequences are too many for their length";
    for (dnn_role role = Q; role < of->role_count; role++) {
        const dp_tensor *view = &of->views[role];
        if (view->strides[ROWS] < view->shape[HEADS] * view->strides[HEADS])
            return "a token's heads do not lie together";
        if (role >= DQ && view->strides[ROWS] != view->shape[HEADS] * view->shape[COLUMNS])
            return "a gradient is not contiguous";
    }
    return NULL;
}

const char *dnn_attention_accepts(const dp_call *call)
{
    const char *refusal = check_sizes(call);
    if (refusal)
        return refusal;
    const dnn_attention of = dnn_attention_read(call);
    /* The kernels hide keys and find the largest logit before they scale. */
    if (of.scale <= 0 || !isnormal(of.scale))
        return "the scale is not positive";
    refusal = of.schema->is_packed ? check_packed(call, &of) : check_dense(call, &of);
    for (dnn_role role = Q; role < of.role_count && !refusal; role++)
        refusal = check_layout(&of.views[role], of.schema->is_packed);
    return refusal;
}

dp_status dnn_attention_prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    const dnn_attention of = dnn_attention_read(call);
    dnn_graph graph = {0};
    dnn_attention_graph(&of, &graph);
    return dnn_prepare(call, &graph, out_plan, out_scratch_bytes);
}
