#include "compute.h"

namespace paddle_devplug::kernels
{
namespace
{

using phi::DataType;

dp_tensor dense_view(const Ints &shape, dp_dtype dtype)
{
    need(shape.size() <= DP_MAX_RANK, "devplug's tensors have at most 8 axes");
    return dp_tensor_make(nullptr, dtype, static_cast<int32_t>(shape.size()), shape.data());
}

Ints strides_of(const dp_tensor &view)
{
    return {view.strides, view.strides + view.rank};
}

bool is_integer(dp_dtype dtype)
{
    return dtype != DP_BOOL && !is_float(dtype);
}

} // namespace

void need(bool holds, const char *reason)
{
    if (!holds)
        decline(reason);
}

void expect(bool holds, const char *message)
{
    if (!holds)
        PADDLE_THROW(common::errors::InvalidArgument("%s", message));
}

dp_dtype dtype_of(DataType type)
{
    const dp_dtype dtype = devplug_dtype(type);
    if (!dtype || dtype == DP_F8E4M3 || dtype == DP_F8E5M2)
        decline("devplug does not compute in " + phi::DataTypeToString(type));
    return dtype;
}

bool is_float(dp_dtype dtype)
{
    return dtype == DP_F32 || dtype == DP_BF16 || dtype == DP_F16 || dtype == DP_F64;
}

int64_t axis_of(int64_t axis, int64_t rank)
{
    rank = std::max<int64_t>(rank, 1);
    expect(-rank <= axis && axis < rank, "An axis is out of range for the tensor's rank.");
    return axis < 0 ? axis + rank : axis;
}

int64_t product(const Ints &lengths)
{
    return std::accumulate(lengths.begin(), lengths.end(), int64_t{1}, std::multiplies<>());
}

Ints joined(Ints first, const Ints &second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Ints broadcast_shape(const Ints &first, const Ints &second)
{
    if (first.size() < second.size())
        return broadcast_shape(second, first);
    Ints shape = first;
    for (size_t i = 0; i < second.size(); i++)
        if (int64_t &length = shape[first.size() - second.size() + i]; length == 1)
            length = second[i];
    return shape;
}

Array::Array(const phi::DenseTensor &tensor)
    : view_(dense_view(common::vectorize(tensor.dims()), dtype_of(tensor.dtype())))
{
    if (!tensor.initialized() || count() == 0)
        return;
    const phi::DenseTensor *source = &tensor;
    if (tensor.place() != context().GetPlace()) {
        owner_ = std::make_shared<phi::DenseTensor>();
        phi::Copy(context(), tensor, context().GetPlace(), false, owner_.get());
        source = owner_.get();
        original_ = tensor.place() == phi::CPUPlace() ? &tensor : nullptr;
    }
    view_.data = const_cast<void *>(source->data());
    if (source->strides().size() == view_.rank)
        std::copy_n(source->strides().Get(), view_.rank, view_.strides);
}

Array::Array(const Ints &shape, dp_dtype dtype)
    : view_(dense_view(shape, dtype)), owner_(std::make_shared<phi::DenseTensor>())
{
    owner_->Resize(common::make_ddim(shape));
    view_.data = context().Alloc(owner_.get(), paddle_dtype(dtype));
}

Array::operator bool() const
{
    return view_.dtype != 0;
}

const dp_tensor &Array::view() const
{
    return view_;
}

dp_dtype Array::dtype() const
{
    return view_.dtype;
}

int64_t Array::rank() const
{
    return view_.rank;
}

int64_t Array::count() const
{
    return dp_tensor_count(&view_);
}

int64_t Array::size(int64_t axis) const
{
    return rank() ? view_.shape[axis_of(axis, rank())] : 1;
}

Ints Array::shape() const
{
    return shape(0, rank());
}

Ints Array::shape(int64_t begin, int64_t end) const
{
    expect(0 <= begin && begin <= end && end <= rank(), "A tensor has too few axes.");
    return {view_.shape + begin, view_.shape + end};
}

Array Array::restrided(const Ints &shape, const Ints &strides, int64_t offset) const
{
    Array result = *this;
    result.view_ = dense_view(shape, dtype());
    std::copy_n(strides.begin(), std::min(shape.size(), strides.size()), result.view_.strides);
    if (view_.data && result.count())
        result.view_.data = static_cast<char *>(view_.data) + offset * dp_dtype_bytes(dtype());
    return result;
}

Array Array::narrow(int64_t axis, int64_t start, int64_t length, int64_t step) const
{
    if (rank() == 0)
        return flat().narrow(axis, start, length, step);
    axis = axis_of(axis, rank());
    const int64_t last = start + (length - 1) * step;
    expect(length == 0 ||
               (length > 0 && std::min(start, last) >= 0 && std::max(start, last) < size(axis)),
           "A slice reaches outside its tensor.");
    Ints lengths = shape(), strides = strides_of(view_);
    const int64_t offset = start * strides[axis];
    lengths[axis] = length;
    strides[axis] *= length > 1 ? step : 1;
    return restrided(lengths, strides, offset);
}

Array Array::select(int64_t axis, int64_t index) const
{
    const Array part = narrow(axis, index, 1).move_axis(axis, -1);
    return part.restrided(part.shape(0, part.rank() - 1), strides_of(part.view_));
}

Array Array::flip(int64_t axis) const
{
    return rank() ? narrow(axis, size(axis) - 1, size(axis), -1) : *this;
}

Array Array::unsqueeze(int64_t axis) const
{
    return restrided(joined(shape(), {1}), joined(strides_of(view_), {1})).move_axis(-1, axis);
}

Array Array::permute(const Ints &axes) const
{
    expect(static_cast<int64_t>(axes.size()) == rank(), "A permutation must name every axis.");
    Ints lengths, strides;
    for (const int64_t axis : axes) {
        lengths.push_back(size(axis));
        strides.push_back(view_.strides[axis_of(axis, rank())]);
    }
    return restrided(lengths, strides);
}

Array Array::move_axis(int64_t from, int64_t to) const
{
    if (rank() == 0)
        return *this;
    Ints axes(rank());
    std::iota(axes.begin(), axes.end(), 0);
    axes.erase(axes.begin() + axis_of(from, rank()));
    axes.insert(axes.begin() + axis_of(to, rank()), from);
    return permute(axes);
}

Array Array::expand(const Ints &shape) const
{
    Ints strides(shape.size());
    for (int64_t axis = 0; axis < rank(); axis++) {
        const int64_t place = axis + static_cast<int64_t>(shape.size()) - rank();
        if (size(axis) == 1)
            continue;
        expect(place >= 0 && size(axis) == shape[place],
               "A tensor does not broadcast to the shape that is needed.");
        strides[place] = view_.strides[axis];
    }
    return restrided(shape, strides);
}

Array Array::reshape(const Ints &shape) const
{
    if (shape == this->shape())
        return *this;
    expect(product(shape) == count(), "A tensor has the wrong number of elements.");
    return (dp_tensor_is_contiguous(&view_) ? *this : clone()).restrided(shape, {});
}

Array Array::flat() const
{
    return reshape({count()});
}

Array Array::as(dp_dtype target) const
{
    if (!*this || target == dtype())
        return *this;
    const int64_t from = dp_dtype_bytes(dtype()), to = dp_dtype_bytes(target);
    if (is_integer(target) && is_float(dtype()) && to < 4)
        return as(DP_I32).as(target);
    /* Paddle's integers wrap where devplug's cast saturates, so take the low bytes, which lie
     * first. An input that has only a shape needs no more than that either. */
    if ((is_integer(target) && is_integer(dtype()) && to <= from) || !view_.data) {
        Array low = *this;
        low.view_.dtype = target;
        for (int64_t axis = 0; view_.data && axis < rank(); axis++)
            low.view_.strides[axis] *= from / to;
        return view_.data ? low.clone() : low;
    }
    return compute(DP_OP_CAST, {*this, dp_dtype_value(target)});
}

Array Array::wide() const
{
    return dtype() == DP_F16 || dtype() == DP_BF16 ? as(DP_F32) : *this;
}

phi::Scalar Array::item() const
{
    expect(count() == 1, "A tensor that stands for a number must have one element.");
    return original_ && original_->numel() == 1 ? phi::Scalar(*original_) : download(*this)[0];
}

Array Array::clone() const
{
    return compute(DP_OP_COPY, {*this});
}

void Array::assign(const Array &source) const
{
    if (is_same_view(source))
        return;
    const Array cast = source.as(dtype());
    run(DP_OP_COPY, {(overlaps(cast) ? cast.clone() : cast).expand(shape()), *this});
}

bool Array::is_same_view(const Array &other) const
{
    return view_.data == other.view_.data && dtype() == other.dtype() && shape() == other.shape() &&
           strides_of(view_) == strides_of(other.view_);
}

bool Array::overlaps(const Array &other) const
{
    int64_t begin = 0, end = 0, other_begin = 0, other_end = 0;
    dp_tensor_span(&view_, &begin, &end);
    dp_tensor_span(&other.view_, &other_begin, &other_end);
    const int64_t distance =
        reinterpret_cast<intptr_t>(other.view_.data) - reinterpret_cast<intptr_t>(view_.data);
    return begin < distance + other_end && distance + other_begin < end;
}

std::shared_ptr<phi::Allocation> Array::spare_memory() const
{
    const bool spare = owner_ && owner_->Holder().use_count() == 1 && count() == owner_->numel() &&
                       view_.data == owner_->Holder()->ptr() && dp_tensor_is_contiguous(&view_);
    return spare ? owner_->Holder() : nullptr;
}

Array upload(const std::vector<phi::Scalar> &values, const Ints &shape, dp_dtype dtype)
{
    expect(static_cast<int64_t>(values.size()) == product(shape),
           "The number of values does not suit their shape.");
    if (values.empty())
        return {shape, dtype};
    phi::DenseTensor host;
    host.Resize(common::make_ddim(shape));
    void *data = context().HostAlloc(&host, is_float(dtype) ? DataType::FLOAT64 : DataType::INT64);
    for (size_t i = 0; i < values.size(); i++) {
        const dp_value value = number(values[i], dtype);
        std::memcpy(static_cast<int64_t *>(data) + i, &value.as, sizeof(int64_t));
    }
    return Array(host).as(dtype);
}

std::vector<phi::Scalar> download(const Array &array)
{
    const bool real = is_float(array.dtype());
    const Array wide = array.as(real ? DP_F64 : DP_I64).clone();
    std::vector<double> reals(real ? wide.count() : 0);
    Ints integers(real ? 0 : wide.count());
    void *target = real ? static_cast<void *>(reals.data()) : integers.data();
    dp_stream *stream = stream_of(context());
    check(dp_copy_to_host(stream, target, wide.view().data, dp_tensor_bytes(&wide.view())));
    check(dp_stream_synchronize(stream));
    if (real)
        return {reals.begin(), reals.end()};
    return {integers.begin(), integers.end()};
}

} // namespace paddle_devplug::kernels
