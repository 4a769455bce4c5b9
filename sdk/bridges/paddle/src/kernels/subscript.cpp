/* x[indices] and x[indices] = values, with tensors among the subscripts. */
#include "index.h"
#include "undeclared.h"

#include <paddle/phi/kernels/index_elementwise_get_grad_kernel.h>
#include <paddle/phi/kernels/index_elementwise_get_kernel.h>
#include <paddle/phi/kernels/index_elementwise_put_grad_kernel.h>
#include <paddle/phi/kernels/index_elementwise_put_kernel.h>
#include <paddle/phi/kernels/index_put_grad_kernel.h>
#include <paddle/phi/kernels/index_put_kernel.h>

namespace paddle_devplug::kernels
{
namespace
{

/* The indices of each element of `shape` as a row. */
Array rows_of(Ins indices, List shape)
{
    Array rows(joined(shape, {static_cast<int64_t>(indices.size())}), DP_I64);
    for (size_t i = 0; i < indices.size(); i++)
        rows.select(-1, static_cast<int64_t>(i)).assign(indices[i]);
    return rows;
}

/* A mask stands for the indices of its true elements, along all its axes. */
Array rows_of(Ins subscripts)
{
    Arrays indices;
    for (In subscript : subscripts) {
        const Array rows = subscript.dtype() == DP_BOOL ? nonzero_rows(subscript) : Array();
        for (int64_t axis = 0; rows && axis < subscript.rank(); axis++)
            indices.push_back(rows.select(1, axis));
        if (!rows)
            indices.push_back(subscript);
    }
    Ints shape;
    for (In index : indices)
        shape = broadcast_shape(shape, index.shape());
    return rows_of(indices, shape);
}

Ints selected_shape(In x, In rows)
{
    return joined(rows.shape(0, rows.rank() - 1), x.shape(rows.size(-1), x.rank()));
}

void index_put(In x, Ins subscripts, In value, bool accumulate, Out out)
{
    const Array rows = rows_of(subscripts);
    const Array values = value.as(x.dtype()).expand(selected_shape(x, rows));
    out.set(put_rows(out.start_from(x), rows, values, accumulate));
}

void index_put_grad(In /*x*/, Ins subscripts, In value, In dout, bool accumulate, Out dx,
                    Out dvalue)
{
    const Array rows = rows_of(subscripts);
    if (dvalue)
        dvalue.set(sum_to(gather_rows(dout, rows), value));
    if (dx)
        dx.set(accumulate ? dout : put_rows(dout.clone(), rows, 0, false));
}

/* Where the memory of x begins and ends, in elements from its first. */
std::pair<int64_t, int64_t> span_of(In x)
{
    int64_t begin = 0, end = 0;
    dp_tensor_span(&x.view(), &begin, &end);
    return {begin / dp_dtype_bytes(x.dtype()), end / dp_dtype_bytes(x.dtype())};
}

Array checked_view(In x, List shape, List strides, int64_t offset)
{
    Array part = x.restrided(shape, strides, offset);
    const auto [begin, end] = span_of(part);
    const auto [first, last] = span_of(x);
    expect(part.count() == 0 || (begin + offset >= first && end + offset <= last),
           "Paddle's subscript reaches outside the tensor: make that contiguous first.");
    return part;
}

/* Paddle describes a selection by its shape and its strides in x, which are 0 along the axes that
 * the indices span. `index_dims` holds the length of each indexed axis of x, -1, and the shape of
 * the indices; `index_strides` and `offset` are in bytes. This has the indexed axes first. */
class Selection
{
  public:
    Selection(In x, Ins indices, List shape, List strides, List index_dims, List index_strides,
              int64_t offset)
        : shape_(shape), offset_(offset / dp_dtype_bytes(x.dtype()))
    {
        const auto split = std::find(index_dims.begin(), index_dims.end(), -1);
        need(split != index_dims.end(), "its indices are described in an unknown way");
        lengths_.assign(index_dims.begin(), split);
        for (size_t i = 0; i < lengths_.size(); i++)
            strides_.push_back(index_strides.at(i) / dp_dtype_bytes(x.dtype()));
        order_.resize(shape.size());
        std::iota(order_.begin(), order_.end(), 0);
        const auto others = std::stable_partition(
            order_.begin(), order_.end(), [&](int64_t axis) { return strides.at(axis) == 0; });
        const Ints index_shape(split + 1, std::find(split + 1, index_dims.end(), -1));
        Arrays spanned;
        for (size_t i = 0; i < lengths_.size(); i++) {
            spanned.push_back(ordered(indices.at(i).reshape(index_shape)));
            for (auto axis = others; axis != order_.end(); ++axis)
                spanned[i] = spanned[i].count() ? spanned[i].select(-1, 0) : spanned[i];
        }
        for (auto axis = others; axis != order_.end(); ++axis) {
            lengths_.push_back(shape[*axis]);
            strides_.push_back(strides[*axis]);
        }
        if (product(shape) != 0)
            rows_ = rows_of(spanned, spanned.at(0).shape());
    }

    Array get(In x) const
    {
        if (!rows_)
            return {shape_, x.dtype()};
        Ints inverse(order_.size());
        for (size_t i = 0; i < order_.size(); i++)
            inverse[order_[i]] = static_cast<int64_t>(i);
        return gather_rows(part_of(x), rows_).permute(inverse);
    }

    Array put(In x, In values, bool accumulate) const
    {
        if (rows_)
            put_rows(part_of(x), rows_, ordered(values.as(x.dtype())), accumulate);
        return x;
    }

  private:
    Array ordered(In array) const
    {
        return array.expand(shape_).permute(order_);
    }

    Array part_of(In x) const
    {
        return checked_view(x, lengths_, strides_, offset_);
    }

    Ints shape_, order_, lengths_, strides_;
    int64_t offset_;
    Array rows_; /* absent if nothing is selected */
};

void get(In x, Ins indices, List shape, List strides, List index_dims, List index_strides,
         int64_t offset, bool /*accumulate*/, bool /*is_combined*/, Out out)
{
    out.set(Selection(x, indices, shape, strides, index_dims, index_strides, offset).get(x));
}

void get_grad(In x, Ins indices, In dout, List shape, List strides, List index_dims,
              List index_strides, int64_t offset, bool accumulate, bool /*is_combined*/, Out dx)
{
    const Selection selection(x, indices, shape, strides, index_dims, index_strides, offset);
    dx.set(selection.put(zeros(x.shape(), dout.dtype()), dout.reshape(shape), accumulate));
}

/* Writes to x. A number under a mask comes as a mask over the whole of the sliced part. */
Array put(In x, Ins indices, In value, List shape, List strides, List index_dims,
          List index_strides, int64_t offset)
{
    if (indices.size() != 1 || indices[0].dtype() != DP_BOOL)
        return Selection(x, indices, shape, strides, index_dims, index_strides, offset)
            .put(x, value, false);
    const Array part = checked_view(x, shape, strides, offset / dp_dtype_bytes(x.dtype()));
    part.assign(compute(DP_OP_WHERE, {indices[0], value.as(x.dtype()), part}, part));
    return x;
}

/* The strides that Paddle passes are those of x as a view, and would be wrong for a copy. Only
 * x[...] = value comes here with a view, and that is in place. */
void put_tensor(In x, Ins indices, In value, List shape, List strides, List index_dims,
                List index_strides, int64_t offset, Out out)
{
    const Array target = dp_tensor_is_contiguous(&x.view()) ? out.start_from(x) : x;
    out.set(put(target, indices, value, shape, strides, index_dims, index_strides, offset));
}

void put_number(In x, Ins indices, Number value, List shape, List strides, List index_dims,
                List index_strides, int64_t offset, Out out)
{
    put_tensor(x, indices, full({}, value, x.dtype()), shape, strides, index_dims, index_strides,
               offset, out);
}

void put_tensor_grad(In x, Ins indices, In value, In dout, List shape, List strides,
                     List index_dims, List index_strides, int64_t offset, Out dx, Out dvalue)
{
    if (dvalue) {
        const Selection selection(x, indices, shape, strides, index_dims, index_strides, offset);
        dvalue.set(sum_to(selection.get(dout), value));
    }
    if (dx)
        dx.set(put(dout.clone(), indices, zeros({}, dout.dtype()), shape, strides, index_dims,
                   index_strides, offset));
}

void put_number_grad(In x, Ins indices, In dout, List shape, List strides, List index_dims,
                     List index_strides, int64_t offset, Out dx)
{
    put_tensor_grad(x, indices, {}, dout, shape, strides, index_dims, index_strides, offset, dx,
                    Output(nullptr));
}

const Registration KERNELS[] = {
    KERNEL(index_put, IndexPut, ALL, index_put),
    KERNEL(index_put_grad, IndexPutGrad, REALS, index_put_grad),
    KERNEL(index_elementwise_get, IndexElementwiseGet, ALL, get),
    KERNEL(index_elementwise_get_grad, IndexElementwiseGetGrad, REALS, get_grad),
    KERNEL(index_elementwise_put, IndexElementwisePut, ALL, put_number).taking_views(),
    KERNEL(index_elementwise_put_grad, IndexElementwisePutGrad, REALS, put_number_grad),
    KERNEL(index_elementwise_put_with_tensor, IndexElementwisePutWithTensor, ALL, put_tensor)
        .taking_views(),
    KERNEL(index_elementwise_put_with_tensor_grad, IndexElementwisePutWithTensorGrad, REALS,
           put_tensor_grad),
};

} // namespace
} // namespace paddle_devplug::kernels
