/* Tensors of constants and of sequences. PyTorch allocates them, and calls these to fill them. */
#include "elementwise.h"

#include <ATen/native/RangeUtils.h>

namespace torch_devplug
{
namespace
{

/* PyTorch fills even a view whose elements overlap. devplug writes none, but a copy slices it. */
void fill_from(const Tensor &out, const Tensor &value)
{
    Ints sizes(out.sizes());
    for (int64_t axis = 0; axis < out.dim(); axis++) {
        if (out.stride(axis) == 0)
            sizes[axis] = std::min<int64_t>(sizes[axis], 1);
    }
    copy_on_device(out.as_strided(sizes, out.strides()), value);
}

void fill_number(Call &call, const Tensor &self, const Scalar &value)
{
    const ScalarType dtype = self.scalar_type();
    const Scalar number = checked_number(value, dtype);
    const Tensor out = call.result(self.sizes(), dtype, {}, MAY_REPEAT);
    if (out.is_non_overlapping_and_dense())
        call.run(DP_OP_FULL, number, out.sizes(), dtype, out);
    else
        fill_from(out, Value(number).to(dtype).tensor());
}

void fill_tensor(Call &call, const Tensor &self, const Tensor &value)
{
    TORCH_CHECK(value.dim() == 0, "fill_ only supports 0-dimension value tensor but got tensor ",
                "with ", value.dim(), " dimensions.");
    if (value.is_cpu())
        fill_number(call, self, value.item());
    else
        fill_from(call.result(self.sizes(), self.scalar_type(), {}, MAY_REPEAT), value);
}

void zero(Call &call, const Tensor &self)
{
    fill_number(call, self, 0);
}

/* 0, 1, 2 and so on. */
Value indices(const Call &call, int64_t count, ScalarType dtype)
{
    const Tensor out = call.empty({count}, dtype);
    call.run(DP_OP_ARANGE, 0.0, static_cast<double>(count), 1.0, dtype, out);
    return out;
}

/* `out=` keeps its shape if it has as many elements as the sequence. */
Tensor sequence_result(Call &call, int64_t count)
{
    const Tensor &out = call.given();
    return call.result(out.numel() == count ? out.sizes() : IntArrayRef(count), out.scalar_type());
}

void write_sequence(const Step &sequence, const Tensor &out)
{
    if (out.dim() == 1)
        sequence.write(out);
    else
        copy_on_device(out, sequence.evaluate().view(out.sizes()));
}

bool is_small_integer(const Scalar &number)
{
    return number.isIntegral(false) && std::abs(number.toDouble()) < 0x1p53;
}

void arange(Call &call, const Scalar &start, const Scalar &end, const Scalar &step)
{
    const ScalarType dtype = call.given().scalar_type();
    require_dtype(call, dtype, dtype != at::kBool);
    const int64_t count = dtype == at::kLong
                              ? at::native::compute_arange_size<int64_t>(start, end, step)
                              : at::native::compute_arange_size<double>(start, end, step);
    const Tensor out = sequence_result(call, count);
    if (!at::isFloatingType(dtype) && !(dtype == at::kLong && is_small_integer(start) &&
                                        is_small_integer(end) && is_small_integer(step)))
        return write_sequence(scaled(indices(call, count, at::kLong), step.toLong()) + start, out);
    const Tensor line = out.dim() == 1 ? out : call.empty({count}, dtype);
    call.run(DP_OP_ARANGE, start.toDouble(), end.toDouble(), step.toDouble(), dtype, line);
    if (out.dim() != 1)
        write_sequence(copy(line), out);
}

/* Each half counts from its own end, so that both ends are exact. */
void linspace(Call &call, const Scalar &start, const Scalar &end, int64_t steps)
{
    TORCH_CHECK(steps >= 0, "number of steps must be non-negative");
    const ScalarType dtype = call.given().scalar_type();
    require_dtype(call, dtype, dtype != at::kBool || steps <= 1);
    const double first = checked_number(start, dtype).toDouble();
    const double last = steps > 1 ? checked_number(end, dtype).toDouble() : first;
    const double step = (last - first) / static_cast<double>(std::max<int64_t>(steps - 1, 1));
    const bool needs_f64 = dtype == at::kDouble || !at::isFloatingType(dtype) || steps > 1 << 24;
    const Value index = indices(call, steps, needs_f64 ? at::kDouble : at::kFloat);
    write_sequence(
        where(index < steps / 2, first + index * step, last - (steps - 1 - index) * step),
        sequence_result(call, steps));
}

void eye(Call &call, int64_t rows, std::optional<int64_t> maybe_columns)
{
    const int64_t columns = maybe_columns.value_or(rows);
    TORCH_CHECK(rows >= 0, "n must be greater or equal to 0, got ", rows);
    TORCH_CHECK(columns >= 0, "m must be greater or equal to 0, got ", columns);
    const ScalarType dtype = call.given().scalar_type();
    call.run(DP_OP_EYE, rows, columns, 0, dtype, call.result({rows, columns}, dtype));
}

template <dp_op op> void triangle(Call &call, const Tensor &self, int64_t diagonal)
{
    TORCH_CHECK(self.dim() >= 2, op == DP_OP_TRIL ? "tril" : "triu",
                ": input tensor must have at least 2 dimensions");
    call.run(op, self, diagonal, call.result(self.sizes(), self.scalar_type()));
}

const Kernels kernels{
    {"fill_.Scalar", fill_number},
    {"fill_.Tensor", fill_tensor},
    {"zero_", zero},
    {"arange.start_out", arange},
    {"linspace.out", linspace},
    {"eye.out eye.m_out", eye},
    {"tril tril_ tril.out", triangle<DP_OP_TRIL>},
    {"triu triu_ triu.out", triangle<DP_OP_TRIU>},
};

} // namespace
} // namespace torch_devplug
