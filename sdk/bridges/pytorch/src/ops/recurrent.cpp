/* On any device but the CPU, PyTorch's LSTM and GRU call fused cells, which the CPU lacks. They are
 * composed above autograd, which so derives them in both modes and needs no workspace. */
#include "../runtime.h"

#include <ATen/OpMathType.h>
#include <torch/library.h>

namespace torch_devplug
{
namespace
{

using Bias = std::optional<Tensor>;

Tensor wide(const Tensor &tensor)
{
    return tensor.to(at::toOpMathType(tensor.scalar_type()));
}

/* `count` gates side by side for each row of the state, with their bias. */
Tensor biased(const Tensor &gates, const Bias &bias, const Tensor &state, int64_t count)
{
    TORCH_CHECK(state.dim() == 2 && gates.dim() == 2 && gates.sym_size(0) == state.sym_size(0) &&
                    gates.sym_size(1) == state.sym_size(1) * count,
                "Expected ", count, " gates for a state of sizes ", state.sym_sizes(), ", but got ",
                gates.sym_sizes());
    return bias && bias->defined() ? wide(gates).add(*bias) : wide(gates);
}

std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor &input_gates, const Tensor &hidden_gates,
                                             const Tensor &cell, const Bias &input_bias,
                                             const Bias &hidden_bias)
{
    enum Gate { INPUT, FORGET, CANDIDATE, OUTPUT, COUNT };
    const std::vector<Tensor> gates = biased(input_gates, input_bias, cell, COUNT)
                                          .add(biased(hidden_gates, hidden_bias, cell, COUNT))
                                          .chunk(COUNT, 1);
    const Tensor kept = gates[FORGET].sigmoid().mul(cell);
    const Tensor next = kept.addcmul(gates[INPUT].sigmoid(), gates[CANDIDATE].tanh());
    const ScalarType dtype = input_gates.scalar_type();
    return {gates[OUTPUT].sigmoid().mul(next.tanh()).to(dtype), next.to(dtype), cell.new_empty(0)};
}

std::tuple<Tensor, Tensor> gru_cell(const Tensor &input_gates, const Tensor &hidden_gates,
                                    const Tensor &state, const Bias &input_bias,
                                    const Bias &hidden_bias)
{
    enum Gate { RESET, UPDATE, CANDIDATE, COUNT };
    const std::vector<Tensor> x = biased(input_gates, input_bias, state, COUNT).chunk(COUNT, 1);
    const std::vector<Tensor> h = biased(hidden_gates, hidden_bias, state, COUNT).chunk(COUNT, 1);
    const Tensor candidate =
        x[CANDIDATE].addcmul(x[RESET].add(h[RESET]).sigmoid(), h[CANDIDATE]).tanh();
    const Tensor next = candidate.addcmul(x[UPDATE].add(h[UPDATE]).sigmoid(), state.sub(candidate));
    return {next.to(input_gates.scalar_type()), state.new_empty(0)};
}

void register_cells(torch::Library &library)
{
    library.impl("_thnn_fused_lstm_cell", TORCH_FN(lstm_cell));
    library.impl("_thnn_fused_gru_cell", TORCH_FN(gru_cell));
}

} // namespace

TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library)
{
    register_cells(library);
}

/* Inference mode skips autograd's key. */
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
    register_cells(library);
}

} // namespace torch_devplug
