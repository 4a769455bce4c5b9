/* Copies within a device. devplug has fewer dtypes and dimensions than PyTorch, and its cast
 * saturates where PyTorch's wraps, so the rest is composed from views of the same bytes. */
#include "host_call.h"
#include "tensors.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>

namespace torch_devplug
{
namespace
{

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an integer's low bytes come first");

void convert(const Tensor &target, const Tensor &source);

dp_stream *stream_of(const Tensor &tensor)
{
    return current_stream(tensor.device().index());
}

Tensor temporary(const Tensor &model, ScalarType dtype)
{
    return empty(model.sizes(), dtype, model.device().index());
}

/* Part number `part` of every element, when those are cut into narrower ones. */
Tensor part_of(const Tensor &tensor, ScalarType dtype, int64_t part = 0)
{
    const auto parts = static_cast<int64_t>(tensor.itemsize() / elementSize(dtype));
    at::DimVector strides(tensor.strides());
    for (int64_t &stride : strides)
        stride *= parts;
    return alias(tensor.storage(), dtype, tensor.sizes(), strides,
                 tensor.storage_offset() * parts + part);
}

Tensor real_part(const Tensor &tensor)
{
    return part_of(tensor, c10::toRealValueType(tensor.scalar_type()));
}

Tensor imaginary_part(const Tensor &tensor)
{
    return part_of(tensor, c10::toRealValueType(tensor.scalar_type()), 1);
}

ScalarType integer_of_width(size_t bytes)
{
    return bytes == 1 ? at::kByte : bytes == 2 ? at::kShort : bytes == 4 ? at::kInt : at::kLong;
}

/* visit(a, b) for pieces of two tensors of one shape, such that devplug can write those of a. */
template <class Visit> void for_each_piece(const Tensor &a, const Tensor &b, const Visit &visit)
{
    if (is_writable(a.sizes(), a.strides()))
        return visit(view_of(a), view_of(b));
    at::DimVector sizes, a_strides, b_strides;
    for (int64_t axis = 0; axis < a.dim(); axis++) {
        const int64_t size = a.size(axis);
        if (!sizes.empty() && a_strides.back() == size * a.stride(axis) &&
            b_strides.back() == size * b.stride(axis)) {
            sizes.back() *= size;
            a_strides.back() = a.stride(axis);
            b_strides.back() = b.stride(axis);
        } else if (size != 1) {
            sizes.push_back(size);
            a_strides.push_back(a.stride(axis));
            b_strides.push_back(b.stride(axis));
        }
    }
    const size_t outer = !is_writable(sizes, a_strides);
    if (outer) {
        const auto shortest = std::min_element(sizes.begin(), sizes.end()) - sizes.begin();
        for (at::DimVector *axes : {&sizes, &a_strides, &b_strides})
            std::swap(axes->front(), (*axes)[shortest]);
    }
    const auto piece = [&](const Tensor &whole, IntArrayRef strides, int64_t i) {
        return alias(whole.storage(), whole.scalar_type(), IntArrayRef(sizes).slice(outer),
                     strides.slice(outer), whole.storage_offset() + (outer ? i * strides[0] : 0));
    };
    for (int64_t i = 0; i < (outer ? sizes[0] : 1); i++)
        for_each_piece(piece(a, a_strides, i), piece(b, b_strides, i), visit);
}

void negate(const Tensor &tensor)
{
    for_each_piece(tensor, tensor, [&](const dp_tensor &x, const dp_tensor &) {
        check(dp_op_neg(stream_of(tensor), &x, &x));
    });
}

void clear(const Tensor &tensor)
{
    for_each_piece(tensor, tensor, [&](const dp_tensor &x, const dp_tensor &) {
        check(dp_op_full(stream_of(tensor), dp_int(0), dp_ints(x.shape, x.rank), x.dtype, &x));
    });
}

void copy_or_cast(const Tensor &target, const Tensor &source)
{
    for_each_piece(target, source, [&](const dp_tensor &out, const dp_tensor &x) {
        check(x.dtype == out.dtype ? dp_op_copy(stream_of(target), &x, &out)
                                   : dp_op_cast(stream_of(target), &x, out.dtype, &out));
    });
}

void convert_complex(const Tensor &target, const Tensor &source)
{
    if (!target.is_complex()) {
        TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
        return convert(target, real_part(source));
    }
    convert(real_part(target), source.is_complex() ? real_part(source) : source);
    if (source.is_complex())
        convert(imaginary_part(target), imaginary_part(source));
    else
        clear(imaginary_part(target));
}

void move_bits(const Tensor &target, const Tensor &source)
{
    if ((target.is_contiguous() && source.is_contiguous()) ||
        (target.strides() == source.strides() && target.is_non_overlapping_and_dense())) {
        if (target.const_data_ptr() != source.const_data_ptr())
            check(dp_copy_on_device(stream_of(target), target.mutable_data_ptr(),
                                    source.const_data_ptr(), target.nbytes()));
    } else if (dtype_of(target.scalar_type())) {
        copy_or_cast(target, source);
    } else if (target.is_complex()) {
        convert_complex(target, source);
    } else {
        const ScalarType word = integer_of_width(target.itemsize());
        copy_or_cast(part_of(target, word), part_of(source, word));
    }
}

void convert_on_host(const Tensor &target, const Tensor &source)
{
    const std::string reason =
        c10::str("devplug has no cast from ", source.scalar_type(), " to ", target.scalar_type());
    as_host_call(target.device().index(), "aten::copy_", source.scalar_type(), reason, [&] {
        const Tensor staged = at::empty(source.sizes(), source.scalar_type());
        copy_anywhere(staged, part_of(source, source.scalar_type()), false);
        copy_anywhere(part_of(target, target.scalar_type()), staged, false);
        return source.nbytes() + target.nbytes();
    });
}

/* Of the bits as they are stored, whatever the conjugate and negative flags say. */
void convert(const Tensor &target, const Tensor &source)
{
    const ScalarType to = target.scalar_type();
    const ScalarType from = source.scalar_type();
    if (to == from)
        return move_bits(target, source);
    const bool to_unsigned = to == at::kByte || c10::isBarebonesUnsignedType(to);
    if (c10::isIntegralType(to, false) && c10::isIntegralType(from, false) &&
        target.itemsize() <= source.itemsize())
        return move_bits(target, part_of(source, to));
    if (target.is_complex() || (source.is_complex() && to != at::kBool))
        return convert_complex(target, source);
    if (from == at::kUInt16 || from == at::kUInt32) {
        const Tensor wide = temporary(source, at::kLong);
        clear(wide);
        move_bits(part_of(wide, from), source);
        return convert(target, wide);
    }
    if (!dtype_of(from) || (to == at::kUInt64 && source.is_floating_point()) ||
        (!dtype_of(to) && !to_unsigned))
        return convert_on_host(target, source);
    if (to_unsigned && (to != at::kByte || from != at::kBool)) {
        /* PyTorch takes a float through int64 too, so that -1.0 becomes 255. */
        const Tensor wide = temporary(source, at::kLong);
        convert(wide, source);
        return convert(target, wide);
    }
    copy_or_cast(target, source);
}

/* Makes stored bits that were copied from `source` mean in `target` what they meant there. */
void settle_flags(const Tensor &target, const Tensor &source)
{
    const bool opposite = target.is_neg() != source.is_neg();
    if (!target.is_complex()) {
        if (opposite && target.scalar_type() != at::kBool)
            negate(target);
        return;
    }
    if (opposite)
        negate(real_part(target));
    if (source.is_complex() && opposite != (target.is_conj() != source.is_conj()))
        negate(imaginary_part(target));
}

Tensor broadcast(const Tensor &source, IntArrayRef sizes)
{
    TORCH_CHECK(at::is_expandable_to(source.sizes(), sizes), "output with shape ", sizes,
                " doesn't match the broadcast shape ", at::infer_size(sizes, source.sizes()));
    const auto expanded =
        at::inferExpandGeometry_dimvector(source.sizes(), source.strides(), sizes);
    return alias(source.storage(), source.scalar_type(), sizes, expanded.strides,
                 source.storage_offset());
}

bool overlaps(const Tensor &target, const Tensor &source)
{
    if (!target.is_alias_of(source))
        return false;
    const Span written(target), read(source);
    const bool same_view = written.begin == read.begin && target.dtype() == source.dtype() &&
                           target.strides() == source.strides();
    return !same_view && written.meets(read);
}

} // namespace

bool is_writable(IntArrayRef sizes, IntArrayRef strides)
{
    if (sizes.size() > DP_MAX_RANK)
        return false;
    for (size_t axis = 0; axis < sizes.size(); axis++) {
        int64_t reach = 0;
        for (size_t other = 0; other < sizes.size(); other++) {
            if (other != axis && strides[other] <= strides[axis])
                reach += (sizes[other] - 1) * strides[other];
        }
        if (sizes[axis] > 1 && strides[axis] <= reach)
            return false;
    }
    return true;
}

void copy_on_device(const Tensor &target, const Tensor &source)
{
    Tensor values = source.sizes() == target.sizes() ? source : broadcast(source, target.sizes());
    if (target.numel() == 0)
        return;
    at::assert_no_internal_overlap(target);
    target.mutable_data_ptr(); /* a lazy clone gets its own memory */
    if (overlaps(target, values)) {
        at::assert_no_partial_overlap(target, source);
        const Tensor apart = temporary(values, values.scalar_type());
        move_bits(apart, values);
        values = apart;
    }
    convert(target, values);
    settle_flags(target, source);
}

} // namespace torch_devplug
