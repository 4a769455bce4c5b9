/* Which calls of attention go to cuDNN, and how it sees their tensors. */
#include "attention.h"

#include <math.h>

#include "../device.h"
#include "masking_args.h"

/* Every new shape has its kernels compiled. That is not worth it for a few microseconds of work. */
enum { FEWEST_TOKENS = 16, FEWEST_PRODUCTS = 1 << 20 };

/* Nor is it where each step of decoding has a new length, so that must be one which a cache of
 * fixed size would have. With few key heads in all, the portable kernel's split keys do better. */
enum { CACHE_UNIT = 512, FEWEST_KEY_HEADS = 32 };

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
static dp_tensor view_of(const dp_call *call, const dp_tensor *tensor, int64_t longest)
{
    const int64_t *shape = tensor->shape + tensor->rank - 3;
    const int64_t *strides = tensor->strides + tensor->rank - 3;
    const int is_packed = tensor->rank == 3;
    const int64_t batch = is_packed ? rounded_up(sequences_of(call), 1) : tensor->shape[0];
    const int64_t rows = is_packed ? rounded_up(longest, TILE) : shape[0];
    const int64_t head_stride = shape[1] == 1 ? shape[2] : strides[1];
    const int64_t row_stride = rows == 1 ? shape[1] * head_stride : strides[0];
    const int64_t batch_stride = is_packed || batch == 1 ? rows * row_stride : tensor->strides[0];
    return (dp_tensor){.data = tensor->data,
                       .dtype = tensor->dtype,
                       .rank = 4,
                       .shape = {batch, shape[1], rows, shape[2]},
                       .strides = {batch_stride, head_stride, row_stride, strides[2]}};
}

static void read_bounds(const dp_call *call, dnn_attention *of)
{
    for (int side = DNN_QUERIES; side <= DNN_KEYS; side++) {
        const dp_value *bound = &call->args[of->schema->bounds[side]];
        const int64_t rows = length_of(call, side == DNN_KEYS ? K : Q, ROWS);
        of->longest[side] =
            bound->kind != DP_VALUE_NONE && bound->as.integer < rows ? bound->as.integer : rows;
        of->rows[side] = rounded_up(rows, TILE) + TILE;
    }
}

/* The bias has the mask's entries once, in aligned rows. cuDNN wants a row for each query, so where
 * they are all the same it gets a stride of 0. */
static void read_mask(const dp_tensor *mask, dnn_attention *of)
{
    of->mask = of->views[Q];
    of->mask.shape[COLUMNS] = of->views[K].shape[ROWS];
    of->bias = of->mask;
    of->bias.dtype = mask->dtype == DP_BOOL ? of->views[Q].dtype : mask->dtype;
    of->mask.data = mask->data;
    of->mask.dtype = mask->dtype;
    for (int32_t axis = BATCH; axis <= COLUMNS; axis++) {
        const int32_t own = axis - (4 - mask->rank);
        of->mask.strides[axis] = own >= 0 && mask->shape[own] > 1 ? mask->strides[own] : 0;
    }
    int64_t stride = (of->bias.shape[COLUMNS] + DNN_BIAS_RUN - 1) / DNN_BIAS_RUN * DNN_BIAS_RUN;
    for (int32_t axis = ROWS; axis >= BATCH; axis--) {
        of->bias.strides[axis] = stride;
        if (of->mask.strides[axis])
            stride *= of->bias.shape[axis];
        else if (axis != ROWS)
            of->bias.shape[axis] = 1;
        else if (of->bias.shape[ROWS] > 1)
            of->bias.strides[ROWS] = 0;
    }
}

dnn_attention dnn_attention_read(const dp_call *call)
{
    const dnn_attention_schema *schema = call->kernel_data;
    const dp_value *scale = &call->args[schema->scale];
    const double depth = (double)length_of(call, Q, COLUMNS);
    const dp_tensor *mask = schema->is_packed ? NULL : dp_call_tensor(call, schema->mask);
    dnn_attention of = {
        .schema = schema,
        .role_count = schema->is_backward ? DNN_ROLES : DOUT,
        .has_lse = mask || dp_call_tensor(call, schema->lse),
        /* A lone query sees every key. */
        .is_causal = call->args[schema->causal].as.integer && length_of(call, Q, ROWS) > 1,
        .scale = (float)(scale->kind == DP_VALUE_NONE ? 1 / sqrt(depth) : scale->as.real)};
    if (schema->is_packed)
        read_bounds(call, &of);
    for (dnn_role role = Q; role < of.role_count; role++)
        of.views[role] = view_of(call, dp_call_tensor(call, schema->tensors[role]),
                                 of.longest[dnn_side_of(role)]);
    if (mask)
        read_mask(mask, &of);
    return of;
}

static int decodes_from_cache(const dp_call *call)
{
    const dnn_attention_schema *schema = call->kernel_data;
    return !schema->is_packed && !schema->is_backward &&
           length_of(call, K, ROWS) % CACHE_UNIT == 0 &&
           (double)sequences_of(call) * (double)length_of(call, K, HEADS) >= FEWEST_KEY_HEADS;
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
    return (queries < FEWEST_TOKENS && !decodes_from_cache(call)) || keys < FEWEST_TOKENS ||
           products < FEWEST_PRODUCTS;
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

static const char *check_layout(const dnn_attention *of, dnn_role role)
{
    const dp_tensor *view = &of->views[role];
    const int is_packed = of->schema->is_packed;
    int64_t reach = view->shape[COLUMNS];
    if (view->strides[COLUMNS] != 1 || (uintptr_t)view->data % DNN_ALIGNMENT)
        return "a head is not dense, or not aligned to 16 bytes";
    for (int32_t axis = is_packed ? HEADS : BATCH; axis < COLUMNS; axis++) {
        if (view->strides[axis] < view->shape[COLUMNS] ||
            view->strides[axis] * dp_dtype_bytes(view->dtype) % DNN_ALIGNMENT)
            return "a stride is less than a head, or no multiple of 16 bytes";
        const int64_t length =
            is_packed && axis == ROWS ? of->rows[dnn_side_of(role)] : view->shape[axis];
        reach += (length - 1) * view->strides[axis];
    }
    return reach > INT32_MAX ? "a tensor is too large for offsets of 32 bits" : NULL;
}

static const char *check_mask(const dnn_attention *of)
{
    const int64_t *shape = of->mask.shape;
    if (of->is_causal && shape[ROWS] != shape[COLUMNS])
        return "a causal call with a mask needs as many queries as keys";
    if (of->mask.strides[COLUMNS] == 0)
        return "the mask is the same for all keys";
    if (of->bias.shape[BATCH] * of->bias.strides[BATCH] > INT32_MAX)
        return "the mask is too large for offsets of 32 bits";
    /* It weighs the missing half of the last tile with exp(-lse), which a mask can make infinite.
     */
    if (of->schema->is_backward && shape[COLUMNS] % TILE == TILE / 2)
        return "with a mask, its gradient is unsafe where the keys are an odd multiple of 64";
    return NULL;
}

static const char *check_dense(const dp_call *call, const dnn_attention *of)
{
    const dp_tensor *lse = dp_call_tensor(call, of->schema->lse);
    if (of->is_causal && of->views[Q].shape[ROWS] > of->views[K].shape[ROWS])
        return "the first queries see no key";
    if (lse && (!dp_tensor_is_contiguous(lse) || (uintptr_t)lse->data % DNN_ALIGNMENT))
        return "lse is not contiguous, or not aligned to 16 bytes";
    return of->mask.rank ? check_mask(of) : NULL;
}

/* On other chips, and with other heads, the gradient needs scratch memory for B times N rows. The
 * tiles that lie past a sequence's end, and are skipped, still cost as B times the bound does. */
static const char *check_packed(const dp_call *call, const dnn_attention *of)
{
    const cuda_device *device = call->context;
    const double average = (double)length_of(call, Q, ROWS) / (double)sequences_of(call);
    if (device->major != HOPPER)
        return "it takes packed sequences only on Hopper";
    if (of->views[Q].shape[COLUMNS] % 16 || of->views[V].shape[COLUMNS] % 16)
        return "a head's size is no multiple of 16";
    if (4 * (double)of->longest[DNN_QUERIES] > average * average)
        return "the sequences are too short for max_seqlen_q, or too many without it";
    if (of->longest[DNN_QUERIES] == 0 || of->longest[DNN_KEYS] == 0)
        return "every sequence is empty";
    for (dnn_role role = Q; role < of->role_count; role++) {
        const dp_tensor *view = &of->views[role];
        if (view->strides[ROWS] < view->shape[HEADS] * view->strides[HEADS])
            return "a token's heads do not lie together";
        if (of->schema->is_backward &&
            !dp_tensor_is_contiguous(call->args[of->schema->tensors[role]].as.tensor))
            return "a tensor of the gradient is not contiguous";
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
        refusal = check_layout(&of, role);
    return refusal;
}
