/* Activations and their gradients. */
#include "elementwise.h"

#include <ATen/WrapDimUtils.h>

namespace torch_devplug
{
namespace
{

constexpr unsigned ACTIVATION = FLOATS_ONLY | STRICT_OUT;

/* devplug's gradients do not broadcast. */
Tensor expanded(const Elementwise &map, const Operand &operand)
{
    const Tensor tensor = map[operand].tensor();
    const IntArrayRef sizes = map.geometry.sizes;
    return tensor.sizes() == sizes ? tensor : tensor.expand(sizes);
}

template <dp_op op> void backward(Call &call, const Operand &grad, const Operand &saved)
{
    const Elementwise map(call, {grad, saved}, FLOATS_ONLY);
    map.give({op, expanded(map, grad), expanded(map, saved)});
}

int gelu_form(std::string_view approximate)
{
    TORCH_CHECK(approximate == "none" || approximate == "tanh",
                "approximate argument must be either none or tanh.");
    return approximate == "tanh" ? DP_GELU_TANH : DP_GELU_NONE;
}

void gelu(Call &call, const Operand &self, std::string_view approximate)
{
    const Elementwise map(call, {self}, ACTIVATION);
    call.run(DP_OP_GELU, map[self].tensor(), gelu_form(approximate), map.result(map.dtype));
}

void gelu_backward(Call &call, const Operand &grad, const Operand &self,
                   std::string_view approximate)
{
    const Elementwise map(call, {grad, self}, FLOATS_ONLY);
    call.run(DP_OP_GELU_BWD, expanded(map, grad), expanded(map, self), gelu_form(approximate),
             map.result(map.dtype));
}

void threshold(Call &call, const Operand &self, const Scalar &limit, const Scalar &value)
{
    const Elementwise map(call, {self});
    const Value x = map[self];
    map.give(where(x <= limit, checked_number(value, map.dtype), x));
}

void threshold_backward(Call &call, const Operand &grad, const Operand &self, const Scalar &limit)
{
    const Elementwise map(call, {self, grad});
    if (limit.toDouble() == 0 && at::isFloatingType(map.dtype))
        map.give({DP_OP_RELU_BWD, expanded(map, grad), expanded(map, self)});
    else
        map.give(where(map[self] <= limit, 0, map[grad]));
}

void hardtanh(Call &call, const Operand &self, const Scalar &min, const Scalar &max)
{
    const Elementwise map(call, {self}, STRICT_OUT);
    require_dtype(call, map.dtype, map.dtype != at::kBool);
    TORCH_CHECK(map.dtype != at::kByte || (min.toLong() >= 0 && max.toLong() >= 0),
                "cannot do hardtanh on an unsigned type with negative limits");
    const Value x = map[self];
    map.give(at::isFloatingType(map.dtype)
                 ? clip(x, min, max)
                 : clip(x, checked_number(min, map.dtype), checked_number(max, map.dtype)));
}

void hardtanh_backward(Call &call, const Operand &grad, const Operand &self, const Scalar &min,
                       const Scalar &max)
{
    const Elementwise map(call, {grad, self}, FLOATS_ONLY);
    const Value x = map[self];
    map.give(where((x <= min) | (x >= max), 0, map[grad]));
}

/* `y` where x is positive, and else y·slope. */
Step leak(const Value &x, const Value &y, const Value &slope)
{
    return where(x > 0, y, y * slope);
}

void leaky_relu(Call &call, const Operand &self, const Operand &slope)
{
    const Elementwise map(call, {self}, ACTIVATION);
    map.give(leak(map[self], map[self], map[slope]));
}

void require_invertible(const Call &call, bool has_result_only, double slope)
{
    TORCH_CHECK(!has_result_only || slope >= 0, call.overload().schema.name(),
                ": in-place backward calculation is triggered with a negative slope which is not "
                "supported. Call the out-of-place version instead.");
}

void leaky_relu_backward(Call &call, const Operand &grad, const Operand &self, const Scalar &slope,
                         bool self_is_result)
{
    require_invertible(call, self_is_result, slope.toDouble());
    const Elementwise map(call, {self, grad}, FLOATS_ONLY);
    map.give(leak(map[self], map[grad], slope));
}

void prelu(Call &call, const Operand &self, const Operand &weight)
{
    const Elementwise map(call, {self, weight}, FLOATS_ONLY);
    map.give(leak(map[self], map[self], map[weight]));
}

void prelu_backward(Call &call, const Operand &grad, const Operand &self, const Operand &weight)
{
    const Elementwise map(call, {self, weight, grad}, FLOATS_ONLY);
    const Value x = expanded(map, self), dy = map[grad];
    map.give(leak(x, dy, map[weight]));
    map.give(where(x > 0, 0, x * dy));
}

void elu(Call &call, const Operand &self, const Scalar &alpha, const Scalar &scale,
         const Scalar &input_scale)
{
    const Elementwise map(call, {self}, ACTIVATION);
    const Value x = map.wide(self);
    const Value below = Step(DP_OP_EXPM1, scaled(x, input_scale));
    map.give(where(x > 0, scaled(x, scale), scaled(below, alpha.toDouble() * scale.toDouble())));
}

void elu_backward(Call &call, const Operand &grad, const Scalar &alpha, const Scalar &scale,
                  const Scalar &input_scale, bool is_result, const Operand &saved)
{
    require_invertible(call, is_result, alpha.toDouble());
    const Elementwise map(call, {grad, saved}, FLOATS_ONLY);
    const Value x = map.wide(saved);
    const double depth = alpha.toDouble() * scale.toDouble();
    const Value slope = is_result ? x + depth : scaled(exp(scaled(x, input_scale)), depth);
    map.give(map.wide(grad) * where(x <= 0, scaled(slope, input_scale), scale));
}

void softplus(Call &call, const Operand &self, const Scalar &beta, const Scalar &limit)
{
    const Elementwise map(call, {self}, ACTIVATION);
    const Value x = map.wide(self), z = scaled(x, beta);
    map.give(where(z > limit, x, scaled(log1p(exp(z)), 1 / beta.toDouble())));
}

void softplus_backward(Call &call, const Operand &grad, const Operand &self, const Scalar &beta,
                       const Scalar &limit)
{
    const Elementwise map(call, {grad, self}, FLOATS_ONLY);
    const Value z = scaled(map.wide(self), beta);
    map.give(map.wide(grad) * where(z > limit, 1, sigmoid(z)));
}

Step hardsigmoid(const Value &x)
{
    return clip(x + 3, 0, 6) / 6;
}

Step hardsigmoid_backward(const Value &grad, const Value &x)
{
    return where(abs(x) < 3, grad / 6, 0);
}

Step hardswish(const Value &x)
{
    return x * hardsigmoid(x);
}

Step hardswish_backward(const Value &grad, const Value &x)
{
    return where(x <= -3, 0, where(x < 3, grad * (x / 3 + 0.5), grad));
}

Step mish(const Value &x)
{
    return x * tanh(log1p(exp(x)));
}

Step mish_backward(const Value &grad, const Value &x)
{
    const Value gate = tanh(log1p(exp(x)));
    return grad * (gate + x * sigmoid(x) * (1 - gate * gate));
}

void log_sigmoid(Call &call, const Operand &self)
{
    const Elementwise map(call, {self}, ACTIVATION);
    const Value x = map.wide(self), buffer = exp(-abs(x));
    (Step(DP_OP_MINIMUM, x, 0) - log1p(buffer)).write(call.result(map.geometry.sizes, map.dtype));
    call.give(buffer.to(map.dtype).tensor());
}

void log_sigmoid_backward(Call &call, const Operand &grad, const Operand &self,
                          const Operand & /*buffer*/)
{
    const Elementwise map(call, {self, grad}, FLOATS_ONLY);
    map.give(map.wide(grad) * sigmoid(-map.wide(self)));
}

void hardshrink(Call &call, const Operand &self, const Operand &lambda)
{
    const Elementwise map(call, {self}, ACTIVATION);
    map.give(where(abs(map[self]) <= map[lambda].rounded(), 0, map[self]));
}

void softshrink(Call &call, const Operand &self, const Scalar &lambda)
{
    const Elementwise map(call, {self}, ACTIVATION);
    TORCH_CHECK(lambda.toDouble() >= 0, "lambda must be in range [0, the largest ", map.dtype,
                "], but found to be ", lambda.toDouble());
    const double width = checked_number(lambda, map.dtype).toDouble();
    map.give(map[self] - clip(map[self], -width, width));
}

void shrink_backward(Call &call, const Operand &grad, const Operand &self, const Operand &lambda)
{
    const Elementwise map(call, {grad, self}, FLOATS_ONLY);
    map.give(where(abs(map[self]) <= map[lambda].rounded(), 0, map[grad]));
}

std::pair<Tensor, Tensor> halves(const Tensor &tensor, int64_t dim)
{
    TORCH_CHECK(tensor.dim() > 0, "glu does not support 0-dimensional tensors");
    const int64_t length = tensor.size(dim);
    TORCH_CHECK(length % 2 == 0, "Halving dimension must be even, but dimension ",
                at::maybe_wrap_dim(dim, tensor.dim()), " is size ", length);
    return {tensor.narrow(dim, 0, length / 2), tensor.narrow(dim, length / 2, length / 2)};
}

void glu(Call &call, const Tensor &self, int64_t dim)
{
    const auto parts = halves(self, dim);
    const Operand x = parts.first, gate = parts.second;
    const Elementwise map(call, {x, gate}, FLOATS_ONLY);
    map.give(map.wide(x) * sigmoid(map.wide(gate)));
}

void glu_backward(Call &call, const Tensor &grad, const Tensor &self, int64_t dim)
{
    require_dtype(call, self.scalar_type(), self.is_floating_point());
    const auto [x, gate] = halves(self, dim);
    TORCH_CHECK(grad.sizes() == x.sizes(), "Expected grad_output of shape ", x.sizes(),
                ", but got ", grad.sizes());
    const Value share = sigmoid(Value(gate).wide());
    const Value dy = call.cast(grad, share.dtype());
    const auto [dx, dgate] = halves(call.result(self.sizes(), self.scalar_type(), {}, APART), dim);
    (dy * share).write(dx);
    Step(DP_OP_SIGMOID_BWD, dy * Value(x).wide(), share).write(dgate);
}

const Kernels kernels{
    {"relu relu_", unary<DP_OP_RELU, STRICT_OUT>},
    {"sigmoid sigmoid_ sigmoid.out", unary<DP_OP_SIGMOID, TO_FLOAT>},
    {"sigmoid_backward sigmoid_backward.grad_input", backward<DP_OP_SIGMOID_BWD>},
    {"tanh_backward tanh_backward.grad_input", backward<DP_OP_TANH_BWD>},
    {"silu silu_ silu.out", unary<DP_OP_SILU, ACTIVATION>},
    {"silu_backward silu_backward.grad_input", backward<DP_OP_SILU_BWD>},
    {"gelu gelu_ gelu.out", gelu},
    {"gelu_backward gelu_backward.grad_input", gelu_backward},
    {"threshold threshold_ threshold.out", threshold},
    {"threshold_backward threshold_backward.grad_input", threshold_backward},
    {"hardtanh hardtanh_ hardtanh.out", hardtanh},
    {"hardtanh_backward hardtanh_backward.grad_input", hardtanh_backward},
    {"leaky_relu leaky_relu_ leaky_relu.out", leaky_relu},
    {"leaky_relu_backward leaky_relu_backward.grad_input", leaky_relu_backward},
    {"_prelu_kernel", prelu},
    {"_prelu_kernel_backward", prelu_backward},
    {"elu elu_ elu.out", elu},
    {"elu_backward elu_backward.grad_input", elu_backward},
    {"softplus softplus.out", softplus},
    {"softplus_backward softplus_backward.grad_input", softplus_backward},
    {"hardsigmoid hardsigmoid_ hardsigmoid.out", unary_formula<hardsigmoid, ACTIVATION>},
    {"hardsigmoid_backward hardsigmoid_backward.grad_input",
     binary_formula<hardsigmoid_backward, FLOATS_ONLY>},
    {"hardswish hardswish_ hardswish.out", unary_formula<hardswish, ACTIVATION>},
    {"hardswish_backward", binary_formula<hardswish_backward, FLOATS_ONLY>},
    {"mish mish_ mish.out", unary_formula<mish, ACTIVATION>},
    {"mish_backward", binary_formula<mish_backward, FLOATS_ONLY>},
    {"log_sigmoid_forward log_sigmoid_forward.output", log_sigmoid},
    {"log_sigmoid_backward log_sigmoid_backward.grad_input", log_sigmoid_backward},
    {"hardshrink hardshrink.out", hardshrink},
    {"softshrink softshrink.out", softshrink},
    {"hardshrink_backward hardshrink_backward.grad_input softshrink_backward "
     "softshrink_backward.grad_input",
     shrink_backward},
    {"glu glu.out", glu},
    {"glu_backward glu_backward.grad_input", glu_backward},
};

} // namespace
} // namespace torch_devplug
