/* Joining, splitting, repeating, moving and padding, and their gradients. */
#include "kernel.h"

#include <paddle/phi/kernels/concat_grad_kernel.h>
#include <paddle/phi/kernels/concat_kernel.h>
#include <paddle/phi/kernels/expand_as_grad_kernel.h>
#include <paddle/phi/kernels/expand_as_kernel.h>
#include <paddle/phi/kernels/expand_grad_kernel.h>
#include <paddle/phi/kernels/expand_kernel.h>
#include <paddle/phi/kernels/flip_kernel.h>
#include <paddle/phi/kernels/meshgrid_grad_kernel.h>
#include <paddle/phi/kernels/meshgrid_kernel.h>
#include <paddle/phi/kernels/pad3d_grad_kernel.h>
#include <paddle/phi/kernels/pad3d_kernel.h>
#include <paddle/phi/kernels/pad_grad_kernel.h>
#include <paddle/phi/kernels/pad_kernel.h>
#include <paddle/phi/kernels/repeat_interleave_grad_kernel.h>
#include <paddle/phi/kernels/repeat_interleave_kernel.h>
#include <paddle/phi/kernels/roll_grad_kernel.h>
#include <paddle/phi/kernels/roll_kernel.h>
#include <paddle/phi/kernels/split_kernel.h>
#include <paddle/phi/kernels/squeeze_grad_kernel.h>
#include <paddle/phi/kernels/squeeze_kernel.h>
#include <paddle/phi/kernels/stack_grad_kernel.h>
#include <paddle/phi/kernels/stack_kernel.h>
#include <paddle/phi/kernels/tile_grad_kernel.h>
#include <paddle/phi/kernels/tile_kernel.h>
#include <paddle/phi/kernels/transpose_grad_kernel.h>
#include <paddle/phi/kernels/transpose_kernel.h>
#include <paddle/phi/kernels/tril_triu_grad_kernel.h>
#include <paddle/phi/kernels/tril_triu_kernel.h>
#include <paddle/phi/kernels/unbind_kernel.h>
#include <paddle/phi/kernels/unsqueeze_grad_kernel.h>
#include <paddle/phi/kernels/unsqueeze_kernel.h>
#include <paddle/phi/kernels/unstack_grad_kernel.h>
#include <paddle/phi/kernels/unstack_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

Array join(Ins parts, int64_t axis)
{
    /* An empty part may have any rank. */
    const auto filled = std::find_if(parts.begin(), parts.end(), std::mem_fn(&Array::count));
    const Array &model = filled == parts.end() ? parts.at(0) : *filled;
    Ints shape = model.shape();
    int64_t &length = shape.at(axis_of(axis, model.rank()));
    length = 0;
    for (In part : parts)
        length += part.rank() == model.rank() ? part.size(axis) : 0;
    Array whole(shape, model.dtype());
    int64_t start = 0;
    for (In part : parts) {
        if (part.count() == 0)
            continue;
        const Array place = whole.narrow(axis, start, part.size(axis));
        expect(place.shape() == part.shape(), "The tensors to join differ along another axis.");
        place.assign(part);
        start += part.size(axis);
    }
    return whole;
}

void concat_grad(Ins parts, In dout, Number along, Outs gradients)
{
    const auto axis = along.to<int64_t>();
    int64_t start = 0;
    for (size_t i = 0; i < gradients.size(); i++) {
        In part = parts[i];
        gradients[i].set(part.count() ? dout.narrow(axis, start, part.size(axis)) : part);
        start += part.count() ? part.size(axis) : 0;
    }
}

void split(In x, int64_t axis, Outs parts)
{
    int64_t start = 0;
    for (Out part : parts) {
        const int64_t length = part.shape().at(axis_of(axis, x.rank()));
        part.set(x.narrow(axis, start, length));
        start += length;
    }
}

void stack(Ins parts, int64_t axis, Out out)
{
    Arrays slices;
    for (In part : parts)
        slices.push_back(part.unsqueeze(axis));
    out.set(join(slices, axis));
}

void unstack(In x, int64_t axis, Outs parts)
{
    for (size_t i = 0; i < parts.size(); i++)
        parts[i].set(x.select(axis, static_cast<int64_t>(i)));
}

void reshaped(In x, List /*axes*/, Out out)
{
    out.set(x.reshape(out.shape()));
}

void transpose_grad(In dout, List axes, Out dx)
{
    Ints inverse(axes.size());
    for (size_t i = 0; i < axes.size(); i++)
        inverse[axis_of(axes[i], dout.rank())] = static_cast<int64_t>(i);
    dx.set(dout.permute(inverse));
}

/* -1 keeps the length of an axis. */
void expand(In x, List wanted, Out out)
{
    Ints shape = wanted;
    const auto rank = static_cast<int64_t>(shape.size());
    for (int64_t axis = 0; axis < rank; axis++)
        if (shape[axis] == -1)
            shape[axis] = x.size(axis - rank);
    out.set(x.expand(shape));
}

void expand_grad(In x, In dout, List /*shape*/, Out dx)
{
    dx.set(sum_to(dout, x));
}

/* `shape`, with `count` repeats of an axis as an axis before it. */
Ints with_repeats(Ints shape, int64_t axis, int64_t count)
{
    shape.insert(shape.begin() + axis, count);
    return shape;
}

Ints with_rank(List lengths, size_t rank)
{
    return joined(Ints(std::max(rank, lengths.size()) - lengths.size(), 1), lengths);
}

void tile(In x, List times, Out out)
{
    const Ints repeats = with_rank(times, x.rank());
    Ints shape = with_rank(x.shape(), repeats.size());
    Array result = x.reshape(shape);
    for (int64_t axis = 0; axis < result.rank(); axis++) {
        const Ints spread = with_repeats(shape, axis, repeats[axis]);
        shape[axis] *= repeats[axis];
        if (repeats[axis] != 1)
            result = result.unsqueeze(axis).expand(spread).reshape(shape);
    }
    out.set(result);
}

void tile_grad(In x, In dout, List times, Out dx)
{
    const Ints repeats = with_rank(times, x.rank()), own = with_rank(x.shape(), repeats.size());
    Ints shape = dout.shape();
    Array result = dout;
    for (int64_t axis = 0; axis < dout.rank(); axis++) {
        shape[axis] = own[axis];
        if (repeats[axis] != 1)
            result = sum(result.reshape(with_repeats(shape, axis, repeats[axis])), {axis});
    }
    dx.set(result);
}

void repeat(In x, int64_t repeats, int64_t axis, int64_t output_size, Out out)
{
    expect(output_size <= 0 || output_size == x.size(axis) * repeats,
           "repeat_interleave: output_size is not the length of the result.");
    out.set(DP_OP_REPEAT_INTERLEAVE, {x, dp_none(), repeats, axis});
}

void repeat_grad(In x, In dout, int64_t repeats, int64_t axis, int64_t /*output_size*/, Out dx)
{
    const int64_t inner = axis_of(axis, x.rank()) + 1;
    dx.set(sum(dout.reshape(with_repeats(x.shape(), inner, repeats)), {inner}));
}

void flip(In x, List axes, Out out)
{
    Array result = x;
    for (const int64_t axis : axes)
        result = result.flip(axis);
    out.set(result);
}

Array rolled(In x, List shifts, List axes, int64_t direction)
{
    Array result = axes.empty() ? x.flat() : x;
    for (size_t i = 0; x.count() && i < shifts.size(); i++) {
        const int64_t axis = axes.empty() ? 0 : axes.at(i), length = result.size(axis);
        const int64_t cut = (length - direction * (shifts[i] % length)) % length;
        result = join({result.narrow(axis, cut, length - cut), result.narrow(axis, 0, cut)}, axis);
    }
    return result;
}

template <dp_op op> void triangle(In x, int64_t diagonal, Out out)
{
    out.set(op, {x, diagonal});
}

Array cropped(In x, Ints paddings)
{
    std::transform(paddings.begin(), paddings.end(), paddings.begin(), std::negate<>());
    return compute(DP_OP_PAD, {x, paddings});
}

/* Paddle names the last axis first. Declines what it defines in another way than devplug. */
Ints by_axis(In x, List given, Text mode)
{
    expect(given.size() == 6, "pad3d takes six paddings.");
    Ints paddings = {given[4], given[5], given[2], given[3], given[0], given[1]};
    for (int64_t i = 0; mode != "constant" && i < 6; i++) {
        need(paddings[i] >= 0, "it crops what it repeats");
        need(mode != "circular" || paddings[i] <= x.size(2 + i / 2),
             "its padding wraps round more than once");
    }
    return paddings;
}

int pad_mode(Text mode)
{
    return mode == "reflect"     ? DP_PAD_REFLECT
           : mode == "replicate" ? DP_PAD_REPLICATE
           : mode == "circular"  ? DP_PAD_CIRCULAR
                                 : DP_PAD_CONSTANT;
}

void pad3d(In input, List given, Text mode, double value, Text format, Out out)
{
    const Array x = channels_first(input, format);
    const Ints paddings = by_axis(x, given, mode);
    const dp_value filler = mode == "constant" ? number(value, x.dtype()) : dp_none();
    out.set(in_format(compute(DP_OP_PAD, {x, paddings, pad_mode(mode), filler}), format));
}

/* Padding the numbers of an axis's places tells where each gradient belongs. */
void pad3d_grad(In input, In dout, List given, Text mode, double /*value*/, Text format, Out dx)
{
    const Array x = channels_first(input, format);
    const Ints paddings = by_axis(x, given, mode);
    Array result = channels_first(dout, format);
    if (mode == "constant")
        return dx.set(in_format(cropped(result, paddings), format));
    for (int64_t axis = 2; axis < 5; axis++) {
        const Ints ends = {paddings[2 * axis - 4], paddings[2 * axis - 3]};
        const Array sources = compute(DP_OP_PAD, {iota(x.size(axis)), ends, pad_mode(mode)});
        Ints shape = result.shape();
        shape[axis] = x.size(axis);
        result = compute(DP_OP_INDEX_ADD, {zeros(shape, dout.dtype()), sources, result, axis});
    }
    dx.set(in_format(result, format));
}

void repeat_each(In x, In counts, int64_t axis, int64_t output_size, Out out)
{
    const int64_t length = output_size > 0 ? output_size : total(counts).item().to<int64_t>();
    out.replace(compute(DP_OP_REPEAT_INTERLEAVE, {x, counts, dp_none(), axis, length}));
}

void repeat_each_grad(In x, In counts, In dout, int64_t axis, int64_t /*output_size*/, Out dx)
{
    const Array sources = compute(DP_OP_REPEAT_INTERLEAVE,
                                  {iota(x.size(axis)), counts, dp_none(), 0, dout.size(axis)});
    dx.set(DP_OP_INDEX_ADD, {zeros(x.shape(), dout.dtype()), sources, dout, axis});
}

/* Vector `index`, along its own axis of the grid. */
Array grid_line(Ins vectors, size_t index)
{
    Ints shape(vectors.size(), 1);
    shape[index] = vectors[index].count();
    return vectors[index].reshape(shape);
}

void meshgrid(Ins vectors, Outs grids)
{
    Ints shape;
    for (In vector : vectors)
        shape.push_back(vector.count());
    for (size_t i = 0; i < grids.size(); i++)
        grids[i].set(grid_line(vectors, i).expand(shape));
}

void meshgrid_grad(Ins vectors, Ins douts, Outs gradients)
{
    for (size_t i = 0; i < gradients.size(); i++)
        gradients[i].set(sum_to(douts.at(i), grid_line(vectors, i)));
}

const Registration KERNELS[] = {
    KERNEL(concat, Concat, ALL,
           [](Ins parts, Number axis, Out out) { out.set(join(parts, axis.to<int64_t>())); }),
    KERNEL(concat_grad, ConcatGrad, REALS, concat_grad),
    KERNEL(split, Split, ALL,
           [](In x, List, Number axis, Outs parts) { split(x, axis.to<int64_t>(), parts); }),
    KERNEL(split_with_num, SplitWithNum, ALL,
           [](In x, int64_t, Number axis, Outs parts) { split(x, axis.to<int64_t>(), parts); }),
    KERNEL(stack, Stack, ALL, stack),
    KERNEL(stack_grad, StackGrad, REALS, unstack),
    KERNEL(unstack, UnStack, ALL,
           [](In x, int64_t axis, int64_t, Outs parts) { unstack(x, axis, parts); }),
    KERNEL(unstack_grad, UnStackGrad, REALS, stack),
    KERNEL(unbind, Unbind, ALL, unstack),
    KERNEL(squeeze, Squeeze, ALL, reshaped),
    KERNEL(squeeze_grad, SqueezeGrad, REALS,
           [](In x, In dout, List, Out dx) { dx.set(dout.reshape(x.shape())); }),
    KERNEL(unsqueeze, Unsqueeze, ALL, reshaped),
    KERNEL(unsqueeze_grad, UnsqueezeGrad, REALS,
           [](In x, In dout, Out dx) { dx.set(dout.reshape(x.shape())); }),
    KERNEL(transpose, Transpose, ALL, [](In x, List axes, Out out) { out.set(x.permute(axes)); }),
    KERNEL(transpose_grad, TransposeGrad, REALS, transpose_grad),
    KERNEL(expand, Expand, ALL, expand),
    KERNEL(expand_grad, ExpandGrad, REALS, expand_grad),
    KERNEL(expand_as, ExpandAs, ALL,
           [](In x, In y, List shape, Out out) { expand(x, y ? y.shape() : shape, out); }),
    KERNEL(expand_as_grad, ExpandAsGrad, REALS, expand_grad),
    KERNEL(tile, Tile, ALL, tile),
    FORMULA(tile_grad, TileGrad, REALS, tile_grad),
    KERNEL(repeat_interleave, RepeatInterleave, ALL, repeat),
    KERNEL(repeat_interleave_grad, RepeatInterleaveGrad, REALS, repeat_grad),
    KERNEL(flip, Flip, ALL, flip),
    KERNEL(roll, Roll, ALL,
           [](In x, List shifts, List axes, Out out) { out.set(rolled(x, shifts, axes, 1)); }),
    KERNEL(roll_grad, RollGrad, REALS,
           [](In, In dout, List shifts, List axes, Out dx) {
               dx.set(rolled(dout, shifts, axes, -1));
           }),
    KERNEL(tril, Tril, ALL, triangle<DP_OP_TRIL>),
    KERNEL(tril_grad, TrilGrad, REALS, triangle<DP_OP_TRIL>),
    KERNEL(triu, Triu, ALL, triangle<DP_OP_TRIU>),
    KERNEL(triu_grad, TriuGrad, REALS, triangle<DP_OP_TRIU>),
    KERNEL(pad, Pad, ALL,
           [](In x, List paddings, Number value, Out out) {
               out.set(DP_OP_PAD, {x, paddings, DP_PAD_CONSTANT, number(value, x.dtype())});
           }),
    KERNEL(pad_grad, PadGrad, REALS,
           [](In dout, List paddings, Number, Out dx) { dx.set(cropped(dout, paddings)); }),
    KERNEL(pad3d, Pad3d, ALL, pad3d),
    FORMULA(pad3d_grad, Pad3dGrad, REALS, pad3d_grad),
    KERNEL(repeat_interleave_with_tensor_index, RepeatInterleaveWithTensorIndex, ALL, repeat_each),
    KERNEL(repeat_interleave_with_tensor_index_grad, RepeatInterleaveWithTensorIndexGrad, REALS,
           repeat_each_grad),
    KERNEL(meshgrid, Meshgrid, ALL, meshgrid),
    KERNEL(meshgrid_grad, MeshgridGrad, REALS, meshgrid_grad),
};

} // namespace
} // namespace paddle_devplug::kernels
