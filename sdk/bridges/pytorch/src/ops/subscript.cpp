/* Advanced indexing: x[a, :, b] and x[a, :, b] = values. */
#include "indexing.h"

#include <ATen/ExpandUtils.h>
#include <c10/util/accumulate.h>

#include <numeric>

namespace torch_devplug::indexing
{
namespace
{

bool is_mask(const Tensor &index)
{
    return index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
}

void check_mask(const Tensor &self, int64_t axis, const Tensor &mask)
{
    TORCH_CHECK_INDEX(
        axis + mask.dim() <= self.dim() && mask.sizes() == self.sizes().slice(axis, mask.dim()),
        "The shape of the mask ", mask.sizes(), " does not match the shape of the indexed tensor ",
        self.sizes(), " at index ", axis);
    if (mask.scalar_type() == at::kByte) {
        TORCH_WARN("indexing with dtype torch.uint8 is deprecated; use torch.bool instead");
    }
}

/* A list of indices, with masks turned into integers and all on the device. */
class Subscript
{
  public:
    Subscript(const Call &call, const Tensor &self, const Tensors &list)
    {
        int64_t axis = 0;
        for (const Tensor &index : list) {
            if (index.defined() && is_mask(index)) {
                check_mask(self, axis, index);
                const Tensor rows = index.is_cpu() ? call.cast(index.nonzero(), at::kLong)
                                                   : nonzero_rows(call, index);
                for (int64_t column = 0; column < index.dim(); column++)
                    add(axis++, rows.select(1, column));
                continue;
            }
            TORCH_CHECK_INDEX(axis < self.dim(), "too many indices for tensor of dimension ",
                              self.dim(), " (got ", list.size(), ")");
            TORCH_CHECK_INDEX(!index.defined() || is_index(index),
                              "tensors used as indices must be long, int, byte or bool tensors");
            if (index.defined())
                add(axis, apart(call, index));
            axis++;
        }
        TORCH_CHECK_INDEX(!axes.empty(), "at least one index must be provided");
        arrange(self);
    }

    Ints axes;       /* those that are indexed */
    Tensors indices; /* one for each */
    Ints shape;      /* that they broadcast to */
    Ints others;     /* the remaining axes */
    int64_t place;   /* how many of those come before `shape` in the result */
    Ints sizes;      /* of the result */

    /* The indexed axes side by side, after the first `before` of the others. */
    Tensor gathered(const Tensor &tensor, int64_t before) const
    {
        Ints order = others;
        order.insert(order.begin() + before, axes.begin(), axes.end());
        return std::is_sorted(order.begin(), order.end()) ? tensor : tensor.permute(order);
    }

  private:
    void add(int64_t axis, Tensor index)
    {
        TORCH_CHECK_INDEX(broadcasts(index.sizes()), "shape mismatch: indexing tensors could not ",
                          "be broadcast together with shapes ", IntArrayRef(shape), ", ",
                          index.sizes());
        shape = at::infer_size_dimvector(shape, index.sizes());
        axes.push_back(axis);
        indices.push_back(std::move(index));
    }

    bool broadcasts(IntArrayRef other) const
    {
        const auto ends =
            std::mismatch(shape.rbegin(), shape.rend(), other.rbegin(), other.rend(),
                          [](int64_t a, int64_t b) { return a == b || a == 1 || b == 1; });
        return ends.first == shape.rend() || ends.second == other.rend();
    }

    void arrange(const Tensor &self)
    {
        for (int64_t axis = 0; axis < self.dim(); axis++) {
            if (std::find(axes.begin(), axes.end(), axis) == axes.end()) {
                others.push_back(axis);
                sizes.push_back(self.size(axis));
                continue;
            }
            TORCH_CHECK_INDEX(self.size(axis) > 0 || c10::multiply_integers(shape) == 0,
                              "index is out of bounds for dimension with size 0");
        }
        const bool adjacent = axes.back() - axes.front() + 1 == static_cast<int64_t>(axes.size());
        place = adjacent ? axes.front() : 0;
        sizes.insert(sizes.begin() + place, shape.begin(), shape.end());
    }
};

/* One index into the indexed axes, taken as one. Each part is looked up in a table, since that
 * checks it against its own axis and counts a negative one from the end. */
Tensor flat_index(const Call &call, const Tensor &self, const Subscript &subscript)
{
    Tensor flat;
    int64_t step = 1;
    for (size_t i = subscript.axes.size(); i-- > 0;) {
        const Tensor &index = subscript.indices[i];
        const int64_t length = self.size(subscript.axes[i]);
        const Tensor part = computed(call, index.sizes(), at::kLong, DP_OP_INDEX_SELECT,
                                     counting(call, length, step), index, 0);
        flat = flat.defined() ? computed(call, at::infer_size_dimvector(flat.sizes(), part.sizes()),
                                         at::kLong, DP_OP_ADD, flat, part)
                              : part;
        step *= length;
    }
    return flat;
}

void subscript_read(Call &call, const Tensor &self, const Tensors &list)
{
    const Tensor source = apart(call, self);
    const Subscript subscript(call, source, list);
    const Tensor out = call.result(subscript.sizes, self.scalar_type());
    const int64_t first = subscript.place;
    const int64_t last = first + static_cast<int64_t>(subscript.axes.size()) - 1;
    if (first == last)
        call.run(DP_OP_INDEX_SELECT, source, subscript.indices[0], first, out);
    else if (out.numel() > 0)
        call.run(DP_OP_INDEX_SELECT, subscript.gathered(source, first).flatten(first, last),
                 flat_index(call, self, subscript), first, out);
}

/* x[mask] = number, which need not wait to learn how many elements that is. */
bool fill_by_mask(Call &call, const Tensor &self, const Tensors &list, const Tensor &value)
{
    const auto is_defined = [](const Tensor &index) { return index.defined(); };
    const auto mask = std::find_if(list.begin(), list.end(), is_defined);
    if (value.dim() > 0 || std::count_if(mask, list.end(), is_defined) != 1 || !is_mask(*mask) ||
        static_cast<int64_t>(list.size()) - 1 + mask->dim() > self.dim())
        return false;
    const int64_t axis = mask - list.begin();
    check_mask(self, axis, *mask);
    const Tensor condition = call.cast(apart(call, *mask), at::kBool);
    dp_tensor view = view_of(condition);
    while (view.rank < self.dim() - axis)
        view.shape[view.rank++] = 1;
    const Tensor on_device = value.is_cpu() ? Tensor() : apart(call, value);
    call.run(DP_OP_WHERE, view, value.is_cpu() ? Argument(value.item()) : Argument(on_device), self,
             call.result_like(self, self.scalar_type()));
    return true;
}

/* The indices as rows, with one column for each axis. */
Tensor index_rows(const Call &call, const Subscript &subscript)
{
    const int64_t count = static_cast<int64_t>(subscript.indices.size());
    if (count == 1)
        return subscript.indices[0].unsqueeze(-1);
    Ints sizes = subscript.shape;
    sizes.push_back(count);
    Tensor rows = call.empty(sizes, at::kLong);
    for (int64_t column = 0; column < count; column++)
        copy_on_device(rows.select(-1, column), subscript.indices[column]);
    return rows;
}

/* devplug puts the shape of the indices first. */
Tensor with_indices_first(const Tensor &values, const Subscript &subscript)
{
    if (subscript.place == 0 || values.dim() == 0)
        return values;
    Ints order(subscript.sizes.size());
    std::iota(order.begin(), order.end(), 0);
    const auto middle = order.begin() + subscript.place;
    std::rotate(order.begin(), middle, middle + subscript.shape.size());
    return values.expand(subscript.sizes).permute(order);
}

void subscript_write(Call &call, const Tensor &self, const Tensors &list, const Tensor &values,
                     bool accumulate, bool /* unsafe */)
{
    check_same_dtype(call, self, values);
    if (!accumulate && self.is_privateuseone() && fill_by_mask(call, self, list, values))
        return;
    allow_any_order(call, values, accumulate);
    const Subscript subscript(call, self, list);
    TORCH_CHECK(at::is_expandable_to(values.sizes(), subscript.sizes),
                "shape mismatch: value tensor of shape ", values.sizes(),
                " cannot be broadcast to indexing result of shape ", IntArrayRef(subscript.sizes));
    const Tensor source = with_indices_first(apart(call, values), subscript);
    const Tensor rows = index_rows(call, subscript);
    accumulating(call, accumulate, subscript.gathered(result_from(call, self), 0), source,
                 [&](const Tensor &target, const Tensor &terms) {
                     call.run(DP_OP_INDEX_PUT, target, rows, terms, accumulate, target);
                 });
}

const Kernels kernels{
    {"index.Tensor index.Tensor_out", subscript_read},
    {"_index_put_impl_", subscript_write},
};

} // namespace
} // namespace torch_devplug::indexing
