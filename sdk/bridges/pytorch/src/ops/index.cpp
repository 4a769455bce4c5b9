/* Reading and writing the slices, elements or rows that one tensor of indices or one mask names. */
#include "formula.h"
#include "indexing.h"

#include <ATen/ExpandUtils.h>

namespace torch_devplug::indexing
{
namespace
{

/* Of self, with `count` slices along `dim`. */
Ints sizes_with(const Tensor &self, int64_t dim, int64_t count)
{
    Ints sizes(self.sizes());
    if (!sizes.empty())
        sizes[dim] = count;
    return sizes;
}

/* Checks a vector of indices, and wraps the dimension that they are for. */
int64_t slice_dim(const Call &call, const Tensor &self, int64_t dim, const Tensor &index)
{
    TORCH_CHECK_INDEX(index.dim() <= 1, call.overload().schema.name(),
                      ": Index is supposed to be a vector, but has size ", index.sizes());
    check_index(call, index);
    dim = c10::maybe_wrap_dim(dim, self.dim());
    TORCH_CHECK_INDEX(length_of(self, dim) > 0 || index.numel() == 0,
                      "index is out of bounds for dimension with size 0");
    return dim;
}

void check_slices(const Call &call, const Tensor &self, int64_t dim, const Tensor &index,
                  const Tensor &source)
{
    check_same_dtype(call, self, source);
    const Ints sizes = self.dim() == 0 ? Ints{index.numel()} : sizes_with(self, dim, index.numel());
    TORCH_CHECK(source.dim() == 0 ? sizes == Ints{1} : source.sizes() == IntArrayRef(sizes),
                call.overload().schema.name(), ": Expected a source of size ", IntArrayRef(sizes),
                " for ", index.numel(), " indices, but got ", source.sizes());
}

void index_select(Call &call, const Tensor &self, int64_t dim, const Tensor &index)
{
    dim = slice_dim(call, self, dim, index);
    TORCH_CHECK_INDEX(self.dim() > 0 || index.numel() == 1,
                      "index_select(): Index to scalar can have only 1 value, got ", index.numel());
    const Tensor source = apart(call, self);
    const Tensor places = without_wrapping(call, apart(call, index));
    call.run(DP_OP_INDEX_SELECT, with_an_axis(source), with_an_axis(places), dim,
             with_an_axis(call.result(sizes_with(self, dim, index.numel()), self.scalar_type())));
}

void index_add(Call &call, const Tensor &self, int64_t dim, const Tensor &index,
               const Tensor &source, const Scalar &alpha)
{
    dim = slice_dim(call, self, dim, index);
    check_slices(call, self, dim, index, source);
    allow_any_order(call, source, true);
    const ScalarType dtype = self.scalar_type();
    const Scalar factor = c10::isFloatingType(dtype) ? alpha : checked_number(alpha, dtype);
    const Tensor slices = apart(call, source);
    const Tensor places = without_wrapping(call, apart(call, index));
    accumulating(call, true, result_from(call, self), slices,
                 [&](const Tensor &target, const Tensor &terms) {
                     call.run(DP_OP_INDEX_ADD, with_an_axis(target), with_an_axis(places),
                              with_an_axis(terms), dim, factor, with_an_axis(target));
                 });
}

dp_tensor with_axis_first(const Tensor &tensor, int64_t axis)
{
    dp_tensor view = with_an_axis(tensor);
    std::swap(view.shape[0], view.shape[axis]);
    std::swap(view.strides[0], view.strides[axis]);
    return view;
}

/* `values` has `dim` first. */
void put_slices(Call &call, const Tensor &self, int64_t dim, const Tensor &index,
                const Argument &values)
{
    dp_tensor column = with_an_axis(index);
    column.shape[column.rank++] = 1;
    const Tensor out = result_from(call, self);
    const dp_tensor target = with_axis_first(out, dim);
    call.run(DP_OP_INDEX_PUT, target, column, values, false, target);
}

void index_copy(Call &call, const Tensor &self, int64_t dim, const Tensor &index,
                const Tensor &source)
{
    dim = slice_dim(call, self, dim, index);
    check_slices(call, self, dim, index, source);
    allow_any_order(call, source, false);
    const Tensor slices = apart(call, source);
    put_slices(call, self, dim, without_wrapping(call, apart(call, index)),
               with_axis_first(slices, dim));
}

void index_fill(Call &call, const Tensor &self, int64_t dim, const Tensor &index,
                const c10::IValue &value)
{
    dim = slice_dim(call, self, dim, index);
    const ScalarType dtype = self.scalar_type();
    if (!value.isTensor()) {
        put_slices(call, self, dim, apart(call, index), checked_number(value.toScalar(), dtype));
        return;
    }
    const Tensor &number = value.toTensor();
    TORCH_CHECK(number.dim() == 0, "index_fill_ only supports a 0-dimensional value tensor, but ",
                "got tensor with ", number.dim(), " dimension(s).");
    const Tensor copy = call.empty({}, dtype); /* it may be an element of self */
    copy_on_device(copy, call.cast(number, number.scalar_type()));
    put_slices(call, self, dim, apart(call, index), copy);
}

void check_flat_index(const Call &call, const Tensor &self, const Tensor &index)
{
    TORCH_CHECK(index.scalar_type() == at::kLong, call.overload().schema.name(),
                ": Expected a long tensor for index, but got ", index.scalar_type());
    TORCH_CHECK_INDEX(self.numel() > 0 || index.numel() == 0, call.overload().schema.name(),
                      ": tried to index an empty tensor");
}

void take(Call &call, const Tensor &self, const Tensor &index)
{
    check_flat_index(call, self, index);
    const Tensor source = apart(call, self).reshape(-1);
    const Tensor places = apart(call, index);
    call.run(DP_OP_INDEX_SELECT, source, places, 0, call.result(index.sizes(), self.scalar_type()));
}

void put(Call &call, const Tensor &self, const Tensor &index, const Tensor &source, bool accumulate)
{
    check_flat_index(call, self, index);
    check_same_dtype(call, self, source);
    TORCH_CHECK_INDEX(source.numel() == index.numel(), "put_(): Expected source and index to have ",
                      "the same number of elements, but got ", source.numel(), " and ",
                      index.numel());
    allow_any_order(call, source, accumulate);
    const Tensor rows = apart(call, index).reshape({index.numel(), 1});
    const Tensor values = apart(call, source).reshape(-1);
    const Tensor out = result_from(call, self);
    const Tensor flat = out.reshape(-1);
    accumulating(call, accumulate, flat, values, [&](const Tensor &target, const Tensor &terms) {
        call.run(DP_OP_INDEX_PUT, target, rows, terms, accumulate, target);
    });
    if (!flat.is_alias_of(out))
        copy_on_device(out, flat.view(out.sizes()));
}

void check_mask(const Call &call, const Tensor &mask)
{
    TORCH_CHECK(mask.scalar_type() == at::kBool, call.overload().schema.name(),
                ": expected BoolTensor for mask, but got ", mask.scalar_type());
}

void masked_select(Call &call, const Tensor &self, const Tensor &mask)
{
    check_mask(call, mask);
    const int64_t most = c10::multiply_integers(at::infer_size(self.sizes(), mask.sizes()));
    const Tensor selected = call.empty(most, self.scalar_type());
    const Tensor count = call.empty({}, at::kLong);
    call.run(DP_OP_MASKED_SELECT, apart(call, self), apart(call, mask), selected, count);
    const int64_t length = count.item().toLong();
    call.run(DP_OP_COPY, narrowed(view_of(selected), 0, 0, length),
             call.result(length, self.scalar_type()));
}

/* A source that is too short is a fault. */
void masked_scatter(Call &call, const Tensor &self, const Tensor &mask, const Tensor &source)
{
    check_mask(call, mask);
    check_same_dtype(call, self, source);
    const ScalarType dtype = self.scalar_type();
    const Tensor chosen =
        call.cast(mask, at::kBool).expand(self.sizes()).clone(at::MemoryFormat::Contiguous);
    if (source.numel() == 0) {
        TORCH_CHECK(!chosen.any().item().toBool(),
                    "Number of elements of source < number of ones in mask");
        result_from(call, self);
        return;
    }
    const Tensor places = computed(call, self.numel(), at::kLong, DP_OP_CUMSUM, chosen.view(-1), 0);
    call.run(DP_OP_SUBTRACT, places, 1, places);
    const Tensor values = computed(call, self.numel(), dtype, DP_OP_INDEX_SELECT,
                                   call.cast(source, dtype).reshape(-1), places, 0);
    call.run(DP_OP_WHERE, chosen, values.view(self.sizes()), self, call.result_like(self, dtype));
}

void nonzero(Call &call, const Tensor &self)
{
    const Tensor rows = nonzero_rows(call, self);
    call.run(DP_OP_COPY, rows, call.result(rows.sizes(), at::kLong));
}

void nonzero_static(Call &call, const Tensor &self, int64_t size, int64_t fill_value)
{
    TORCH_CHECK(size >= 0, "nonzero_static: 'size' must be an non-negative integer");
    const Tensor rows = call.empty({self.numel(), self.dim()}, at::kLong);
    call.run(DP_OP_NONZERO, self, rows, call.empty({}, at::kLong));
    const Tensor unused = computed(call, rows.sizes(), at::kBool, DP_OP_LESS, rows, 0);
    call.run(DP_OP_WHERE, unused, fill_value, rows, rows);
    call.run(DP_OP_PAD, rows, Ints{0, size - self.numel(), 0, 0}, DP_PAD_CONSTANT, fill_value,
             call.result({size, self.dim()}, at::kLong));
}

/* The last three only concern the gradient. */
void embedding(Call &call, const Tensor &weight, const Tensor &indices, int64_t /* padding_idx */,
               bool /* scale_grad_by_freq */, bool /* sparse */)
{
    TORCH_CHECK(weight.dim() == 2, "'weight' must be 2-D");
    check_index(call, indices);
    Ints sizes(indices.sizes());
    sizes.push_back(weight.size(1));
    call.run(DP_OP_EMBEDDING, call.cast(indices, indices.scalar_type()), weight,
             call.result(sizes, weight.scalar_type()));
}

void divide_by_frequency(const Call &call, const Tensor &rows, const Tensor &indices)
{
    const ScalarType dtype = rows.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
    const Tensor counts = filled(call, {rows.size(0), 1}, dtype, 0);
    call.run(DP_OP_INDEX_PUT, counts, indices.unsqueeze(-1), 1, true, counts);
    call.run(DP_OP_MAXIMUM, counts, 1, counts);
    rows.div_(counts);
}

void embedding_backward(Call &call, const Tensor &gradient, const Tensor &indices,
                        int64_t num_weights, int64_t padding_idx, bool scale_grad_by_freq)
{
    check_index(call, indices);
    allow_any_order(call, gradient, true);
    const int64_t width = gradient.size(-1);
    const Tensor places = call.cast(indices, indices.scalar_type()).reshape(-1);
    const Tensor rows = gradient.reshape({indices.numel(), width});
    const Tensor out = call.result({num_weights, width}, gradient.scalar_type());
    const bool pads = padding_idx >= 0 && padding_idx < num_weights;
    if (gradient.scalar_type() == at::kDouble) { /* which embedding_bwd lacks */
        set_all(call, out, 0);
        call.run(DP_OP_INDEX_ADD, out, without_wrapping(call, places), rows, 0, NONE, out);
        if (pads)
            set_all(call, out.select(0, padding_idx), 0);
    } else {
        call.run(DP_OP_EMBEDDING_BWD, rows, places, num_weights,
                 pads ? std::optional(padding_idx) : NONE, out);
    }
    if (scale_grad_by_freq)
        divide_by_frequency(call, out, places);
}

/* A row that is named twice is written twice, with the same values. */
void embedding_renorm(Call &call, const Tensor &self, const Tensor &indices, double max_norm,
                      double norm_type)
{
    TORCH_CHECK(self.dim() == 2, "'weight' must be 2-D");
    check_index(call, indices);
    constexpr double EPSILON = 1e-7; /* PyTorch's */
    const ScalarType dtype = self.scalar_type();
    const Tensor places = apart(call, indices).reshape(-1);
    const Tensor rows =
        computed(call, {places.numel(), self.size(1)}, dtype, DP_OP_INDEX_SELECT, self, places, 0);
    const Tensor norms = call.cast(rows, dtype == at::kDouble ? dtype : at::kFloat)
                             .norm(norm_type, IntArrayRef(1), true);
    const Tensor scales = norms.add(EPSILON).reciprocal().mul(max_norm);
    call.run(DP_OP_WHERE, norms.gt(max_norm), scales, 1, scales);
    put_slices(call, self, 0, places, rows.mul_(scales));
}

const Kernels kernels{
    {"index_select index_select.out", index_select},
    {"index_add index_add_ index_add.out", index_add},
    {"index_copy index_copy_ index_copy.out", index_copy},
    {"index_fill_.int_Scalar index_fill_.int_Tensor", index_fill},
    {"take take.out", take},
    {"put_", put},
    {"masked_select masked_select.out", masked_select},
    {"masked_scatter_", masked_scatter},
    {"nonzero nonzero.out", nonzero},
    {"nonzero_static nonzero_static.out", nonzero_static},
    {"embedding", embedding},
    {"embedding_dense_backward", embedding_backward},
    {"embedding_renorm_", embedding_renorm},
};

} // namespace
} // namespace torch_devplug::indexing
