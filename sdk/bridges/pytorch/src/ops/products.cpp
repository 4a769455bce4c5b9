/* Matrix products. A transposed operand is a matter of strides, and is never copied. */
#include "layers.h"

#include <ATen/ExpandUtils.h>

namespace torch_devplug
{
namespace
{

/* beta·addend + alpha·product */
struct Sum {
    const Tensor &addend;
    Scalar beta;
    Scalar alpha;
};

void check_ranks(const Call &call, const Tensor &a, int64_t a_rank, const Tensor &b, int64_t b_rank)
{
    TORCH_CHECK(a.dim() == a_rank && b.dim() == b_rank, call.overload().schema.name(), " expected ",
                a_rank, "D and ", b_rank, "D tensors, but got ", a.dim(), "D and ", b.dim(), "D");
}

/* Of two matrices, or two stacks of them. */
Ints product_sizes(const Tensor &a, const Tensor &b)
{
    TORCH_CHECK(a.size(-1) == b.size(-2), "mat1 and mat2 shapes cannot be multiplied (", a.size(-2),
                "x", a.size(-1), " and ", b.size(-2), "x", b.size(-1), ")");
    TORCH_CHECK(a.dim() == 2 || a.size(0) == b.size(0), "Expected batches of equal size, but got ",
                a.size(0), " and ", b.size(0));
    TORCH_CHECK(a.dtype() == b.dtype(),
                "expected mat1 and mat2 to have the same dtype, but got: ", a.dtype(),
                " != ", b.dtype());
    Ints sizes(a.sizes());
    sizes.back() = b.size(-1);
    return sizes;
}

/* Tuned kernels need dense rows or dense columns. A copy costs far less than doing without them,
 * as for the expanded gradient of a sum. */
Tensor with_dense_lines(const Call &call, const Tensor &matrix)
{
    const auto is_dense_along = [&](int64_t axis, int64_t other) {
        return (matrix.stride(axis) == 1 || matrix.size(axis) == 1) &&
               (matrix.stride(other) >= matrix.size(axis) || matrix.size(other) == 1);
    };
    return is_dense_along(-1, -2) || is_dense_along(-2, -1) ? matrix
                                                            : contiguous_copy(call, matrix);
}

void multiply(const Call &call, const Tensor &a, const Tensor &b, const Tensor &out,
              const Tensor &bias = {}, int activation = DP_ACTIVATION_IDENTITY)
{
    call.run(DP_OP_MATMUL, with_dense_lines(call, a), with_dense_lines(call, b), bias, false, false,
             activation, out);
}

/* The addend as the bias of `matmul`, or undefined if it is more than one row. */
Tensor as_bias(const Tensor &addend, int64_t columns)
{
    if (addend.dim() == 1 && addend.size(0) == columns)
        return addend;
    for (int64_t axis = 0; axis + 1 < addend.dim(); axis++)
        if (addend.size(axis) != 1 && addend.stride(axis) != 0)
            return {};
    const bool varies = addend.dim() > 0 && addend.size(-1) != 1;
    return addend.numel() ? addend.as_strided({columns}, {varies ? addend.stride(-1) : 0})
                          : Tensor();
}

/* In f32 throughout, so that the result is rounded once, as it is on PyTorch's own devices. */
void multiply_and_add_apart(const Call &call, const Tensor &a, const Tensor &b, const Sum &sum,
                            int activation, const Tensor &out)
{
    const Tensor total = call.empty(out.sizes(), at::kFloat);
    multiply(call, call.cast(a, at::kFloat), call.cast(b, at::kFloat), total);
    if (!sum.alpha.equal(1))
        call.run(DP_OP_MULTIPLY, total, sum.alpha, total);
    if (!sum.beta.equal(0))
        total.add_(call.cast(sum.addend, at::kFloat), sum.beta);
    if (activation != DP_ACTIVATION_IDENTITY)
        activation == DP_ACTIVATION_RELU ? call.run(DP_OP_RELU, total, total)
                                         : call.run(DP_OP_GELU, total, DP_GELU_NONE, total);
    copy_on_device(out, total);
}

/* With a beta of 0 the addend is not read, so a NaN in it stays out. */
void multiply_and_add(const Call &call, const Tensor &a, const Tensor &b, const Sum &sum,
                      const Tensor &out, int activation = DP_ACTIVATION_IDENTITY)
{
    const Tensor bias = sum.beta.equal(1) ? as_bias(sum.addend, out.size(-1)) : Tensor();
    if (sum.alpha.equal(1) && (bias.defined() || sum.beta.equal(0)))
        multiply(call, a, b, out, call.cast(bias, out.scalar_type()), activation);
    else
        multiply_and_add_apart(call, a, b, sum, activation, out);
}

Tensor result_of_sum(Call &call, const Tensor &self, const Tensor &a, IntArrayRef sizes)
{
    TORCH_CHECK(self.dtype() == a.dtype(), "self and mat2 must have the same dtype, but got ",
                self.scalar_type(), " and ", a.scalar_type());
    TORCH_CHECK(at::is_expandable_to(self.sizes(), sizes), "self, of size ", self.sizes(),
                ", cannot be expanded to the size of the product, ", sizes);
    return call.result(sizes, layer_dtype(a), {}, APART);
}

template <int rank> void mm(Call &call, const Tensor &a, const Tensor &b)
{
    check_ranks(call, a, rank, b, rank);
    multiply(call, a, b, call.result(product_sizes(a, b), layer_dtype(a), {}, APART));
}

void int_mm(Call &call, const Tensor &a, const Tensor &b)
{
    check_ranks(call, a, 2, b, 2);
    if (a.scalar_type() != at::kChar)
        throw Declined(c10::str("devplug multiplies no matrices of ", a.scalar_type()));
    multiply(call, a, b, call.result(product_sizes(a, b), at::kInt, {}, APART));
}

/* Only _addmm_activation has `use_gelu`. */
template <int rank>
void addmm(Call &call, const Tensor &self, const Tensor &a, const Tensor &b, const Scalar &beta,
           const Scalar &alpha, std::optional<bool> use_gelu)
{
    check_ranks(call, a, rank, b, rank);
    const int activation = !use_gelu   ? DP_ACTIVATION_IDENTITY
                           : *use_gelu ? DP_ACTIVATION_GELU
                                       : DP_ACTIVATION_RELU;
    const Tensor out = result_of_sum(call, self, a, product_sizes(a, b));
    multiply_and_add(call, a, b, {self, beta, alpha}, out, activation);
}

/* A sum of products is one product of the matrices laid side by side. */
void addbmm(Call &call, const Tensor &self, const Tensor &a, const Tensor &b, const Scalar &beta,
            const Scalar &alpha)
{
    check_ranks(call, a, 3, b, 3);
    const Ints sizes = product_sizes(a, b);
    const Tensor out = result_of_sum(call, self, a, IntArrayRef(sizes).slice(1));
    multiply_and_add(call, a.transpose(0, 1).flatten(1), b.flatten(0, 1), {self, beta, alpha}, out);
}

/* The vector is a row on the left, where devices have kernels for few rows. */
void addmv(Call &call, const Tensor &self, const Tensor &matrix, const Tensor &vector,
           const Scalar &beta, const Scalar &alpha)
{
    check_ranks(call, matrix, 2, vector, 1);
    const Ints sizes = product_sizes(matrix, vector.unsqueeze(1));
    const Tensor out = result_of_sum(call, self, matrix, sizes[0]);
    multiply_and_add(call, vector.unsqueeze(0), matrix.t(), {self, beta, alpha}, out.unsqueeze(0));
}

void mv(Call &call, const Tensor &matrix, const Tensor &vector)
{
    check_ranks(call, matrix, 2, vector, 1);
    const Ints sizes = product_sizes(matrix, vector.unsqueeze(1));
    const Tensor out = call.result(sizes[0], layer_dtype(matrix), {}, APART);
    multiply(call, vector.unsqueeze(0), matrix.t(), out.unsqueeze(0));
}

void dot(Call &call, const Tensor &a, const Tensor &b)
{
    check_ranks(call, a, 1, b, 1);
    TORCH_CHECK(a.dtype() == b.dtype(),
                "dot : expected both vectors to have same dtype, but found ", a.scalar_type(),
                " and ", b.scalar_type());
    TORCH_CHECK(a.numel() == b.numel(), "inconsistent tensor size, expected tensor ", a.sizes(),
                " and src ", b.sizes(), " to have the same number of elements");
    const Tensor out = call.result({}, layer_dtype(a), {}, APART);
    multiply(call, a.unsqueeze(0), b.unsqueeze(1), out.view({1, 1}));
}

/* One launch and no view, where PyTorch's decomposition makes three views around it. */
void linear(Call &call, const Tensor &input, const Tensor &weight, const Tensor &bias)
{
    Ints sizes(input.sizes());
    sizes.back() = weight.size(0);
    const Tensor rows = input.dim() == 2        ? with_dense_lines(call, input)
                        : input.is_contiguous() ? input
                                                : contiguous_copy(call, input);
    const Tensor out = call.result(sizes, input.scalar_type());
    const int64_t count = out.numel() / weight.size(0);
    const auto as_matrix = [&](const Tensor &tensor) {
        const dp_tensor view = view_of(tensor);
        const int64_t shape[] = {count, tensor.size(-1)};
        return view.rank == 2 ? view : dp_tensor_make(view.data, view.dtype, 2, shape);
    };
    call.run(DP_OP_MATMUL, as_matrix(rows), with_dense_lines(call, weight), bias, false, true,
             DP_ACTIVATION_IDENTITY, as_matrix(out));
}

const Kernels kernels{
    {"mm mm.out", mm<2>},
    {"bmm bmm.out", mm<3>},
    {"_int_mm _int_mm.out", int_mm},
    {"addmm addmm_ addmm.out _addmm_activation _addmm_activation.out", addmm<2>},
    {"baddbmm baddbmm_ baddbmm.out", addmm<3>},
    {"addbmm addbmm_ addbmm.out", addbmm},
    {"addmv addmv_ addmv.out", addmv},
    {"mv mv.out", mv},
    {"dot dot.out vdot vdot.out", dot},
    {"devplug::_linear", linear},
};

} // namespace
} // namespace torch_devplug
