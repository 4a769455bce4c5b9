/* Making, filling, copying and casting tensors. */
#include "kernel.h"
#include "undeclared.h"

#include <paddle/phi/kernels/arange_kernel.h>
#include <paddle/phi/kernels/assign_kernel.h>
#include <paddle/phi/kernels/cast_kernel.h>
#include <paddle/phi/kernels/contiguous_kernel.h>
#include <paddle/phi/kernels/eye_kernel.h>
#include <paddle/phi/kernels/fill_grad_kernel.h>
#include <paddle/phi/kernels/fill_kernel.h>
#include <paddle/phi/kernels/full_kernel.h>
#include <paddle/phi/kernels/linspace_kernel.h>
#include <paddle/phi/kernels/one_hot_kernel.h>
#include <paddle/phi/kernels/strided_copy_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

void fill_with(const Ints &shape, Number value, dp_dtype dtype, Out out)
{
    out.set(DP_OP_FULL, {number(value, dtype), shape, dp_dtype_value(dtype)});
}

/* Python makes these inputs on the CPU, where reading them need not wait for the device. */
void leave_inputs(const phi::KernelKey & /*key*/, phi::Kernel *kernel)
{
    for (phi::TensorArgDef &input : kernel->mutable_args_def()->input_defs())
        input.SetBackend(phi::Backend::ALL_BACKEND);
}

/* Paddle counts the steps in f32, where 0.3 / 0.1 is 3, and devplug in f64, where those same
 * floats give more. Half a step short of Paddle's count is an end that both agree on. */
double end_in_f32(double first, double end, double step)
{
    const float steps = static_cast<float>(end - first) / static_cast<float>(step);
    return first + (std::ceil(steps) - 0.5) * step;
}

void arange(In start, In stop, In step, Out out)
{
    const dp_dtype dtype = out.dtype();
    const double first = start.item().to<double>(), end = stop.item().to<double>(),
                 stride = step.item().to<double>();
    need(is_float(dtype) ||
             (std::max(std::abs(first), std::abs(end)) < 0x1p53 && first == std::trunc(first) &&
              end == std::trunc(end) && stride == std::trunc(stride)),
         "its integers are given as fractions, or are beyond 2^53");
    expect(stride != 0, "arange: step must not be 0.");
    const bool in_f32 = is_float(dtype) && dtype != DP_F64;
    out.set(DP_OP_ARANGE,
            {first, in_f32 ? end_in_f32(first, end, stride) : end, stride, dp_dtype_value(dtype)});
}

/* Each half counts from its own end, so that both ends are exact. */
void linspace(In start, In stop, In number, Type type, Out out)
{
    const dp_dtype dtype = dtype_of(type), real = dtype == DP_F64 ? DP_F64 : DP_F32;
    need(is_float(dtype), "it makes integers");
    const auto count = number.item().to<int64_t>();
    expect(count >= 0, "linspace: num must not be negative.");
    const Array first = start.flat().as(real), last = stop.flat().as(real);
    const Array index = iota(count).as(real);
    const Array step = (last - first) / std::max<int64_t>(count - 1, 1);
    const Array forward = first + step * index, backward = last - step * (count - 1 - index);
    out.set(where(index < std::max<int64_t>(count / 2, 1), forward, backward).as(dtype));
}

void eye(Number rows, Number columns, Type type, Out out)
{
    const auto height = rows.to<int64_t>(), width = columns.to<int64_t>();
    out.set(DP_OP_EYE, {height, width == -1 ? height : width, 0, dp_dtype_value(dtype_of(type))});
}

void one_hot(In x, Number classes, Out out)
{
    const auto count = classes.to<int64_t>();
    const Array rows = zeros(joined(x.shape(), {count}), DP_F32);
    out.set(compute(DP_OP_PUT_ALONG_AXIS, {rows, from_start(x, count).unsqueeze(-1), 1}, rows));
}

bool may_overlap(List shape, List strides)
{
    std::vector<std::pair<int64_t, int64_t>> axes;
    for (size_t i = 0; i < shape.size(); i++)
        if (shape[i] > 1)
            axes.emplace_back(std::abs(strides.at(i)), shape[i]);
    std::sort(axes.begin(), axes.end());
    int64_t reach = 0;
    for (const auto &[stride, length] : axes) {
        if (stride <= reach)
            return product(shape) != 0;
        reach += stride * (length - 1);
    }
    return false;
}

/* Paddle gives `out` its memory, and this kernel the view of that memory to write. */
void strided_copy(In x, List shape, List strides, int64_t offset, Out out)
{
    need(!may_overlap(shape, strides), "the elements of its target overlap");
    const Array target = out.view_as(shape, strides, offset, x.dtype());
    target.assign(x.count() == target.count() ? x.reshape(shape) : x);
}

/* x is `out` itself, and may be a view with any strides. */
void fill(In x, Number value, Out out)
{
    fill_with(x.shape(), value, x.dtype(), out);
}

const Registration KERNELS[] = {
    KERNEL(full, Full, ALL,
           [](List shape, Number value, Type type, Out out) {
               fill_with(shape, value, dtype_of(type), out);
           }),
    KERNEL(
        full_like, FullLike, ALL,
        [](In x, Number value, Type, Out out) { fill_with(x.shape(), value, out.dtype(), out); }),
    KERNEL(full_with_tensor, FullWithTensor, ALL,
           [](In value, List shape, Type type, Out out) {
               out.set(value.as(dtype_of(type)).expand(shape));
           }),
    KERNEL(fill, Fill, ALL, fill),
    KERNEL(fill_grad, FillGrad, REALS,
           [](In dout, Number, Out dx) { dx.set(zeros(dout.shape(), dout.dtype())); }),
    KERNEL(assign_value, AssignValue, ALL,
           [](List shape, Type type, Numbers values, Out out) {
               out.set(upload(values, shape, dtype_of(type)));
           }),
    KERNEL(arange_tensor, ArangeTensor, NUMBERS, arange, leave_inputs),
    KERNEL(linspace, Linspace, NUMBERS, linspace, leave_inputs),
    KERNEL(eye, Eye, ALL, eye),
    KERNEL(one_hot, OneHot, BITS, one_hot),
    KERNEL(cast, Cast, ALL, [](In x, Type type, Out out) { out.set(x.as(dtype_of(type))); }),
    KERNEL(assign, DenseAssign, ALL, [](In x, Out out) { out.set(x); }),
    KERNEL(contiguous, Contiguous, ALL, [](In x, Out out) { out.replace(x); }),
    KERNEL(strided_copy, StridedCopy, ALL, strided_copy),
};

} // namespace
} // namespace paddle_devplug::kernels
