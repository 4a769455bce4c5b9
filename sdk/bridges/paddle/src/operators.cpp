/* The operators of devplug that Paddle lacks. As custom operators they also work in programs. */
#include "device.h"

#include <paddle/phi/api/ext/op_meta_info.h>
#include <paddle/phi/backends/context_pool.h>

namespace paddle_devplug
{
namespace
{

using paddle::Tensor;
using phi::DataType;
using phi::DenseTensor;
using Tensors = std::vector<Tensor>;
using Shape = std::vector<int64_t>;

dp_tensor describe(const DenseTensor &tensor)
{
    const dp_dtype dtype = devplug_dtype(tensor.dtype());
    if (!dtype)
        PADDLE_THROW(common::errors::InvalidArgument("devplug has no %s", tensor.dtype()));
    void *data = tensor.numel() ? const_cast<void *>(tensor.data()) : nullptr;
    dp_tensor view = dp_tensor_make(data, dtype, tensor.dims().size(), tensor.dims().Get());
    if (!tensor.meta().is_contiguous())
        std::copy_n(tensor.strides().Get(), std::min(view.rank, DP_MAX_RANK), view.strides);
    return view;
}

const phi::CustomContext &context_of(const char *name, const Tensors &inputs)
{
    const phi::Place &place = inputs[0].place();
    for (const Tensor &input : inputs)
        if (!input.is_dense_tensor() || input.place() != place ||
            place.GetDeviceType() != DEVICE_TYPE)
            PADDLE_THROW(common::errors::InvalidArgument(
                "%s takes dense tensors of one devplug device, and one is on %s", name,
                input.place()));
    return static_cast<phi::CustomContext &>(*phi::DeviceContextPool::Instance().Get(place));
}

/* For an operator whose schema has its inputs, its attributes and its outputs in that order. */
Tensors run(dp_op op, const Tensors &inputs, const std::vector<dp_value> &attributes,
            const std::vector<DataType> &output_dtypes)
{
    const phi::CustomContext &context = context_of(dp_op_definition(op)->name, inputs);
    const size_t count = inputs.size() + attributes.size() + output_dtypes.size();
    std::vector<dp_tensor> views(count);
    std::vector<dp_tensor> inferred(count);
    std::vector<dp_value> args(count);
    size_t at = 0;
    for (const Tensor &input : inputs) {
        views[at] = describe(static_cast<const DenseTensor &>(*input.impl()));
        args[at] = dp_tensor_value(&views[at]);
        at++;
    }
    for (const dp_value &attribute : attributes)
        args[at++] = attribute;
    check(dp_op_infer(op, args.data(), count, inferred.data()));

    Tensors outputs;
    for (const DataType dtype : output_dtypes) {
        const auto output = std::make_shared<DenseTensor>();
        output->Resize(phi::DDim(inferred[at].shape, inferred[at].rank));
        context.Alloc(output.get(), dtype);
        outputs.emplace_back(output);
        views[at] = describe(*output);
        args[at] = dp_tensor_value(&views[at]);
        at++;
    }
    check(dp_op_call(stream_of(context), op, args.data(), count));
    return outputs;
}

/* While a program is built, an extent of -1 is one that is not known yet. */
int64_t extent(const Shape &shape, size_t axis)
{
    return axis < shape.size() ? shape[axis] : -1;
}

Tensors swiglu_scale(const Tensor &x, const Tensor &scale)
{
    return run(DP_OP_FUSED_SWIGLU_SCALE, {x, scale}, {}, {x.dtype()});
}

std::vector<Shape> swiglu_scale_shapes(const Shape &x, const Shape & /*scale*/)
{
    return {{extent(x, 0), extent(x, 1) < 0 ? -1 : extent(x, 1) / 2}};
}

std::vector<DataType> swiglu_scale_dtypes(const DataType &x, const DataType & /*scale*/)
{
    return {x};
}

Tensors swiglu_scale_grad(const Tensor &x, const Tensor &scale, const Tensor &dout)
{
    return run(DP_OP_FUSED_SWIGLU_SCALE_BWD, {x, scale, dout}, {}, {x.dtype(), scale.dtype()});
}

std::vector<DataType> speculate_dtypes(const DataType & /*input_ids*/,
                                       const DataType & /*seq_lens*/,
                                       const DataType & /*draft_tokens*/,
                                       const DataType & /*seq_lens_encoder*/)
{
    std::vector<DataType> dtypes(7, DataType::INT32);
    dtypes[0] = DataType::INT64;
    return dtypes;
}

Tensors speculate(const Tensor &input_ids, const Tensor &seq_lens, const Tensor &draft_tokens,
                  const Tensor &seq_lens_encoder, int64_t token_num)
{
    return run(DP_OP_SPECULATE_PRE_PROCESS, {input_ids, seq_lens, draft_tokens, seq_lens_encoder},
               {dp_int(token_num)}, speculate_dtypes({}, {}, {}, {}));
}

std::vector<Shape> speculate_shapes(const Shape & /*input_ids*/, const Shape &seq_lens,
                                    const Shape & /*draft_tokens*/,
                                    const Shape & /*seq_lens_encoder*/, int64_t token_num)
{
    const Shape tokens = {token_num};
    const Shape sums = {extent(seq_lens, 0) < 0 ? -1 : extent(seq_lens, 0) + 1};
    return {tokens, tokens, sums, sums, sums, tokens, {1}};
}

} // namespace

void add_operators()
{
    using paddle::Grad;
    paddle::OpMetaInfoBuilder("devplug_fused_swiglu_scale", 0)
        .Inputs({"x", "scale"})
        .Outputs({"out"})
        .SetKernelFn(PD_KERNEL(swiglu_scale))
        .SetInferShapeFn(PD_INFER_SHAPE(swiglu_scale_shapes))
        .SetInferDtypeFn(PD_INFER_DTYPE(swiglu_scale_dtypes));
    paddle::OpMetaInfoBuilder("devplug_fused_swiglu_scale", 1)
        .Inputs({"x", "scale", Grad("out")})
        .Outputs({Grad("x"), Grad("scale")})
        .SetKernelFn(PD_KERNEL(swiglu_scale_grad));
    paddle::OpMetaInfoBuilder("devplug_speculate_pre_process", 0)
        .Inputs({"input_ids", "seq_lens", "draft_tokens", "seq_lens_encoder"})
        .Attrs({"token_num: int64_t"})
        .Outputs({"ids_remove_padding", "batch_id_per_token", "cu_seqlens_q", "cu_seqlens_k",
                  "cu_seq_lens_q_output", "batch_id_per_token_output", "real_output_token_num"})
        .SetKernelFn(PD_KERNEL(speculate))
        .SetInferShapeFn(PD_INFER_SHAPE(speculate_shapes))
        .SetInferDtypeFn(PD_INFER_DTYPE(speculate_dtypes));
}

} // namespace paddle_devplug
