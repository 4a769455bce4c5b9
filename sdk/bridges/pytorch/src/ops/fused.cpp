/* devplug's own operators, which torch_devplug/ops.py defines and makes differentiable. */
#include "layers.h"

namespace torch_devplug
{
namespace
{

/* PyTorch's CPU has no kernel that a declined call could go to. */
ScalarType gate_dtype(const Tensor &x)
{
    TORCH_CHECK_TYPE(is_layer_dtype(x.scalar_type()),
                     "SwiGLU on devplug takes float32, float16 or bfloat16, but got ",
                     x.scalar_type());
    TORCH_CHECK(x.dim() > 0, "SwiGLU needs at least one dimension");
    return x.scalar_type();
}

Tensor gated_result(Call &call, const Tensor &x, bool has_values)
{
    const ScalarType dtype = gate_dtype(x);
    Ints sizes(x.sizes());
    sizes.back() /= has_values ? 2 : 1;
    return call.result(sizes, dtype);
}

void swiglu(Call &call, const Tensor &x, const Tensor &y, const Tensor &bias)
{
    call.run(DP_OP_SWIGLU, x, y, bias, gated_result(call, x, !y.defined()));
}

void swiglu_backward(Call &call, const Tensor &grad, const Tensor &x)
{
    call.run(DP_OP_FUSED_SWIGLU_BWD, grad, x, call.result(x.sizes(), gate_dtype(x)));
}

void swiglu_scale(Call &call, const Tensor &x, const Tensor &scale)
{
    call.run(DP_OP_FUSED_SWIGLU_SCALE, x, scale, gated_result(call, x, true));
}

void swiglu_scale_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &scale)
{
    const Tensor dx = call.result(x.sizes(), gate_dtype(x));
    call.run(DP_OP_FUSED_SWIGLU_SCALE_BWD, x, scale, grad, dx,
             call.result(scale.sizes(), scale.scalar_type()));
}

void speculate_pre_process(Call &call, const Tensor &input_ids, const Tensor &seq_lens,
                           const Tensor &draft_tokens, const Tensor &seq_lens_encoder,
                           int64_t token_num)
{
    TORCH_CHECK_TYPE(input_ids.scalar_type() == at::kLong, "input_ids must be int64, but is ",
                     input_ids.scalar_type());
    TORCH_CHECK(token_num >= 0, "token_num must not be negative, but is ", token_num);
    const int64_t sums = seq_lens.numel() + 1;
    Tensors out = {call.result(token_num, at::kLong)};
    for (const int64_t length : {token_num, sums, sums, sums, token_num, int64_t{1}})
        out.push_back(call.result(length, at::kInt));
    call.run(DP_OP_SPECULATE_PRE_PROCESS, input_ids, seq_lens, draft_tokens, seq_lens_encoder,
             token_num, out[0], out[1], out[2], out[3], out[4], out[5], out[6]);
}

const Kernels kernels{
    {"devplug::swiglu", swiglu},
    {"devplug::_swiglu_backward", swiglu_backward},
    {"devplug::fused_swiglu_scale", swiglu_scale},
    {"devplug::_fused_swiglu_scale_backward", swiglu_scale_backward},
    {"devplug::speculate_pre_process", speculate_pre_process},
};

} // namespace
} // namespace torch_devplug
