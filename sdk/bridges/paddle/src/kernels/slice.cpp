/* Reading and writing slices, and their gradients. */
#include "kernel.h"

#include <paddle/phi/kernels/set_value_grad_kernel.h>
#include <paddle/phi/kernels/set_value_kernel.h>
#include <paddle/phi/kernels/slice_grad_kernel.h>
#include <paddle/phi/kernels/slice_kernel.h>
#include <paddle/phi/kernels/strided_slice_grad_kernel.h>
#include <paddle/phi/kernels/strided_slice_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* By Python's rules. Without `steps` each is 1. */
Array sliced(In x, List axes, List starts, List ends, List steps = {})
{
    Array part = x;
    for (size_t i = 0; i < axes.size(); i++) {
        const int64_t length = x.size(axes[i]), step = steps.empty() ? 1 : steps.at(i);
        expect(step != 0, "The step of a slice must not be 0.");
        const int64_t lowest = step > 0 ? 0 : -1;
        const auto place = [&](int64_t index) {
            return std::clamp(index < 0 ? index + length : index, lowest, length + lowest);
        };
        const int64_t start = place(starts.at(i)), span = place(ends.at(i)) - start;
        const bool empty = span == 0 || (span > 0) != (step > 0);
        part = part.narrow(axes[i], start, empty ? 0 : (std::abs(span) - 1) / std::abs(step) + 1,
                           step);
    }
    return part;
}

/* x[-1] arrives as the slice from -1 to 0, of an axis that is dropped. */
Ints ends_of(List axes, List starts, Ints ends, List dropped)
{
    for (size_t i = 0; i < axes.size(); i++)
        if (starts.at(i) == -1 && ends.at(i) == 0 &&
            std::count(dropped.begin(), dropped.end(), axes[i]))
            ends[i] = std::numeric_limits<int64_t>::max();
    return ends;
}

void slice(In x, List axes, List starts, List ends, List /*flags*/, List dropped, Out out)
{
    out.set(sliced(x, axes, starts, ends_of(axes, starts, ends, dropped)));
}

void strided_slice_grad(In x, In dout, List axes, List starts, List ends, List steps, Out dx)
{
    const Array whole = zeros(x.shape(), dout.dtype());
    const Array part = sliced(whole, axes, starts, ends, steps);
    part.assign(dout.reshape(part.shape()));
    dx.set(whole);
}

void slice_grad(In x, In dout, List axes, List starts, List ends, List /*flags*/, List dropped,
                Out dx)
{
    strided_slice_grad(x, dout, axes, starts, ends_of(axes, starts, ends, dropped), {}, dx);
}

/* What x[...] names, with the axes that integers drop and that None adds. */
Array subscript(In x, List starts, List ends, List steps, List axes, List dropped, List added)
{
    Array part = sliced(x, axes, starts, ends_of(axes, starts, ends, dropped), steps);
    Ints last_first = dropped;
    std::sort(last_first.rbegin(), last_first.rend());
    for (const int64_t axis : last_first)
        part = part.select(axis, 0);
    for (size_t i = 0; i < added.size(); i++) {
        const auto before = std::count_if(dropped.begin(), dropped.end(),
                                          [&](int64_t axis) { return axis < added[i]; });
        part = part.unsqueeze(added[i] - before + static_cast<int64_t>(i));
    }
    return part;
}

void set_tensor(In x, In value, List starts, List ends, List steps, List axes, List dropped,
                List added, Out out)
{
    const Array whole = out.start_from(x);
    subscript(whole, starts, ends, steps, axes, dropped, added).assign(value);
    out.set(whole);
}

void set_numbers(In x, List starts, List ends, List steps, List axes, List dropped, List added,
                 List shape, Numbers values, Out out)
{
    const dp_dtype dtype = x.dtype();
    const Array value =
        values.size() == 1 ? full({}, values[0], dtype) : upload(values, shape, dtype);
    set_tensor(x, value, starts, ends, steps, axes, dropped, added, out);
}

void set_tensor_grad(In dout, List starts, List ends, List steps, List axes, List dropped,
                     List added, Out dx, Out dvalue)
{
    const Array whole = dout.clone();
    const Array part = subscript(whole, starts, ends, steps, axes, dropped, added);
    if (dvalue)
        dvalue.set(sum_to(part.clone(), part.restrided(dvalue.shape(), {})));
    part.assign(zeros({}, dout.dtype()));
    dx.set(whole);
}

void set_numbers_grad(In dout, List starts, List ends, List steps, List axes, List dropped,
                      List added, Out dx)
{
    set_tensor_grad(dout, starts, ends, steps, axes, dropped, added, dx, Output(nullptr));
}

const Registration KERNELS[] = {
    KERNEL(slice, Slice, ALL, slice),
    KERNEL(slice_grad, SliceGrad, REALS, slice_grad),
    KERNEL(strided_slice, StridedSlice, ALL,
           [](In x, List axes, List starts, List ends, List steps, Out out) {
               out.set(sliced(x, axes, starts, ends, steps));
           }),
    KERNEL(strided_slice_grad, StridedSliceGrad, REALS, strided_slice_grad),
    KERNEL(set_value, SetValue, ALL, set_numbers),
    KERNEL(set_value_with_tensor, SetTensorValue, ALL, set_tensor),
    KERNEL(set_value_grad, SetValueGrad, REALS, set_tensor_grad),
    KERNEL(set_value_with_scalar_grad, SetValueWithScalarGrad, REALS, set_numbers_grad),
};

} // namespace
} // namespace paddle_devplug::kernels
