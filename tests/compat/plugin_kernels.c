/* The frozen plugin's own operator, frozen.scale, and its kernels for that and for neg. */
#include "plugin.h"

#include <devplug/numeric.h>

enum { X, FACTOR, OUT, ARG_COUNT, PACKED = 1 };

static const dp_dtype f32_only[] = {DP_F32, 0};

static dp_status infer(const dp_value *args, dp_tensor *outputs)
{
    const dp_tensor *x = args[X].as.tensor;
    outputs[OUT] = dp_tensor_make(NULL, x->dtype, x->rank, x->shape);
    return DP_OK;
}

static dp_status reference(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_tensor *out = dp_call_tensor(call, OUT);
    for (int64_t i = 0; i < dp_tensor_count(x); i++)
        dp_store(DP_F32, out->data, dp_tensor_offset(out, i),
                 dp_load(DP_F32, x->data, dp_tensor_offset(x, i)) * call->args[FACTOR].as.real);
    return DP_OK;
}

static dp_status compose(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    dp_tensor product = dp_tensor_make(NULL, x->dtype, x->rank, x->shape);
    const dp_value multiply[] = {call->args[X], call->args[FACTOR], dp_tensor_value(&product)};
    const dp_value copy[] = {dp_tensor_value(&product), call->args[OUT]};
    dp_status status = dp_call_scratch(call, dp_tensor_bytes(x), &product.data);
    if (status == DP_OK)
        status = dp_call_op(call, DP_OP_MULTIPLY, multiply, DP_COUNT_OF(multiply));
    return status == DP_OK ? dp_call_op(call, DP_OP_COPY, copy, DP_COUNT_OF(copy)) : status;
}

static const dp_arg_def args[] = {
    [X] = {sizeof(dp_arg_def), DP_VALUE_TENSOR, .name = "x", .doc = "any shape"},
    [FACTOR] = {sizeof(dp_arg_def), DP_VALUE_FLOAT, .name = "factor", .doc = "any number"},
    [OUT] = {sizeof(dp_arg_def), DP_VALUE_TENSOR, DP_ARG_OUTPUT, .name = "out", .doc = "as x"},
};

static const dp_op_case cases[] = {
    {sizeof(dp_op_case), 0, "small", "x=[67] factor=2"},
    {sizeof(dp_op_case), 0, "matrix", "x=[3,5] factor=-0.5"},
};

const dp_op_def scale_def = {.size = sizeof(dp_op_def),
                             .name = "frozen.scale",
                             .doc = "x times a number.",
                             .dtypes = f32_only,
                             .args = args,
                             .cases = cases,
                             .arg_count = ARG_COUNT,
                             .case_count = DP_COUNT_OF(cases),
                             .infer = infer,
                             .reference = reference,
                             .compose = compose};

static void multiply(const work *job)
{
    for (uint64_t i = 0; i < job->count; i++)
        ((float *)job->target)[i] = ((const float *)job->source)[i] * job->number;
}

static dp_status queue_product(const dp_call *call, const dp_tensor *out, double factor)
{
    return submit(call->stream, (work){.run = multiply,
                                       .target = out->data,
                                       .source = dp_call_tensor(call, X)->data,
                                       .count = (uint64_t)dp_tensor_count(out),
                                       .number = (float)factor});
}

static dp_status run_neg(const dp_call *call)
{
    return queue_product(call, dp_call_tensor(call, DP_NEG_OUT), -1);
}

/* A packed tensor holds the doubles of its values. */
static dp_status run_scale(const dp_call *call)
{
    const double unpack = dp_call_tensor(call, X)->layout == PACKED ? 0.5 : 1;
    return queue_product(call, dp_call_tensor(call, OUT), call->args[FACTOR].as.real * unpack);
}

static uint64_t pack_size(const dp_call *call, uint32_t index, dp_tensor *packed)
{
    (void)call, (void)index;
    packed->layout = PACKED;
    return dp_tensor_bytes(packed);
}

static dp_status pack(const dp_call *call, uint32_t index, const dp_tensor *packed)
{
    (void)index;
    return queue_product(call, packed, 2);
}

static const char *accepts(const dp_call *call)
{
    const dp_tensor *x = dp_call_tensor(call, X);
    const dp_tensor *out = dp_call_tensor(call, call->op == DP_OP_NEG ? DP_NEG_OUT : OUT);
    if ((x->layout == PACKED || dp_tensor_is_contiguous(x)) && dp_tensor_is_contiguous(out))
        return NULL;
    return "a tensor has gaps";
}

static dp_status prepare(const dp_call *call, void **out_plan, uint64_t *out_scratch_bytes)
{
    *out_plan = call->context;
    *out_scratch_bytes = 64;
    return DP_OK;
}

dp_status list_kernels(void *context, const dp_kernel **out_kernels, uint32_t *out_count)
{
    static const dp_kernel kernels[] = {
        DP_KERNEL(NEG, .dtypes = f32_only, .accepts = accepts, .run = run_neg),
        {.size = sizeof(dp_kernel),
         .arg_count = ARG_COUNT,
         .op = "frozen.scale",
         .name = "scale_f32",
         .dtypes = f32_only,
         .accepts = accepts,
         .run = run_scale,
         .prepare = prepare,
         .release = release_nothing,
         .packed_args = 1U << X,
         .pack_size = pack_size,
         .pack = pack},
    };
    (void)context;
    *out_kernels = kernels;
    *out_count = DP_COUNT_OF(kernels);
    return DP_OK;
}
